"""Sums that stay the same when the same rows come in another order."""

import numpy as np

from fastols._kernels.passes.sums import Sums
from fastols._kernels.reading.blocks import load_block, new_block
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import plain_scaling
from fastols._kernels.runtime.jit import LANES, kernel
from fastols._kernels.runtime.simd import load, magnitude, splat, total


@kernel
def add_to_checksum(rows: Rows, sums: Sums, marks: np.ndarray) -> None:
    """`sums.values[j]` gains Σ w x, Σ w x y, Σ |w x| and Σ |w x y|, for column x and target y.

    w is a row's weight, times its entry of `marks` if there are any. Column 0 stands for ones, and
    y is the last column.
    """
    scaling = plain_scaling(rows)
    block = new_block(rows.columns, rows.block_rows)
    values = block.values
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for i in range(block.rows if len(marks) else 0):
            values[0, i] *= marks[start + i]
        for j in range(rows.columns):
            alone = with_target = size_alone = size_with_target = splat(0.0)
            for i in range(0, block.length, LANES):
                x = load(values, 0, i) * (load(values, j, i) if j else splat(1.0))
                xy = x * load(values, rows.columns - 1, i)
                alone += x
                with_target += xy
                size_alone += magnitude(x)
                size_with_target += magnitude(xy)
            sums.values[j, 0] += total(alone)
            sums.values[j, 1] += total(with_target)
            sums.values[j, 2] += total(size_alone)
            sums.values[j, 3] += total(size_with_target)
