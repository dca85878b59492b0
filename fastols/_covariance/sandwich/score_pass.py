"""The second pass of robust errors, and the quadratic forms behind leverage and intervals.

A row's *score* is `w r a`: its weight, its residual and its terms. A block is read once for all the
targets, whose results are stacked. h is a row's leverage.
"""

from typing import Any, NamedTuple

import numpy as np

from fastols._core.linalg.products import add_matrix, add_tiles, matrix_shape
from fastols._core.passes.predictions import combine
from fastols._core.passes.sums import Check, Sums
from fastols._core.reading.blocks import Block, load_block, new_block, plan_prefetch, read_rows
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, brief_kernel, inlined, kernel, portable, routine
from fastols._jit.simd import (
    address_in,
    address_of,
    if_less,
    larger,
    load,
    load_doubles,
    muladd,
    prefetch,
    root,
    smaller,
    splat,
    store,
    total,
)
from fastols._jit.structs import Matrix, Struct

_FITTED, _SQUARES = range(2)  # the columns of a scratch block
_ROWS_AHEAD = 12  # from a row to the one whose cluster is prefetched


class ScoreModel(NamedTuple):
    slopes: np.ndarray  # (targets, terms): the level and slopes that make each target's residuals
    transform: np.ndarray  # maps the terms to the columns that make scores; empty to keep them
    power: int  # of 1 - h, which divides a squared residual: 1 for HC2, 2 for HC3, else 0
    least_slack: float  # with a power, a row whose 1 - h is below this is left out
    absorbed: np.ndarray  # each row's leverage from absorbed effects; empty if there are none
    counts: np.ndarray  # of the equal rows that each stands for; empty if each is one


def plain_score_model(slopes: np.ndarray, transform: np.ndarray) -> ScoreModel:
    """A model with no correction for leverage."""
    return ScoreModel(slopes, transform, 0, 0.0, np.empty(0), np.empty(0))


class ScoreProducts(Struct):
    size: int  # of a score
    high_count: float  # how many rows were left out for their high leverage
    odds: float  # the other rows' sum of (h / (1 - h))²
    matrix: Matrix  # each target's cross-products, as in `Products`


class Workspace(NamedTuple):
    block: Block
    transformed: Block  # the block's terms under the transform
    scores: Block
    scratch: Block


@brief_kernel
def empty_score_products(size: int, targets: int) -> ScoreProducts:
    height, width = matrix_shape(size, size)
    products = ScoreProducts(matrix=(targets * height, width))
    products.size = size
    return products


@kernel
def merge_score_products(whole: ScoreProducts, part: ScoreProducts) -> None:
    whole.high_count += part.high_count
    whole.odds += part.odds
    add_matrix(whole.matrix, part.matrix)


@portable
def new_workspace(rows: Rows, size: int, targets: int) -> Workspace:
    length = rows.block_rows
    scores = new_block(size, length)
    transformed = new_block(size, length) if targets > 1 else scores  # one target overwrites them
    return Workspace(new_block(rows.columns, length), transformed, scores, new_block(2, length))


@kernel
def _transform(block: Block, count: int, transform: np.ndarray, out: Block, scratch: Block) -> None:
    """`out = transform @ terms`, with each row's sum of squares in the scratch block."""
    values = out.values
    squares = scratch.values
    for j in range(len(transform)):
        stop = transform.shape[1]
        while stop > 1 and not transform[j, stop - 1]:  # most transforms are triangular
            stop -= 1
        combine(block.values, count, transform, j, stop, values, j)
        for i in range(0, count, LANES):
            value = load(values, j, i)
            so_far = load(squares, _SQUARES, i) if j else splat(0.0)
            store(squares, _SQUARES, i, muladd(value, value, so_far))


@routine
def load_terms(
    rows: Rows, start: int, scaling: Scaling, transform: np.ndarray, work: Workspace
) -> None:
    """Read a block, and transform its terms."""
    load_block(rows, start, scaling, work.block)
    work.scores.length = work.block.length
    if len(transform):
        _transform(work.block, work.block.length, transform, work.transformed, work.scratch)


@inlined
def _counts_at(counts: np.ndarray, row: int, rows_left: int) -> Any:
    """A vector of counts. An absent row gets 1, so that it can be divided by."""
    return larger(load_doubles(address_in(counts, row), rows_left, splat(0.0)), splat(1.0))


