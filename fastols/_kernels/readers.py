"""Readers: the only code that knows dtypes and memory layouts.

A *piece* is a rectangle of the input, described by a row of int64 fields. Its reader converts
some of its rows into a block as `x * scale - shift`. Kernels call readers by address, so one
compiled kernel serves every input, and only the readers that are used get compiled.

A reader may write junk up to a vector past the rows that it was asked for, but reads nothing
outside them.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastols._kernels.conversions import encode, fetch, gather, transpose
from fastols._kernels.jit import LANES, callback
from fastols._kernels.simd import (
    INT64,
    instruction,
    lane,
    load_at,
    prefetch,
    splat,
    store_at,
)

# The fields of a piece. Pieces that follow each other down the same columns are a series, and
# each holds its SERIES length. Steps are in bytes; PRECISION is in bits, 0 for exact types.
# For bitmaps ROW_STEP is the offset of the first bit. For sparse rows ADDRESS, ROW_STEP and
# COLUMN_STEP are the addresses of CSR's data, indptr and indices.
# ROW_BYTES guides prefetching: the size of a row that lies in one stretch, minus the size of a
# value where each column does, else 0. A piece whose READER is 0 is skipped.
READER, ADDRESS, ROW_STEP, COLUMN_STEP, WIDTH, PRECISION, ROW_BYTES = range(7)
START, STOP, COLUMN, SERIES = range(7, 11)
FIELDS = 11

_DOUBLES = types.CPointer(types.float64)
# piece, first row, row count, address of the output, its pitch in bytes, scales, shifts, and
# whether to prefetch the next `count` rows
_SIGNATURE = types.void(
    types.CPointer(types.int64), *[types.int64] * 4, _DOUBLES, _DOUBLES, types.int64
)


@instruction(types.void)
def call_reader(builder: Any, reader: Any, *arguments: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [INT64] * len(arguments))
    builder.call(builder.inttoptr(reader, kind.as_pointer()), arguments)


@instruction(types.int64)
def _as_address(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(pointer, INT64)


@instruction(_DOUBLES)
def _as_doubles(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.DoubleType().as_pointer())


@instruction(types.int64, specialised=True)
def _unsigned_at(builder: Any, size: int, address: Any) -> Any:
    value = builder.load(builder.inttoptr(address, ir.IntType(8 * size).as_pointer()), align=1)
    return builder.zext(value, INT64)


def _by_column(dtype: np.dtype, adjacent: bool) -> Any:
    code = encode(dtype)

    def read(
        piece: Any,
        first: int,
        count: int,
        out: int,
        pitch: int,
        scales: Any,
        shifts: Any,
        eager: int,
    ) -> None:
        step, whole = piece[ROW_STEP], count // LANES * LANES
        for j in range(piece[WIDTH]):
            source = piece[ADDRESS] + first * step + j * piece[COLUMN_STEP]
            target, scale, shift = out + j * pitch, splat(scales[j]), splat(shifts[j])
            for i in range(0, whole, LANES):
                if adjacent:
                    if eager:
                        prefetch(source + (i + count) * step)
                    value = fetch(code, source + i * step, LANES, scale, shift)
                else:
                    value = gather(code, source + i * step, step, LANES, scale, shift)
                store_at(target + 8 * i, value)
            if whole < count:
                last = gather(code, source + whole * step, step, count - whole, scale, shift)
                store_at(target + 8 * whole, last)

    return read


def _by_row(dtype: np.dtype) -> Any:
    code, size = encode(dtype), dtype.itemsize

    def read(
        piece: Any,
        first: int,
        count: int,
        out: int,
        pitch: int,
        scales: Any,
        shifts: Any,
        eager: int,
    ) -> None:
        step, width, whole = piece[ROW_STEP], piece[WIDTH], count // LANES * LANES
        ahead = piece[ADDRESS] + (first + count) * step
        stop = ahead + count * piece[ROW_BYTES] * eager
        for j in range(0, width, LANES):
            source, target = piece[ADDRESS] + first * step + j * size, out + j * pitch
            scale = load_at(_as_address(scales) + 8 * j)
            shift = load_at(_as_address(shifts) + 8 * j)
            for i in range(0, whole, LANES):
                for _ in range(LANES if ahead < stop else 0):
                    prefetch(ahead)
                    ahead += 64
                transpose(
                    code,
                    source + i * step,
                    step,
                    LANES,
                    width - j,
                    scale,
                    shift,
                    target + 8 * i,
                    pitch,
                )
            if whole < count:
                source, target = source + whole * step, target + 8 * whole
                transpose(code, source, step, count - whole, width - j, scale, shift, target, pitch)

    return read


def _sparse_rows(dtype: np.dtype, index_size: int) -> Any:
    code, size = encode(dtype), dtype.itemsize

    def read(
        piece: Any,
        first: int,
        count: int,
        out: int,
        pitch: int,
        scales: Any,
        shifts: Any,
        eager: int,
    ) -> None:
        for j in range(piece[WIDTH]):
            for i in range(0, count, LANES):
                store_at(out + j * pitch + 8 * i, splat(-shifts[j]))
        for i in range(count):
            bounds = piece[ROW_STEP] + (first + i) * index_size
            for entry in range(
                _unsigned_at(index_size, bounds), _unsigned_at(index_size, bounds + index_size)
            ):
                j = _unsigned_at(index_size, piece[COLUMN_STEP] + entry * index_size)
                value = fetch(
                    code, piece[ADDRESS] + entry * size, 1, splat(scales[j]), splat(shifts[j])
                )
                _as_doubles(out + j * pitch)[i] = lane(value, 0)

    return read


def _bitmap(validity: bool) -> Any:
    def read(
        piece: Any,
        first: int,
        count: int,
        out: int,
        pitch: int,
        scales: Any,
        shifts: Any,
        eager: int,
    ) -> None:
        column, address, offset = _as_doubles(out), piece[ADDRESS], piece[ROW_STEP] + first
        for i in range(count):
            bit = _unsigned_at(1, address + ((offset + i) >> 3)) >> ((offset + i) & 7) & 1
            if not validity:
                column[i] = bit * scales[0] - shifts[0]
            elif not bit:
                column[i] = np.nan

    return read


def _byte_mask() -> Any:
    def read(
        piece: Any,
        first: int,
        count: int,
        out: int,
        pitch: int,
        scales: Any,
        shifts: Any,
        eager: int,
    ) -> None:
        step = piece[ROW_STEP]
        for j in range(piece[WIDTH]):
            column = _as_doubles(out + j * pitch)
            source = piece[ADDRESS] + first * step + j * piece[COLUMN_STEP]
            for i in range(count):
                if _unsigned_at(1, source + i * step):
                    column[i] = np.nan

    return read


_BUILDERS: dict[str, Any] = {
    "columns": lambda dtype: _by_column(dtype, adjacent=True),
    "strided": lambda dtype: _by_column(dtype, adjacent=False),
    "rows": _by_row,
    "csr4": lambda dtype: _sparse_rows(dtype, 4),
    "csr8": lambda dtype: _sparse_rows(dtype, 8),
    "bits": lambda dtype: _bitmap(validity=False),
    "validity": lambda dtype: _bitmap(validity=True),
    "mask": lambda dtype: _byte_mask(),
}
# The code lives as long as its callback object, and two threads may each build one.
_compiled: dict[int, tuple[Any, np.dtype | None]] = {}


@cache
def reader(layout: str, dtype: np.dtype) -> int:
    """The address of the reader for one of the layouts in `_BUILDERS`, compiled on first use."""
    variant = f"{layout}_{dtype.name}_{'native' if dtype.isnative else 'swapped'}"
    compiled = callback(_BUILDERS[layout](dtype), _SIGNATURE, variant)
    _compiled[compiled.address] = compiled, None if layout.startswith("csr") else dtype
    return int(compiled.address)


def dtype_of(address: int) -> np.dtype | None:
    """The dtype that a reader of dense pieces converts; None for any other address."""
    return _compiled[address][1] if address else None
