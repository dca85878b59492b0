"""The second pass of robust errors, and the quadratic forms behind leverage and intervals.

A row's score is `w r a`: its weight, its residual and its terms. `transform` maps terms to other
coordinates, one row for each; an empty one leaves them as they are.
"""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    TERMS,
    aligned_zeros,
    load_block,
    new_block,
    plan_prefetch,
    read_rows,
    round_up,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.predictions import combine
from fastols._kernels.simd import (
    address_of,
    if_less,
    load,
    muladd,
    prefetch,
    root,
    splat,
    store,
)
from fastols._kernels.summaries import add_cross_products, clear

# Each target's level and slopes, the target, the transform, and 0, 1 or 2 for HC0, HC2 or HC3.
Model = tuple[np.ndarray, int, np.ndarray, int]


@routine
def _transform(
    block: np.ndarray, rows: int, transform: np.ndarray, out: np.ndarray, squares: np.ndarray
) -> None:
    """`out = transform @ terms`, and `squares[1]` its sums of squares."""
    for j in range(len(transform)):
        stop = transform.shape[1]
        while stop > 1 and not transform[j, stop - 1]:  # most transforms are triangular
            stop -= 1
        combine(block, rows, transform, j, stop, out, j)
        for i in range(0, rows, LANES):
            value = load(out, j, i)
            store(squares, 1, i, muladd(value, value, load(squares, 1, i) if j else splat(0.0)))


@routine
def _load_scores(
    table: np.ndarray,
    units: np.ndarray,
    start: int,
    count: int,
    model: Model,
    block: np.ndarray,
    scores: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Fill a block with scores. Returns its padded row count."""
    (slopes, t, transform, power), terms, one = model, table[0, TERMS], splat(1.0)
    rows, _ = load_block(table, units, start, count, block)
    combine(block, rows, slopes, t, terms, scratch, np.int64(0))
    _transform(block, rows, transform, scores, scratch)
    for i in range(0, rows, LANES):
        weights = load(block, 0, i)
        factor = weights * (load(block, terms + t, i) - load(scratch, 0, i))
        if power:
            # A row that the fit passes through by construction has no residual to inflate.
            left = one - weights * load(scratch, 1, i)
            inflated = factor / (left if power == 2 else root(left))
            factor = if_less(splat(1e-12), left, inflated, splat(0.0))
        for j in range(len(transform)):
            store(scores, j, i, load(scores, j, i) * factor)
        for j in range(0 if len(transform) else terms):
            store(scores, j, i, load(block, j, i) * factor if j else factor)
    return rows


@kernel
def _new_blocks(
    table: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    step, columns = table[0, BLOCK_ROWS], table[0, COLUMNS]
    runs = np.empty((1, 2 * columns + 10), np.int64)
    return new_block(columns, step), new_block(size, step), new_block(np.int64(2), step), runs


@kernel
def score_products(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    model: Model,
    size: int,
) -> None:
    """The cross-products of the scores, which have `size` entries."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block, scores, scratch, runs = _new_blocks(table, size)
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            rows = _load_scores(
                table, units, start, min(step, stop - start), model, block, scores, scratch
            )
            add_cross_products(
                out, scores, size, rows, runs, plan_prefetch(table, start + step, step, runs)
            )
        chunk = claim_next(tickets)


@kernel
def cluster_sums(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    model: Model,
    codes: np.ndarray,
) -> None:
    """A row for each cluster: the sum of its scores, then of its weights."""
    n, step, size = table[0, ROWS], table[0, BLOCK_ROWS], partials.shape[2] - 1
    block, scores, scratch, _ = _new_blocks(table, size)
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            _load_scores(
                table, units, start, min(step, stop - start), model, block, scores, scratch
            )
            for i in range(min(step, stop - start)):
                later = address_of(out, codes[min(start + i + 12, n - 1)], 0)
                prefetch(later)
                prefetch(later + 8 * size)
                if block[0, i] > 0:
                    g = np.uint64(codes[start + i])
                    for j in range(size):
                        out[g, j] += scores[j, i]
                    out[g, size] += block[0, i]
        chunk = claim_next(tickets)


@routine
def _rows_back(
    table: np.ndarray, units: np.ndarray, start: int, wanted: int, block: np.ndarray
) -> int:
    """A block's start from which at least `wanted` rows that count lie before `start`."""
    while start > 0 and wanted > 0:
        start -= table[0, BLOCK_ROWS]
        load_block(table, units, start, table[0, BLOCK_ROWS], block)
        for i in range(table[0, BLOCK_ROWS]):
            wanted -= block[0, i] > 0
    return start


@kernel
def lagged_products(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    model: Model,
    size: int,
    span: int,
) -> None:
    """The cross-products of the sums of `span` consecutive scores, past both ends of the series.

    Two scores d apart share `span - d` of those sums: this is `span` times the Bartlett estimate.
    """
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block, scores, scratch, runs = _new_blocks(table, size)
    ring, sums = aligned_zeros(span, size), aligned_zeros(np.int64(1), size)
    chunk = claim(tickets)
    while chunk >= 0:
        out, first, slot = partials[chunk % len(partials)], chunk * chunk_rows, 0
        stop = min(n, first + chunk_rows)
        clear(out)
        clear(ring)
        clear(sums)
        end = round_up(n, step) + span if stop == n else stop
        for start in range(_rows_back(table, units, first, span, block), end, step):
            count = min(step, (stop if start < n else end) - start)
            if start < n:
                _load_scores(table, units, start, count, model, block, scores, scratch)
            else:
                clear(scores)
            for i in range(count):
                if start >= n or block[0, i] > 0:
                    for j in range(size):
                        sums[0, j] += scores[j, i] - ring[slot, j]
                        ring[slot, j], scores[j, i] = scores[j, i], sums[0, j]
                    slot = slot + 1 if slot + 1 < span else 0
            if start >= first:
                found = plan_prefetch(table, start + step, step, runs)
                add_cross_products(out, scores, size, round_up(count, LANES), runs, found)
        chunk = claim_next(tickets)


@kernel
def quadratic_forms(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    transform: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[i] = ‖transform @ terms of row i‖²`."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block, transformed, scratch, _ = _new_blocks(table, len(transform))
    chunk = claim(tickets)
    while chunk >= 0:
        stop, partials[chunk % len(partials), 0, 0] = min(n, (chunk + 1) * chunk_rows), 0.0
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            read_rows(table, units, start, count, block, np.int64(0))
            _transform(block, count, transform, transformed, scratch)
            for i in range(count):
                out[start + i] = scratch[1, i]
        chunk = claim_next(tickets)
