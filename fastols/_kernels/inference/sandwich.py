"""The small steps around a sandwich's products, compiled so that they add little to a small fit."""

import math

import numpy as np

from fastols._kernels.runtime.jit import brief_kernel, kernel
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.solving.quality import is_unique
from fastols._kernels.solving.solution import Solution


@brief_kernel
def estimate_factors(solution: Solution) -> np.ndarray:
    """(targets, terms): what unscales an estimate or its error; NaN for one that is not unique."""
    targets, terms = solution.params.shape
    scales = solution.scaling.scales
    factors = zero_matrix(targets, terms)
    for j in range(terms):
        scale = scales[j] if j else 1.0
        factor = scale if is_unique(solution, j) else math.nan
        for t in range(targets):
            factors[t, j] = factor / scales[terms + t]
    return factors


@kernel
def to_estimates(solution: Solution, matrix: np.ndarray) -> None:
    """In place, from a row for the level and each slope to one for each estimate."""
    shifts = solution.scaling.shifts
    moved = zero_matrix(1, matrix.shape[1])
    for j in range(1, len(matrix)):
        for k in range(matrix.shape[1]):
            moved[0, k] += shifts[j] * matrix[j, k]
    j = solution.constant_term
    value = shifts[j] + solution.moments.offsets[j] if j else 1.0
    for k in range(matrix.shape[1]):
        intercept = matrix[0, k] - moved[0, k]
        matrix[0, k] = 0.0
        matrix[j, k] = intercept / value
