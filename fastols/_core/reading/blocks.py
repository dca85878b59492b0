"""Reading rows into blocks that fit in the processor's cache."""

import numpy as np

from fastols._core.reading.readers import ReadRequest
from fastols._core.reading.rows import PIECE_BYTES, Rows, piece_at
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._jit.decorators import LANES, inlined, kernel, routine
from fastols._jit.linking import call_at
from fastols._jit.memory import CACHE_LINE
from fastols._jit.simd import (
    address_in,
    address_of,
    if_less,
    if_nan,
    keep_first,
    load,
    prefetch,
    round_up,
    smaller,
    splat,
    store,
    total,
)
from fastols._jit.structs import Indexes, Matrix, Struct

TILE = 4  # columns are multiplied this many at a time, so a block has a multiple of it


class Block(Struct):
    """Scaled values of a few rows. `values[j]` is column j, so vectors run along the rows."""

    rows: int  # how many were read
    length: int  # `rows`, padded to whole vectors with rows of weight 0
    dropped: int  # how many of them had a missing value, and so got the weight 0
    runs: int  # how many runs (contiguous ranges of memory) `ahead` lists
    ahead: Indexes  # the next block's input, to prefetch; two harmless addresses end the list
    values: Matrix


@kernel
def new_block(columns: int, rows: int) -> Block:
    """Allocate a block with room for `rows` rows, rounded up to a multiple of 32.

    Eight more take what readers write past the end, and keep the columns out of one cache set.
    """
    height = round_up(columns, TILE)
    block = Block(ahead=2 * height + 2, values=(height, round_up(rows, 32) + 8))
    _end_list(block, 0)
    return block


@routine
def _end_list(block: Block, runs: int) -> None:
    block.runs = runs
    ahead = block.ahead
    ahead[runs] = ahead[runs + 1] = address_in(ahead, 0)


@routine
def _piece_holding(series: int, row: int) -> int:
    """The address of the piece that holds `row`, in the series that starts at address `series`."""
    low = 0
    high = piece_at(series).series - 1
    while low < high:
        middle = (low + high) >> 1
        if piece_at(series + middle * PIECE_BYTES).stop <= row:
            low = middle + 1
        else:
            high = middle
    return series + low * PIECE_BYTES


@inlined
def read_pieces(request: ReadRequest, end: int) -> None:
    """Read the requested rows of all the pieces from `request.piece` up to the address `end`."""
    last = request.first + request.rows
    series = request.piece
    while series < end:
        address = _piece_holding(series, request.first)
        row = request.first
        while row < last:
            piece = piece_at(address)
            stop = smaller(piece.stop, last)
            own = ReadRequest(
                piece=address,
                first=row - piece.start,
                rows=stop - row,
                out=request.out + piece.column * request.pitch + 8 * (row - request.first),
                pitch=request.pitch,
                scales=request.scales + 8 * piece.column,
                shifts=request.shifts + 8 * piece.column,
                eager=request.eager,
            )
            if piece.reader:
                call_at(piece.reader, (own,))
            address += PIECE_BYTES
            row = stop
        series += piece_at(series).series * PIECE_BYTES


@routine
def _read(rows: Rows, scaling: Scaling, values: np.ndarray, offset: int) -> None:
    request = ReadRequest(
        piece=rows.pieces,
        first=rows.start,
        rows=rows.stop - rows.start,
        out=address_of(values, 0, offset),
        pitch=8 * values.shape[1],
        scales=address_in(scaling.scales, 0),
        shifts=address_in(scaling.shifts, 0),
        eager=rows.eager,
    )
    read_pieces(request, rows.pieces_end)
    if not rows.weighted:
        for i in range(0, rows.stop - rows.start, LANES):
            store(values, 0, offset + i, splat(1.0))


@kernel
def read_rows(rows: Rows, scaling: Scaling, block: Block, offset: int) -> None:
    """Put all these rows into `block.values[:, offset:]`, with NaN for missing cells."""
    _read(rows, scaling, block.values, offset)


