"""The arithmetic of an iterative solver between its passes over the rows.

Vectors are (targets, features), and each target has a search of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from fastols._core.solving.gradient import Candidate, Gradient
from fastols._core.solving.problem import Problem
from fastols._core.solving.refinement import split_shifts
from fastols._jit.decorators import brief_kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import add_product, larger


class Search(NamedTuple):
    """The state of a descent from `start`. Fields from `power` on have one value a target."""

    start: np.ndarray
    moved: np.ndarray
    downhill: np.ndarray  # minus the gradient
    direction: np.ndarray
    power: np.ndarray  # downhill' diag(preconditioner) downhill
    size: np.ndarray  # the norm of `downhill` under `size_weights`
    goal: np.ndarray  # the size at which to pause
    floor: np.ndarray  # the size at which to stop
    rss: np.ndarray
    active: np.ndarray
    stuck: np.ndarray  # whether the search met a flat direction


class Preconditioning(NamedTuple):
    """How a descent weighs each feature."""

    preconditioner: np.ndarray
    size_weights: np.ndarray
    flatness: np.ndarray  # a direction d is flat if it curves less than d' diag(flatness) d
    penalties: np.ndarray


@routine
def _step_length(search: Search, metric: Preconditioning, product: np.ndarray, t: int) -> float:
    """The step to the lowest point along the direction, or 0 if the direction is flat."""
    curvature = flat = 0.0
    for j in range(product.shape[1]):
        d = search.direction[t, j]
        curvature += d * product[t, j]
        flat += d * d * metric.flatness[j]
    return search.power[t] / curvature if curvature > flat else 0.0


@routine
def _take_step(
    search: Search, metric: Preconditioning, product: np.ndarray, t: int, step: float
) -> None:
    power = size = added_penalty = 0.0
    for j in range(product.shape[1]):
        move = step * search.direction[t, j]
        slope = search.start[t, j] + search.moved[t, j]
        added_penalty += metric.penalties[j] * move * (2 * slope + move)
        search.moved[t, j] += move
        downhill = search.downhill[t, j] - step * product[t, j]
        search.downhill[t, j] = downhill
        power += downhill * downhill * metric.preconditioner[j]
        size += downhill * downhill * metric.size_weights[j]
    search.rss[t] -= step * search.power[t] + added_penalty
    search.power[t] = power
    search.size[t] = math.sqrt(size)


@routine
def _turn(search: Search, metric: Preconditioning, t: int, kept: float) -> None:
    """Set the direction to the preconditioned `downhill`, plus `kept` times the last direction."""
    for j in range(len(metric.preconditioner)):
        steepest = search.downhill[t, j] * metric.preconditioner[j]
        search.direction[t, j] = steepest + kept * search.direction[t, j]


@brief_kernel
def advance(search: Search, metric: Preconditioning, product: np.ndarray, conjugate: bool) -> bool:
    """Take a step, and choose the next direction. `product` is the Hessian times the current one.

    Returns whether an active search is still short of its goal.
    """
    is_short = False
    for t in range(len(product)):
        if not search.active[t]:
            continue
        step = _step_length(search, metric, product, t)
        if not step:
            search.active[t] = False
            search.stuck[t] = True
            continue
        last_power = search.power[t]
        _take_step(search, metric, product, t, step)
        _turn(search, metric, t, search.power[t] / last_power if conjugate else 0.0)
        search.active[t] = search.size[t] > search.floor[t]
        is_short |= search.size[t] > larger(search.goal[t], search.floor[t])
    return is_short


@brief_kernel
def zero_candidate(problem: Problem) -> Candidate:
    """Coefficients of 0 for every term, in the table's order."""
    columns = len(problem.sizes)
    shape = columns - problem.moments.terms, problem.moments.terms
    candidate = Candidate(
        scaling=problem.scaling,
        order=columns,
        carried=columns,
        subtracted=columns,
        high=shape,
        low=shape,
    )
    for j in range(columns):
        candidate.order[j] = j
    split_shifts(problem, candidate)
    return candidate


@brief_kernel
def centred_downhill(problem: Problem, candidate: Candidate, gradient: Gradient) -> np.ndarray:
    """`A'W r - means * 1'W r - penalties * slopes` for the features, rounded only once."""
    targets, terms = candidate.high.shape
    offsets = problem.moments.offsets
    out = zero_matrix(targets, terms - 1)
    for t in range(targets):
        for j in range(1, terms):
            mean = candidate.carried[j] + offsets[j] if problem.has_intercept else 0.0
            penalty = problem.roots[j] * problem.roots[j]
            high = gradient.high[t, j]
            low = gradient.low[t, j]
            high, low = add_product(high, low, -mean, gradient.high[t, 0], gradient.low[t, 0])
            high, low = add_product(high, low, -penalty, candidate.high[t, j], candidate.low[t, j])
            out[t, j - 1] = high + low
    return out
