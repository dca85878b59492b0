"""One pass over the rows, into cross-products or into a triangle.

With A the weighted block of all rows, both summaries are a matrix S with a row per column of A:

- cross-products: `S[j, i] = A[j] @ A[i]` for terms i <= j, and `S[j, SQUARES] = A[j] @ A[j]`
  for targets;
- triangle: `S[j, :TERMS]` is column j of R in A = QR, and `S[j, SQUARES]` is what R leaves
  unexplained of a target.

`S[:3, TALLY]` holds the rows kept, the rows dropped, and the sum of the weights' logarithms.
"""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    SHIFT,
    TERMS,
    WEIGHTED,
    aligned_zeros,
    load_block,
    new_block,
    plan_prefetch,
    round_up,
    weigh_block,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import (
    SPARE,
    SQUARES,
    TALLY,
    absorb,
    new_reflectors,
    sum_of_squares,
)
from fastols._kernels.jit import LANES, brief_kernel, kernel, routine
from fastols._kernels.readers import ADDRESS
from fastols._kernels.simd import load_doubles, muladd, splat, total
from fastols._kernels.tiles import TILE, add_own_products, add_products

KEPT, DROPPED, LOG_WEIGHTS = range(3)
VERDICT, OFFSET, CENTRED = range(3)
SOUND, OFF_CENTRE, OUT_OF_RANGE = range(3)

SMALLEST, LARGEST = 1e-120, 1e120  # sums of squares that leave room for their own squares
_MOST_CANCELLATION = 16.0


@routine
def load_weighted(
    table: np.ndarray, units: np.ndarray, start: int, stop: int, block: np.ndarray, out: np.ndarray
) -> int:
    """Load the next block before `stop`, weigh it and tally it. Returns its padded row count."""
    count = table[0, BLOCK_ROWS] if table[0, BLOCK_ROWS] < stop - start else stop - start
    rows, dropped = load_block(table, units, start, count, block)
    kept, logs = float(count), 0.0
    if dropped or table[0, WEIGHTED]:
        kept, logs = weigh_block(block, table[0, COLUMNS], rows)
    out[KEPT, TALLY] += kept
    out[DROPPED, TALLY] += dropped
    out[LOG_WEIGHTS, TALLY] += logs
    return rows


