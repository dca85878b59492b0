"""Readers: the only code that knows dtypes and memory layouts.

A reader converts some rows of a piece into scaled values in a block. Kernels call readers by
address, so one compiled kernel serves every input, and only the readers in use are compiled.

A reader may write junk up to a vector past the rows that it was asked for, but reads nothing
outside them.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fastols._core.reading.conversions import dtype_code, fetch, gather, transpose
from fastols._core.reading.rows import piece_at
from fastols._jit.addresses import doubles_at, int32s_at, unsigned_at
from fastols._jit.decorators import LANES, compile_for_address, routine
from fastols._jit.simd import (
    lane,
    load_at,
    prefetch,
    splat,
    store_at,
)

_WIDE_ROW = 512  # values; a block of longer rows leaves the L2 cache before it is read


class ReadRequest(NamedTuple):
    """What a reader is asked for. Addresses are those for the piece's first column."""

    piece: int  # the address of the `Piece`
    first: int  # the first row to read, counted within the piece
    rows: int
    out: int
    pitch: int  # bytes from one column of the output to the next
    scales: int
    shifts: int
    eager: int  # whether to prefetch the next `rows` rows too


Reader = Callable[[ReadRequest], None]


def _by_column(dtype: np.dtype, adjacent: bool) -> Reader:
    code = dtype_code(dtype)

    def read(request: ReadRequest) -> None:
        piece = piece_at(request.piece)
        step = piece.row_step
        whole = request.rows & -LANES
        for j in range(piece.width):
            source = piece.column_address(j) + request.first * step
            target = request.out + j * request.pitch
            scale = splat(doubles_at(request.scales)[j])
            shift = splat(doubles_at(request.shifts)[j])
            for i in range(0, whole, LANES):
                if adjacent:
                    if request.eager:
                        prefetch(source + (i + request.rows) * step)
                    values = fetch(code, source + i * step, LANES, scale, shift)
                else:
                    values = gather(code, source + i * step, step, LANES, scale, shift)
                store_at(target + 8 * i, values)
            if whole < request.rows:
                last = gather(code, source + whole * step, step, request.rows - whole, scale, shift)
                store_at(target + 8 * whole, last)

    return read


def _by_row(dtype: np.dtype) -> Reader:
    code = dtype_code(dtype)
    size = dtype.itemsize

    def read(request: ReadRequest) -> None:
        piece = piece_at(request.piece)
        step = piece.row_step
        pitch = request.pitch
        whole = request.rows & -LANES
        if piece.width > _WIDE_ROW:  # along a few rows, so that memory is read in long runs
            for i in range(0, request.rows, LANES):
                count = request.rows - i
                for j in range(0, piece.width, LANES):
                    source = piece.address + (request.first + i) * step + j * size
                    target = request.out + j * pitch + 8 * i
                    width = piece.width - j
                    scale = load_at(request.scales + 8 * j)
                    shift = load_at(request.shifts + 8 * j)
                    transpose(code, source, step, count, width, scale, shift, target, pitch)
            return
        ahead = piece.address + (request.first + request.rows) * step
        ahead_stop = ahead + request.rows * piece.row_bytes * request.eager
        for j in range(0, piece.width, LANES):
            source = piece.address + request.first * step + j * size
            target = request.out + j * pitch
            width = piece.width - j
            scale = load_at(request.scales + 8 * j)
            shift = load_at(request.shifts + 8 * j)
            for _ in range(0, whole, LANES):
                for _ in range(LANES if ahead < ahead_stop else 0):
                    prefetch(ahead)
                    ahead += 64
                transpose(code, source, step, LANES, width, scale, shift, target, pitch)
                source += LANES * step
                target += 8 * LANES
            rest = request.rows - whole
            if rest:
                transpose(code, source, step, rest, width, scale, shift, target, pitch)

    return read


@routine
def _write_zeros(request: ReadRequest, width: int) -> None:
    shifts = doubles_at(request.shifts)
    for j in range(width):
        for i in range(0, request.rows, LANES):
            store_at(request.out + j * request.pitch + 8 * i, splat(-shifts[j]))