@kernel
def _inflate(work: Workspace, model: ScoreModel, start: int, out: ScoreProducts) -> None:
    """Divide a block's weights by 1 - h or its root. The transform must whiten."""
    values = work.block.values
    squares = work.scratch.values
    one = splat(1.0)
    least = splat(model.least_slack)
    high_count = odds = zero = splat(0.0)
    for i in range(0, work.block.length, LANES):
        weights = load(values, 0, i)
        leverage = weights * load(squares, _SQUARES, i)
        room = one
        if len(model.absorbed):
            room -= load_doubles(address_in(model.absorbed, start + i), work.block.rows - i, zero)
        factor = if_less(least * room, room - leverage, one / (room - leverage), zero)
        high_count += if_less(least * room, room - leverage, zero, one)
        odds = muladd(leverage * factor, leverage * factor, odds)
        if len(model.counts):  # one of the equal rows has only its share of their leverage
            counts = _counts_at(model.counts, start + i, work.block.rows - i)
            factor = counts * factor / (one + (counts - one) * factor)
        store(values, 0, i, weights * (factor if model.power == 2 else root(factor)))
    out.high_count += total(high_count)
    out.odds += total(odds)


@routine
def _split_among_equals(block: Block, counts: np.ndarray, start: int) -> None:
    """Equal rows add their squares, so the square of their sum is too large by their number."""
    for i in range(0, block.length, LANES):
        own = _counts_at(counts, start + i, block.rows - i)
        store(block.values, 0, i, load(block.values, 0, i) / root(own))


@routine
def fill_scores(slopes: np.ndarray, t: int, transformed_size: int, work: Workspace) -> None:
    """Put the scores of target t in `work.scores`."""
    values = work.block.values
    transformed = work.transformed.values
    scores = work.scores.values
    fitted = work.scratch.values
    length = work.block.length
    terms = slopes.shape[1]
    combine(values, length, slopes, t, terms, fitted, _FITTED)
    for i in range(0, length, LANES):
        factor = load(values, 0, i) * (load(values, terms + t, i) - load(fitted, _FITTED, i))
        if transformed_size:
            for j in range(transformed_size):
                store(scores, j, i, load(transformed, j, i) * factor)
        else:
            store(scores, 0, i, factor)
            for j in range(1, terms):
                store(scores, j, i, load(values, j, i) * factor)


@kernel
def add_products_of(scores: Block, t: int, out: ScoreProducts) -> None:
    """Add the cross-products of target t's scores. The first target does the prefetching."""
    add_tiles(out.matrix[t * len(scores.values) :], out.size, scores)
    scores.runs = 0


@kernel
def add_score_products(rows: Rows, out: ScoreProducts, scaling: Scaling, model: ScoreModel) -> None:
    """The cross-products of the rows' scores."""
    work = new_workspace(rows, out.size, len(model.slopes))
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_terms(rows, start, scaling, model.transform, work)
        if model.power:
            _inflate(work, model, start, out)
        if len(model.counts):
            _split_among_equals(work.block, model.counts, start)
        plan_prefetch(rows, start, work.scores)
        for t in range(len(model.slopes)):
            fill_scores(model.slopes, t, len(model.transform), work)
            add_products_of(work.scores, t, out)


@routine
def _add_to_clusters(
    codes: np.ndarray, start: int, work: Workspace, out: np.ndarray, first: int
) -> None:
    """Add each row's scores and weight to `out[first + its code]`."""
    values = work.block.values
    scores = work.scores.values
    size = out.shape[1] - 1
    for i in range(work.block.rows):
        later = address_of(out, first + codes[smaller(start + i + _ROWS_AHEAD, len(codes) - 1)], 0)
        prefetch(later)
        prefetch(later + 8 * size)
        if values[0, i] > 0:
            cluster = first + codes[start + i]
            for j in range(size):
                out[cluster, j] += scores[j, i]
            out[cluster, size] += values[0, i]


@kernel
def add_cluster_sums(
    rows: Rows, out: Sums, scaling: Scaling, model: ScoreModel, codes: np.ndarray
) -> None:
    """A row for each target and cluster: the sum of its scores, then of its weights."""
    sums = out.values
    targets = len(model.slopes)
    work = new_workspace(rows, sums.shape[1] - 1, targets)
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_terms(rows, start, scaling, model.transform, work)
        for t in range(targets):
            fill_scores(model.slopes, t, len(model.transform), work)
            _add_to_clusters(codes, start, work, sums, t * (len(sums) // targets))


@kernel
def write_squared_norms(
    rows: Rows, check: Check, scaling: Scaling, transform: np.ndarray, out: np.ndarray
) -> None:
    """`out[i] = ‖transform @ terms of row i‖²`, which is NaN for a row with a missing value."""
    work = new_workspace(rows, len(transform), 1)
    squares = work.scratch.values
    for start in range(rows.start, rows.stop, rows.block_rows):
        count = smaller(rows.block_rows, rows.stop - start)
        read_rows(rows.between(start, start + count), scaling, work.block, 0)
        _transform(work.block, count, transform, work.transformed, work.scratch)
        for i in range(count):
            out[start + i] = squares[_SQUARES, i]
