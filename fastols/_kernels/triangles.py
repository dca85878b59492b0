"""Solving a triangle: substitution, each column's noise, and the estimate of the error."""

import math

import numpy as np

from fastols._kernels.blocks import ROUNDOFF, SHIFT, aligned_zeros
from fastols._kernels.cholesky import SHARED_TERMS, STRIP, invert_strip, shared_inverse
from fastols._kernels.householder import SQUARES, new_summary
from fastols._kernels.jit import kernel, routine
from fastols._kernels.tiles import TILE

UNIT_ROUNDOFF = 2.0**-53
# The rows of `norms`: a column's norm about its shift, the part of it that may be rounding noise
# (infinite for a constant), and scratch.
SIZE, NOISE, _SCRATCH = range(3)

NOISE_FLOOR = 2.0**-47  # what summarising adds, even to exact integers


@routine
def back_substitute(triangle: np.ndarray, terms: int, values: np.ndarray, row: int) -> None:
    """Solve `R x = values[row]` in place."""
    for j in range(terms - 1, -1, -1):
        x = values[row, j] = values[row, j] / triangle[j, j]
        for i in range(j):
            values[row, i] -= x * triangle[j, i]


@routine
def forward_substitute(triangle: np.ndarray, terms: int, values: np.ndarray, row: int) -> None:
    """Solve `R' x = values[row]` in place."""
    for j in range(terms):
        rest = values[row, j]
        for i in range(j):
            rest -= values[row, i] * triangle[j, i]
        values[row, j] = rest / triangle[j, j]


@routine
def measure(factor: np.ndarray, units: np.ndarray, rows: int, norms: np.ndarray) -> None:
    """Fill in the SIZE and NOISE of each column of a factor whose first row holds the means."""
    for j in range(norms.shape[1]):
        centred = factor[j, SQUARES]
        for i in range(1, rows):
            centred += factor[j, i] * factor[j, i]
        mean = factor[j, 0] + units[SHIFT, j] * factor[0, 0]
        noise = units[ROUNDOFF, j] * math.sqrt(centred + mean * mean)
        size = norms[SIZE, j] = math.sqrt(centred + factor[j, 0] * factor[j, 0])
        spread = math.sqrt(centred)
        if spread <= 2 * noise or spread <= 4 * NOISE_FLOOR * size:
            norms[NOISE, j] = np.inf
        else:
            noise = noise if noise < spread / 16 else spread / 16
            norms[NOISE, j] = noise if noise > NOISE_FLOOR * size else NOISE_FLOOR * size


@routine
def _condition(inverse: np.ndarray, terms: int, norms: np.ndarray) -> tuple[float, bool]:
    """An upper bound on ‖C⁻¹‖₂ for the correlations C, and whether the rank is certainly full.

    With U = diag(size) R⁻¹, both the trace of U U' and the largest row sum of |U| |U'| are bounds.
    """
    trace, noise, largest = 0.0, 0.0, 1.0
    for i in range(terms):
        norms[_SCRATCH, i] = 0.0
    for j in range(1, terms):
        squares = 0.0
        for i in range(j, terms):
            squares += inverse[j, i] * inverse[j, i]
            norms[_SCRATCH, i] += abs(inverse[j, i]) * norms[SIZE, j]
        trace += squares * norms[SIZE, j] * norms[SIZE, j]
        noise += squares * norms[NOISE, j] * norms[NOISE, j]
    for j in range(1, terms):
        row = 0.0
        for i in range(j, terms):
            row += abs(inverse[j, i]) * norms[SIZE, j] * norms[_SCRATCH, i]
        largest = row if row > largest else largest
    return trace if 1.0 < trace < largest else largest, noise < 1 / 16


@routine
def solve_into(
    triangle: np.ndarray,
    units: np.ndarray,
    terms: int,
    inverse: np.ndarray,
    coef: np.ndarray,
    norms: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, bool]:
    """Fill in R⁻¹ if it is zero, the coefficients and the norms. Returns what `_condition` does."""
    for first in range(0, 0 if inverse[0, 0] else terms, STRIP):
        invert_strip(triangle, terms, first, inverse, scratch)
    measure(triangle, units, terms, norms)
    for t in range(norms.shape[1] - terms):
        for i in range(terms):
            coef[t, i] = triangle[terms + t, i]
        back_substitute(triangle, terms, coef, t)
    return _condition(inverse, terms, norms)


