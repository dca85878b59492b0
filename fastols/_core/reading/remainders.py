"""What a 64-bit integer, or a value less its effects, loses when it is read as a float64."""

import numpy as np

from fastols._core.reading.blocks import Block, new_block, read_rows
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, kernel
from fastols._jit.simd import if_less, keep_first, load, magnitude, splat, store
from fastols._jit.struct_types import duplicate

LARGEST_EXACT = 2.0**53


@kernel
def read_remainders(rows: Rows, scaling: Scaling, rounded: Block) -> Block:
    """Each value minus its float64 in `rounded`; 0 in shifted columns and for missing cells."""
    count = rows.stop - rows.start
    remainders = new_block(rows.columns, count)
    if rows.remainders:
        read_rows(rows.of_remainders(), scaling, remainders, 0)
    else:
        # Readers subtract a shift before they round, so each row is read with itself as the shift.
        own = duplicate(scaling)
        for i in range(count):
            for j in range(1, rows.columns):
                own.shifts[j] = rounded.values[j, i]
            read_rows(rows.between(rows.start + i, rows.start + i + 1), own, remainders, i)
    values = remainders.values
    for j in range(rows.columns):
        counts = j > 0 and scaling.roundoff[j] == 0 and scaling.shifts[j] == 0
        for i in range(0, values.shape[1], LANES):
            lost = load(values, j, i)
            finite = if_less(magnitude(lost), splat(np.inf), lost, splat(0.0))
            store(values, j, i, keep_first(finite, count - i if counts else 0))
    return remainders
