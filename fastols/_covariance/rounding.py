"""First-order estimates of the rounding errors in inference, all in scaled values.

These are small loops, compiled so that they add little to a fit of a few rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.solving.quality import FIT_ROUNDING, find_unit_errors, fit_rounding
from fastols._core.solving.solution import Solution
from fastols._core.summaries.moments import squares_about_shift
from fastols._jit.decorators import brief_kernel, kernel, routine
from fastols._jit.memory import zero_vector
from fastols._jit.simd import larger, smaller
from fastols._jit.structs import Struct, Vector

MOST_ROUNDING = 1e-9  # the largest estimated relative error accepted: 8 digits, with a margin
STREAM_LOSS = 32  # a stream's triangle may be from cross-products, which lose 1,000 = 32² at most
_MARGIN = FIT_ROUNDING / (2 * UNIT_ROUNDOFF)  # `fit_rounding` over the residuals' own rounding


class Rounding(Struct):
    """A fit's rounding errors. A term's *inflation* is its `unit_errors` times its `sizes`."""

    most_inflation: float
    condition: float  # the norm of all the inflations
    sizes: Vector  # each column's weighted norm
    unit_errors: Vector  # each estimate's standard error where σ is 1
    of_residuals: Vector  # for each target, the norm of the rounding errors in its residuals
    of_coordinates: Vector  # for each target, a bound on the rounding errors in its coordinates


class Variances(NamedTuple):
    """The estimates' robust variances. `values` and `magnitudes` are (targets, terms)."""

    values: np.ndarray
    magnitudes: np.ndarray  # the size of each variance's summands, to show how much cancelled
    noises: np.ndarray  # for each target, the size of the largest residuals that weigh in the meat


@routine
def _measure_inflations(solution: Solution, out: Rounding) -> None:
    inverse = solution.inverse
    squares = 0.0
    for e in range(len(inverse) if solution.has_intercept else 0):
        squares += inverse[0, e] * inverse[0, e]
    out.most_inflation = math.sqrt(squares) * out.sizes[0]  # the level's, not the intercept's
    inflations = out.most_inflation * out.most_inflation
    for i in range(1, len(inverse)):
        j = solution.basis[i]
        inflation = out.unit_errors[j] * out.sizes[j]
        out.most_inflation = larger(inflation, out.most_inflation)
        inflations += inflation * inflation
    out.condition = math.sqrt(inflations)


@brief_kernel
def measure_rounding(solution: Solution) -> Rounding:
    terms = solution.moments.terms
    targets = len(solution.rss)
    out = Rounding(
        sizes=terms + targets, unit_errors=terms, of_residuals=targets, of_coordinates=targets
    )
    out.sizes[0] = math.sqrt(solution.moments.weight)
    for j in range(1, terms + targets):
        out.sizes[j] = math.sqrt(squares_about_shift(solution.moments, j))
    find_unit_errors(solution, out.unit_errors, zero_vector(len(solution.basis)))
    _measure_inflations(solution, out)
    for t in range(targets):
        bound = fit_rounding(solution, t)
        leaked = UNIT_ROUNDOFF * out.condition * math.sqrt(solution.rss[t])
        out.of_residuals[t] = bound / _MARGIN
        out.of_coordinates[t] = bound + _MARGIN * leaked
    return out


@routine
def _gain(from_scores: np.ndarray, j: int, sizes: np.ndarray) -> float:
    squares = 0.0
    for k in range(from_scores.shape[1]):
        scaled = from_scores[j, k] * sizes[k]
        squares += scaled * scaled
    return math.sqrt(squares)


@brief_kernel
def flag_doubts(
    variances: Variances,
    rounding: Rounding,
    from_scores: np.ndarray,
    residual_gain: float,
    is_from_cross_products: bool,
    doubts: np.ndarray,
) -> None:
    """Set `doubts` to 1 for the terms whose robust error may miss the TOLERANCE, for any target.

    Rounding comes from the sum of magnitudes behind a variance, from the residuals, and from R.
    R is the exact factor of cross-products (Cholesky) or rows (QR) that are off by a roundoff of
    the columns' sizes, which leaks some of each target's largest `noises` into every variance.
    """
    values, magnitudes, noises = variances
    unit_errors = rounding.unit_errors
    sizes = rounding.sizes
    gains = zero_vector(len(doubts))
    for j in range(len(doubts)):
        gains[j] = _gain(from_scores, j, sizes)
    for t in range(len(values)):
        noise = noises[t]
        squares = 0.0
        for j in range(len(doubts)):
            if unit_errors[j]:
                noise = larger(math.sqrt(abs(values[t, j])) / unit_errors[j], noise)
            squares += abs(values[t, j]) * sizes[j] * sizes[j] if j else 0.0
        spread = math.sqrt(squares) + noise
        of_residuals = residual_gain * rounding.of_residuals[t]
        for j in range(len(doubts)):
            loss = gains[j] * spread
            if not is_from_cross_products:
                loss = smaller(STREAM_LOSS * (unit_errors[j] * spread + gains[j] * noise), loss)
            error = 2 * UNIT_ROUNDOFF * loss + of_residuals * unit_errors[j]
            variance = abs(values[t, j])
            has_cancelled = 4 * UNIT_ROUNDOFF * magnitudes[t, j] > MOST_ROUNDING * variance
            if has_cancelled or error > MOST_ROUNDING * math.sqrt(variance):
                doubts[j] = 1


@kernel
def count_cancelled(residuals: np.ndarray, leverage: np.ndarray, errors: np.ndarray) -> int:
    """Count each target's residuals that may miss the TOLERANCE, and return the largest count.

    A row's share of a target's `errors` is at most the root of its leverage.
    """
    most = 0
    for t in range(len(residuals)):
        least = errors[t] / MOST_ROUNDING
        count = 0
        for i in range(len(leverage)):
            count += residuals[t, i] * residuals[t, i] < least * least * leverage[i]
        most = larger(count, most)
    return most