def _sparse_rows(dtype: np.dtype, index_size: int) -> Reader:
    code = dtype_code(dtype)
    size = dtype.itemsize

    def read(request: ReadRequest) -> None:
        piece = piece_at(request.piece)
        indptr = piece.row_step + request.first * index_size
        indices = piece.column_step
        scales = doubles_at(request.scales)
        shifts = doubles_at(request.shifts)
        _write_zeros(request, piece.width)
        for i in range(request.rows):
            first = unsigned_at(index_size, indptr + i * index_size)
            stop = unsigned_at(index_size, indptr + (i + 1) * index_size)
            for entry in range(first, stop):
                j = unsigned_at(index_size, indices + entry * index_size)
                address = piece.address + entry * size
                value = fetch(code, address, 1, splat(scales[j]), splat(shifts[j]))
                doubles_at(request.out + j * request.pitch)[i] = lane(value, 0)

    return read


def _dummies() -> Reader:
    def read(request: ReadRequest) -> None:
        piece = piece_at(request.piece)
        codes = int32s_at(piece.address + 4 * request.first)
        multipliers = doubles_at(piece.row_step + 8 * request.first)
        scales = doubles_at(request.scales)
        shifts = doubles_at(request.shifts)
        _write_zeros(request, piece.width)
        for i in range(request.rows):
            j = codes[i] - piece.column_step
            if 0 <= j < piece.width:
                value = multipliers[i] if piece.row_step else 1.0
                doubles_at(request.out + j * request.pitch)[i] = value * scales[j] - shifts[j]

    return read


def _bitmap(validity: bool) -> Reader:
    def read(request: ReadRequest) -> None:
        piece = piece_at(request.piece)
        column = doubles_at(request.out)
        scale = doubles_at(request.scales)[0]
        shift = doubles_at(request.shifts)[0]
        for i in range(request.rows):
            place = piece.row_step + request.first + i
            bit = unsigned_at(1, piece.address + (place >> 3)) >> (place & 7) & 1
            if not validity:
                column[i] = bit * scale - shift
            elif not bit:
                column[i] = np.nan

    return read


def _byte_mask() -> Reader:
    def read(request: ReadRequest) -> None:
        piece = piece_at(request.piece)
        for j in range(piece.width):
            column = doubles_at(request.out + j * request.pitch)
            source = piece.address + request.first * piece.row_step + j * piece.column_step
            for i in range(request.rows):
                if unsigned_at(1, source + i * piece.row_step):
                    column[i] = np.nan

    return read


_BUILDERS: dict[str, Callable[[np.dtype], Reader]] = {
    "columns": lambda dtype: _by_column(dtype, adjacent=True),
    "strided": lambda dtype: _by_column(dtype, adjacent=False),
    "rows": _by_row,
    "csr4": lambda dtype: _sparse_rows(dtype, 4),
    "csr8": lambda dtype: _sparse_rows(dtype, 8),
    "dummies": lambda dtype: _dummies(),
    "bits": lambda dtype: _bitmap(validity=False),
    "validity": lambda dtype: _bitmap(validity=True),
    "mask": lambda dtype: _byte_mask(),
}


class Format(NamedTuple):
    """The memory layout and dtype that a reader is compiled for."""

    layout: str  # one of those in `_BUILDERS`
    dtype: np.dtype

    def __str__(self) -> str:
        return f"{self.layout}_{self.dtype.name}_{'native' if self.dtype.isnative else 'swapped'}"


_formats: dict[int, Format] = {}


@cache
def reader(layout: str, dtype: np.dtype) -> int:
    """The address of the reader for a `Format`, compiled on first use."""
    form = Format(layout, dtype)
    address = compile_for_address(_BUILDERS[layout](dtype), str(form))
    _formats[address] = form
    return address


def format_of(address: int) -> Format | None:
    """The format of the reader at an address; None for a reader that computes its values."""
    return _formats.get(address)
