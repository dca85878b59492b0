"""Predictions from rows as they lie in memory, without the copy into a block.

A *combiner* multiplies one piece's scaled values by a target's slopes. Like a reader, it is
compiled for one dtype and layout, and called by its address.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastols._core.passes.sums import Check
from fastols._core.reading.conversions import dtype_code, fetch, fetch_some, gather
from fastols._core.reading.readers import Format
from fastols._core.reading.rows import Piece, Rows, piece_at
from fastols._core.reading.scaling import Scaling
from fastols._jit.addresses import doubles_at
from fastols._jit.decorators import (
    LANES,
    compile_for_address,
    inlined,
    kernel,
    routine,
)
from fastols._jit.linking import call_at
from fastols._jit.memory import zero_vector
from fastols._jit.simd import (
    Simd,
    address_in,
    address_of,
    keep_first,
    lane,
    load_at,
    load_doubles,
    muladd,
    prefetch,
    smaller,
    splat,
    store_at,
    total,
)
from fastols._jit.vectors import instruction, shuffle

MOST_TARGETS = 4  # with more, it is faster to convert each block once
STRIP_ROWS = 2048  # their sums stay in the L1 cache, and each column is read in a long run
_PREFETCH_BYTES = 4096
_CACHED_VALUES = 2**21  # about what a last-level cache holds


class Combination(NamedTuple):
    """The arguments of a combiner. It may write junk to `out`, up to one vector past `rows`."""

    first: int  # the first row to read
    rows: int
    slopes: int  # this and the next two are addresses of the entries for the piece's first column
    scales: int
    shifts: int
    out: int
    eager: int  # whether to prefetch, which only slows the reading of rows that are in a cache


Combiner = Callable[[Piece, Combination], None]


class _ColumnAddress(NamedTuple):
    address: int
    ahead: int  # the address to prefetch: what will be read next in this column's place
    scale: Simd
    shift: Simd
    slope: Simd


@inlined
def _column(piece: Piece, job: Combination, j: int) -> _ColumnAddress:
    """Describe column j of a piece. A j past the end gives the last column, with a slope of 0."""
    own = smaller(j, piece.width - 1)
    offset = job.first * piece.row_step
    if j + 4 < piece.width:
        ahead = piece.column_address(j + 4)
    else:
        ahead = piece.column_address(own & 3) + job.rows * piece.row_step
    return _ColumnAddress(
        piece.column_address(own) + offset,
        ahead + offset,
        splat(doubles_at(job.scales)[own]),
        splat(doubles_at(job.shifts)[own]),
        splat(doubles_at(job.slopes)[own] if j == own else 0.0),
    )


def _by_column(dtype: np.dtype, adjacent: bool) -> Combiner:
    """A combiner that reads four columns at a time, to load and store the sums once per four."""
    code = dtype_code(dtype)
    size = dtype.itemsize

    def combine(piece: Piece, job: Combination) -> None:
        step = size if adjacent else piece.row_step
        for j in range(0, piece.width, 4):
            a = _column(piece, job, j)
            b = _column(piece, job, j + 1)
            c = _column(piece, job, j + 2)
            d = _column(piece, job, j + 3)
            for i in range(0, job.rows, LANES):
                left = job.rows - i
                if adjacent and job.eager:
                    prefetch(a.ahead + i * step)
                    prefetch(b.ahead + i * step)
                    prefetch(c.ahead + i * step)
                    prefetch(d.ahead + i * step)
                if adjacent:
                    of_a = fetch_some(code, a.address + i * step, left, a.scale, a.shift)
                    of_b = fetch_some(code, b.address + i * step, left, b.scale, b.shift)
                    of_c = fetch_some(code, c.address + i * step, left, c.scale, c.shift)
                    of_d = fetch_some(code, d.address + i * step, left, d.scale, d.shift)
                else:
                    of_a = gather(code, a.address + i * step, step, left, a.scale, a.shift)
                    of_b = gather(code, b.address + i * step, step, left, b.scale, b.shift)
                    of_c = gather(code, c.address + i * step, step, left, c.scale, c.shift)
                    of_d = gather(code, d.address + i * step, step, left, d.scale, d.shift)
                sums = load_at(job.out + 8 * i) if j else splat(0.0)
                sums = muladd(b.slope, of_b, muladd(a.slope, of_a, sums))
                store_at(job.out + 8 * i, muladd(d.slope, of_d, muladd(c.slope, of_c, sums)))

    return combine


@instruction(types.void)
def _store_totals(builder: Any, address: Any, *vectors: Any) -> None:
    """Store four doubles at `address`: the sum of the lanes of each of four vectors."""

    def add_pairs(a: Any, b: Any, count: int) -> Any:
        return builder.fadd(*(shuffle(builder, a, b, range(odd, count, 2)) for odd in (0, 1)))

    a, b, c, d = vectors
    sums = add_pairs(add_pairs(a, b, 2 * LANES), add_pairs(c, d, 2 * LANES), 2 * LANES)
    if LANES > 4:
        sums = add_pairs(sums, sums, LANES)
    builder.store(sums, builder.inttoptr(address, sums.type.as_pointer()), align=8)


@inlined
def _prefetch_lines(address: int, size: int) -> None:
    """Prefetch `size` bytes, up to four cache lines, without a loop."""
    prefetch(address)
    if size > 64:
        prefetch(address + 64)
    if size > 128:
        prefetch(address + 128)
        prefetch(address + 192)


def _by_row(dtype: np.dtype) -> Combiner:
    """A combiner that reads four rows at a time, so that they share the loads of the slopes."""
    code = dtype_code(dtype)
    size = dtype.itemsize

    def combine(piece: Piece, job: Combination) -> None:
        step = piece.row_step
        last = piece.width - 1 & -LANES  # where the last vector of a row starts
        left = piece.width - last
        last_scale = load_at(job.scales + 8 * last)
        last_shift = load_at(job.shifts + 8 * last)
        last_slope = load_doubles(job.slopes + 8 * last, left, splat(0.0))
        for i in range(0, job.rows, 4):
            row_a = piece.address + (job.first + i) * step
            later = job.rows - 1 - i  # the final row is repeated to make up four
            row_b = row_a + smaller(1, later) * step
            row_c = row_a + smaller(2, later) * step
            row_d = row_a + smaller(3, later) * step
            ahead = row_a + 4 * step + _PREFETCH_BYTES
            if job.eager:
                _prefetch_lines(ahead + 4 * last * size, 4 * LANES * size)
            a = last_slope * fetch(code, row_a + last * size, left, last_scale, last_shift)
            b = last_slope * fetch(code, row_b + last * size, left, last_scale, last_shift)
            c = last_slope * fetch(code, row_c + last * size, left, last_scale, last_shift)
            d = last_slope * fetch(code, row_d + last * size, left, last_scale, last_shift)
            for j in range(0, last, LANES):
                if job.eager:
                    _prefetch_lines(ahead + 4 * j * size, 4 * LANES * size)
                scale = load_at(job.scales + 8 * j)
                shift = load_at(job.shifts + 8 * j)
                slope = load_at(job.slopes + 8 * j)
                a = muladd(fetch(code, row_a + j * size, LANES, scale, shift), slope, a)
                b = muladd(fetch(code, row_b + j * size, LANES, scale, shift), slope, b)
                c = muladd(fetch(code, row_c + j * size, LANES, scale, shift), slope, c)
                d = muladd(fetch(code, row_d + j * size, LANES, scale, shift), slope, d)
            _store_totals(job.out + 8 * i, a, b, c, d)

    return combine


_BUILDERS: dict[str, Callable[[np.dtype], Combiner]] = {
    "columns": lambda dtype: _by_column(dtype, adjacent=True),
    "strided": lambda dtype: _by_column(dtype, adjacent=False),
    "rows": _by_row,
}


@cache
def combiner(form: Format | None) -> int:
    """The address of the combiner for a format, compiled on first use; 0 if there is none."""
    if form is None or form.layout not in _BUILDERS:
        return 0
    return compile_for_address(_BUILDERS[form.layout](form.dtype), str(form))


@routine
def _unscale(
    sums: np.ndarray, count: int, height: float, shift: float, scale: float, out: int
) -> float:
    """Store `(sums + height + shift) / scale` at `out`. Returns 0 if all are finite, else NaN."""
    poison = splat(0.0)
    for i in range(0, count, LANES):
        values = (load_at(address_in(sums, i)) + splat(height) + splat(shift)) * splat(1 / scale)
        if i + LANES <= count:
            store_at(out + 8 * i, values)
        else:
            values = keep_first(values, count - i)
            for k in range(count - i):
                doubles_at(out)[i + k] = lane(values, k)
        poison += values * splat(0.0)
    return total(poison)


@kernel
def predict_in_place(
    rows: Rows, check: Check, combine: int, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[t]` with target t's predictions, for rows whose features are one piece."""
    piece = piece_at(rows.pieces)
    targets, terms = slopes.shape
    sums = zero_vector(smaller(STRIP_ROWS, rows.stop - rows.start) + LANES)
    scales = address_in(scaling.scales, 1)
    shifts = address_in(scaling.shifts, 1)
    eager = int(out.shape[1] * terms > _CACHED_VALUES)
    for first in range(rows.start, rows.stop, STRIP_ROWS):
        count = smaller(STRIP_ROWS, rows.stop - first)
        for t in range(targets):
            own = address_of(slopes, t, 1)
            job = Combination(first, count, own, scales, shifts, address_in(sums, 0), eager)
            call_at(combine, (piece, job))
            shift = scaling.shifts[terms + t]
            scale = scaling.scales[terms + t]
            place = address_of(out, t, first)
            check.nan_if_bad += _unscale(sums, count, slopes[t, 0], shift, scale, place)
