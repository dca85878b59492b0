"""The exact gradient of a problem that has no factor, with its intercept eliminated by centring."""

import numpy as np

from fastols._kernels.runtime.jit import brief_kernel
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.simd import add_product
from fastols._kernels.solving.gradient import Candidate, Gradient
from fastols._kernels.solving.problem import Problem
from fastols._kernels.solving.refinement import split_shifts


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