@routine
def estimate_errors(
    triangle: np.ndarray,
    coef: np.ndarray,
    targets: int,
    norms: np.ndarray,
    bound: float,
    stable: bool,
) -> tuple[float, float]:
    """The worst target's relative error in its scaled coefficients, and in its rss.

    `bound` is that of `_condition`; `stable` says that Householder steps made the triangle.
    """
    terms, worst_coef, worst_rss = coef.shape[1], 0.0, 0.0
    for t in range(targets):
        largest, rss = norms[SIZE, terms + t], triangle[terms + t, SQUARES]
        squares = largest * largest
        for j in range(1, terms):
            scaled = abs(coef[t, j]) * norms[SIZE, j]
            squares, largest = squares + scaled * scaled, scaled if scaled > largest else largest
        in_coef, in_rss = bound * math.sqrt(squares) / largest, squares / rss
        if stable:
            in_coef = (math.sqrt(bound * squares) + bound * math.sqrt(rss)) / largest
            in_rss = math.sqrt(in_rss)
        worst_coef = (
            in_coef if in_coef > worst_coef else worst_coef
        )  # a constant target's NaN loses
        worst_rss = in_rss if in_rss > worst_rss else worst_rss
    return UNIT_ROUNDOFF * worst_coef, UNIT_ROUNDOFF * worst_rss


def solve(
    triangle: np.ndarray, units: np.ndarray, terms: int, targets: int, columns: int, stable: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, bool, float, float]:
    """Returns R⁻¹, coefficients, norms, and the results of `_condition` and `estimate_errors`.

    Columns past the `targets` are solved for too. The coefficients have two rows for each: all
    high parts, then all low parts, which are 0.
    """
    inverse = new_summary(terms, terms) if terms < SHARED_TERMS else shared_inverse(triangle, terms)
    coef, norms, bound, full_rank, coef_error, rss_error = solve_with(
        inverse, triangle, units, terms, targets, columns, stable
    )
    return inverse, coef, norms, bound, full_rank, coef_error, rss_error


@kernel
def solve_with(
    inverse: np.ndarray,
    triangle: np.ndarray,
    units: np.ndarray,
    terms: int,
    targets: int,
    columns: int,
    stable: bool,
) -> tuple[np.ndarray, np.ndarray, float, bool, float, float]:
    norms = aligned_zeros(np.int64(3), columns)
    coef = aligned_zeros(2 * (columns - terms), terms)
    scratch = aligned_zeros(np.int64(TILE), np.int64(TILE))
    bound, full_rank = solve_into(triangle, units, terms, inverse, coef, norms, scratch)
    coef_error, rss_error = estimate_errors(triangle, coef, targets, norms, bound, stable)
    return coef, norms, bound, full_rank, coef_error, rss_error


@kernel
def spans_constant(
    inverse: np.ndarray, moments: np.ndarray, basis: np.ndarray, out: np.ndarray
) -> bool:
    """Whether the terms of a fit through the origin add up to a constant, as a set of dummies does.

    `moments` has each column's mean in row 1, and its centred squares in row 2. `out[0]` becomes
    Q'1, the constant in the coordinates of the triangle.
    """
    weight, terms = moments[2, 0], len(basis)
    unexplained, cancelled = weight, 0.0
    for i in range(1, terms):
        out[0, i] = 0.0
        for j in range(1, i + 1):
            out[0, i] += weight * moments[1, basis[j]] * inverse[j, i]
        unexplained -= out[0, i] * out[0, i]
    for j in range(1, terms):
        if moments[2, basis[j]] <= 1e-31 * weight * moments[1, basis[j]] ** 2:
            return True
        mix = 0.0
        for i in range(j, terms):
            mix += inverse[j, i] * out[0, i]
        cancelled += mix * mix * moments[2, basis[j]]
    # A large offset also leaves little of a constant unexplained, but without cancelling.
    return abs(unexplained) < 1e-8 * (cancelled if cancelled < weight else weight)
