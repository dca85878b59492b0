"""Whether a model with no intercept can fit a constant all the same, as a full set of dummies can.

It can if an intercept would add nothing to its rank. R² and F are then taken about the mean.
"""

from fastols._core.solving.error_estimates import solve_factor
from fastols._core.solving.problem import AUTO, UNIT_ROUNDOFF, Model, apply_model
from fastols._core.solving.rank import UNKNOWN_RANK, on_basis
from fastols._core.solving.solution import Solution
from fastols._core.summaries.triangle import Triangle
from fastols._jit.decorators import brief_kernel, portable_kernel


@brief_kernel
def nearly_fits_constant(solution: Solution) -> bool:
    """Whether the terms nearly span a constant: a cheap test that spares most fits a refit."""
    basis = solution.basis
    unexplained = 1.0
    for i in range(1, len(basis)):
        along = 0.0
        for j in range(1, i + 1):
            along += solution.moments.offsets[basis[j]] * solution.inverse[j, i]
        unexplained -= solution.moments.weight * along * along
    return len(basis) > 0 and unexplained < 1e-4 + 100 * UNIT_ROUNDOFF * solution.bound


@portable_kernel
def triangle_spans_constant(triangle: Triangle, solution: Solution) -> bool:
    problem = apply_model(triangle.scaling, triangle.moments, Model(True, 0.0, AUTO, False))
    if solve_factor(problem, triangle.factor, True).estimates.is_full_rank:
        return False
    return on_basis(problem, triangle.factor, UNKNOWN_RANK).terms <= solution.rank
