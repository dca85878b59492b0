"""Iterative refinement in double-double: a value is an unevaluated sum `high + low`.

A `coef` array holds a row of high parts for each target, then as many rows of low parts. Its
first column is the level: the shifted target's value where all shifted features are 0.
`order` lists the table's columns as the triangle has them: terms, then targets.
"""

from typing import Any

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROUNDOFF,
    ROWS,
    SCALE,
    SHIFT,
    aligned_zeros,
    load_block,
    new_block,
    plan_prefetch,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import SQUARES, TALLY
from fastols._kernels.jit import LANES, brief_kernel, kernel, routine
from fastols._kernels.simd import (
    add_product,
    lane,
    load,
    muladd,
    prefetch,
    splat,
    store,
    total,
    two_sum,
)
from fastols._kernels.summaries import KEPT, clear
from fastols._kernels.triangles import SIZE, back_substitute, forward_substitute


@routine
def constant_term(coef: np.ndarray, t: int, shifts: np.ndarray, row: int) -> tuple[float, float]:
    """Target t's intercept once `shifts[row]` are undone: level + shift of y - shifts @ slopes."""
    targets, terms = coef.shape[0] // 2, coef.shape[1]
    high, low = two_sum(coef[t, 0], shifts[row, terms + t])
    low += coef[targets + t, 0]
    for j in range(1, terms):
        high, low = add_product(high, low, -shifts[row, j], coef[t, j], coef[targets + t, j])
    return two_sum(high, low)


@brief_kernel
def split_shifts(
    triangle: np.ndarray,
    units: np.ndarray,
    norms: np.ndarray,
    order: np.ndarray,
    reading: np.ndarray,
) -> np.ndarray:
    """Have `reading` subtract only the shifts that round nothing. Returns the others, as one row.

    A difference is exact within a factor of 2 (Sterbenz) and between integers. The shifts that
    are left are at most 2 sqrt(n) deviations, which double-double has digits to spare for.
    """
    rest = aligned_zeros(np.int64(1), len(order))
    typical_root = triangle[0, 0] / np.sqrt(triangle[KEPT, TALLY])
    for j in range(len(order)):
        shift = units[SHIFT, j]
        integers = units[ROUNDOFF, j] == 0 and shift == np.floor(shift)
        exact = integers or abs(shift) * typical_root > 2 * norms[SIZE, j]
        reading[SCALE, order[j]] = units[SCALE, j]
        reading[SHIFT, order[j]], rest[0, j] = (shift, 0.0) if exact else (0.0, shift)
    return rest


@routine
def _half_run(runs: np.ndarray, found: int, sweep: int, rows: int) -> int:
    """Each column is swept twice, so each sweep prefetches the next half of a run."""
    return runs[0, sweep >> 1 if sweep >> 1 < found else found] + (sweep & 1) * 4 * rows


@routine
def add_gradients(
    block: np.ndarray,
    rows: int,
    order: np.ndarray,
    coef: np.ndarray,
    shifts: np.ndarray,
    residuals: np.ndarray,
    sums: np.ndarray,
    runs: np.ndarray,
    found: int,
) -> None:
    """Add a block's A'W r, and after it r'W r, to the lanes of `sums[target * (terms + 1) + j]`."""
    targets, terms, zero = coef.shape[0] // 2, coef.shape[1], splat(0.0)
    sweep = np.int64(0)
    for t in range(targets):
        constant = constant_term(coef, t, shifts, np.int64(0))
        for i in range(0, rows, LANES):
            high, low = two_sum(load(block, order[terms + t], i), splat(-constant[0]))
            store(residuals, 0, i, high)
            store(residuals, 1, i, low - splat(constant[1]))
        for j in range(1, terms):
            column, slope = order[j], (splat(-coef[t, j]), splat(-coef[targets + t, j]))
            run, sweep = _half_run(runs, found, sweep, rows), sweep + 1
            for i in range(0, rows, LANES):
                prefetch(run + 4 * i)
                high, low = load(residuals, 0, i), load(residuals, 1, i)
                high, low = add_product(high, low, load(block, column, i), slope[0], slope[1])
                store(residuals, 0, i, high)
                store(residuals, 1, i, low)
        squares, slot = zero, t * (terms + 1)
        for i in range(0, rows, LANES):
            plain, low = two_sum(load(residuals, 0, i), load(residuals, 1, i))
            high, low = add_product(zero, zero, load(block, 0, i), plain, low)
            squares = muladd(high, plain, squares)
            store(residuals, 0, i, high)
            store(residuals, 1, i, low)
        store(sums, slot + terms, 0, load(sums, slot + terms, 0) + squares)
        for j in range(terms):
            column, run, sweep = order[j], _half_run(runs, found, sweep, rows), sweep + 1
            high, low = load(sums, slot + j, 0), load(sums, slot + j, LANES)
            for i in range(0, rows, LANES):
                prefetch(run + 4 * i)
                x = load(block, column, i) if j else splat(1.0)
                high, low = add_product(high, low, x, load(residuals, 0, i), load(residuals, 1, i))
            high, low = two_sum(high, low)
            store(sums, slot + j, 0, high)
            store(sums, slot + j, LANES, low)


