"""The passes of gradient descent. None keeps more than a few numbers for each column.

The sparse twins take a table of only the weights and targets, and follow a CSR matrix's entries.
A column with a shift must have an entry in every row.
"""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    SCALE,
    SHIFT,
    aligned_zeros,
    load_block,
    new_block,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import SQUARES
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.predictions import combine
from fastols._kernels.readers import ADDRESS, ROW_STEP
from fastols._kernels.simd import (
    lane,
    load,
    load_doubles,
    muladd,
    prefetch,
    splat,
    store,
    total,
)
from fastols._kernels.sparse import Csr
from fastols._kernels.summaries import clear, load_weighted

# Column sums are laid out as cross-products with term 0 alone.
SUM = 0
SUM_FIELDS = 4


@routine
def _add_column(block: np.ndarray, j: int, rows: int, out: np.ndarray, place: int) -> None:
    sums = squares = splat(0.0)
    for i in range(0, rows, LANES):
        x = load(block, j, i)
        sums, squares = muladd(x, load(block, 0, i), sums), muladd(x, x, squares)
    out[place, SUM] += total(sums)
    out[place, SQUARES] += total(squares)


@kernel
def column_sums(
    tickets: np.ndarray, table: np.ndarray, units: np.ndarray, chunk_rows: int, partials: np.ndarray
) -> None:
    """Each column's weighted SUM and SQUARES."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], min(step, n))
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            rows = load_weighted(table, units, start, stop, block, out)
            for j in range(table[0, COLUMNS]):
                _add_column(block, j, rows, out, j)
        chunk = claim_next(tickets)


@kernel
def sparse_column_sums(
    tickets: np.ndarray,
    table: np.ndarray,
    side_units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    csr: Csr,
    units: np.ndarray,
    terms: int,
) -> None:
    (data, indices, indptr), n, step = csr, table[0, ROWS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step)
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            rows = load_weighted(table, side_units, start, stop, block, out)
            for j in range(table[0, COLUMNS]):
                _add_column(block, j, rows, out, terms - 1 + j if j else 0)
            for i in range(min(step, stop - start)):
                root = block[0, i]
                for entry in range(indptr[start + i], indptr[start + i + 1]):
                    j = indices[entry] + 1
                    x = root * (data[entry] * units[SCALE, j] - units[SHIFT, j])
                    out[j, SUM] += root * x
                    out[j, SQUARES] += x * x
        chunk = claim_next(tickets)


@kernel
def curvatures(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    directions: np.ndarray,
) -> None:
    """A'W A d for each row d of `directions`, (targets, terms), while a block is in the cache."""
    n, step, terms = table[0, ROWS], table[0, BLOCK_ROWS], directions.shape[1]
    block = new_block(table[0, COLUMNS], max(min(step, n), 4 * LANES) + 4 * LANES)
    moved, lanes = new_block(np.int64(1), step), aligned_zeros(directions.size, np.int64(LANES))
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        for start in range(chunk * chunk_rows, stop, step):
            rows, _ = load_block(table, units, start, min(step, stop - start), block)
            for t in range(len(directions)):
                combine(block, rows, directions, t, directions.shape[1], moved, np.int64(0))
                sums = load(lanes, t * terms, 0)
                for i in range(0, rows, LANES):
                    weighted = load(moved, 0, i) * load(block, 0, i)
                    store(moved, 0, i, weighted)
                    sums += weighted
                store(lanes, t * terms, 0, sums)
                for j in range(1, terms):
                    sums = load(lanes, t * terms + j, 0)
                    for i in range(0, rows, LANES):
                        sums = muladd(load(block, j, i), load(moved, 0, i), sums)
                    store(lanes, t * terms + j, 0, sums)
        for t in range(len(directions)):
            for j in range(terms):
                out[t, j] = total(load(lanes, t * terms + j, 0))
        clear(lanes)
        chunk = claim_next(tickets)


