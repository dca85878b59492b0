"""A fit built up from batches, here or on many machines."""

import threading
from typing import Any

import numpy as np

from fastols._fitting.report import report
from fastols._inputs.plain import plain_rows
from fastols._inputs.table import Table, read_table
from fastols._kernels.runtime.memory import address_of_array
from fastols._kernels.solving.batches import copy_if_finite
from fastols._results.fit import Fit
from fastols._solvers.auto import solve_triangle
from fastols._solvers.batches import Accumulated
from fastols._solvers.model import checked_model, require_terms

_DOUBLE = np.dtype(np.float64)
_HELD_VALUES = 2**14
_TINY_BATCH = 2**11  # values; up to here copying a batch costs far less than folding it in


class _Held:
    """Copies of tiny float64 batches, which wait to be folded in together."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.rows = 0
        self.capacity = _HELD_VALUES // (width + 1)
        self.X = np.empty(self.capacity * width + 8)
        self.y = np.empty(self.capacity + 8)

    def take(self, X: np.ndarray, y: np.ndarray) -> bool:
        """Hold a batch, unless it is of another kind, has a bad value, or there is no room."""
        count = y.size
        start = self.rows
        if X.shape != (count, self.width) or y.strides != (8,) or start + count > self.capacity:
            return False
        if not (X.dtype == y.dtype == _DOUBLE and X.flags.c_contiguous and X.size < _TINY_BATCH):
            return False
        if not copy_if_finite(address_of_array(X), X.size, self.X, start * self.width):
            return False
        if not copy_if_finite(address_of_array(y), count, self.y, start):
            return False
        self.rows = start + count
        return True

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.X[: self.rows * self.width].reshape(-1, self.width), self.y[: self.rows]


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
        self._held: _Held | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {"intercept": self.intercept, "_batches": self._all_batches().closed()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _held=None, _lock=threading.Lock())

    def _fold_in_held(self) -> None:
        if self._held and self._held.rows:
            self._batches = self._batches.added(read_table(*self._held.arrays()))
            self._held.rows = 0

    def _all_batches(self) -> Accumulated:
        with self._lock:
            self._fold_in_held()
            return self._batches

    @property
    def nobs(self) -> int:
        """The number of rows so far."""
        with self._lock:
            return self._batches.nobs + (self._held.rows if self._held else 0)

    def _add_arrays(self, X: np.ndarray, y: np.ndarray) -> bool:
        """The shortcuts for small arrays that are like the earlier batches."""
        if self._held and self._held.take(X, y):
            return True
        rows = plain_rows(X, y)
        if rows is None or (batches := self._batches.added_plain(rows)) is None:
            return False
        self._batches = batches
        if rows.rows * rows.columns < _TINY_BATCH:
            self._fold_in_held()
            if self._held is None and X.ndim == 2 and y.ndim == 1:
                self._held = _Held(X.shape[1])
        return True

    def _add_table(self, table: Table) -> None:
        """The rows are read outside the lock, so that threads work in parallel."""
        earlier = Accumulated() if self._is_shared else self._batches
        later = earlier.added(table)
        with self._lock:
            if earlier.schema is None:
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
                if self._add_arrays(X, y):
                    return self
        self._add_table(read_table(X, y, data, weights, missing))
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
        solution = solve_triangle(triangle, model)
        report(solution, schema)
        return Fit(solution, schema)

    def __repr__(self) -> str:
        return f"Accumulator(intercept={self.intercept}, nobs={self.nobs})"