@routine
def collect_lanes(sums: np.ndarray, out: np.ndarray) -> None:
    """Move the lanes' totals into `out[0]` and `out[1]`, as high and low parts."""
    for j in range(len(sums)):
        high, low = 0.0, total(load(sums, j, LANES))
        for k in range(LANES):
            high, error = two_sum(high, lane(load(sums, j, 0), k))
            low += error
        out[0, j], out[1, j] = high, low
    clear(sums)


@kernel
def gradients(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    order: np.ndarray,
    coef: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """Put each chunk's `add_gradients` into `partials[c % len(partials)]`."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step if step < n else n)
    residuals = aligned_zeros(np.int64(2), block.shape[1])
    sums = aligned_zeros(partials.shape[2], np.int64(2 * LANES))
    runs = np.empty((1, 2 * len(block) + 2), np.int64)
    chunk = claim(tickets)
    while chunk >= 0:
        stop = (chunk + 1) * chunk_rows if (chunk + 1) * chunk_rows < n else n
        for start in range(chunk * chunk_rows, stop, step):
            rows, _ = load_block(
                table, units, start, step if step < stop - start else stop - start, block
            )
            found = plan_prefetch(table, start + step, step, runs)
            add_gradients(block, rows, order, coef, shifts, residuals, sums, runs, found)
        collect_lanes(sums, partials[chunk % len(partials)])
        chunk = claim_next(tickets)


@brief_kernel
def add_up_exactly(whole: np.ndarray, partials: np.ndarray, first: int, stop: int) -> None:
    for c in range(first, stop):
        for j in range(whole.shape[1]):
            whole[0, j], error = two_sum(whole[0, j], partials[c, 0, j])
            whole[1, j] += error + partials[c, 1, j]


@kernel
def correct(
    triangle: np.ndarray,
    gradient: np.ndarray,
    shifts: np.ndarray,
    penalties: np.ndarray,
    intercept: bool,
    norms: np.ndarray,
    coef: np.ndarray,
) -> float:
    """Take one Newton step on `coef`, and put each target's new rss into the triangle.

    Returns the largest change in fitted values, relative to a target's largest scaled coefficient.
    """
    targets, terms = coef.shape[0] // 2, coef.shape[1]
    step, worst, zero = aligned_zeros(np.int64(1), terms), 0.0, np.int64(0)
    for t in range(targets):
        slot = t * (terms + 1)
        level: Any = two_sum(gradient[0, slot], gradient[1, slot]) if intercept else (0.0, 0.0)
        step[0, 0] = level[0]
        for j in range(1, terms):
            high, low = gradient[0, slot + j], gradient[1, slot + j]
            high, low = add_product(high, low, -shifts[0, j], level[0], level[1])
            high, low = add_product(high, low, -penalties[j], coef[t, j], coef[targets + t, j])
            step[0, j] = high + low
        forward_substitute(triangle, terms, step, zero)
        gain = 0.0
        for j in range(terms):
            gain += step[0, j] * step[0, j]
        back_substitute(triangle, terms, step, zero)
        rss, largest = (
            gradient[0, slot + terms] + gradient[1, slot + terms] - gain,
            norms[SIZE, terms + t],
        )
        for j in range(terms):
            rss -= penalties[j] * step[0, j] * (2 * coef[t, j] + step[0, j])
            high, low = two_sum(coef[t, j], step[0, j])
            coef[t, j], coef[targets + t, j] = two_sum(high, low + coef[targets + t, j])
            scaled = abs(coef[t, j]) * norms[SIZE, j]
            largest = scaled if scaled > largest else largest
        triangle[terms + t, SQUARES] = rss if rss > 0 else 0.0
        worst = np.sqrt(gain) / largest if np.sqrt(gain) / largest > worst else worst
    return worst


@routine
def write_params(coef: np.ndarray, units: np.ndarray, t: int, params: np.ndarray) -> None:
    """Put target t's intercept and slopes into `params[t]`, in the data's own units."""
    scale = units[SCALE, coef.shape[1] + t]
    params[t, 0] = constant_term(coef, t, units, np.int64(SHIFT))[0] / scale
    for j in range(1, coef.shape[1]):
        params[t, j] = coef[t, j] * (units[SCALE, j] / scale) if coef[t, j] else 0.0


@brief_kernel
def original_units(
    coef: np.ndarray, units: np.ndarray, triangle: np.ndarray, targets: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each target's `write_params`, and its rss in the units of a block."""
    params, rss = aligned_zeros(targets, coef.shape[1]), aligned_zeros(np.int64(1), targets)
    for t in range(targets):
        write_params(coef, units, t, params)
        rss[0, t] = triangle[coef.shape[1] + t, SQUARES]
    return params, rss[0]
