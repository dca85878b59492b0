"""The solution of least norm, from the side of the rows: slopes = A (A'A + penalty I)⁻¹ y.

`rows` comes from `factor_rows`. Without its column 0 and its first row, which has the means, it
holds A' and then y. So A has a row for each feature, and one sweep down it gives both a step's
slopes and their fit. The *duals* are (A'A + penalty I)⁻¹ y.
"""

import math

import numpy as np

from fastols._core.linalg.factor import RFactor, solve_normal_equations
from fastols._core.linalg.tiles import add_products, clear_tile, subtract_multiples
from fastols._core.reading.blocks import TILE
from fastols._core.solving.error_estimates import bound_condition
from fastols._core.solving.problem import CLEARLY_FULL_RANK, UNIT_ROUNDOFF, Problem
from fastols._core.solving.solution import Solution, empty_solution, find_params
from fastols._core.solving.solve import PROMISED_ERROR
from fastols._jit.decorators import LANES, brief_kernel, kernel, routine
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import (
    larger,
    round_up,
    smaller,
)
from fastols._jit.structs import Matrix, Struct, Vector

_STEPS = 5  # the solve, and up to four of refinement
_NEGLIGIBLE = 2.0**-44  # of the duals; a step this small leaves nothing for another
_MOST_BOUND = 1e11  # on the rows' κ²; each refinement then gains four digits


class Units(Struct):
    """A common scale for all the features, so that a single penalty applies to them all."""

    is_common: bool  # whether they all have the same scale
    varying: int  # how many are not constant
    needs_ratios: bool  # whether any feature's entry in `ratios` is not 1
    penalty: float
    noise: float  # the largest `Problem.noise` of a varying feature; 0 with a ridge
    ratios: Vector  # from each term's own scale to the common one; 0 for a constant


class _Duals(Struct):
    values: Matrix  # (targets, rows)
    corrections: Matrix  # (targets, terms): what the last step added to the slopes


@brief_kernel
def common_units(problem: Problem) -> Units:
    scales = problem.scaling.scales
    units = Units(ratios=problem.moments.terms)
    units.is_common = True
    least_scale = least_root = np.inf
    for j in range(1, len(units.ratios)):
        units.is_common &= scales[j] == scales[1]
        least_scale = smaller(scales[j], least_scale)
        least_root = smaller(problem.roots[j], least_root)
    units.penalty = least_root * least_root
    for j in range(1, len(units.ratios)):
        if problem.noise[j] < np.inf:
            units.ratios[j] = least_scale / scales[j]
            units.varying += 1
            units.noise = 0.0 if problem.ridge else larger(problem.noise[j], units.noise)
        units.needs_ratios |= units.ratios[j] != 1
    return units


@kernel
def are_rows_independent(factor: RFactor, inverse: RFactor, noise: float) -> bool:
    """Whether the rows are clearly independent, from the factor of A'A and its inverse."""
    sizes = zero_vector(factor.terms)
    noises = zero_vector(factor.terms)
    for j in range(1, factor.terms):
        for i in range(1, j + 1):
            sizes[j] += factor.matrix[j, i] * factor.matrix[j, i]
        sizes[j] = math.sqrt(sizes[j])
        noises[j] = noise
    scratch = zero_matrix(1, inverse.matrix.shape[1])
    bound, noise_share = bound_condition(inverse.matrix, sizes, noises, scratch)
    return bound < _MOST_BOUND and noise_share < CLEARLY_FULL_RANK


