"""Steepest descent and conjugate gradients: one loop, one pass over the rows an iteration.

Columns are standardised by a diagonal preconditioner, and each step goes exactly to the bottom of
its line. The loop updates the gradient by recurrence, and an exact pass confirms the result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE
from fastols._kernels.triangles import UNIT_ROUNDOFF
from fastols._solvers.bowl import Bowl, dots
from fastols._solvers.solution import Solution, anchor_intercept, from_slopes
from fastols._summaries.passes import is_sparse

METHODS = ("conjugate", "steepest")
MOST_ITERATIONS = 20_000

_RESTART = 1e-11  # of its first size; a recurrence that fell further is mostly rounding
_FLAT = 1e-15  # a direction that curves less than this is a dependence, seen through rounding
_MARGIN = 10.0  # on the estimate of the error, which can only err low


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))


@dataclass
class _Gauge:
    """Estimates the distance left from the gradient, by how the two have changed together."""

    bowl: Bowl
    scales: np.ndarray  # (targets, 1): errors are relative to at least these
    reach: float = 1.0  # the most distance seen for a unit of gradient
    _per_norm: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._per_norm = 1 / np.sqrt(self.bowl.diagonal)

    def size(self, gradient: np.ndarray) -> np.ndarray:
        scaled = gradient * self._per_norm
        return np.sqrt(dots(scaled, scaled))

    def length(self, slopes: np.ndarray) -> np.ndarray:
        return np.asarray((np.abs(slopes) * self.bowl.norms).max(axis=1, keepdims=True, initial=0))

    def learn(self, moved: np.ndarray, change: np.ndarray) -> None:
        self.reach = max(self.reach, _ratio(self.length(moved), self.size(change)).max())

    def error(self, size: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return _ratio(_MARGIN * self.reach * size, np.maximum(self.scales, self.length(slopes)))


@dataclass
class _Descent:
    """A walk down the bowl, where `diagonal` sets each column's unit of distance."""

    bowl: Bowl
    gauge: _Gauge
    diagonal: np.ndarray
    conjugate: bool
    tol: float
    budget: int

    def steps(self, start: np.ndarray, downhill: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """After each iteration, the whole move from `start`, and the fall in the loss."""
        gauge, moved = self.gauge, np.zeros_like(start)
        direction, size = downhill / self.diagonal, gauge.size(downhill)
        power, floor, mark = dots(downhill, direction), _RESTART * size, (moved, downhill, size)
        active, squares = gauge.error(size, start) > self.tol, self.bowl.norms**2
        while self.budget and active.any():
            self.budget -= 1
            bend = self.bowl.curvature(direction)
            curvature = dots(direction, bend)
            active &= curvature > _FLAT * dots(direction, direction * squares)
            step = _ratio(power * active, curvature)
            moved, downhill = moved + step * direction, downhill - step * bend
            yield moved, step * power
            size = gauge.size(downhill)
            active &= size > floor
            # Stretches over which the gradient falls tenfold reveal the bowl's flattest direction.
            if (size <= mark[2] / 10)[active].all() or not self.budget:
                gauge.learn(moved - mark[0], downhill - mark[1])
                mark = moved, downhill, size
                active &= gauge.error(size, start + moved) > self.tol / 2
            steepest, previous = downhill / self.diagonal, power
            power = dots(downhill, steepest)
            direction = steepest + _ratio(power * self.conjugate, previous) * direction


def _is_wide(bowl: Bowl) -> bool:
    return bool(np.count_nonzero(bowl.norms * bowl.free) + bowl.shifted > bowl.summary.nobs)


def _dependent_columns(bowl: Bowl, budget: int) -> np.ndarray:
    """Flag the columns that take part in a dependence.

    Fitting the fitted values of random slopes finds those slopes again, except in such columns.
    """
    if _is_wide(bowl):
        return bowl.free
    norms = np.sqrt(bowl.diagonal)
    slopes = np.random.default_rng(0).standard_normal((1, len(norms))) / norms
    walk = _Descent(bowl, _Gauge(bowl, np.ones((1, 1))), bowl.diagonal, True, 1e-9, budget)
    for _ in range(2):
        missed = slopes
        for moved, _ in walk.steps(np.zeros_like(slopes), bowl.curvature(slopes)):
            missed = slopes - moved
        slopes = missed
    return np.asarray(bowl.free & (np.abs(slopes[0]) * bowl.norms > 1e-7))


def _common_units(bowl: Bowl, dependent: np.ndarray) -> np.ndarray:
    """A diagonal that leaves the dependent columns in proportion to their original units.

    Descent from 0 ends at the answer of least norm as the diagonal measures it.
    """
    diagonal = bowl.diagonal.copy()
    if dependent.any():
        scales = bowl.summary.units[SCALE, 1 : bowl.table.terms][dependent]
        squares = (scales / scales.min()).clip(max=1e100) ** 2
        diagonal[dependent] = squares * np.median(diagonal[dependent] / squares)
    return diagonal


def _descend(walk: _Descent) -> tuple[np.ndarray, np.ndarray, float, list[np.ndarray]]:
    """Returns the level and slopes, the rss, the estimated error, and each iteration's rss."""
    history: list[np.ndarray] = []
    bowl = walk.bowl
    high = low = np.zeros((len(bowl.target_norms), len(bowl.norms)))
    previous = np.inf
    while True:
        downhill, level, rss = bowl.examine(high, low)
        error = float(walk.gauge.error(size := walk.gauge.size(downhill), high).max())
        remaining = float(_ratio(size, bowl.target_norms).max())
        if error <= walk.tol or not walk.budget or not remaining < previous / 2:
            return np.hstack([level, high]), rss[:, 0], error, history[:-1] + [rss] * bool(history)
        loss, previous = rss + dots(high, bowl.penalties * high), remaining
        for moved, fall in walk.steps(high, downhill):
            loss, slopes = loss - fall, high + moved
            history.append((loss - dots(slopes, bowl.penalties * slopes)).clip(0))
        low = low + moved
        high, low = high + low, low - ((high + low) - high)


def solve_iteratively(
    table: Table,
    intercept: bool,
    ridge: float,
    method: str = "conjugate",
    tol: float = 1e-10,
    max_iter: int | None = None,
    minimum_norm: bool = False,
    anchors: bool = False,
) -> Solution:
    """Descend until the solution's `error` is at most `tol`. The caller warns if it is not.

    On dependent columns the answer has the least norm in standardised units, or with
    `minimum_norm` in the original ones, which takes longer. `rank` is only an upper bound.
    """
    bowl, budget = Bowl(table, intercept, ridge, anchors), max_iter or MOST_ITERATIONS
    dependent = np.zeros_like(bowl.free)
    if minimum_norm and not ridge:
        dependent = _dependent_columns(bowl, budget)
        tol *= 1e-6  # a near dependence shows only once the gradient is this much smaller
    # Standardising wide data would stray into the null space, where only the ridge pulls back.
    unscaled = bowl.free if ridge and _is_wide(bowl) else dependent
    gauge, diagonal = _Gauge(bowl, bowl.target_norms), _common_units(bowl, unscaled)
    slopes, rss, error, history = _descend(
        _Descent(bowl, gauge, diagonal, method == "conjugate", tol, budget)
    )
    if dependent.any():  # rounding drifts along a dependence, where no gradient shows it
        sizes = np.sqrt(bowl.diagonal[dependent] / diagonal[dependent])
        error = max(error, UNIT_ROUNDOFF * max(gauge.reach, sizes.max() / sizes.min()))
    summary = bowl.summary
    rank = int(bowl.free.sum() + bowl.shifted - dependent.any())
    solution = from_slopes(
        method, summary, slopes, rss, rank if ridge else min(rank, summary.nobs), bowl.shifted
    )
    scales = summary.units[SCALE, table.terms : table.columns]
    with np.errstate(over="ignore"):
        losses = np.reshape(history, (-1, len(rss))) / bowl.weight / scales / scales
        solution.error, solution.losses = error, tuple(losses.mean(axis=1).tolist())
    solution.dependent = tuple((np.flatnonzero(dependent | ~bowl.free) + 1).tolist())
    if bowl.anchor:
        anchor_intercept(solution, bowl.anchor, summary.means[bowl.anchor])
    return solution


def iterate_if_quicker(table: Table, intercept: bool, ridge: float) -> Solution | None:
    """A sparse ridge fit of full accuracy, or None if it takes half as long as factoring would."""
    if not (ridge and table.X and is_sparse(table)):
        return None
    # Rough times in nanoseconds, as measured on two cores.
    n, p = table.rows, table.terms
    factoring = n * p * (10 + n / 100) if p > n else p**3 / 100
    iteration = (1.5 * len(table.X.sparse[0]) + 10 * p) * (table.columns - p) + 60_000
    if (budget := int(factoring / iteration / 2)) < 50:
        return None
    most = min(budget, MOST_ITERATIONS)
    solution = solve_iteratively(table, intercept, ridge, tol=1e-12, max_iter=most)
    return solution if solution.error <= 1e-12 or most < budget else None
