"""Solving one of many small triangles, and writing it into its row of the outputs.

`model` is (intercept, the fewest rows to fit, each term's root of the ridge penalty or none).
`reading` is the units that rows were read in, which shift only very large integers.
`outputs` is (params, stderr, quality, counts, seen), mostly with a first axis over the fits:

- `params[f, t]` and `stderr[f, t]` are over the terms, the intercept always first;
- `quality[f, t]` is (sigma, R², what the intercept lost to rounding);
- `counts[f]` is (rows, rank, status);
- `seen[status]` is set once a fit has been left blank with that status.
"""

import math

import numpy as np

from fastols._kernels import rank
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT, aligned_zeros, read_rows
from fastols._kernels.householder import CENTRE, SQUARES, TALLY, new_summary
from fastols._kernels.jit import kernel, routine
from fastols._kernels.merging import Workspace, add_penalty, move_centre, untie_intercept
from fastols._kernels.refinement import original_units, write_params
from fastols._kernels.simd import add_product, two_sum
from fastols._kernels.summaries import CENTRED, KEPT, OFFSET, OUT_OF_RANGE, clear, judge
from fastols._kernels.tiles import TILE
from fastols._kernels.triangles import estimate_errors, solve_into, solve_with, spans_constant

FITTED, TOO_FEW, SINGULAR, REFIT = range(4)
# Integers this FAR from their shift have rounded, which matters if their spread is NEAR nothing.
FAR, NEAR = 2.0**52, 1e-6

Model = tuple[bool, int, np.ndarray]
Outputs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Scratch = tuple[np.ndarray, ...]


@kernel
def new_scratch(reading: np.ndarray, terms: int, columns: int) -> Scratch:
    """Units, moments, R⁻¹, coefficients, norms, a tile and a row."""
    units = aligned_zeros(np.int64(3), columns)
    for j in range(columns):
        units[SCALE, j], units[ROUNDOFF, j] = reading[SCALE, j], reading[ROUNDOFF, j]
    return (
        units,
        aligned_zeros(np.int64(3), columns),
        new_summary(terms, terms),
        aligned_zeros(2 * (columns - terms), terms),
        aligned_zeros(np.int64(3), columns),
        aligned_zeros(np.int64(TILE), np.int64(TILE)),
        aligned_zeros(np.int64(1), terms),
    )


@routine
def shift_integers(
    table: np.ndarray, reading: np.ndarray, huge: np.ndarray, row: int, work: Workspace
) -> None:
    """Shift the `huge` columns by their values in a row, so that those near it convert exactly."""
    if len(huge):
        for j in huge:
            reading[SHIFT, j] = 0.0
        read_rows(table, reading, row, np.int64(1), work[0], np.int64(0))
        for j in huge:
            reading[SHIFT, j] = 0.0 if math.isnan(work[0][j, 0]) else work[0][j, 0]


@kernel
def intercept_rest(slopes: np.ndarray, t: int, units: np.ndarray, intercept: float) -> float:
    """What `intercept` lacks of the one that goes exactly with a level and its rounded slopes."""
    terms = slopes.shape[1]
    high, low = two_sum(slopes[t, 0], units[SHIFT, terms + t])
    for j in range(1, terms):
        high, low = add_product(high, low, -units[SHIFT, j], slopes[t, j], 0.0)
    return (high / units[SCALE, terms + t] - intercept) + low / units[SCALE, terms + t]


@routine
def leave_blank(outputs: Outputs, f: int, rows: int, status: int) -> None:
    params, stderr, quality, counts, seen = outputs
    if not seen[status]:  # threads share this line of cache
        seen[status] = True
    for t in range(params.shape[1]):
        quality[f, t, 0] = quality[f, t, 1] = quality[f, t, 2] = np.nan
        for j in range(params.shape[2]):
            params[f, t, j] = stderr[f, t, j] = np.nan
    counts[f, 0], counts[f, 1], counts[f, 2] = rows, 0, status


@routine
def pose(
    triangle: np.ndarray, reading: np.ndarray, model: Model, scratch: Scratch, work: Workspace
) -> int:
    """Note a triangle's units and moments, and work the model into it. Returns a status."""
    (intercept, fewest, roots), units, moments = model, scratch[0], scratch[1]
    terms, columns = scratch[3].shape[1], units.shape[1]
    if triangle[KEPT, TALLY] < fewest:
        return TOO_FEW
    weight = moments[CENTRED, 0] = triangle[0, 0] * triangle[0, 0]
    for j in range(1, columns):
        shift, centred = triangle[j, CENTRE] + reading[SHIFT, j], triangle[j, SQUARES]
        for i in range(1, terms):
            centred += triangle[j, i] * triangle[j, i]
        far = abs(triangle[j, CENTRE])
        if (
            intercept
            and not reading[ROUNDOFF, j]
            and far > FAR
            and centred < NEAR * weight * far * far
        ):
            return REFIT
        if reading[SHIFT, j]:  # the sum above has rounded
            move_centre(triangle, j, shift - reading[SHIFT, j])
        offset = triangle[j, 0] / triangle[0, 0]
        units[SHIFT, j], moments[OFFSET, j], moments[CENTRED, j] = shift, shift + offset, centred
        if (shift or offset or centred) and judge(weight, shift, offset, centred) == OUT_OF_RANGE:
            return REFIT
    if not intercept:
        untie_intercept(triangle, units, terms, columns, work)
        for j in range(columns):
            units[SHIFT, j] = 0.0
    if len(roots):
        add_penalty(triangle, roots, work)
    return FITTED


