"""The rules for the intercept, the ridge and rounding noise. They need only a summary's moments."""

import math
from typing import NamedTuple

import numpy as np

from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.moments import (
    Moments,
    change_scale,
    is_constant,
    largest_size,
    mean_log_weight,
    move_shift,
    reach,
)
from fastols._jit.decorators import brief_kernel, kernel, routine
from fastols._jit.simd import larger, smaller
from fastols._jit.structs import Struct, Vector

AUTO, CHOLESKY, QR, SVD = range(4)

UNIT_ROUNDOFF = 2.0**-53
NOISE_FLOOR = 2.0**-47  # of a column's size: what summarising adds, even to exact integers
NOISE_MARGIN = 4.0  # a column is dependent if others explain it to within this times the noise
# No column is dependent if Σ (a column's noise / its unexplained norm)² is below this.
CLEARLY_FULL_RANK = 1 / NOISE_MARGIN**2
_MOST_LOG_WEIGHT = math.log(1e12)  # of the heaviest row, against the geometric mean
_LARGEST_ROOT = 2.0**160  # of a penalty, so that its square can be squared


class Model(NamedTuple):
    """What to fit. With `adopts_constant`, a constant column may stand in for the intercept."""

    intercept: bool
    ridge: float
    solver: int
    adopts_constant: bool


class Problem(Struct):
    """A summary's columns as a model sees them. Without an intercept their shifts are undone."""

    has_intercept: bool  # whether term 0 is fitted, for the caller or for the `constant_term`
    constant_term: int  # the feature that stands in for the intercept, or 0
    ridge: float
    # Whether the columns may differ in ways that float64 sums cannot show: in the last digits of
    # huge integers, or in rows that others outweigh beyond measure.
    has_fine_detail: bool
    scaling: Scaling
    moments: Moments
    roots: Vector  # the square root of each term's penalty; 0 for targets
    sizes: Vector  # each column's norm about its shift, its penalty included
    noise: Vector  # the part of that norm which may be rounding; infinite for a constant


@routine
def seeks_constant(model: Model) -> bool:
    """Whether to look for a constant column to stand in for the intercept."""
    return model.adopts_constant and not (model.intercept or model.ridge > 0)


@routine
def fits_intercept(model: Model, constant_term: int) -> bool:
    return model.intercept or constant_term > 0


@kernel
def lone_constant(scaling: Scaling, moments: Moments) -> int:
    """The feature that is constant and not 0, if there is just one; else 0."""
    found = count = 0
    for j in range(1, moments.terms):
        if is_constant(scaling, moments, j) and scaling.shifts[j] + moments.offsets[j] != 0:
            found = j
            count += 1
    return found if count == 1 else 0


@kernel
def _undo_shifts(problem: Problem) -> None:
    for j in range(1, len(problem.sizes)):
        move_shift(problem.scaling, problem.moments, j, 0.0)


@routine
def penalty_root(ridge: float, scaling: Scaling, j: int) -> float:
    """The root of term j's penalty, scaled. `ridge` is in the data's units and spares term 0."""
    return math.sqrt(ridge) * math.sqrt(scaling.scales[0]) * scaling.scales[j] if j else 0.0


@kernel
def _set_penalties(problem: Problem) -> None:
    scaling = problem.scaling
    for j in range(1, problem.moments.terms):
        while penalty_root(problem.ridge, scaling, j) > _LARGEST_ROOT:
            change_scale(scaling, problem.moments, j, scaling.scales[j] / 4)
        problem.roots[j] = penalty_root(problem.ridge, scaling, j)


@routine
def _stored_rounding(problem: Problem, j: int, spread: float) -> float:
    """The norm of what storing a column may have rounded away."""
    moments = problem.moments
    roundoff = problem.scaling.roundoff[j]
    if not problem.has_intercept:
        return roundoff * spread
    # An intercept takes up the rounding of one row that outweighs all the others.
    weight = smaller(moments.weight, 2 * moments.lighter)
    mean = problem.scaling.shifts[j] + moments.offsets[j]
    rounding = roundoff * math.sqrt(spread * spread + weight * mean * mean)
    # Weights change no rank, so they give no larger share of noise than equal ones could.
    unweighted = (
        roundoff * largest_size(problem.scaling, moments, j) * math.sqrt(2.0 * moments.nobs)
    )
    return smaller(spread * unweighted / (moments.highest[j] - moments.lowest[j]), rounding)


@routine
def _measure_column(problem: Problem, j: int) -> None:
    moments = problem.moments
    scaling = problem.scaling
    squares = moments.squares[j] + problem.roots[j] * problem.roots[j]
    from_offset = moments.weight * moments.offsets[j] * moments.offsets[j]
    size = problem.sizes[j] = math.sqrt(squares + from_offset)
    spread = math.sqrt(squares) if problem.has_intercept else size
    if problem.ridge:  # it makes the answer unique, however the data were rounded
        rounding = 0.0
    elif problem.has_intercept and is_constant(scaling, moments, j):
        rounding = spread = 0.0
    else:
        rounding = smaller(_stored_rounding(problem, j, spread), spread / 16)
    problem.noise[j] = larger(rounding, NOISE_FLOOR * size) if spread else np.inf
    if not scaling.roundoff[j]:
        problem.has_fine_detail |= reach(moments, j) > LARGEST_EXACT * scaling.scales[j]


@brief_kernel
def apply_model(scaling: Scaling, moments: Moments, model: Model) -> Problem:
    columns = len(moments.offsets)
    problem = Problem(scaling=scaling, moments=moments, roots=columns, sizes=columns, noise=columns)
    if seeks_constant(model):
        problem.constant_term = lone_constant(scaling, moments)
    problem.has_intercept = fits_intercept(model, problem.constant_term)
    problem.ridge = model.ridge
    if not problem.has_intercept:
        _undo_shifts(problem)
    if model.ridge:
        _set_penalties(problem)
    typical_log_weight = mean_log_weight(moments)
    problem.has_fine_detail = math.log(moments.heaviest) - typical_log_weight > _MOST_LOG_WEIGHT
    problem.sizes[0] = math.sqrt(moments.weight)
    for j in range(1, columns):
        _measure_column(problem, j)
    return problem
