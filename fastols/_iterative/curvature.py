"""The pass of a descent: `A'W A d`, for the terms A and each of some directions d.

The directions and the sums are (targets, terms), padded with at least a vector of zeros.
"""

from collections.abc import Callable
from functools import partial, singledispatch

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.predictions import combine
from fastols._core.passes.running import run_light_pass
from fastols._core.passes.scattering import as_rows
from fastols._core.passes.sums import Sums, empty_sums, merge_sums
from fastols._core.reading.blocks import Block, load_block, new_block
from fastols._core.reading.rows import PIECE_BYTES, Piece, Rows, piece_at
from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling, side_scaling
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table
from fastols._iterative.sparse_curvature import (
    add_entries_curvature,
    add_stored_curvature,
)
from fastols._jit.decorators import LANES, inlined, kernel, routine
from fastols._jit.memory import CACHE_LINE, zero_matrix
from fastols._jit.simd import (
    address_in,
    get,
    lane,
    larger,
    load,
    load_at,
    load_doubles,
    muladd,
    prefetch,
    put,
    smaller,
    splat,
    store,
    total,
)
from fastols._sparse.sparse_design import SparseDesign

_LONG_ROW = 32  # values; shorter rows were measured to gain nothing from being read in place
_MOST_COPIED = 2**22  # values, or 32 MB

CurvaturePass = Callable[[np.ndarray], Sums]


@routine
def _add_block(block: Block, fitted: np.ndarray, terms: int, lanes: np.ndarray, first: int) -> None:
    """Weigh `fitted[0]`, and add its product with term j to `lanes[first + j]`."""
    values = block.values
    length = block.length
    sums = get(lanes, first)
    for i in range(0, length, LANES):
        weighted = load(fitted, 0, i) * load(values, 0, i)
        store(fitted, 0, i, weighted)
        sums += weighted
    put(lanes, first, sums)
    for j in range(1, terms):
        sums = get(lanes, first + j)
        for i in range(0, length, LANES):
            sums = muladd(load(values, j, i), load(fitted, 0, i), sums)
        put(lanes, first + j, sums)


@kernel
def add_curvature(rows: Rows, sums: Sums, scaling: Scaling, directions: np.ndarray) -> None:
    """Add `A'W A d` to the sums. Both products use a block while it is in the cache."""
    terms = rows.terms
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    fitted = zero_matrix(1, block.values.shape[1])
    lanes = zero_matrix(len(directions) * terms, LANES)
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for t in range(len(directions)):
            combine(block.values, block.length, directions, t, terms, fitted, 0)
            _add_block(block, fitted, terms, lanes, t * terms)
    for t in range(len(directions)):
        for j in range(terms):
            sums.values[t, j] += total(get(lanes, t * terms + j))


@inlined
def _prefetch_two_vectors(address: int) -> None:
    for offset in range(0, 16 * LANES, CACHE_LINE):
        prefetch(address + offset)


@routine
def _add_four_rows(
    X: Piece,
    start: int,
    i: int,
    weights: Block,
    shifts: np.ndarray,
    directions: np.ndarray,
    t: int,
    out: np.ndarray,
) -> None:
    """Add `A'W A d` of direction t to `out[t]`, for rows i to i + 3 of the block at `start`.

    Past the block's end its last row is reread, with weight 0.
    """
    width = X.width
    following = weights.rows - 1 - i
    row_a = X.address + (start + i) * X.row_step
    row_b = row_a + smaller(1, following) * X.row_step
    row_c = row_a + smaller(2, following) * X.row_step
    row_d = row_a + smaller(3, following) * X.row_step
    ahead = row_a + larger(4 * X.row_step, 4096)
    a = b = c = d = splat(0.0)
    for j in range(0, width, LANES):
        shift = load_at(address_in(shifts, 1 + j))
        slope = load(directions, t, 1 + j)
        a = muladd(load_doubles(row_a + 8 * j, width - j, shift), slope, a)
        b = muladd(load_doubles(row_b + 8 * j, width - j, shift), slope, b)
        c = muladd(load_doubles(row_c + 8 * j, width - j, shift), slope, c)
        d = muladd(load_doubles(row_d + 8 * j, width - j, shift), slope, d)
        _prefetch_two_vectors(ahead + 16 * j)
    a = splat(weights.values[0, i] * (total(a) + directions[t, 0]))
    b = splat(weights.values[0, i + 1] * (total(b) + directions[t, 0]))
    c = splat(weights.values[0, i + 2] * (total(c) + directions[t, 0]))
    d = splat(weights.values[0, i + 3] * (total(d) + directions[t, 0]))
    out[t, 0] += lane(a + b + c + d, 0)
    for j in range(0, width, LANES):
        shift = load_at(address_in(shifts, 1 + j))
        sums = muladd(load_doubles(row_a + 8 * j, width - j, shift), a, load(out, t, 1 + j))
        sums = muladd(load_doubles(row_b + 8 * j, width - j, shift), b, sums)
        sums = muladd(load_doubles(row_c + 8 * j, width - j, shift), c, sums)
        sums = muladd(load_doubles(row_d + 8 * j, width - j, shift), d, sums)
        store(out, t, 1 + j, sums)
        _prefetch_two_vectors(ahead + 16 * (width + j))


