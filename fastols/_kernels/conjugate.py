"""The work of an iterative solver between its passes over the rows.

Vectors are (targets, features), and each target has a search of its own.
"""

from typing import NamedTuple

import numpy as np

from fastols._kernels.jit import brief_kernel, routine
from fastols._kernels.simd import add_product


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


class Metric(NamedTuple):
    """How a descent weighs each feature."""

    preconditioner: np.ndarray
    size_weights: np.ndarray
    flatness: np.ndarray  # a direction d is flat if it curves less than d' diag(flatness) d
    penalties: np.ndarray


@routine
def _step_length(search: Search, metric: Metric, product: np.ndarray, t: int) -> float:
    """The step to the lowest point along the direction, or 0 if the direction is flat."""
    curvature = flat = 0.0
    for j in range(product.shape[1]):
        d = search.direction[t, j]
        curvature += d * product[t, j]
        flat += d * d * metric.flatness[j]
    return search.power[t] / curvature if curvature > flat else 0.0


@brief_kernel
def advance(search: Search, metric: Metric, product: np.ndarray, conjugate: bool) -> bool:
    """Take a step, and choose the next direction. `product` is the Hessian times this one.

    Returns whether an active search is still short of its goal.
    """
    short = False
    for t in range(len(product)):
        if not search.active[t]:
            continue
        step = _step_length(search, metric, product, t)
        if not step:
            search.active[t] = False
            search.stuck[t] = True
            continue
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
        kept = power / search.power[t] if conjugate else 0.0
        for j in range(product.shape[1]):
            steepest = search.downhill[t, j] * metric.preconditioner[j]
            search.direction[t, j] = steepest + kept * search.direction[t, j]
        search.rss[t] -= step * search.power[t] + added_penalty
        search.power[t] = power
        search.size[t] = np.sqrt(size)
        search.active[t] = search.size[t] > search.floor[t]
        short |= search.size[t] > max(search.goal[t], search.floor[t])
    return short


@brief_kernel
def penalised_downhill(
    sums: np.ndarray, centres: np.ndarray, penalties: np.ndarray, high: np.ndarray, low: np.ndarray
) -> np.ndarray:
    """`A'W r - centres * 1'W r - penalties * (high + low)`, rounded only once.

    `sums` is (2, targets, terms + 1): the high and the low parts of 1'W r, A'W r and the rss.
    """
    out = np.empty_like(high)
    for t in range(len(high)):
        excess, excess_low = sums[0, t, 0], sums[1, t, 0]
        for j in range(high.shape[1]):
            head, tail = sums[0, t, 1 + j], sums[1, t, 1 + j]
            head, tail = add_product(head, tail, -centres[j], excess, excess_low)
            head, tail = add_product(head, tail, -penalties[j], high[t, j], low[t, j])
            out[t, j] = head + tail
    return out
