"""The results of `rolling` and `grouped`."""

import copy
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.sums import Check, merge_checks
from fastols._core.tables.arrays import Source, read_only
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import CovType
from fastols._errors import BadValueError
from fastols._groups.applying import apply_fits
from fastols._groups.many_results import Results
from fastols._inputs.encoding.unseen import Unseen, checked_unseen
from fastols._inputs.frames.names import column_names
from fastols._inputs.frames.new_frames import Coded, make_frame
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.keys.keys import Keys, combined, key_names, read_keys
from fastols._inputs.new_rows import needed_columns, raw_features_of, targets_of
from fastols._inputs.schema import Schema
from fastols._results.many_estimates import ManyEstimates
from fastols._results.new_columns import NewColumns, prediction_names
from fastols._windows.effective_rows import Decayed
from fastols._windows.window_edges import WindowPlaces

KeyNames = tuple[str | None, ...]


def _checked_for_many(unseen: Any) -> Unseen | None:
    if checked_unseen(unseen) == "average":
        raise ValueError("many fits keep no weights of their levels, so unseen is 'raise' or 'nan'")
    return checked_unseen(unseen)


@dataclass(frozen=True, eq=False, repr=False)
class Fits(ManyEstimates):
    """Many fits, one along the first axis of each array. A fit with too few rows is NaN.

    With a `y` of k columns, estimates gain a second axis of length k. It shares no memory with the
    input.
    """

    _results: Results
    _schema: Schema
    _keys: Keys | None  # of groups, only the values are kept
    _key_names: KeyNames
    _places: WindowPlaces | None = None  # None for groups
    _decayed: Decayed | None = None
    _index: Any = None  # pandas', of the rows at which windows end
    _cov_type: str = "classical"

    @classmethod
    def _of_groups(cls, results: Results, schema: Schema, keys: Keys, names: KeyNames) -> Self:
        return cls(
            results,
            schema,
            Keys(np.empty(0, np.int64), keys.values.copy(), types=keys.types),
            names,
        )

    @classmethod
    def _of_windows(
        cls,
        results: Results,
        schema: Schema,
        keys: Keys | None,
        names: KeyNames,
        places: WindowPlaces,
        decayed: Decayed | None,
        index: Any,
    ) -> Self:
        keys = keys and replace(keys, codes=keys.codes.copy(), values=keys.values.copy())
        return cls(results, schema, keys, names, places, decayed, copy.deepcopy(index))

    def _under(self, cov_type: CovType | None) -> Self:
        return replace(self, _cov_type=cov_type.name) if cov_type else self

    @property
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._cov_type

    @property
    def _rolling(self) -> bool:
        return self._places is not None

    @property
    def _of_rows(self) -> np.ndarray | None:
        return self._places.of_rows if self._places else None

    def __repr__(self) -> str:
        return f"Fits({len(self):,} {'windows' if self._rolling else 'groups'}, terms={self.terms})"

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
        groups = self._keys.as_set.places_of_new(keys.as_set, "by")
        return np.asarray(np.append(groups, -1)[keys.codes])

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
        if self._places and self._places.contradicts(X):
            raise ValueError(
                f"the column {self._places.on!r} shows that these rows are not in the order that "
                "the windows were fitted in. Reorder them, or leave it out to match by position"
            )

    def _fits_for(self, X: Any, table: Table, by: Any, lag: int) -> np.ndarray:
        if not hasattr(lag, "__index__"):
            raise TypeError(f"lag must be a whole number of rows, not {lag!r}")
        if lag < 0 or (lag and not self._rolling):
            raise ValueError(f"lag must be 0, or for rolling fits positive, not {lag}")
        lag = min(operator.index(lag), len(self))
        if self._places is None:
            return self._codes(by, X, table)
        self._require_fitted_order(X, table, by)
        of_rows, bounds, _ = self._places
        earlier = (np.arange(len(self)) if of_rows is None else of_rows) - lag
        firsts = 0 if self._keys is None else bounds[self._keys.codes]
        return np.where(earlier >= firsts, earlier, -1)

    def _apply(
        self, X: Any, targets: Source | None, by: Any, lag: int, unseen: Unseen | None
    ) -> np.ndarray:
        features = raw_features_of(X, self._schema, self._width, unseen=_checked_for_many(unseen))
        table = Table(features, targets, drops=self._schema.drops)
        fits = self._fits_for(X, table, by, lag)
        if unseen == "raise" and not self._rolling and (fits < 0).any():
            raise BadValueError("by has a key with no fit", int(fits.argmin()), "")
        table.require_targets(self._results.targets)
        design = Design(table)
        values = np.empty((table.rows, self._results.targets))
        inputs = self._results, fits, values
        check = design.run(apply_fits, Check(), merge_checks, *inputs, rows=table.eager_view)
        if check.nan_if_bad != 0:
            design.survey()
        table.blank_unknown(values.T)
        return values[:, 0] if self._schema.one_target else values

    def predict(
        self, X: Any, *, by: Any = None, lag: int = 0, unseen: Unseen | None = None
    ) -> np.ndarray:
        """Predict each row from its group's fit, or from the window that ends `lag` rows earlier.

        For groups `by` gives the rows' keys; if X is a frame it defaults to the fitted columns.
        With `on`, a lag counts distinct times, so `lag=1` never uses a row's own time.
        Rows with no fit, as of an unseen key, give NaN. `unseen` is "raise" or "nan", as in `Fit`.
        """
        return self._apply(from_records(X), None, by, lag, unseen)

    def residuals(
        self, X: Any, y: Any = None, *, by: Any = None, lag: int = 0, unseen: Unseen | None = None
    ) -> np.ndarray:
        """`y - predict(X)`."""
        X = from_records(X)
        return self._apply(X, targets_of(X, y, self._schema), by, lag, unseen)

    def with_predictions(
        self,
        data: Any,
        *,
        name: str = "prediction",
        residual: str | None = None,
        lag: int = 0,
        unseen: Unseen | None = None,
    ) -> Any:
        """As `Fit.with_predictions`. The keys are found in the data by their fitted names.

        Windows need all the fitted rows at once, in a frame or a Polars `LazyFrame`.
        """
        options = {"lag": lag, "unseen": _checked_for_many(unseen)}
        methods: list[Any] = [self.predict] if residual is None else [self.predict, self.residuals]
        needed = needed_columns(self._schema, self._width, has_targets=residual is not None)
        if needed is not None and not self._rolling:
            needed = list(dict.fromkeys([*needed, *filter(None, self._key_names)]))
        return NewColumns(
            names=prediction_names(self._schema, self._results.targets, name, residual),
            computations=[partial(method, **options) for method in methods],
            needed=None if self._rolling else needed,  # their keys and times confirm the order
            is_by_row=not self._rolling,
        ).added_to(data)

    def _key_columns(self) -> Iterator[tuple[str, Coded]]:
        if self._keys is None:
            return
        values = self._keys.values
        codes = self._keys.codes if self._rolling else np.arange(len(values))
        if not self._schema.one_target:
            codes = codes.repeat(self._results.targets)
        if len(self._key_names) == 1:
            yield self._key_names[0] or "key", Coded(codes, values, self._keys.types[0].own)
            return
        for j, name in enumerate(self._key_names):
            part = np.fromiter(map(operator.itemgetter(j), values), object, len(values))
            yield name or f"key{j}", Coded(codes, part, self._keys.types[j].own)

    def _numbers(self) -> Iterator[tuple[str, np.ndarray]]:
        params = self._identified_params
        for j, term in enumerate(self.terms):
            yield term, params[..., j]
        for j, term in enumerate(() if self._schema.penalty else self.terms):
            yield f"{term}_stderr", self.stderr[..., j]
        yield from [("sigma", self.sigma), ("r2", self.r2)]
        yield from [("nobs", self.nobs), ("rank", self.rank)]

    def _columns(self) -> Iterator[tuple[str, np.ndarray | Coded]]:
        targets = self._results.targets
        yield from self._key_columns()
        if not self._schema.one_target:
            names = np.array(self._schema.targets(targets))
            yield "target", Coded(np.tile(np.arange(targets), len(self)), names)
        # Each column is put in the rows' order just once, and that copy goes to the frame.
        distinct = replace(self, _places=None)
        for name, values in distinct._numbers():
            ordered = self._in_order(values.T, blank=np.nan if values.dtype.kind == "f" else 0)
            if self._schema.one_target:
                yield name, ordered
            else:
                yield name, ordered.ravel() if ordered.ndim > 1 else ordered.repeat(targets)

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each fit and target; `backend` is as in `Fit.to_frame`.

        An estimate that dependent columns leave unidentified is NaN. In pandas, windows have the
        index of the input. In Polars and Arrow, NaN becomes null.
        """
        targets = self._results.targets
        index = self._index
        if index is not None:
            index = index.copy() if targets == 1 else index.repeat(targets)
        return make_frame(self._columns(), backend, self._schema.backend, index, nan_is_null=True)
