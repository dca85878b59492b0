"""The results of `rolling` and `grouped`."""

import copy
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastols import _rows
from fastols._inference.significance import t_statistics
from fastols._inputs.arrays import Source, read_only
from fastols._inputs.keys import Keys, combined, comparable, key_names, read_keys
from fastols._inputs.schema import Schema
from fastols._inputs.sources import column_names
from fastols._inputs.table import Table
from fastols._kernels.many.results import Results
from fastols._kernels.reading.keys import sort_positions
from fastols._results.frames import make_frame

KeyNames = tuple[str | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Many fits, one along the first axis of each array. A fit with too few rows is NaN.

    With a `y` of k columns, estimates gain a second axis of length k. It shares no memory with the
    input.
    """

    _results: Results
    _schema: Schema
    _keys: Keys | None  # of groups, only the values are kept
    _key_names: KeyNames
    _rolling: bool
    _index: Any = None  # pandas', of the rows at which windows end

    @classmethod
    def _of_groups(cls, results: Results, schema: Schema, keys: Keys, names: KeyNames) -> Self:
        return cls(results, schema, Keys(np.empty(0, np.int64), keys.values.copy()), names, False)

    @classmethod
    def _of_windows(
        cls, results: Results, schema: Schema, keys: Keys | None, names: KeyNames, index: Any
    ) -> Self:
        keys = keys and replace(keys, codes=keys.codes.copy(), values=keys.values.copy())
        return cls(results, schema, keys, names, True, copy.deepcopy(index))

    def __len__(self) -> int:
        return len(self._results.nobs)

    def __repr__(self) -> str:
        return f"Fits({len(self):,} {'windows' if self._rolling else 'groups'}, terms={self.terms})"

    def _per_target(self, values: np.ndarray) -> np.ndarray:
        if self._schema.one_target:
            return read_only(values)
        return read_only(values.reshape(len(self), self._results.targets, *values.shape[1:]))

    def _per_term(self, values: np.ndarray) -> np.ndarray:
        return self._per_target(values[:, 1 - self._schema.intercept :])

    @property
    def _width(self) -> int:
        return self._results.params.shape[1] - 1

    @property
    def terms(self) -> tuple[str, ...]:
        """The names along the last axis of `params`: an added intercept, then the features."""
        return self._schema.terms(self._width)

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
        return self._per_term(self._results.params)

    @property
    def stderr(self) -> np.ndarray:
        """The classical standard errors; NaN for what a fit cannot estimate."""
        if self._schema.ridge:
            raise ValueError("a ridge fit has no standard errors")
        return self._per_term(self._results.stderr)

    @property
    def tvalues(self) -> np.ndarray:
        """`params / stderr`; NaN where a perfect fit leaves both no more than rounding errors."""
        return t_statistics(self.params, self.stderr, self._per_term(self._results.rounding))

    @property
    def coef(self) -> np.ndarray:
        """The coefficients of the features."""
        return self._per_target(self._results.params[:, 1:])

    @property
    def intercept(self) -> np.ndarray:
        """The intercepts; 0 if none was added."""
        return self._per_target(self._results.params[:, 0])

    @property
    def sigma(self) -> np.ndarray:
        """The residual standard deviations."""
        return self._per_target(self._results.sigma)

    @property
    def r2(self) -> np.ndarray:
        """R², as `Fit.r2` defines it."""
        return self._per_target(self._results.r2)

    @property
    def nobs(self) -> np.ndarray:
        """The number of rows in each fit."""
        return read_only(self._results.nobs)

    @property
    def rank(self) -> np.ndarray:
        """The number of independent terms; 0 where there is no fit."""
        return read_only(self._results.rank)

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
            and not set(map(str, by[:9])) <= set(map(str, key_names(X)))
        ):
            frame = None  # the keys themselves, not names
        keys = combined(read_keys(by, frame, table, "by")[0])
        known = {comparable(key): g for g, key in enumerate(self._keys.values)}
        return np.array([*(known.get(comparable(key), -1) for key in keys.values), -1])[keys.codes]

    def _require_fitted_order(self, X: Any, table: Table, by: Any) -> None:
        """Windows are matched to rows by position, so refuse rows that show another order."""
        if table.rows != len(self):
            raise ValueError(f"X has {table.rows} rows, but there are {len(self)} windows")
        fitted: Any = self._index
        given: Any = table.index
        is_comparable = fitted is not None and given is not None and given.nlevels == fitted.nlevels
        if is_comparable and not given.equals(fitted) and given.isin(fitted).all():
            raise ValueError(
                "the pandas index shows that these rows are not in the order that the windows "
                "were fitted in. Reorder them, or pass .to_numpy() to match rows by position"
            )
        present = set(map(str, key_names(X)))
        has_keys = by is not None or (self._key_names and set(self._key_names) <= present)
        if has_keys and (
            self._keys is None or (self._codes(by, X, table) != self._keys.codes).any()
        ):
            raise ValueError(
                "by must be the keys that the windows were fitted with, in the same order"
            )

    def _fits_for(self, X: Any, table: Table, by: Any, lag: int) -> np.ndarray:
        if not hasattr(lag, "__index__"):
            raise TypeError(f"lag must be a whole number of rows, not {lag!r}")
        if lag < 0 or (lag and not self._rolling):
            raise ValueError(f"lag must be 0, or for rolling fits positive, not {lag}")
        lag = min(operator.index(lag), len(self))
        if not self._rolling:
            return self._codes(by, X, table)
        self._require_fitted_order(X, table, by)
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
        features = _rows.raw_features_of(X, self._schema, self._width)
        table = Table(features, targets, drops=self._schema.drops)
        values = _rows.apply_each(table, self._results, self._fits_for(X, table, by, lag))
        return values[:, 0] if self._schema.one_target else values

    def predict(self, X: Any, *, by: Any = None, lag: int = 0) -> np.ndarray:
        """Predict each row from its group's fit, or from the window that ends `lag` rows earlier.

        For groups `by` gives the rows' keys; if X is a frame it defaults to the fitted columns.
        Rows with no fit, as of an unseen key, give NaN.
        """
        return self._apply(X, None, by, lag)

    def residuals(self, X: Any, y: Any = None, *, by: Any = None, lag: int = 0) -> np.ndarray:
        """`y - predict(X)`."""
        return self._apply(X, _rows.targets_of(X, y, self._schema), by, lag)

    def _columns(self) -> Iterator[tuple[str, np.ndarray]]:
        schema = self._schema
        keys = self.keys
        targets = self._results.targets
        for j, name in enumerate(self._key_names):
            assert keys is not None
            several = len(self._key_names) > 1
            values = np.fromiter((key and key[j] for key in keys), object) if several else keys
            yield name or (f"key{j}" if several else "key"), values.repeat(targets)
        if not schema.one_target:
            yield "target", np.tile(schema.targets(targets), len(self))
        for j, term in enumerate(self.terms):
            yield term, self.params[..., j].ravel()
        for j, term in enumerate(() if schema.ridge else self.terms):
            yield f"{term}_stderr", self.stderr[..., j].ravel()
        yield from [("sigma", self.sigma.ravel()), ("r2", self.r2.ravel())]
        yield from [("nobs", self.nobs.repeat(targets)), ("rank", self.rank.repeat(targets))]

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each fit and target; `backend` is as in `Fit.to_frame`.

        In pandas, windows have the index of the input.
        """
        targets = self._results.targets
        index = self._index
        if index is not None:
            index = index.copy() if targets == 1 else index.repeat(targets)
        return make_frame(self._columns(), backend, self._schema.backend, index)
