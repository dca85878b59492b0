"""A first guess at each column's mean, from a few rows."""

import numpy as np

from fastols._kernels.reading.blocks import new_block, read_rows
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import brief_kernel, routine
from fastols._kernels.runtime.simd import smaller

_SAMPLE_ROWS = 16
_GOLDEN_RATIO = 40503  # its fraction, in 16 bits


@routine
def _nearest_to_mean(values: np.ndarray, j: int, count: int) -> float:
    weight = weighted = 0.0
    for i in range(count):
        if values[0, i] > 0 and abs(values[j, i]) < np.inf:
            weight += values[0, i]
            weighted += values[0, i] * values[j, i]
    mean = weighted / weight
    nearest = 0.0
    distance = np.inf
    for i in range(count):
        if values[0, i] > 0 and abs(values[j, i] - mean) < distance:
            nearest = values[j, i]
            distance = abs(nearest - mean)
    return nearest


@brief_kernel
def sample_shifts(rows: Rows, scaling: Scaling) -> None:
    """Fill in shifts that were 0, from the data: that keeps constants, dummies and counts exact."""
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
    for j in range(1, rows.columns):
        scaling.shifts[j] = _nearest_to_mean(block.values, j, count)
