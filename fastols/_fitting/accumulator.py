"""A fit built up from batches, here or on many machines."""

import threading
from typing import Any

from fastols._fitting.report import ONE_PASS_ERROR, report
from fastols._inputs.table import read_table
from fastols._results.fit import Fit
from fastols._solvers.auto import solve_triangle
from fastols._solvers.model import Model
from fastols._summaries.running import Running, _is_short


class Accumulator:
    """Summarises batches of rows in O(p²) memory. It is picklable, and two add up with `+`.

    Several threads may call `update` at once.

    >>> first = Accumulator().update([1, 2], [1, 3])
    >>> second = Accumulator().update([3, 4, 5], [2, 3, 5])
    >>> (first + second).solve().params.round(12)
    array([0.4, 0.8])
    """

    def __init__(self, intercept: bool = True) -> None:
        self.intercept = Model(intercept).intercept
        self._running = Running()
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def nobs(self) -> int:
        """The number of rows so far."""
        return self._running.summary.nobs if self._running.summary else 0

    def update(
        self, X: Any, y: Any, *, data: Any = None, weights: Any = None, missing: str = "raise"
    ) -> "Accumulator":
        """Add a batch, given as to `ols`, and return self. If it raises, nothing has changed."""
        table = read_table(X, y, data, weights, missing)
        if _is_short(table):  # folding it straight in takes no longer than a merge
            with self._lock:
                self._running = self._running.added(table)
        else:
            batch = Running().added(table)  # outside the lock, so that threads work in parallel
            with self._lock:
                self._running = self._running.merged(batch)
        return self

    def __add__(self, other: "Accumulator") -> "Accumulator":
        if not isinstance(other, Accumulator):
            return NotImplemented
        if self.intercept != other.intercept:
            raise ValueError("cannot add an accumulator with an intercept to one without")
        both = Accumulator(self.intercept)
        both._running = self._running.merged(other._running)
        return both

    def __radd__(self, other: object) -> "Accumulator":
        """Let the built-in `sum` start from its 0."""
        return self + Accumulator(self.intercept) if other == 0 else NotImplemented

    def solve(self, ridge: float = 0.0) -> Fit:
        """The fit of all rows so far. More can be added afterwards."""
        model = Model(self.intercept, ridge)
        summary, setting = self._running.ready(self.intercept, ridge)
        return report(solve_triangle(summary, model), setting, ONE_PASS_ERROR)

    def __repr__(self) -> str:
        return f"Accumulator(intercept={self.intercept}, nobs={self.nobs})"
