"""The second pass of robust errors, and the quadratic forms behind leverage and intervals.

A row's score is `w r a`: its weight, its residual and its terms. `transform` maps terms to other
coordinates, one row for each; an empty one leaves them as they are. A block is read once for all
the targets, whose results lie one below the other.
"""

from typing import NamedTuple

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    aligned_zeros,
    load_block,
    new_block,
    plan_prefetch,
    read_rows,
    round_up,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.householder import TALLY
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
    total,
)
from fastols._kernels.summaries import add_cross_products, clear

# In the TALLY column of `score_products`: the rows left out, and the others' sum of (h / (1 - h))².
HIGH_ROWS, ODDS = range(2)


class ScoreModel(NamedTuple):
    slopes: np.ndarray  # (targets, terms): each target's level and slopes
    transform: np.ndarray
    power: int  # of 1 - h, which divides a squared residual: 1 for HC2, 2 for HC3, else 0
    least_slack: float  # with a power, a row whose 1 - h is below this is left out


class _Blocks(NamedTuple):
    rows: np.ndarray
    moved: np.ndarray  # the rows' terms under the transform
    scores: np.ndarray
    scratch: np.ndarray
    runs: np.ndarray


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
def _load(
    table: np.ndarray, units: np.ndarray, start: int, count: int, model: ScoreModel, work: _Blocks
) -> int:
    """Read a block and transform its terms. Returns its padded row count."""
    rows, _ = load_block(table, units, start, count, work.rows)
    _transform(work.rows, rows, model.transform, work.moved, work.scratch)
    return rows


@routine
def _inflate(rows: int, model: ScoreModel, work: _Blocks, out: np.ndarray) -> None:
    """Divide a block's weights by 1 - h or its root, and add to the tallies of `out`."""
    zero, one, least = splat(0.0), splat(1.0), splat(model.least_slack)
    high_rows = squares = zero
    for i in range(0, rows, LANES):
        weights = load(work.rows, 0, i)
        leverage = weights * load(work.scratch, 1, i)
        factor = if_less(one - leverage, least, zero, one / (one - leverage))
        high_rows += if_less(one - leverage, least, one, zero)
        squares = muladd(leverage * factor, leverage * factor, squares)
        store(work.rows, 0, i, weights * (factor if model.power == 2 else root(factor)))
    out[HIGH_ROWS, TALLY] += total(high_rows)
    out[ODDS, TALLY] += total(squares)


@routine
def _score(rows: int, model: ScoreModel, t: int, work: _Blocks) -> None:
    """Fill `work.scores` with the scores of target t."""
    block, moved, scores, scratch = work.rows, work.moved, work.scores, work.scratch
    terms, size = model.slopes.shape[1], len(model.transform)
    combine(block, rows, model.slopes, t, terms, scratch, np.int64(0))
    for i in range(0, rows, LANES):
        factor = load(block, 0, i) * (load(block, terms + t, i) - load(scratch, 0, i))
        for j in range(size):
            store(scores, j, i, load(moved, j, i) * factor)
        for j in range(0 if size else terms):
            store(scores, j, i, load(block, j, i) * factor if j else factor)


@kernel
def _new_blocks(table: np.ndarray, size: int, targets: int) -> _Blocks:
    step, columns = table[0, BLOCK_ROWS], table[0, COLUMNS]
    scores = new_block(size, step)
    moved = new_block(size, step) if targets > 1 else scores  # one target can overwrite them
    runs = np.empty((1, 2 * columns + 10), np.int64)
    return _Blocks(new_block(columns, step), moved, scores, new_block(np.int64(2), step), runs)


@kernel
def score_products(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    model: ScoreModel,
    size: int,
) -> None:
    """The cross-products of the scores, which have `size` entries."""
    n, step, targets = table[0, ROWS], table[0, BLOCK_ROWS], len(model.slopes)
    work = _new_blocks(table, size, targets)
    height = partials.shape[1] // targets
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            rows = _load(table, units, start, min(step, stop - start), model, work)
            if model.power:
                _inflate(rows, model, work, out)
            found = plan_prefetch(table, start + step, step, work.runs)
            for t in range(targets):
                _score(rows, model, t, work)
                own = out[t * height : (t + 1) * height]
                add_cross_products(own, work.scores, size, rows, work.runs, 0 if t else found)
        chunk = claim_next(tickets)


