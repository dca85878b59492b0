"""Statistics of a solution: R², degrees of freedom, standard errors and rounding in its fit."""

import math

import numpy as np

from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.solving.solution import Solution
from fastols._core.summaries.moments import squares_about_shift
from fastols._jit.decorators import routine

# Rounding moves the fitted values by up to this share of the parts that they are summed from. The
# margin is for Cholesky, which is left unrefined up to a condition number of about 20.
FIT_ROUNDING = 32 * UNIT_ROUNDOFF


@routine
def residual_degrees(solution: Solution) -> int:
    """The degrees of freedom that plain least squares leaves."""
    left = solution.moments.nobs - solution.rank
    return left if left > 0 else 0


@routine
def explained_share(solution: Solution, t: int) -> float:
    moments = solution.moments
    j = moments.terms + t
    total = moments.squares[j] if solution.is_centred else squares_about_shift(moments, j)
    return 1 - solution.rss[t] / total if total else 1.0


@routine
def r_squared(solution: Solution, t: int) -> float:
    """R² of a least-squares fit, clipped at 0 since only rounding can make it negative."""
    share = explained_share(solution, t)
    return share if share > 0 else 0.0


@routine
def fit_rounding(solution: Solution, t: int) -> float:
    """A bound on the norm of the rounding errors in a target's fitted values."""
    moments = solution.moments
    squares = squares_about_shift(moments, moments.terms + t)
    for j in range(1, moments.terms):
        squares += solution.slopes[t, j] * solution.slopes[t, j] * squares_about_shift(moments, j)
    return FIT_ROUNDING * math.sqrt(squares)


@routine
def find_unit_errors(solution: Solution, errors: np.ndarray, intercept: np.ndarray) -> None:
    """Fill `errors` with the scaled estimates' standard errors for σ = 1. Pass both as zeros.

    `intercept` becomes the linear map from the coordinates Q'y to the intercept.
    """
    inverse = solution.inverse
    shifts = solution.scaling.shifts
    for i in range(0 if solution.has_intercept else 1, len(inverse)):
        j = solution.basis[i]
        share = -shifts[j] if j else 1.0
        squares = 0.0
        for e in range(i, len(inverse)):
            squares += inverse[i, e] * inverse[i, e]
            intercept[e] += inverse[i, e] * share
        errors[j] = math.sqrt(squares)
    squares = 0.0
    for e in range(len(inverse)):
        squares += intercept[e] * intercept[e]
    j = solution.constant_term
    value = shifts[j] + solution.moments.offsets[j] if j else 1.0
    errors[0] = 0.0
    errors[j] = math.sqrt(squares) / abs(value)


@routine
def is_unique(solution: Solution, j: int) -> bool:
    """Whether a term's estimate is the same in every least-squares solution."""
    if j == solution.constant_term and solution.has_intercept and solution.involved[0]:
        return False
    return not (j and solution.is_dependent and solution.involved[j])
