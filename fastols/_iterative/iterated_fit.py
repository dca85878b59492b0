"""A fit by descent, and when it is a better choice than a factorisation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastols._core.checks import WIDEST_FACTOR
from fastols._core.design import Design
from fastols._core.solving.problem import AUTO, UNIT_ROUNDOFF, Model
from fastols._core.solving.solution import Solution, from_slopes
from fastols._core.solving.solve import PROMISED_ERROR
from fastols._iterative.descent import DEEPEST_FALL, Descent
from fastols._iterative.descent_steps import Search
from fastols._iterative.objective import Objective, Point, add_exactly, dots, ratio
from fastols._iterative.planning import plan_descent

DESCENT_METHODS = ("conjugate", "steepest")
MOST_ITERATIONS = 20_000

_LARGEST_UNCHECKED = 2800  # a magnification of the drift that leaves it under the promised error
_SHORT_FALL = 1e-2  # of the gradient, in a first round that drifts
_PATIENCE = 2  # rounds; one along a flat direction leaves a larger gradient than it found

TOLERANCE = 1e-12  # the error that an iteration aims for, a tenth of the promised one

_FEWEST_ITERATIONS = 50  # a smaller budget is seldom enough
_QUICK_NANOSECONDS = 2e7  # ns; factoring this quick is worth it for the exact rank


class Outcome(NamedTuple):
    slopes: np.ndarray
    point: Point
    error: float

    def doubted(self) -> "Outcome":
        """A copy whose error is at least 1, so that no digit is trusted."""
        return self._replace(error=max(self.error, 1.0))


def _descend(descent: Descent, tol: float, drifts: bool, start: np.ndarray) -> Outcome:
    """Run rounds from `start` until the error is within `tol`, or they stop helping.

    On dependent columns the answer `drifts`: a round carries the rounding of its first gradient
    along the dependence, as far as the reach. So the first round, with the largest, is short.
    """
    objective = descent.objective
    gauge = descent.gauge
    high = start
    low = objective.zeros()
    fall = _SHORT_FALL if drifts else DEEPEST_FALL
    least = np.inf
    idle = 0
    drift = 0.0

    def is_unfinished(search: Search) -> np.ndarray:
        return gauge.error(search.size, search.start + search.moved) > tol / 2

    while True:
        point = objective.examine(high, low)
        size = gauge.size(point.downhill)
        error = float(gauge.error(size, high).max())
        remaining = float(ratio(size, objective.target_norms).max())
        idle = 0 if remaining < least / 2 else idle + 1
        least = min(least, remaining)
        if error <= tol or not descent.budget or idle >= _PATIENCE:
            return Outcome(high, point, np.inf if np.isnan(error) else max(error, drift))
        high, low = add_exactly(high, low, descent.run(high, point, is_unfinished, fall).moved)
        fall = DEEPEST_FALL
        if drifts:
            carried = gauge.reach * ratio(size, gauge.scales(high)).max()
            drift += UNIT_ROUNDOFF * float(carried + np.sqrt(gauge.reach))


def _descend_to_minimum_norm(descent: Descent, tol: float) -> Outcome:
    """Descend on dependent columns. If the drift may be large, a second descent measures it."""
    spare = replace(descent, history=[])
    outcome = _descend(descent, tol, drifts=True, start=descent.objective.zeros())
    scales = descent.gauge.scales(outcome.slopes)
    roots = np.sqrt(np.where(descent.objective.free, descent.diagonal, 0))
    # Large columns and nearly flat directions magnify the drift. The prominence is
    # how far the largest column stands out from the median one, or from those that carry the fit.
    distances = ratio((np.abs(outcome.slopes) * roots).max(axis=1), scales)
    prominence = ratio(descent.objective.norms, roots).max() * max(1, distances.max())
    if prominence**2 * np.sqrt(descent.gauge.reach) <= _LARGEST_UNCHECKED:
        return outcome
    gap = _descend(spare, tol, drifts=True, start=outcome.slopes * -0.7).slopes - outcome.slopes
    seen = ratio(descent.gauge.length(gap), scales).max()
    return outcome._replace(error=max(outcome.error, 10 * float(seen)))


def to_solution(
    solver: str,
    objective: Objective,
    outcome: Outcome,
    rank: int,
    dependent: Sequence[int] = (),
    losses: Sequence[float] = (),
) -> Solution:
    slopes = np.column_stack([outcome.point.height, outcome.slopes])
    rss = outcome.point.rss
    solution = from_slopes(solver, objective.problem, slopes, rss, rank, dependent, losses)
    solution.error = outcome.error
    solution.is_inexact = not outcome.error <= PROMISED_ERROR
    return solution


def _losses(descent: Descent, rss: np.ndarray) -> list[float]:
    """Each iteration's mean squared error, in the data's units. The last is from `rss`."""
    if not descent.history:
        return []
    weight = descent.objective.moments.weight
    scales = descent.objective.target_scales
    with np.errstate(over="ignore"):
        losses = np.array([*descent.history[:-1], rss]).clip(0) / weight / scales / scales
        return list(losses.mean(axis=1).tolist())


def _fits_constant(objective: Objective, slopes: np.ndarray) -> bool:
    """Whether the columns span a constant, as far as can be told without a factorisation.

    The sign is a constant column, or that every target's mean is fitted in full and one is not 0.
    """
    moments = objective.moments
    means = moments.offsets[1 : objective.terms]
    has_constant = (moments.squares[1 : objective.terms] == 0) & (means != 0)
    target_means = moments.offsets[objective.terms :]
    sizes = objective.target_norms / np.sqrt(moments.weight)
    is_fitted = np.abs(target_means - dots(slopes, means)) <= 1e-8 * sizes
    # A column with a large offset fits a mean too.
    is_telling = (np.abs(target_means) > 1e-5 * sizes) & (objective.variation > 1e-3).all()
    return bool(has_constant.any() or (is_fitted.all() and is_telling.any()))


def solve_iteratively(
    design: Design,
    model: Model,
    method: str = "conjugate",
    tol: float = 1e-10,
    max_iter: int | None = None,
    minimum_norm: bool = False,
) -> Solution:
    """Descend until the solution's `error` is at most `tol`, if that can be reached.

    On dependent columns the answer has the least norm in standardised units, or with
    `minimum_norm` in the original ones, which takes longer. `rank` is only an upper bound.
    """
    objective = Objective(design, model)
    plan = plan_descent(objective, max_iter or MOST_ITERATIONS, minimum_norm)
    descent = plan.descent
    descent.conjugate = method == "conjugate"
    if plan.dependent.any():
        outcome = _descend_to_minimum_norm(descent, tol)
    else:
        outcome = _descend(descent, tol, drifts=False, start=objective.zeros())
    if plan.is_doubtful:
        outcome = outcome.doubted()
    rank = int(objective.free.sum() + objective.problem.has_intercept - plan.dependent.any())
    dependent = []
    if not model.ridge:
        rank = min(rank, objective.moments.nobs)
        dependent = (np.flatnonzero(plan.dependent | ~objective.free) + 1).tolist()
    losses = _losses(descent, outcome.point.rss)
    solution = to_solution(method, objective, outcome, rank, dependent, losses)
    is_nearly_constant = objective.norms[~objective.free].any()
    solution.is_rounding_dependent = bool(plan.rests_on_rounding or is_nearly_constant)
    if not (solution.has_intercept or model.ridge):
        solution.is_centred = _fits_constant(objective, outcome.slopes)
    return solution


def _iterations_for_a_factor(design: Design, model: Model) -> int:
    """The iterations that take half as long as factoring, or 0 if only a factor will do."""
    rows = design.table.rows
    terms = design.table.terms
    targets = design.table.columns - terms
    # Rough times in nanoseconds, as measured on two cores.
    factoring = rows * terms * (10 + rows / 100) if terms > rows else terms**3 / 100
    iteration = (1.5 * design.stored_values + 5 * terms) * targets + 30_000
    if not model.ridge:
        if terms <= rows or factoring < _QUICK_NANOSECONDS:  # standard errors need a factor
            return 0
        factoring *= 10  # dependent rows, which are usual in sparse X, rule out Cholesky
    return int(factoring / iteration / 2)


def solve_by_iteration(design: Design, model: Model) -> Solution | None:
    """The fit by conjugate gradients, or None to have X factored."""
    if model.solver != AUTO:
        return None
    if design.table.terms > WIDEST_FACTOR and design.is_compressed:
        return solve_iteratively(design, model, tol=TOLERANCE, minimum_norm=True)
    if design.reads_every_cell or not design.is_compressed:
        return None
    budget = min(_iterations_for_a_factor(design, model), MOST_ITERATIONS)
    if budget < _FEWEST_ITERATIONS:
        return None
    solution = solve_iteratively(design, model, tol=TOLERANCE, max_iter=budget, minimum_norm=True)
    return None if solution.is_inexact else solution
