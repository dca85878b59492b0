"""First-order estimates of the rounding errors in inference, all in block units.

These are small loops, compiled so that they add little to a fit of a few rows.
"""

import math

import numpy as np

from fastols._kernels.jit import brief_kernel, kernel, routine
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._kernels.triangles import UNIT_ROUNDOFF

TOLERANCE = 1e-9  # for an estimated relative error; the estimates leave the eighth digit a margin
STREAM_LOSS = 32  # a stream's triangle may be from cross-products, which lose 1,000 = 32² at most


@routine
def _scaled_norm(values: np.ndarray, row: int, sizes: np.ndarray, first: int) -> float:
    squares = 0.0
    for j in range(first, values.shape[1]):
        squares += (values[row, j] * sizes[j]) ** 2
    return math.sqrt(squares)


@brief_kernel
def measure_columns(moments: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted norm, and that of the rounding errors in each target's residuals."""
    targets, terms = slopes.shape
    sizes, errors = np.empty(terms + targets), np.empty(targets)
    for j in range(len(sizes)):
        sizes[j] = math.sqrt(moments[CENTRED, j] + moments[CENTRED, 0] * moments[OFFSET, j] ** 2)
    for t in range(targets):
        explained = _scaled_norm(slopes, t, sizes, np.int64(0))
        errors[t] = 2 * UNIT_ROUNDOFF * math.hypot(explained, sizes[terms + t])
    return sizes, errors


@brief_kernel
def measure_inverse(
    inverse: np.ndarray, basis: np.ndarray, shifts: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Each estimate's standard error where σ is 1, from R⁻¹.

    A slope's error times its column's size is its *inflation*, by its likeness to the other terms.
    Also returns the largest inflation, and their norm.
    """
    errors, intercept = np.empty(len(shifts)), np.empty(len(basis))
    for j in range(len(shifts)):
        errors[j] = 0.0
    for e in range(len(basis)):
        intercept[e] = 0.0
    largest = total = 0.0
    for i in range(len(basis)):
        j, squares = basis[i], 0.0
        for e in range(i, len(basis)):
            squares += inverse[i, e] ** 2
            intercept[e] += inverse[i, e] * (-shifts[j] if j else 1.0)
        errors[j] = math.sqrt(squares)
        largest = max(largest, errors[j] * sizes[j])
        total += (errors[j] * sizes[j]) ** 2
    squares = 0.0
    for e in range(len(basis)):
        squares += intercept[e] ** 2
    errors[0] = math.sqrt(squares)
    return errors, largest, math.sqrt(total)


@brief_kernel
def sandwich_diagonal(
    outer: np.ndarray, halves: np.ndarray, diagonals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The diagonals of `outer M outer'`, and of the same for M's `diagonals` alone.

    `halves` has each target's `M outer'`, one below the other. Both results are (targets, terms).
    """
    targets, size = diagonals.shape
    variances, magnitudes = np.empty((targets, len(outer))), np.empty((targets, len(outer)))
    for t in range(targets):
        for j in range(len(outer)):
            variance = magnitude = 0.0
            for e in range(size):
                variance += outer[j, e] * halves[t * size + e, j]
                magnitude += outer[j, e] ** 2 * diagonals[t, e]
            variances[t, j], magnitudes[t, j] = variance, magnitude
    return variances, magnitudes


@brief_kernel
def flag_doubts(
    variances: np.ndarray,
    magnitudes: np.ndarray,
    noises: np.ndarray,
    residual_errors: np.ndarray,
    from_scores: np.ndarray,
    unit_errors: np.ndarray,
    sizes: np.ndarray,
    stable: bool,
) -> np.ndarray:
    """Flags the terms whose robust standard error may miss the TOLERANCE, for any target.

    Rounding comes from the sum of `magnitudes` behind a variance, from the residuals, and from R.
    That is exact for other cross-products, or if `stable` for other rows, which differ by a
    roundoff of the columns' `sizes`. It lets in some of each target's largest `noises`.
    """
    targets, terms = variances.shape
    doubts, gains = np.empty(terms, np.bool_), np.empty(terms)
    for j in range(terms):
        doubts[j] = False
        gains[j] = _scaled_norm(from_scores, j, sizes, np.int64(0))
    for t in range(targets):
        noise, squares = noises[t], 0.0
        for j in range(terms):
            if unit_errors[j]:
                noise = max(noise, math.sqrt(abs(variances[t, j])) / unit_errors[j])
            squares += abs(variances[t, j]) * sizes[j] ** 2 if j else 0.0
        spread = math.sqrt(squares) + noise
        for j in range(terms):
            loss = gains[j] * spread
            if stable:
                loss = min(loss, STREAM_LOSS * (unit_errors[j] * spread + gains[j] * noise))
            error = 2 * UNIT_ROUNDOFF * loss + residual_errors[t] * unit_errors[j]
            variance = abs(variances[t, j])
            doubts[j] |= error > TOLERANCE * math.sqrt(variance)
            doubts[j] |= 4 * UNIT_ROUNDOFF * magnitudes[t, j] > TOLERANCE * variance
    return doubts


@kernel
def count_cancelled(residuals: np.ndarray, leverage: np.ndarray, errors: np.ndarray) -> int:
    """The most residuals of any target that may miss the TOLERANCE.

    A row's share of a target's `errors` is at most the root of its leverage.
    """
    most = 0
    for t in range(len(residuals)):
        least, count = (errors[t] / TOLERANCE) ** 2, 0
        for i in range(len(leverage)):
            count += residuals[t, i] ** 2 < least * leverage[i]
        most = max(most, count)
    return most