@kernel
def add_long_rows_curvature(
    weights: Rows, sums: Sums, features: int, scaling: Scaling, directions: np.ndarray
) -> None:
    """`add_curvature` for unscaled float64 rows, read in place from the piece at `features`."""
    X = piece_at(features)
    shifts = scaling.shifts
    out = sums.values
    block = new_block(1, weights.block_rows)
    for start in range(weights.start, weights.stop, weights.block_rows):
        load_block(weights, start, scaling, block)
        for i in range(0, block.rows, 4):
            for t in range(len(directions)):
                _add_four_rows(X, start, i, block, shifts, directions, t, out)


def zero_directions(count: int, terms: int) -> np.ndarray:
    """Room for the directions of a `curvature_pass`, with the padding that it needs."""
    return np.zeros((count, terms + -terms % SPARE_COLUMNS + SPARE_COLUMNS))


def _weights_alone(table: Table) -> Rows:
    """A view of only the table's weights, whose pieces are its last."""
    pieces = len(table.weights.pieces) if table.weights else 0
    first = table.view.pieces_end - pieces * PIECE_BYTES
    return table.view._replace(terms=1, columns=1, pieces=first)


def _with_plain_rows(table: Table) -> Table:
    """The table, with a small X copied to float64 rows, since blocks take up to twice as long."""
    is_whole = table.X is not None and table.X.rows == table.rows
    if table.has_plain_rows or not is_whole or table.rows * table.terms > _MOST_COPIED:
        return table
    rows, is_unrounded = as_rows(Table(table.X, None), np.arange(table.rows))
    return Table(from_array(rows, "X"), None, table.weights) if is_unrounded else table


def _curvature(run: Callable[..., Sums], inputs: tuple, directions: np.ndarray) -> Sums:
    return run(empty_sums(*directions.shape), merge_sums, *inputs, directions)


@singledispatch
def curvature_pass(design: Design, scaling: Scaling) -> CurvaturePass:
    """A function that gives `A'W A d` for the scaled terms A, and each of some directions d."""
    table = design.table
    is_unscaled = (scaling.scales[1 : table.terms] == 1).all()
    suits_rows = table.terms > _LONG_ROW and is_unscaled and not table.drops
    if suits_rows and (table := _with_plain_rows(table)).has_plain_rows:
        run = partial(run_light_pass, table, _weights_alone(table), add_long_rows_curvature)
        return partial(_curvature, run, (table.view.pieces, scaling))
    run = partial(run_light_pass, table, table.eager_view, add_curvature)
    return partial(_curvature, run, (scaling,))


def _are_full(design: SparseDesign, features: np.ndarray) -> bool:
    """Whether each of these features is stored in every row."""
    _, indices, indptr = design.csr
    counts = np.bincount(indices[: indptr[-1]], minlength=design.table.terms)
    return bool((counts[features] == len(indptr) - 1).all())


@curvature_pass.register
def _(design: SparseDesign, scaling: Scaling) -> CurvaturePass:
    terms = design.table.terms
    shifted = np.flatnonzero(scaling.shifts[1:terms])
    if (scaling.scales[1:terms] != 1).any() or (len(shifted) and not _are_full(design, shifted)):
        run = partial(design.run_on_entries, add_entries_curvature)
        return partial(_curvature, run, (scaling, terms))
    run = partial(design.run_on_entries, add_stored_curvature)
    of_side = side_scaling(design.side.view, scaling, terms)
    return partial(_curvature, run, (of_side, scaling.shifts if len(shifted) else None))