@routine
def _add_to_clusters(
    codes: np.ndarray, start: int, count: int, work: _Blocks, out: np.ndarray, first: int
) -> None:
    """Add each row's scores and weight to `out[first + its code]`."""
    block, scores, size = work.rows, work.scores, out.shape[1] - 1
    for i in range(count):
        later = address_of(out, first + codes[min(start + i + 12, len(codes) - 1)], 0)
        prefetch(later)
        prefetch(later + 8 * size)
        if block[0, i] > 0:
            g = np.uint64(first + codes[start + i])
            for j in range(size):
                out[g, j] += scores[j, i]
            out[g, size] += block[0, i]


@kernel
def cluster_sums(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    model: ScoreModel,
    codes: np.ndarray,
) -> None:
    """A row for each target and cluster: the sum of its scores, then of its weights."""
    n, step, targets = table[0, ROWS], table[0, BLOCK_ROWS], len(model.slopes)
    work = _new_blocks(table, partials.shape[2] - 1, targets)
    height = partials.shape[1] // targets
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            rows = _load(table, units, start, count, model, work)
            for t in range(targets):
                _score(rows, model, t, work)
                _add_to_clusters(codes, start, count, work, out, t * height)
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


@routine
def _slide(count: int, work: _Blocks, ring: np.ndarray, slot: int) -> int:
    """Turn scores into moving sums. `ring` holds the latest scores, and their sum in its last row.

    `slot` is the oldest score's row of the ring. Returns the next one.
    """
    block, scores, span = work.rows, work.scores, len(ring) - 1
    for i in range(count):
        if block[0, i] > 0:
            for j in range(ring.shape[1]):
                ring[span, j] += scores[j, i] - ring[slot, j]
                ring[slot, j], scores[j, i] = scores[j, i], ring[span, j]
            slot = slot + 1 if slot + 1 < span else 0
    return slot


@routine
def _load_past_end(count: int, work: _Blocks) -> int:
    """Make rows past the end of the series count. Returns their padded number."""
    for i in range(count):
        work.rows[0, i] = 1.0
    return round_up(count, LANES)


@kernel
def lagged_products(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    model: ScoreModel,
    size: int,
    span: int,
) -> None:
    """The cross-products of the sums of `span` consecutive scores, past both ends of the series.

    Two scores d apart share `span - d` of those sums: this is `span` times the Bartlett estimate.
    """
    n, step, targets = table[0, ROWS], table[0, BLOCK_ROWS], len(model.slopes)
    work = _new_blocks(table, size, targets)
    rings = aligned_zeros(targets * (span + 1), size)
    height = partials.shape[1] // targets
    chunk = claim(tickets)
    while chunk >= 0:
        out, first = partials[chunk % len(partials)], chunk * chunk_rows
        stop = min(n, first + chunk_rows)
        clear(out)
        clear(rings)
        slot = next_slot = np.int64(0)
        end = round_up(n, step) + span if stop == n else stop
        for start in range(_rows_back(table, units, first, span, work.rows), end, step):
            count = min(step, (stop if start < n else end) - start)
            if start < n:
                rows = _load(table, units, start, count, model, work)
            else:
                rows = _load_past_end(count, work)
            found = plan_prefetch(table, start + step, step, work.runs)
            for t in range(targets):
                if start < n:
                    _score(rows, model, t, work)
                else:
                    clear(work.scores)
                next_slot = _slide(count, work, rings[t * (span + 1) : (t + 1) * (span + 1)], slot)
                if start >= first:
                    own = out[t * height : (t + 1) * height]
                    add_cross_products(own, work.scores, size, rows, work.runs, 0 if t else found)
            slot = next_slot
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
    work = _new_blocks(table, len(transform), np.int64(1))
    chunk = claim(tickets)
    while chunk >= 0:
        stop, partials[chunk % len(partials), 0, 0] = min(n, (chunk + 1) * chunk_rows), 0.0
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            read_rows(table, units, start, count, work.rows, np.int64(0))
            _transform(work.rows, count, transform, work.moved, work.scratch)
            for i in range(count):
                out[start + i] = work.scratch[1, i]
        chunk = claim_next(tickets)
