"""Whether a solution on the within columns is clear of their errors.

`errors` are the estimated norms of those, for each column in the scaling of the `raw` problem.
"""

import math

import numpy as np

from fastols._kernels.runtime.jit import brief_kernel, routine
from fastols._kernels.runtime.simd import larger
from fastols._kernels.solving.problem import NOISE_MARGIN, Problem
from fastols._kernels.solving.solution import Solution

_TOLERANCE = 1e-8  # for the effects' errors, beside what decides an estimate or its error


@routine
def _in_units_of(solution: Solution, raw: Problem, j: int, norm: float) -> float:
    scales = solution.scaling.scales
    raw_scales = raw.scaling.scales
    return norm * (scales[j] / raw_scales[j]) * math.sqrt(scales[0] / raw_scales[0])


@brief_kernel
def residuals_exceed_errors(solution: Solution, raw: Problem, errors: np.ndarray) -> bool:
    targets, terms = solution.slopes.shape
    for t in range(targets):
        least = _in_units_of(solution, raw, terms + t, errors[terms + t] / _TOLERANCE)
        for j in range(1, terms):
            of_feature = _in_units_of(solution, raw, j, errors[j] / _TOLERANCE)
            least += abs(solution.slopes[t, j]) * of_feature
        if not math.sqrt(solution.rss[t]) >= least:
            return False
    return True


@brief_kernel
def features_exceed_errors(solution: Solution, raw: Problem, errors: np.ndarray) -> bool:
    """Whether the part of each that the others leave unexplained does, and its noise too."""
    moments = solution.moments
    margin = NOISE_MARGIN * math.sqrt(moments.terms)
    for j in range(1, moments.terms):
        least = larger(errors[j] / _TOLERANCE, margin * raw.noise[j])
        unexplained = math.sqrt(moments.squares[j] / solution.bound)
        if not unexplained > _in_units_of(solution, raw, j, least):
            return False
    return True