@routine
def _add_four_rows(
    rows: tuple, weights: tuple, units: np.ndarray, d: np.ndarray, t: int, out: np.ndarray
) -> None:
    """`rows` are four addresses, then one to prefetch from. `d[t]` is the direction."""
    width = d.shape[1] - 1 - LANES
    a = b = c = e = splat(0.0)
    for j in range(0, width, LANES):
        shift, slope, left = load(units, SHIFT, 1 + j), load(d, t, 1 + j), width - j
        a = muladd(load_doubles(rows[0] + 8 * j, left, shift), slope, a)
        b = muladd(load_doubles(rows[1] + 8 * j, left, shift), slope, b)
        c = muladd(load_doubles(rows[2] + 8 * j, left, shift), slope, c)
        e = muladd(load_doubles(rows[3] + 8 * j, left, shift), slope, e)
        for line in range(0, 16 * LANES, 64):
            prefetch(rows[4] + 16 * j + line)
    a, b = splat(weights[0] * (total(a) + d[t, 0])), splat(weights[1] * (total(b) + d[t, 0]))
    c, e = splat(weights[2] * (total(c) + d[t, 0])), splat(weights[3] * (total(e) + d[t, 0]))
    out[t, 0] += lane(a + b + c + e, 0)
    for j in range(0, width, LANES):
        shift, sums, left = load(units, SHIFT, 1 + j), load(out, t, 1 + j), width - j
        sums = muladd(load_doubles(rows[0] + 8 * j, left, shift), a, sums)
        sums = muladd(load_doubles(rows[1] + 8 * j, left, shift), b, sums)
        sums = muladd(load_doubles(rows[2] + 8 * j, left, shift), c, sums)
        store(out, t, 1 + j, muladd(load_doubles(rows[3] + 8 * j, left, shift), e, sums))
        for line in range(0, 16 * LANES, 64):
            prefetch(rows[4] + 16 * (width + j) + line)


@routine
def _add_rows(
    first: int,
    pitch: int,
    count: int,
    block: np.ndarray,
    units: np.ndarray,
    directions: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(0, count, 4):
        # Past the end the last row is read again, under the padding's weight of 0.
        at, most = first + i * pitch, count - 1 - i
        b, c = at + min(1, most) * pitch, at + min(2, most) * pitch
        rows = at, b, c, at + min(3, most) * pitch, at + max(4 * pitch, 4096)
        weights = block[0, i], block[0, i + 1], block[0, i + 2], block[0, i + 3]
        for t in range(len(directions)):
            _add_four_rows(rows, weights, units, directions, t, out)


@kernel
def row_curvatures(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    side: np.ndarray,
    side_units: np.ndarray,
    directions: np.ndarray,
) -> None:
    """`curvatures` for unscaled float64 rows, straight from memory, with LANES spare columns."""
    n, step = table[0, ROWS], side[0, BLOCK_ROWS]
    block, pitch = new_block(side[0, COLUMNS], step), table[1, ROW_STEP]
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            count, first = min(step, stop - start), table[1, ADDRESS] + start * pitch
            load_block(side, side_units, start, count, block)
            _add_rows(first, pitch, count, block, units, directions, out)
        chunk = claim_next(tickets)


@routine
def _add_sparse_curvature(
    csr: Csr,
    shifts: np.ndarray | None,
    start: int,
    count: int,
    block: np.ndarray,
    direction: np.ndarray,
    out: np.ndarray,
) -> None:
    # Unsigned indices spare each access the test for counting from the end.
    (data, indices, indptr), one, level = csr, np.uint64(1), 0.0
    for i in range(count):
        first, last = np.uint64(indptr[start + i]), np.uint64(indptr[start + i + 1])
        moved, other = direction[0], 0.0
        for entry in range(first, last):  # two sums take turns, to hide an addition's latency
            j = np.uint64(indices[entry]) + one
            x = data[entry] if shifts is None else data[entry] - shifts[j]
            moved, other = other, moved + x * direction[j]
        moved = (moved + other) * block[0, i]
        level += moved
        for entry in range(first, last):
            j = np.uint64(indices[entry]) + one
            out[j] += (data[entry] if shifts is None else data[entry] - shifts[j]) * moved
    out[0] += level


@kernel
def sparse_curvatures(
    tickets: np.ndarray,
    table: np.ndarray,
    side_units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    csr: Csr,
    shifts: np.ndarray | None,
    directions: np.ndarray,
) -> None:
    """`curvatures` for unscaled X and `shifts`."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block = new_block(table[0, COLUMNS], step)
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            load_block(table, side_units, start, count, block)
            for t in range(len(directions)):
                _add_sparse_curvature(csr, shifts, start, count, block, directions[t], out[t])
        chunk = claim_next(tickets)
