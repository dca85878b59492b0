"""The sums behind every metric. The table's features are y_true, and its targets y_pred."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.blocks import Block, load_block, new_block
from fastols._core.reading.conversions import load_floats
from fastols._core.reading.rows import PIECE_BYTES, Rows, piece_at
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.settling import LARGEST, SMALLEST
from fastols._jit.decorators import LANES, brief_kernel, inlined, kernel, routine
from fastols._jit.simd import (
    Simd,
    if_less,
    load,
    magnitude,
    muladd,
    smaller,
    splat,
    total,
)
from fastols._jit.structs import Struct, Vector

_PAIR_BLOCK = 128 * LANES  # rows summed in registers at a time


class ErrorSums(Struct):
    """Sums for each output, of weights w, errors e and deviations d of y_true from a centre."""

    weight: float  # Σ w; NaN if any is negative
    centres: Vector
    squared: Vector  # Σ w e²
    absolute: Vector  # Σ w |e|
    deviation: Vector  # Σ w d
    variation: Vector  # Σ w d²


@brief_kernel
def empty_error_sums(centres: np.ndarray) -> ErrorSums:
    count = len(centres)
    sums = ErrorSums(centres=count, squared=count, absolute=count, deviation=count, variation=count)
    for t in range(count):
        sums.centres[t] = centres[t]
    return sums


@routine
def are_errors_sound(squared: float, absolute: float) -> bool:
    """Whether the squares have neither overflowed nor underflowed."""
    return squared < LARGEST and (squared >= SMALLEST or absolute == 0)


class _VectorSums(NamedTuple):
    """The fields of `ErrorSums` for one output, each still spread over a vector."""

    weight: Simd
    squared: Simd
    absolute: Simd
    deviation: Simd
    variation: Simd


@inlined
def _no_lanes() -> _VectorSums:
    zero = splat(0.0)
    return _VectorSums(zero, zero, zero, zero, zero)


@inlined
def _with_rows(lanes: _VectorSums, w: Simd, e: Simd, d: Simd) -> _VectorSums:
    return _VectorSums(
        lanes.weight + if_less(w, splat(0.0), splat(np.nan), w),
        muladd(w * e, e, lanes.squared),
        muladd(w, magnitude(e), lanes.absolute),
        muladd(w, d, lanes.deviation),
        muladd(w * d, d, lanes.variation),
    )


@inlined
def _add_lanes(sums: ErrorSums, t: int, lanes: _VectorSums) -> None:
    sums.squared[t] += total(lanes.squared)
    sums.absolute[t] += total(lanes.absolute)
    sums.deviation[t] += total(lanes.deviation)
    sums.variation[t] += total(lanes.variation)


@routine
def _add_block(block: Block, t: int, sums: ErrorSums) -> None:
    values = block.values
    centre = splat(sums.centres[t])
    lanes = _no_lanes()
    for i in range(0, block.length, LANES):
        truth = load(values, 1 + t, i)
        errors = truth - load(values, 1 + len(sums.centres) + t, i)
        lanes = _with_rows(lanes, load(values, 0, i), errors, truth - centre)
    sums.weight += 0.0 if t else total(lanes.weight)
    _add_lanes(sums, t, lanes)


@kernel
def add_errors(rows: Rows, sums: ErrorSums, scaling: Scaling) -> None:
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for t in range(rows.terms - 1):
            _add_block(block, t, sums)


@inlined
def _add_floats(size: int, rows: Rows, sums: ErrorSums) -> None:
    count = rows.stop - rows.start
    truth = piece_at(rows.pieces).address + size * rows.start
    guess = piece_at(rows.pieces + PIECE_BYTES).address + size * rows.start
    centre = splat(sums.centres[0])
    zero = splat(0.0)
    for start in range(0, count, _PAIR_BLOCK):
        stop = smaller(start + _PAIR_BLOCK, count)
        lanes = _no_lanes()
        for i in range(start, stop, LANES):
            e = load_floats(size, truth, i, count, zero) - load_floats(size, guess, i, count, zero)
            lanes = _with_rows(lanes, splat(1.0), e, load_floats(size, truth, i, count, centre))
        sums.weight += stop - start
        _add_lanes(sums, 0, lanes)


@kernel
def add_pair_errors(rows: Rows, sums: ErrorSums) -> None:
    """`add_errors` of two contiguous float vectors, unscaled, with no copy into a block."""
    if rows.pair_size == 8:  # a constant size gives each type a loop of its own
        _add_floats(8, rows, sums)
    else:
        _add_floats(4, rows, sums)


@brief_kernel
def merge_error_sums(whole: ErrorSums, part: ErrorSums) -> None:
    whole.weight += part.weight
    for t in range(len(whole.centres)):
        whole.squared[t] += part.squared[t]
        whole.absolute[t] += part.absolute[t]
        whole.deviation[t] += part.deviation[t]
        whole.variation[t] += part.variation[t]
