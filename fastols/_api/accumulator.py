"""A fit built up from batches, here or on many machines."""

import threading
from numbers import Real
from typing import Any

import numpy as np

from fastols._core.checks import checked_model, require_terms
from fastols._core.tables.table import Table
from fastols._formula.formulas import coding_under
from fastols._inputs.arguments import read_table
from fastols._inputs.encoding.constants import WRITE_THEM_OUT
from fastols._inputs.request import Request
from fastols._inputs.streams.held_batches import HeldBatches
from fastols._inputs.streams.opening import batches_of
from fastols._progress import progress_bar
from fastols._public import public
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._results.storage import files
from fastols._results.storage.accumulator_format import AccumulatorParts
from fastols._solvers.accumulated import Accumulated
from fastols._solvers.merging import BatchColumns
from fastols._solvers.routes import solve_summary
from fastols._solvers.samples import accumulate


def _refuse_constants(*_: object) -> None:
    raise ValueError(
        "an Accumulator cannot take knots or moments from rows that have not all come yet. In the "
        f"formula, {WRITE_THEM_OUT}"
    )


@public
class Accumulator:
    """Summarises batches of rows in O(p²) memory. It can be saved, and two add up with `+`.

    Several threads may call `update` at once.

    >>> first = Accumulator().update([1, 2], [1, 3])
    >>> second = Accumulator().update([3, 4, 5], [2, 3, 5])
    >>> (first + second).solve().params.round(12)
    array([0.4, 0.8])
    """

    _is_shared = False  # whether two updates have overlapped; each then makes its own summary

    def __init__(self, intercept: bool = True) -> None:
        self.intercept = checked_model(intercept).intercept
        self._batches = Accumulated()
        self._held: HeldBatches | None = None
        self._lock = threading.Lock()

    @property
    def _parts(self) -> AccumulatorParts:
        return AccumulatorParts(self.intercept, self._all_batches())

    @classmethod
    def _of_parts(cls, parts: AccumulatorParts) -> "Accumulator":
        total = cls(parts.intercept)
        total._batches = parts.batches
        return total

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the saved format, so that later versions can load it."""
        return files.document_of(self._parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._of_parts(files.read_document(state, "the pickle"))))

    def save(self, path: files.File) -> None:
        """Write it as JSON, for `fastols.load`, to a path or an open file.

        On failure an existing file at the path stays whole.
        """
        files.write(path, self._parts)

    def _fold_in_held(self) -> None:
        if self._held:
            self._batches = self._batches.added(read_table(*self._held.arrays()))
            self._held = None

    def _all_batches(self) -> Accumulated:
        with self._lock:
            self._fold_in_held()
            return self._batches

    @property
    def nobs(self) -> int:
        """The number of rows so far."""
        with self._lock:
            return self._batches.nobs + (self._held.rows if self._held else 0)

    def _hold(self, X: np.ndarray, y: np.ndarray) -> bool:
        """Set a short batch aside if it is sure to join the others, and return whether it is."""
        if self._held and self._held.take(X, y):
            return True
        self._fold_in_held()
        self._held = HeldBatches.of(X, y)
        earlier = self._batches.columns
        if self._held and earlier and not earlier.has_room_for(BatchColumns.of(read_table(X, y))):
            self._held = None
        return self._held is not None

    def _merge_in(self, batches: Accumulated) -> None:
        with self._lock:
            self._fold_in_held()
            both = self._batches.merged(batches)
            if both.columns and (encoding := both.columns.schema.encoding):
                encoding.require_one_spelling()  # no later batch could mend that
            self._batches = both

    def _add_table(self, table: Table, weights_name: str | None) -> None:
        """Add a batch's rows. They are read outside the lock, so that threads work in parallel."""
        has_levels = table.X and table.X.encoding and table.X.encoding.levels
        earlier = Accumulated() if self._is_shared or has_levels else self._all_batches()
        later = earlier.added(table).weighted_by(weights_name)
        if earlier.columns is None:
            self._merge_in(later)
            return
        with self._lock:
            self._fold_in_held()
            if self._batches is earlier:
                self._batches = later
                return
        self._is_shared = True
        self._add_table(table, weights_name)

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        data: Any = None,
        weights: Any = None,
        missing: str = "raise",
        progress: bool | None = None,
    ) -> "Accumulator":
        """Add rows, given as to `ols`, and return self. If it raises, nothing has changed.

        Each call must have the same columns or formula. It may bring new levels.
        """
        if type(X) is type(y) is np.ndarray and data is weights is None and missing == "raise":
            with self._lock:
                if self._hold(X, y):
                    return self
        request = Request(X, y, data, weights, None, missing, self.intercept, is_batch=True)
        request.coding = "every part"  # since a base, and whether there is a ridge, are not known
        if (formula := request.formula) and (formula.absorbed or formula.endogenous):
            raise ValueError("an Accumulator takes no formula with | or [ ]. For dummies, use C()")
        request.find_constants(_refuse_constants)
        if (batches := batches_of(request)) is None:
            self._add_table(request.read()[0], request.weights_name)
            return self
        with progress_bar(progress):
            self._merge_in(accumulate(batches).weighted_by(request.weights_name))
        return self

    def fade(self, share: float) -> "Accumulator":
        """Multiply the weight of every row so far by `share`, and return self."""
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 < float(share) <= 1:
            raise ValueError(f"share must be above 0 and at most 1, not {share!r}")
        with self._lock:
            self._fold_in_held()
            self._batches = self._batches.faded(float(share))
        return self

    def __add__(self, other: "Accumulator") -> "Accumulator":
        if not isinstance(other, Accumulator):
            return NotImplemented
        if self.intercept != other.intercept:
            raise ValueError("cannot add an accumulator with an intercept to one without")
        both = self._of_parts(self._parts)
        both._merge_in(other._all_batches())
        return both

    def __radd__(self, other: object) -> "Accumulator":
        """Let the built-in `sum` start from its 0."""
        return self + Accumulator(self.intercept) if other == 0 else NotImplemented

    def solve(self, ridge: float = 0.0) -> Fit:
        """The fit of all rows so far. More can be added afterwards."""
        batches = self._all_batches()
        encoding = batches.columns and batches.columns.schema.encoding
        model = checked_model(encoding.formula.intercept if encoding else self.intercept, ridge)
        triangle, schema = batches.unfaded().ready(model, coding_under(model.ridge))
        require_terms(model, triangle.moments.terms)
        solution = solve_summary(triangle, model)
        warn_of_solution(solution, schema)
        return Fit(solution, schema)

    def __repr__(self) -> str:
        return f"Accumulator(intercept={self.intercept}, nobs={self.nobs})"
