"""A first guess at each column's mean, from a few rows."""

import numpy as np

from fastols._core.reading.blocks import new_block, read_rows
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, brief_kernel, routine
from fastols._jit.simd import (
    if_less,
    larger,
    least,
    load,
    magnitude,
    smaller,
    splat,
    total,
)

_SAMPLE_ROWS = 16
_GOLDEN_RATIO = 40503  # the fractional part, times 2**16


@routine
def _nearest_to_mean(values: np.ndarray, j: int, count: int) -> float:
    """The value of column j that is nearest to its weighted mean, or 0 if none counts.

    Only finite values of positive weight count, so padding must have the weight 0.
    """
    zero = weight = weighted = splat(0.0)
    infinity = distance = nearest = splat(np.inf)
    for i in range(0, count, LANES):
        x = load(values, j, i)
        own = if_less(magnitude(x), infinity, larger(load(values, 0, i), zero), zero)
        weight += own
        weighted += if_less(zero, own, own * x, zero)
    mean = splat(total(weighted) / total(weight))
    for i in range(0, count, LANES):
        x = load(values, j, i)
        gap = if_less(zero, load(values, 0, i), magnitude(x - mean), infinity)
        nearest = if_less(gap, distance, x, nearest)
        distance = smaller(gap, distance)
    shift = least(if_less(splat(least(distance)), distance, infinity, nearest))
    return shift if shift < np.inf else 0.0


@brief_kernel
def sample_shifts(rows: Rows, scaling: Scaling) -> None:
    """Set each column's shift, which must be 0 on entry, to a sampled value near its mean.

    A shift that is a value from the data keeps constants, dummies and counts exact.
    """
    available = rows.stop - rows.start
    count = smaller(available, _SAMPLE_ROWS)
    block = new_block(rows.columns, count)
    if available <= rows.block_rows:  # here reading again costs less than a wider sample
        read_rows(rows.between(rows.start, rows.start + count), scaling, block, 0)
    else:
        stride = available // _SAMPLE_ROWS
        for i in range(count):  # unevenly, so that no period in the data matters
            row = rows.start + i * stride + (stride * (i * _GOLDEN_RATIO & 0xFFFF) >> 16)
            read_rows(rows.between(row, row + 1), scaling, block, i)
    for i in range(count, count + LANES):
        block.values[0, i] = 0.0
    for j in range(1, rows.columns):
        scaling.shifts[j] = _nearest_to_mean(block.values, j, count)
