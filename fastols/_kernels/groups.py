"""Bringing the rows of each group together, fitting the groups, and applying many fits."""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    TERMS,
    aligned_zeros,
    load_block,
    new_block,
    read_rows,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import TALLY, new_summary
from fastols._kernels.jit import LANES, kernel
from fastols._kernels.merging import WORK_ROWS, Workspace, absorb_range, new_workspace
from fastols._kernels.refinement import add_gradients, collect_lanes, correct, split_shifts
from fastols._kernels.simd import add_product, address_of, prefetch
from fastols._kernels.small_fits import (
    FITTED,
    REFIT,
    SINGULAR,
    Model,
    Outputs,
    Scratch,
    leave_blank,
    new_scratch,
    pose,
    shift_integers,
    solve_posed,
    write_fit,
    write_singular,
)
from fastols._kernels.summaries import KEPT, clear

# A fresh fit takes over from this bound on κ²; below it one step of refinement is as accurate.
_WORST_BOUND = 1e12
_COEF_TOLERANCE, _RSS_TOLERANCE = 5e-13, 1e-10


@kernel
def scatter_rows(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    positions: np.ndarray,
    picks: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[positions[i]]` becomes the columns `picks` of row i."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step)
    chunk = claim(tickets)
    while chunk >= 0:
        stop = min(n, (chunk + 1) * chunk_rows)
        partials[chunk % len(partials), 0, 0] = 0.0
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            read_rows(table, units, start, count, block, np.int64(0))
            for i in range(count):
                later = address_of(out, positions[min(start + i + 16, n - 1)], 0)
                prefetch(later)
                prefetch(later + 8 * out.shape[1] - 8)
                row = positions[start + i]
                for j in range(out.shape[1]):
                    out[row, j] = block[np.uint64(picks[j]), i]
        chunk = claim_next(tickets)


@kernel
def _refine_range(
    triangle: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    start: int,
    stop: int,
    order: np.ndarray,
    model: Model,
    scratch: Scratch,
    work: Workspace,
) -> None:
    """One step of `_solvers.refine`, on some of a table's rows."""
    local, coef, norms, reading = scratch[0], scratch[3], scratch[4], units.copy()
    shifts, penalties = (
        split_shifts(triangle, local, norms, order, reading),
        np.zeros(coef.shape[1]),
    )
    for j in range(len(model[2])):
        penalties[j] = model[2][j] ** 2
    size = len(coef) // 2 * (coef.shape[1] + 1)
    sums, gradient = aligned_zeros(size, np.int64(2 * LANES)), aligned_zeros(np.int64(2), size)
    residuals = aligned_zeros(np.int64(2), np.int64(WORK_ROWS))
    for first in range(start, stop, WORK_ROWS):
        rows, _ = load_block(table, reading, first, min(WORK_ROWS, stop - first), work[0])
        add_gradients(work[0], rows, order, coef, shifts, residuals, sums, work[2], np.int64(0))
    collect_lanes(sums, gradient)
    correct(triangle, gradient, shifts, penalties, model[0], norms, coef)


@kernel
def grouped_fits(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    huge: np.ndarray,
    model: Model,
    outputs: Outputs,
    bounds: np.ndarray,
    firsts: np.ndarray,
    largest: int,
    rank_rule: bool | None,
) -> None:
    """Fit group g, the rows `bounds[g]` to `bounds[g + 1]`. Chunk c starts at group `firsts[c]`.

    Groups of more than `largest` rows are left to be fitted on all threads. `rank_rule` is as in
    `rolling_fits`.
    """
    terms, columns = table[0, TERMS], table[0, COLUMNS]
    work, scratch = new_workspace(terms, columns), new_scratch(units, terms, columns)
    triangle, order, units = new_summary(terms, columns), np.arange(columns), units.copy()
    chunk = claim(tickets)
    while chunk >= 0:
        for g in range(firsts[chunk], firsts[chunk + 1]):
            start, stop, status = bounds[g], bounds[g + 1], REFIT
            clear(triangle)
            if stop - start <= largest:
                shift_integers(table, units, huge, start, work)
                absorb_range(triangle, table, units, start, stop, work)
                status = pose(triangle, units, model, scratch, work)
            if status == FITTED:
                bound, coef_error, rss_error = solve_posed(triangle, model, scratch)
                if bound <= _WORST_BOUND:
                    if coef_error > _COEF_TOLERANCE or rss_error > _RSS_TOLERANCE or len(model[2]):
                        _refine_range(
                            triangle, table, units, start, stop, order, model, scratch, work
                        )
                    write_fit(triangle, order, model, scratch, outputs, g)
                elif bound > 0 or len(model[2]):
                    status = REFIT
                elif rank_rule is None:
                    status = SINGULAR
                else:
                    write_singular(triangle, model, scratch, outputs, g)
            if status != FITTED:
                leave_blank(outputs, g, int(triangle[KEPT, TALLY]), status)
        chunk = claim_next(tickets)


@kernel
def apply_fits(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    params: np.ndarray,
    rests: np.ndarray,
    fits: np.ndarray,
    out: np.ndarray,
) -> None:
    """Predict row i from `params[fits[i]]`, or NaN if that is -1; with targets, the residual.

    The sums are in double-double, where `rests` completes the intercepts, so that offsets cancel.
    A chunk's partial result is 0, or NaN if any input is not finite.
    """
    n, terms, step = table[0, ROWS], table[0, TERMS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step)
    chunk = claim(tickets)
    while chunk >= 0:
        stop, poison = min(n, (chunk + 1) * chunk_rows), 0.0
        for start in range(chunk * chunk_rows, stop, step):
            read_rows(table, units, start, min(step, stop - start), block, np.int64(0))
            for i in range(min(step, stop - start)):
                f, check = fits[start + i], 0.0
                for j in range(table[0, COLUMNS]):
                    check += 0.0 * block[j, i]
                for t in range(params.shape[1]):
                    high, low = (np.nan, 0.0) if f < 0 else (0.0, rests[f, t])
                    for j in range(terms if f >= 0 else 0):
                        high, low = add_product(high, low, params[f, t, j], block[j, i], 0.0)
                    residual = table[0, COLUMNS] > terms
                    out[start + i, t] = block[terms + t, i] - high - low if residual else high + low
                poison += check
        partials[chunk % len(partials), 0, 0] = poison
        chunk = claim_next(tickets)
