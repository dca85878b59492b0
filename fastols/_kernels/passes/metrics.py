"""The sums behind every metric. The table's features are y_true, and its targets y_pred."""

import numpy as np

from fastols._kernels.reading.blocks import Block, load_block, new_block
from fastols._kernels.reading.rows import PIECE_BYTES, Rows, piece_at
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import LANES, brief_kernel, kernel, routine
from fastols._kernels.runtime.simd import (
    if_less,
    lane,
    load,
    load_doubles,
    magnitude,
    muladd,
    smaller,
    splat,
    total,
)
from fastols._kernels.runtime.structs import Struct, Vector
from fastols._kernels.summaries.settling import LARGEST, SMALLEST, judge_column

_PAIR_BLOCK = 128 * LANES  # rows summed in registers at a time


class ErrorSums(Struct):
    """For each output, with weights w, errors e and deviations d of y_true from a centre."""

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


@routine
def _add_block(block: Block, t: int, sums: ErrorSums) -> None:
    values = block.values
    centre = splat(sums.centres[t])
    zero = weight = squared = absolute = deviation = variation = splat(0.0)
    for i in range(0, block.length, LANES):
        w = load(values, 0, i)
        truth = load(values, 1 + t, i)
        e = truth - load(values, 1 + len(sums.centres) + t, i)
        d = truth - centre
        weight += if_less(w, zero, splat(np.nan), w)
        squared = muladd(w * e, e, squared)
        absolute = muladd(w, magnitude(e), absolute)
        deviation = muladd(w, d, deviation)
        variation = muladd(w * d, d, variation)
    sums.weight += 0.0 if t else total(weight)
    sums.squared[t] += total(squared)
    sums.absolute[t] += total(absolute)
    sums.deviation[t] += total(deviation)
    sums.variation[t] += total(variation)


@kernel
def add_errors(rows: Rows, sums: ErrorSums, scaling: Scaling) -> None:
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for t in range(rows.terms - 1):
            _add_block(block, t, sums)


@routine
def _add_pair(truth: int, guess: int, count: int, sums: ErrorSums) -> None:
    """From the addresses of two contiguous float64 vectors."""
    centre = splat(sums.centres[0])
    for start in range(0, count, _PAIR_BLOCK):
        zero = squared = absolute = deviation = variation = splat(0.0)
        for i in range(start, smaller(start + _PAIR_BLOCK, count), LANES):
            e = load_doubles(truth + 8 * i, count - i, zero)
            e -= load_doubles(guess + 8 * i, count - i, zero)
            d = load_doubles(truth + 8 * i, count - i, centre)
            squared = muladd(e, e, squared)
            absolute += magnitude(e)
            deviation += d
            variation = muladd(d, d, variation)
        sums.squared[0] += total(squared)
        sums.absolute[0] += total(absolute)
        sums.deviation[0] += total(deviation)
        sums.variation[0] += total(variation)
    sums.weight += count


@kernel
def add_pair_errors(rows: Rows, sums: ErrorSums) -> None:
    """`add_errors` of a plain pair, unscaled, which needs no copying into a block."""
    truth = piece_at(rows.pieces).address + 8 * rows.start
    guess = piece_at(rows.pieces + PIECE_BYTES).address + 8 * rows.start
    _add_pair(truth, guess, rows.stop - rows.start, sums)


@brief_kernel
def vector_errors(truth: int, guess: int, count: int) -> tuple[float, float, float, bool]:
    """For two contiguous float64 vectors at these addresses.

    Returns the means of e² and of |e|, y_true's variance, and whether the means are sound. The
    variance is NaN unless it is sound.
    """
    sums = ErrorSums(centres=1, squared=1, absolute=1, deviation=1, variation=1)
    centre = sums.centres[0] = lane(load_doubles(truth, 1, splat(0.0)), 0)
    _add_pair(truth, guess, count, sums)
    offset = sums.deviation[0] / count
    centred = sums.variation[0] - offset * sums.deviation[0]
    variance = np.nan if judge_column(count, centre, offset, centred) else centred / count
    is_sound = are_errors_sound(sums.squared[0], sums.absolute[0])
    return sums.squared[0] / count, sums.absolute[0] / count, variance, is_sound


@brief_kernel
def merge_error_sums(whole: ErrorSums, part: ErrorSums) -> None:
    whole.weight += part.weight
    for t in range(len(whole.centres)):
        whole.squared[t] += part.squared[t]
        whole.absolute[t] += part.absolute[t]
        whole.deviation[t] += part.deviation[t]
        whole.variation[t] += part.variation[t]
