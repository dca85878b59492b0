"""The results of `rolling` and `grouped`."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastols import _rows
from fastols._inputs.arrays import Source, read_only
from fastols._inputs.keys import Keys, combined, comparable, read_keys
from fastols._inputs.sources import column_names
from fastols._inputs.table import Setting, Table
from fastols._kernels.keys import sort_positions
from fastols._results.frames import make_frame


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Many fits, one along the first axis of each array. A fit with too few rows is NaN.

    With a `y` of k columns, estimates gain a second axis of length k.
    """

    _params: np.ndarray  # the arrays are those of `_kernels.small_fits`
    _stderr: np.ndarray
    _quality: np.ndarray
    _counts: np.ndarray
    _setting: Setting
    _keys: Keys | None
    _key_names: tuple[str | None, ...]
    _rolling: bool

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"Fits({len(self):,} {'windows' if self._rolling else 'groups'}, terms={self.terms})"

    def _per_target(self, values: np.ndarray) -> np.ndarray:
        return read_only(values[:, 0] if self._setting.one_target else values)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names along the last axis of `params`: an added intercept, then the features."""
        return self._setting.terms(self._params.shape[2] - 1)

    @property
    def keys(self) -> np.ndarray | None:
        """Each fit's key, as a tuple if there are several columns; None without `by`."""
        if self._keys is None or not self._rolling:
            return None if self._keys is None else read_only(self._keys.values)
        values = (
            np.fromiter([*self._keys.values, None], object)
            if self._keys.has_nulls
            else self._keys.values
        )
        return np.asarray(values[self._keys.codes])

    @property
    def params(self) -> np.ndarray:
        """The estimates, aligned with `terms`."""
        return self._per_target(self._params[..., 1 - self._setting.intercept :])

    @property
    def stderr(self) -> np.ndarray:
        """The classical standard errors; NaN for what a fit cannot estimate."""
        if self._setting.ridge:
            raise ValueError("a ridge fit has no standard errors")
        return self._per_target(self._stderr[..., 1 - self._setting.intercept :])

    @property
    def tvalues(self) -> np.ndarray:
        """`params / stderr`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.params / self.stderr)

    @property
    def coef(self) -> np.ndarray:
        """The coefficients of the features."""
        return self._per_target(self._params[..., 1:])

    @property
    def intercept(self) -> np.ndarray:
        """The intercepts; 0 if none was added."""
        return self._per_target(self._params[..., 0])

    @property
    def sigma(self) -> np.ndarray:
        """The residual standard deviations."""
        return self._per_target(self._quality[..., 0])

    @property
    def r2(self) -> np.ndarray:
        """R², as `Fit.r2` defines it."""
        return self._per_target(self._quality[..., 1])

    @property
    def nobs(self) -> np.ndarray:
        """The number of rows in each fit."""
        return read_only(self._counts[:, 0])

    @property
    def rank(self) -> np.ndarray:
        """The number of independent terms; 0 where there is no fit."""
        return read_only(self._counts[:, 1])

    def _codes(self, by: Any, X: Any, table: Table) -> np.ndarray:
        """The fitted group of each new row, or -1."""
        assert self._keys is not None
        frame = X if column_names(X) is not None else None
        if by is None:
            if frame is None or None in self._key_names:
                raise TypeError("by must give each row's group")
            by = list(self._key_names)
        elif (
            isinstance(by, list | tuple)
            and frame is not None
            and not set(map(str, by[:9])) <= set(map(str, column_names(X) or ()))
        ):
            frame = None  # the keys themselves, not names
        keys = combined(read_keys(by, frame, table, "by")[0])
        known = {comparable(key): g for g, key in enumerate(self._keys.values)}
        return np.array([*(known.get(comparable(key), -1) for key in keys.values), -1])[keys.codes]

    def _fits_for(self, X: Any, table: Table, by: Any, lag: int) -> np.ndarray:
        if operator.index(lag) < 0 or (lag and not self._rolling):
            raise ValueError(f"lag must be 0, or for rolling fits positive, not {lag}")
        if not self._rolling:
            return self._codes(by, X, table)
        if table.rows != len(self):
            raise ValueError(f"X has {table.rows} rows, but there are {len(self)} windows")
        if by is not None and (
            self._keys is None or (self._codes(by, X, table) != self._keys.codes).any()
        ):
            raise ValueError("by must be the keys that the windows were fitted with")
        rows = np.arange(len(self))
        if self._keys is None or not lag:
            return np.maximum(rows - lag, -1)
        bounds, positions = sort_positions(self._keys.codes, len(self._keys.values))
        positions = positions if len(positions) else rows
        places = np.empty_like(rows)
        places[positions] = rows
        earlier = positions - lag
        return np.where(earlier >= bounds[self._keys.codes], places[earlier.clip(0)], -1)

    def _apply(self, X: Any, targets: Source | None, by: Any, lag: int) -> np.ndarray:
        features = _rows.features_of(X, self._setting.feature_names, self._params.shape[2] - 1)
        table = Table(features, targets, drops=self._setting.drops)
        values = _rows.apply_each(
            table, self._params, self._quality[..., 2], self._fits_for(X, table, by, lag)
        )
        return values[:, 0] if self._setting.one_target else values

    def predict(self, X: Any, *, by: Any = None, lag: int = 0) -> np.ndarray:
        """Predict each row from its group's fit, or from the window that ends `lag` rows earlier.

        For groups `by` gives the rows' keys; if X is a frame it defaults to the fitted columns.
        Rows with no fit, as of an unseen key, give NaN.
        """
        return self._apply(X, None, by, lag)

    def residuals(self, X: Any, y: Any, *, by: Any = None, lag: int = 0) -> np.ndarray:
        """`y - predict(X)`."""
        return self._apply(X, _rows.targets_of(y, self._setting.target_names), by, lag)

    def _columns(self) -> Iterator[tuple[str, np.ndarray]]:
        s, keys, targets = self._setting, self.keys, self._params.shape[1]
        for j, name in enumerate(self._key_names):
            assert keys is not None
            several = len(self._key_names) > 1
            values = np.fromiter((key and key[j] for key in keys), object) if several else keys
            yield name or (f"key{j}" if several else "key"), values.repeat(targets)
        if not s.one_target:
            yield "target", np.tile(s.targets(targets), len(self))
        for j, term in enumerate(self.terms):
            yield term, self.params[..., j].ravel()
        for j, term in enumerate(() if s.ridge else self.terms):
            yield f"{term}_stderr", self.stderr[..., j].ravel()
        yield from [("sigma", self.sigma.ravel()), ("r2", self.r2.ravel())]
        yield from [("nobs", self.nobs.repeat(targets)), ("rank", self.rank.repeat(targets))]

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each fit and target; `backend` is as in `Fit.to_frame`."""
        return make_frame(self._columns(), backend, self._setting.backend)
