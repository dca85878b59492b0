"""A fit built up from batches, here or on many machines."""

import threading
from typing import Any

import numpy as np

from fastols._core.checks import checked_model, require_terms
from fastols._core.tables.table import Table
from fastols._inputs.arguments import read_table, table_to_fit
from fastols._inputs.streams.held_batches import HeldBatches
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._solvers.accumulated import Accumulated
from fastols._solvers.merging import BatchColumns
from fastols._solvers.routes import solve_summary


class Accumulator:
    """Summarises batches of rows in O(p²) memory. It is picklable, and two add up with `+`.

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

    def __getstate__(self) -> dict[str, Any]:
        return {"intercept": self.intercept, "_batches": self._all_batches().closed()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _held=None, _lock=threading.Lock())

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
        if self._held and earlier and earlier != BatchColumns.of(read_table(X, y)):
            self._held = None
        return self._held is not None

    def _add_table(self, table: Table) -> None:
        """Add a batch's rows. They are read outside the lock, so that threads work in parallel."""
        earlier = Accumulated() if self._is_shared else self._all_batches()
        later = earlier.added(table)
        with self._lock:
            self._fold_in_held()
            if earlier.columns is None:
                self._batches = self._batches.merged(later)
                return
            if self._batches is earlier:
                self._batches = later
                return
        self._is_shared = True
        self._add_table(table)

    def update(
        self, X: Any, y: Any, *, data: Any = None, weights: Any = None, missing: str = "raise"
    ) -> "Accumulator":
        """Add a batch, given as to `ols`, and return self. If it raises, nothing has changed."""
        if type(X) is type(y) is np.ndarray and data is weights is None and missing == "raise":
            with self._lock:
                if self._hold(X, y):
                    return self
        self._add_table(table_to_fit(X, y, data, weights, missing))
        return self

    def __add__(self, other: "Accumulator") -> "Accumulator":
        if not isinstance(other, Accumulator):
            return NotImplemented
        if self.intercept != other.intercept:
            raise ValueError("cannot add an accumulator with an intercept to one without")
        both = Accumulator(self.intercept)
        both._batches = self._all_batches().merged(other._all_batches())
        return both

    def __radd__(self, other: object) -> "Accumulator":
        """Let the built-in `sum` start from its 0."""
        return self + Accumulator(self.intercept) if other == 0 else NotImplemented

    def solve(self, ridge: float = 0.0) -> Fit:
        """The fit of all rows so far. More can be added afterwards."""
        model = checked_model(self.intercept, ridge)
        triangle, schema = self._all_batches().ready(model)
        require_terms(model, triangle.moments.terms)
        solution = solve_summary(triangle, model)
        warn_of_solution(solution, schema)
        return Fit(solution, schema)

    def __repr__(self) -> str:
        return f"Accumulator(intercept={self.intercept}, nobs={self.nobs})"
