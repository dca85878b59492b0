"""The survey: a pass that finds each column's range, and the first bad value."""

import numpy as np

from fastols._core.reading.blocks import Block, load_block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, plain_scaling, scale_for
from fastols._jit.decorators import LANES, brief_kernel, kernel, routine
from fastols._jit.simd import (
    if_less,
    larger,
    least,
    load,
    smaller,
    splat,
    total,
)
from fastols._jit.structs import Struct, Vector


class Ranges(Struct):
    """Each column's least and greatest unscaled value, over the rows of positive weight."""

    # The first row of the first block with a NaN, an infinity or a negative weight; else infinity.
    bad_block: float
    lowest: Vector
    highest: Vector


@brief_kernel
def empty_ranges(columns: int) -> Ranges:
    ranges = Ranges(lowest=columns, highest=columns)
    ranges.bad_block = np.inf
    for j in range(columns):
        ranges.lowest[j] = np.inf
        ranges.highest[j] = -np.inf
    return ranges


@routine
def widen(ranges: Ranges, j: int, lowest: float, highest: float) -> None:
    ranges.lowest[j] = smaller(lowest, ranges.lowest[j])
    ranges.highest[j] = larger(highest, ranges.highest[j])


@routine
def _add_block(ranges: Ranges, block: Block, start: int) -> None:
    values = block.values
    zero = poison = splat(0.0)
    nan = splat(np.nan)
    for i in range(0, block.length, LANES):
        poison = if_less(load(values, 0, i), zero, nan, poison)
    for j in range(len(ranges.lowest)):
        low = splat(np.inf)
        high = splat(-np.inf)
        own_poison = zero  # so that a column need not wait for the previous one's sum
        for i in range(0, block.length, LANES):
            x = load(values, j, i)
            own_poison += x * zero
            x = if_less(zero, load(values, 0, i), x, nan)
            low = smaller(x, low)
            high = larger(x, high)
        poison += own_poison
        widen(ranges, j, least(low), -least(-high))
    if total(poison) != 0:
        ranges.bad_block = smaller(ranges.bad_block, 1.0 * start)


@kernel
def add_to_ranges(rows: Rows, ranges: Ranges) -> None:
    scaling = plain_scaling(rows)
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        _add_block(ranges, block, start)


@brief_kernel
def merge_ranges(whole: Ranges, part: Ranges) -> None:
    whole.bad_block = smaller(whole.bad_block, part.bad_block)
    for j in range(len(whole.lowest)):
        widen(whole, j, part.lowest[j], part.highest[j])


@routine
def largest_stored(ranges: Ranges, j: int) -> float:
    return larger(larger(-ranges.lowest[j], ranges.highest[j]), 0.0)


@brief_kernel
def choose_scales(ranges: Ranges, scaling: Scaling) -> bool:
    """Set safe scales, and if any has changed, clear the shifts and return True."""
    changed = False
    for j in range(len(ranges.lowest)):
        scale = scale_for(largest_stored(ranges, j))
        changed |= scale != scaling.scales[j]
        scaling.scales[j] = scale
    for j in range(len(ranges.lowest) if changed else 0):
        scaling.shifts[j] = 0.0
    return changed