@routine
def clear(matrix: np.ndarray) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@routine
def add_cross_products(
    out: np.ndarray, block: np.ndarray, terms: int, rows: int, runs: np.ndarray, found: int
) -> None:
    """Add a block's products. Targets past the terms' tiles use the spare columns of `out`."""
    # The block is swept in slabs of 256 KB that stay in the L2 cache.
    slab, run, credit = round_up(2**15 // block.shape[1], TILE), 0, 0
    side = round_up(terms, TILE) // TILE
    tiles = side * (len(block) // TILE) - side * (side - 1) // 2
    for first in range(0, terms, slab):
        for i in range(first, block.shape[0], TILE):
            last = first + slab if first + slab < terms else terms
            for j in range(first, last if last <= i else i + 1, TILE):
                credit += found  # spreads the runs evenly over the tiles, up to two to each
                due = 2 if credit >= 2 * tiles else int(credit >= tiles)
                ahead = runs[0, run if due else found], runs[0, run + 1 if due == 2 else found]
                run, credit = run + due, credit - due * tiles
                if i == j:
                    add_own_products(out, i, j, block, i, rows, ahead)
                else:
                    add_products(out, i, j, block, i, block, j, 0, rows, ahead)


@kernel
def cross_products(
    tickets: np.ndarray, table: np.ndarray, units: np.ndarray, chunk_rows: int, partials: np.ndarray
) -> None:
    """Summarise each chunk c of the rows into `partials[c % len(partials)]`."""
    n, terms, step = table[0, ROWS], table[0, TERMS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step if step < n else n)
    runs = np.empty((1, 2 * len(block) + 2), np.int64)
    chunk = claim(tickets)
    while chunk >= 0:
        out = partials[chunk % len(partials)]
        clear(out)
        stop = (chunk + 1) * chunk_rows if (chunk + 1) * chunk_rows < n else n
        for start in range(chunk * chunk_rows, stop, step):
            rows = load_weighted(table, units, start, stop, block, out)
            found = plan_prefetch(table, start + step, step, runs)
            add_cross_products(out, block, terms, rows, runs, found)
            for j in range(round_up(terms, TILE), table[0, COLUMNS]):
                out[j, SQUARES] += sum_of_squares(block, j, rows)
        for j in range(terms, round_up(terms, TILE)):
            out[j, SQUARES] = out[j, j]
        chunk = claim_next(tickets)


@kernel
def line_products(
    tickets: np.ndarray, table: np.ndarray, units: np.ndarray, chunk_rows: int, partials: np.ndarray
) -> None:
    """`cross_products` of one unscaled float64 feature and target, summed straight from memory."""
    n, zero = table[0, ROWS], splat(0.0)
    x_shift, y_shift = splat(units[SHIFT, 1]), splat(units[SHIFT, 2])
    chunk = claim(tickets)
    while chunk >= 0:
        out = partials[chunk % len(partials)]
        clear(out)
        stop = (chunk + 1) * chunk_rows if (chunk + 1) * chunk_rows < n else n
        out[0, 0] = out[KEPT, TALLY] = stop - chunk * chunk_rows
        for start in range(chunk * chunk_rows, stop, 128 * LANES):
            sx = sy = sxx = sxy = syy = zero
            for i in range(
                start, start + 128 * LANES if start + 128 * LANES < stop else stop, LANES
            ):
                x = load_doubles(table[1, ADDRESS] + 8 * i, stop - i, x_shift)
                y = load_doubles(table[2, ADDRESS] + 8 * i, stop - i, y_shift)
                sx, sy = sx + x, sy + y
                sxx, sxy, syy = muladd(x, x, sxx), muladd(x, y, sxy), muladd(y, y, syy)
            out[1, 0] += total(sx)
            out[2, 0] += total(sy)
            out[1, 1] += total(sxx)
            out[2, 1] += total(sxy)
            out[2, SQUARES] += total(syy)
        chunk = claim_next(tickets)


@kernel
def triangles(
    tickets: np.ndarray, table: np.ndarray, units: np.ndarray, chunk_rows: int, partials: np.ndarray
) -> None:
    """Reduce each chunk c of the rows to a triangle in `partials[c % len(partials)]`."""
    n, terms, step = table[0, ROWS], table[0, TERMS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step if step < n else n)
    runs = np.empty((1, 2 * len(block) + 2), np.int64)
    reflectors = new_reflectors(terms)
    chunk = claim(tickets)
    while chunk >= 0:
        out = partials[chunk % len(partials)]
        clear(out)
        stop = (chunk + 1) * chunk_rows if (chunk + 1) * chunk_rows < n else n
        for start in range(chunk * chunk_rows, stop, step):
            rows = load_weighted(table, units, start, stop, block, out)
            found = plan_prefetch(table, start + step, step, runs)
            absorb(out, block, terms, rows, reflectors, runs, found)
        chunk = claim_next(tickets)


@brief_kernel
def add_up(whole: np.ndarray, partials: np.ndarray, first: int, stop: int) -> None:
    """Add partial sums in order, so that the result does not depend on who computed which."""
    for c in range(first, stop):
        for i in range(whole.shape[0]):
            for j in range(whole.shape[1]):
                whole[i, j] += partials[c, i, j]


@brief_kernel
def judge(weight: float, shift: float, offset: float, centred: float) -> int:
    """Judge a column's units by its mean's `offset` from the shift and its centred squares."""
    from_offset = weight * offset * offset
    size = centred + from_offset + weight * shift * shift
    if not (SMALLEST < size < LARGEST and SMALLEST < weight < LARGEST):
        return OUT_OF_RANGE
    movable = shift + offset != shift
    return OFF_CENTRE if movable and from_offset > _MOST_CANCELLATION * centred else SOUND


@brief_kernel
def moments(
    summary: np.ndarray, units: np.ndarray, terms: int, columns: int, triangular: bool
) -> tuple[int, np.ndarray]:
    """The worst verdict on a summary's units, and each column's VERDICT, OFFSET and CENTRED.

    OFFSET is the mean's from the shift, and CENTRED the sum of squares about the mean; for column
    0 that is the total weight. A NaN or an infinity in the data makes its column OUT_OF_RANGE,
    and so do all zeros, which cannot be told from underflow.
    """
    worst, out = SOUND, aligned_zeros(np.int64(3), columns)
    weight = out[CENTRED, 0] = summary[0, 0] * summary[0, 0] if triangular else summary[0, 0]
    for j in range(1, columns):
        offset = out[OFFSET, j] = summary[j, 0] / summary[0, 0]
        centred = summary[j, SQUARES] if j >= terms or triangular else summary[j, j]
        if triangular:
            for i in range(1, summary.shape[1] - SPARE):
                centred += summary[j, i] * summary[j, i]
        else:
            centred -= offset * summary[j, 0]
        verdict = judge(weight, units[SHIFT, j], offset, centred)
        out[VERDICT, j], out[CENTRED, j] = verdict, centred if centred > 0 else 0.0
        worst = verdict if verdict > worst else worst
    return worst, out