@kernel
def _drop_missing(block: Block, columns: int) -> None:
    """Give rows with a NaN the weight 0. Infinities and negative weights stay, to be noticed."""
    values = block.values
    zero = splat(0.0)
    for i in range(0, block.length, LANES):
        missing = zero
        for j in range(columns):
            missing = if_nan(load(values, j, i), splat(1.0), missing)
        if total(missing):
            block.dropped += total(missing)
            for j in range(columns):
                store(values, j, i, if_nan(load(values, j, i), zero, load(values, j, i)))
            weights = load(values, 0, i)
            store(values, 0, i, if_less(weights, zero, weights, weights - weights * missing))


@routine
def load_block(rows: Rows, start: int, scaling: Scaling, block: Block) -> None:
    """Read the block that begins at row `start`, pad it, and drop its missing rows if need be."""
    count = smaller(rows.block_rows, rows.stop - start)
    read_rows(rows.between(start, start + count), scaling, block, 0)
    block.rows = count
    block.length = round_up(count, LANES)
    block.dropped = 0
    if block.length > count:
        values = block.values
        last = block.length - LANES
        for j in range(rows.columns):
            store(values, j, last, keep_first(load(values, j, last), count - last))
    if rows.drops:
        _drop_missing(block, rows.columns)


@kernel
def _list_runs(rows: Rows, start: int, block: Block) -> None:
    ahead = block.ahead
    runs = 0
    series = rows.pieces
    while series < rows.pieces_end:
        piece = piece_at(_piece_holding(series, start))
        first = (start - piece.start) * piece.row_step
        for j in range(piece.width if piece.row_bytes < 0 else 1):
            for offset in range(0, abs(piece.row_bytes) * rows.block_rows, 8 * rows.block_rows):
                if runs < len(ahead) - 2:
                    ahead[runs] = piece.column_address(j) + first + offset
                    runs += 1
        series += piece.series * PIECE_BYTES
    _end_list(block, runs)


@routine
def plan_prefetch(rows: Rows, start: int, block: Block) -> None:
    """List the next block's input in `block.ahead`, as runs of `8 * block_rows` bytes.

    Kernels prefetch these runs between their multiplications, so memory and arithmetic overlap.
    """
    if start + rows.block_rows < rows.stop:
        _list_runs(rows, start + rows.block_rows, block)
    else:
        _end_list(block, 0)


@kernel
def prefetch_rows(rows: Rows) -> None:
    """Prefetch all the rows in order: far faster than fetching a sample and then each block."""
    series = rows.pieces
    while series < rows.pieces_end:
        piece = piece_at(_piece_holding(series, rows.start))
        first = (rows.start - piece.start) * piece.row_step
        size = abs(piece.row_bytes) * (rows.stop - rows.start)
        for j in range(piece.width if piece.row_bytes < 0 else 1):
            for offset in range(first, first + size, CACHE_LINE):
                prefetch(piece.column_address(j) + offset)
        series += piece.series * PIECE_BYTES


@kernel
def flag_fitted(rows: Rows, flags: np.ndarray) -> int:
    """Flag the rows that have a positive weight and no gap. Returns how many have a gap."""
    dropped = 0
    scaling = plain_scaling(rows)
    block = new_block(rows.columns, rows.block_rows)
    values = block.values
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for i in range(block.rows):
            flags[start + i] = values[0, i] > 0
        dropped += block.dropped
    return dropped


@kernel
def copy_rows(rows: Rows, scaling: Scaling) -> Block:
    """All the rows as one block, with NaN for missing cells."""
    block = new_block(rows.columns, rows.stop - rows.start)
    for start in range(rows.start, rows.stop, rows.block_rows):
        stop = smaller(start + rows.block_rows, rows.stop)
        read_rows(rows.between(start, stop), scaling, block, start - rows.start)
    return block
