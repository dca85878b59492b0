"""What a 64-bit integer loses when it is read as a float64."""

import numpy as np

from fastols._core.reading.blocks import Block, new_block, read_rows
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import kernel
from fastols._jit.struct_types import duplicate

LARGEST_EXACT = 2.0**53


@kernel
def read_remainders(rows: Rows, scaling: Scaling, rounded: Block) -> Block:
    """Each integer minus its float64 in `rounded`; 0 in shifted columns and for missing cells.

    Readers subtract a shift before they round, so each row is read again with itself as the shift.
    """
    count = rows.stop - rows.start
    remainders = new_block(rows.columns, count)
    own = duplicate(scaling)
    for i in range(count):
        for j in range(1, rows.columns):
            own.shifts[j] = rounded.values[j, i]
        read_rows(rows.between(rows.start + i, rows.start + i + 1), own, remainders, i)
    for j in range(rows.columns):
        counts = j > 0 and scaling.roundoff[j] == 0 and scaling.shifts[j] == 0
        for i in range(remainders.values.shape[1]):
            if not (counts and i < count and np.isfinite(remainders.values[j, i])):
                remainders.values[j, i] = 0.0
    return remainders
