"""Non-negative slopes from a factor: SciPy's answer, finished by Lawson and Hanson's steps.

Slopes and gradients here are standardised: in the units in which the factor's columns have norm 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import nnls

from fastols._core.design import Design
from fastols._core.solving.problem import NOISE_FLOOR, Model
from fastols._core.solving.solution import Solution
from fastols._iterative.flat_directions import LEAST_VARIATION
from fastols._iterative.gauge import ErrorGauge
from fastols._iterative.iterated_fit import Outcome
from fastols._iterative.objective import Objective, ratio
from fastols._nonnegative.projected import add_within_bounds, nonnegative_solution

_LARGEST_INVERSE = 1e4  # up to this ‖C⁻¹‖ the factor alone gives 12 digits
_TOLERANCE = 1e-14
_MOST_PASSES = 100
_RUNAWAY = 1e12  # times the target's norm; such slopes fit the rounding between dependent columns
_SETTLED = 1e-14  # a gradient, relative to the target or the slopes' norm, that is only rounding


def _standardised(triangle: np.ndarray) -> np.ndarray:
    return ratio(triangle, np.linalg.norm(triangle, axis=0))


def is_inexact(triangle: np.ndarray) -> bool:
    """Whether slopes from this upper triangle alone may miss the promised accuracy."""
    reciprocal, _ = lapack.dpocon(_standardised(triangle), 1.0)
    return not reciprocal * _LARGEST_INVERSE > 1


class NewtonStep(NamedTuple):
    move: np.ndarray
    hidden: np.ndarray  # flags the features that the positive ones explain to within rounding


def _newton_step(factor: np.ndarray, positive: np.ndarray, downhill: np.ndarray) -> NewtonStep:
    """The best move of the positive slopes, and of the one other that would rise most."""
    basis, triangle = np.linalg.qr(factor[:, positive])
    overlaps = basis.T @ factor
    distances = np.linalg.norm(factor - basis @ overlaps, axis=0)
    coordinates = np.zeros(0)
    involved = np.ones_like(distances)  # the size of the columns whose rounding is in a distance
    if positive.any():
        involved += np.linalg.norm(solve_triangular(triangle, overlaps), axis=0)
        coordinates = solve_triangular(triangle, downhill[positive], trans="T")
    hidden = ~positive & (distances <= NOISE_FLOOR * involved)
    rises = ratio(downhill - coordinates @ overlaps, distances**2 * ~(positive | hidden))
    entering = rises.argmax()
    move = np.zeros_like(downhill)
    move[entering] = max(rises[entering], 0)
    if positive.any():
        move[positive] = solve_triangular(triangle, coordinates - overlaps @ move)
    return NewtonStep(move, hidden)


def _up_to_a_bound(slopes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Shorten each target's move to where its first slope becomes exactly 0."""
    crosses = slopes + moves < 0
    shares = np.where(crosses, ratio(slopes, -moves), 1.0)
    share = shares.min(axis=1, keepdims=True)
    return np.where(crosses & (shares == share), -slopes, share * moves)


def solve_on_factor(features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The non-negative slopes that bring `features @ slopes` nearest to `target`.

    SciPy 1.17 can stop far from the minimum on columns that are mostly 0, so it is checked.
    """
    norms = np.linalg.norm(features, axis=0)
    factor = ratio(features, norms)
    slopes = nnls(factor, target, maxiter=30 * len(norms))[0]
    size = float(np.linalg.norm(target))
    if slopes.max() > _RUNAWAY * size:
        slopes[:] = 0
    slopes[slopes < _SETTLED * size] = 0
    for _ in range(3 * len(norms)):
        rounding = _SETTLED * max(size, float(np.linalg.norm(slopes)))
        downhill = (target - factor @ slopes) @ factor
        if np.abs(downhill[(slopes > 0) | (downhill > 0)]).max(initial=0) <= rounding:
            break
        move = _newton_step(factor, slopes > 0, downhill).move
        slopes += _up_to_a_bound(slopes[None], move[None])[0]
    return ratio(slopes.clip(0), norms)


def refine_nonnegative(
    design: Design, model: Model, triangle: np.ndarray, rough: Solution
) -> Solution:
    """Refine `rough` with exact gradients. `triangle` is the features' R, including any ridge."""
    objective = Objective(design, model)
    gauge = ErrorGauge.learning(objective, objective.diagonal)
    factor = _standardised(triangle) * objective.free
    norms = np.sqrt(objective.diagonal)
    high = rough.params[:, 1:] / objective.scales * objective.target_scales[:, None]
    high *= objective.free
    low = np.zeros_like(high)
    for _ in range(_MOST_PASSES):
        point = objective.examine(high, low)
        gradients = point.downhill / norms
        steps = [_newton_step(factor, b > 0, g) for b, g in zip(high, gradients, strict=True)]
        moves = np.array([step.move for step in steps]) / norms
        outcome = Outcome(high, point, float(ratio(gauge.length(moves), gauge.scales(high)).max()))
        if not outcome.error > _TOLERANCE:
            break
        high, low = add_within_bounds(high, low, _up_to_a_bound(high, moves))
    if any(step.hidden.any() for step in steps) and (objective.variation < LEAST_VARIATION).any():
        outcome = outcome.doubted()  # an offset may have hidden real differences
    return nonnegative_solution(objective, outcome)
