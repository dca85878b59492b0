"""Non-negative slopes with no factor: conjugate gradients, projected back onto the bounds.

A round moves the slopes that are positive or would rise. It is short while that set still changes.
"""

from dataclasses import replace

import numpy as np

from fastols._core.design import Design
from fastols._core.solving.problem import Model, Problem
from fastols._core.solving.solution import Solution
from fastols._iterative.descent import DEEPEST_FALL, Descent
from fastols._iterative.descent_steps import Search
from fastols._iterative.iterated_fit import MOST_ITERATIONS, TOLERANCE, Outcome, to_solution
from fastols._iterative.objective import Objective, add_exactly, dots, ratio
from fastols._iterative.planning import plan_descent
from fastols._nonnegative.dual_newton import guess_nonnegative

_SHORT_FALL = 0.1  # of the gradient, in a round after which the bounds may change
_SUFFICIENT = 0.01  # of the fall in the loss that the gradient alone predicts
_MOST_HALVINGS = 60
_PATIENCE = 3  # rounds that change no bound and do not halve the gradient


def add_within_bounds(
    high: np.ndarray, low: np.ndarray, move: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`add_exactly`, where a slope that the move takes to 0 or past it becomes exactly 0."""
    inside = high + move > 0
    high, low = add_exactly(high, low, move)
    inside &= high > 0
    return np.where(inside, high, 0.0), np.where(inside, low, 0.0)


def _project(
    descent: Descent, slopes: np.ndarray, downhill: np.ndarray, move: np.ndarray
) -> np.ndarray:
    """Cut a move off at the bounds, and halve it until it then lowers the loss enough."""
    for _ in range(_MOST_HALVINGS):
        bounded = np.maximum(move, -slopes)
        is_cut = (bounded != move).any(axis=1)
        if not is_cut.any():
            break
        descent.budget = max(descent.budget - 1, 0)
        rise = dots(bounded, descent.objective.curvature(bounded)) / 2
        fails = is_cut & (rise > (1 - _SUFFICIENT) * dots(bounded, downhill))
        if not fails.any():
            break
        move = np.where(fails[:, None], move / 2, move)
    return np.asarray(bounded)


def _descend(descent: Descent, high: np.ndarray) -> Outcome:
    objective = descent.objective
    gauge = descent.gauge
    low = np.zeros_like(high)
    movable = np.zeros(high.shape, bool)
    least = np.inf
    idle = 0

    def is_unfinished(search: Search) -> np.ndarray:
        return gauge.error(search.size, search.start + search.moved) > TOLERANCE / 2

    while True:
        point = objective.examine(high, low)
        previous = movable
        movable = (high > 0) | (point.downhill > 0)
        point = point._replace(downhill=point.downhill * movable)
        size = gauge.size(point.downhill)
        error = float(gauge.error(size, high).max())
        remaining = float(ratio(size, objective.target_norms).max())
        is_settled = (movable == previous).all()
        idle = idle + 1 if is_settled and not remaining < least / 2 else 0
        least = min(least, remaining) if is_settled else np.inf
        if not error > TOLERANCE or not descent.budget or idle >= _PATIENCE:
            return Outcome(high, point, np.inf if np.isnan(error) else error)
        fall = DEEPEST_FALL if is_settled else _SHORT_FALL
        move = descent.run(high, point, is_unfinished, fall, movable).moved
        high, low = add_within_bounds(high, low, _project(descent, high, point.downhill, move))


def count_terms(problem: Problem, slopes: np.ndarray) -> int:
    """Count any intercept, and the features whose slope is nonzero for some target."""
    return int(slopes.any(axis=0).sum()) + problem.has_intercept


def nonnegative_solution(objective: Objective, outcome: Outcome) -> Solution:
    return to_solution("nnls", objective, outcome, count_terms(objective.problem, outcome.slopes))


def descend_nonnegative(design: Design, model: Model) -> Solution:
    """Descend to full accuracy. The solution `is_inexact` if that was not reached."""
    objective = Objective(design, model)
    plan = plan_descent(objective, MOST_ITERATIONS, minimum_norm=True)
    start = objective.zeros()
    if model.ridge and objective.is_wide:
        start = guess_nonnegative(replace(plan.descent, budget=MOST_ITERATIONS // 4, history=[]))
    outcome = _descend(plan.descent, start)
    return nonnegative_solution(objective, outcome.doubted() if plan.is_doubtful else outcome)
