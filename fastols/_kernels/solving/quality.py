"""What a solution says about its own residuals."""

import math

from fastols._kernels.runtime.jit import routine
from fastols._kernels.solving.problem import UNIT_ROUNDOFF
from fastols._kernels.solving.solution import Solution

# Rounding moves the fitted values by up to this share of the parts that they are summed from. The
# margin is for Cholesky, which is left unrefined up to a condition number of about 20.
FIT_ROUNDING = 32 * UNIT_ROUNDOFF


@routine
def residual_degrees(solution: Solution) -> int:
    """The degrees of freedom that plain least squares leaves."""
    left = solution.moments.nobs - solution.rank
    return left if left > 0 else 0


@routine
def squares_about_shift(solution: Solution, j: int) -> float:
    moments = solution.moments
    return moments.squares[j] + moments.weight * moments.offsets[j] * moments.offsets[j]


@routine
def explained_share(solution: Solution, t: int) -> float:
    j = solution.moments.terms + t
    total = solution.moments.squares[j] if solution.is_centred else squares_about_shift(solution, j)
    return 1 - solution.rss[t] / total if total else 1.0


@routine
def r_squared(solution: Solution, t: int) -> float:
    """That of least squares, which only rounding can make negative."""
    share = explained_share(solution, t)
    return share if share > 0 else 0.0


@routine
def fit_rounding(solution: Solution, t: int) -> float:
    """A bound on the norm of the rounding errors in a target's fitted values."""
    squares = squares_about_shift(solution, solution.moments.terms + t)
    for j in range(1, solution.moments.terms):
        squares += solution.slopes[t, j] * solution.slopes[t, j] * squares_about_shift(solution, j)
    return FIT_ROUNDING * math.sqrt(squares)