@routine
def write_quality(
    triangle: np.ndarray,
    inverse: np.ndarray,
    units: np.ndarray,
    basis: np.ndarray,
    model: Model,
    scratch: Scratch,
    outputs: Outputs,
    f: int,
) -> None:
    """Write all but the params. `triangle`, `inverse` and `units` are in the order of `basis`."""
    (_, stderr, quality, counts, _), moments = outputs, scratch[1]
    terms, width, rows = len(basis), stderr.shape[2], int(triangle[KEPT, TALLY])
    found = terms - (not model[0])
    counts[f, 0], counts[f, 1], counts[f, 2] = rows, found, FITTED
    centred = model[0] or (
        not len(model[2]) and spans_constant(inverse, moments, basis, scratch[6])
    )
    variance = 0.0
    for i in range(terms):
        entry = inverse[0, i]
        for j in range(1, i + 1):
            entry -= units[SHIFT, j] * inverse[j, i]
        variance += entry * entry
    for t in range(stderr.shape[1]):
        rss, tss = triangle[terms + t, SQUARES], moments[CENTRED, width + t]
        tss += 0.0 if centred else moments[CENTRED, 0] * moments[OFFSET, width + t] ** 2
        sigma = (math.sqrt(rss / (rows - found)) if rows > found else np.nan) / units[
            SCALE, terms + t
        ]
        quality[f, t, 0] = sigma / math.sqrt(units[SCALE, 0])
        quality[f, t, 1] = 1.0 if not tss else 1 - rss / tss if rss < tss else 0.0
        stderr[f, t, 0] = sigma * math.sqrt(variance)
        for j in range(1, terms):
            squares = 0.0
            for i in range(j, terms):
                squares += inverse[j, i] * inverse[j, i]
            stderr[f, t, basis[j]] = sigma * units[SCALE, j] * math.sqrt(squares)


@kernel
def write_singular(
    triangle: np.ndarray, model: Model, scratch: Scratch, outputs: Outputs, f: int
) -> None:
    """The route of `by_rank_rule`, for a triangle that may not have full rank."""
    width, columns = scratch[3].shape[1], scratch[0].shape[1]
    scaled = rank.noise_scaled(triangle, scratch[0], width, width)
    order, terms = rank.basis_order(rank.pick_basis(scaled, width, width, np.int64(-1)), columns)
    picked, units = (
        rank.rearrange(triangle, width, order, terms),
        aligned_zeros(np.int64(3), columns),
    )
    for j in range(columns):
        for row in range(3):
            units[row, j] = scratch[0][row, order[j]]
    inverse = new_summary(terms, terms)
    coef, norms, _, _, _, _ = solve_with(
        inverse, picked, units, terms, columns - width, columns, np.bool_(True)
    )
    rank.cut_noise(picked, inverse, norms, coef, columns - width)
    params = original_units(coef, units, picked, columns - width)[0]
    slopes, params, involved = rank.share_out(coef, params, units, norms, order)
    write_quality(picked, inverse, units, order[:terms], model, scratch, outputs, f)
    for t in range(len(params)):
        outputs[2][f, t, 2] = intercept_rest(slopes, t, scratch[0], params[t, 0])
        for j in range(width):
            outputs[0][f, t, j] = params[t, j]
            if involved[j]:
                outputs[1][f, t, j] = np.nan
    outputs[3][f, 2] = SINGULAR if terms < width else FITTED


@routine
def solve_posed(triangle: np.ndarray, model: Model, scratch: Scratch) -> tuple[float, float, float]:
    """Solve into the scratch. Returns the condition bound and the two error estimates.

    The bound is NaN unless the rank is certainly full.
    """
    units, _, inverse, coef, norms, tile, _ = scratch
    terms, targets, roots = coef.shape[1], len(coef) // 2, model[2]
    clear(inverse)
    bound, full_rank = solve_into(triangle, units, terms, inverse, coef, norms, tile)
    coef_error, rss_error = estimate_errors(triangle, coef, targets, norms, bound, np.bool_(True))
    for t in range(targets):
        for j in range(terms):
            coef[targets + t, j] = 0.0
        for j in range(len(roots)):
            triangle[terms + t, SQUARES] -= (coef[t, j] * roots[j]) ** 2
        if triangle[terms + t, SQUARES] < 0:
            triangle[terms + t, SQUARES] = 0.0
    return bound if full_rank else np.nan, coef_error, rss_error


@routine
def write_fit(
    triangle: np.ndarray,
    order: np.ndarray,
    model: Model,
    scratch: Scratch,
    outputs: Outputs,
    f: int,
) -> None:
    """Write out what `solve_posed` found; `order` counts the columns from 0."""
    units, coef = scratch[0], scratch[3]
    for t in range(len(coef) // 2):
        write_params(coef, units, t, outputs[0][f])
        outputs[2][f, t, 2] = intercept_rest(coef, t, units, outputs[0][f, t, 0])
    write_quality(triangle, scratch[2], units, order[: coef.shape[1]], model, scratch, outputs, f)