@routine
def _sweep(
    A: np.ndarray,
    steps: np.ndarray,
    slopes: np.ndarray,
    duals: _Duals,
    residuals: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Add `A @ steps` to the slopes, and subtract their fit from any `residuals`."""
    targets, terms = slopes.shape
    corrections = duals.corrections
    length = steps.shape[1]
    for first in range(0, terms, TILE):
        for first_target in range(0, targets, TILE):
            clear_tile(tile)
            add_products(tile, 0, 0, steps, first_target, A, first, 0, length, ())
            for t in range(first_target, smaller(first_target + TILE, targets)):
                for j in range(first, first + TILE):
                    slope = 0.0
                    if 0 < j < terms:
                        corrections[t, j] = tile[t - first_target, j - first]
                        slope = slopes[t, j] = slopes[t, j] + corrections[t, j]
                    tile[t - first_target, j - first] = slope
            if len(residuals):
                subtract_multiples(residuals, first_target, tile, A, first, length)


@routine
def _take_steps(steps: np.ndarray, values: np.ndarray) -> bool:
    """Add `steps` to `values`. Returns whether the steps were all negligible."""
    are_negligible = True
    for t in range(len(values)):
        largest_step = largest_value = 0.0
        for i in range(1, values.shape[1]):
            values[t, i] += steps[t, i]
            largest_step = larger(abs(steps[t, i]), largest_step)
            largest_value = larger(abs(values[t, i]), largest_value)
        are_negligible &= largest_step <= _NEGLIGIBLE * largest_value
    return are_negligible


@kernel
def _find_slopes(rows: RFactor, penalty: float, factor: RFactor, slopes: np.ndarray) -> _Duals:
    targets, terms = slopes.shape
    duals = _Duals(values=(targets, rows.terms), corrections=slopes.shape)
    height = round_up(targets, TILE)
    length = round_up(rows.terms, LANES)
    tile = zero_matrix(TILE, TILE)
    unfitted = zero_matrix(height, length)  # minus the fit of the slopes
    for step in range(_STEPS):
        steps = zero_matrix(height, length)
        for t in range(targets):
            for i in range(1, rows.terms):
                residual = rows.matrix[terms + t, i] + unfitted[t, i]
                steps[t, i] = residual - penalty * duals.values[t, i]
        solve_normal_equations(factor, steps)
        is_last = _take_steps(steps, duals.values) or step == _STEPS - 1
        unfitted = zero_matrix(0 if is_last else height, length)
        _sweep(rows.matrix, steps, slopes, duals, unfitted, tile)
        if is_last:
            break
    return duals


@routine
def _norm(values: np.ndarray, t: int) -> float:
    """The 2-norm of `values[t]`, computed without overflow or underflow in the squares."""
    largest = squares = 0.0
    for i in range(values.shape[1]):
        largest = larger(abs(values[t, i]), largest)
    for i in range(values.shape[1] if largest else 0):
        share = values[t, i] / largest
        squares += share * share
    return largest * math.sqrt(squares)


@routine
def _finish_target(
    problem: Problem, units: Units, rows: RFactor, duals: _Duals, solution: Solution, t: int
) -> None:
    """Put target t's slopes in the features' own scales, and find its height, rss and error."""
    slopes = solution.slopes
    terms = slopes.shape[1]
    norm = _norm(duals.values, t)
    solution.rss[t] = (units.penalty * norm) * (units.penalty * norm)
    # Dependent rows and a tiny penalty give huge duals, which magnify the rounding of A itself.
    magnified = UNIT_ROUNDOFF * norm / math.sqrt(larger(rows.terms - 1.0, 1.0))
    moments = problem.moments
    height = rows.matrix[terms + t, 0]
    largest = problem.sizes[terms + t]
    error = 0.0
    for j in range(1, terms):
        ratio = units.ratios[j]
        slopes[t, j] *= ratio
        height -= slopes[t, j] * rows.matrix[j, 0]
        largest = larger(abs(slopes[t, j]) * problem.sizes[j], largest)
        offset = 0.0 if problem.has_intercept else moments.offsets[j]
        size = ratio * math.sqrt(moments.squares[j] + moments.weight * offset * offset)
        doubt = abs(duals.corrections[t, j]) + magnified * size
        error = larger(doubt * ratio * problem.sizes[j], error)
    slopes[t, 0] = height / rows.matrix[0, 0]
    solution.error = larger(error / largest, solution.error)


@kernel
def solve_duals(
    problem: Problem, units: Units, rows: RFactor, factor: RFactor, solver: int
) -> Solution:
    """Solve from `rows` in the common scale, and the factor of A'A + penalty I after a term 0."""
    solution = empty_solution(problem, 0, 0, 0)
    duals = _find_slopes(rows, units.penalty, factor, solution.slopes)
    for t in range(len(solution.rss)):
        _finish_target(problem, units, rows, duals, solution, t)
    terms = problem.moments.terms
    first = 0 if problem.has_intercept else 1
    independent = terms if problem.ridge else rows.terms
    solution.rank = independent - first
    for j in range(first, terms if independent < terms else 0):
        solution.involved[j] = 1
    solution.solver = solver
    solution.is_inexact = solution.error > PROMISED_ERROR
    find_params(solution)
    return solution
