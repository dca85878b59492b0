"""The pass that copies rows into another order."""

import numpy as np

from fastols._core.passes.running import run_pass
from fastols._core.passes.sums import Check, empty_check, merge_checks
from fastols._core.reading.blocks import Block, new_block, read_rows
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._core.tables.table import Table
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.simd import (
    address_of,
    if_less,
    keep_first,
    load,
    magnitude,
    prefetch,
    smaller,
    splat,
    total,
)


@routine
def _scatter_block(rows: Rows, block: Block, positions: np.ndarray, out: np.ndarray) -> None:
    values = block.values
    width = out.shape[1]
    first = rows.columns - width
    for i in range(rows.stop - rows.start):
        later = address_of(out, positions[smaller(rows.start + i + 16, len(positions) - 1)], 0)
        prefetch(later)
        prefetch(later + 8 * width - 8)
        row = positions[rows.start + i]
        for j in range(width):
            out[row, j] = values[first + j, i]


@routine
def _flag_unusual(rows: Rows, block: Block, scaling: Scaling, check: Check) -> None:
    count = rows.stop - rows.start
    nan = splat(np.nan)
    zero = flags = splat(0.0)
    for j in range(rows.columns):
        limit = splat(np.inf if scaling.roundoff[j] else LARGEST_EXACT)
        for i in range(0, count, LANES):
            values = keep_first(load(block.values, j, i), count - i)
            sizes = magnitude(values) if j else if_less(values, zero, nan, values)
            flags = if_less(sizes, limit, flags, nan)
    check.nan_if_bad += total(flags)


@kernel
def scatter_rows(rows: Rows, check: Check, positions: np.ndarray, out: np.ndarray) -> None:
    """Copy row i to `out[positions[i]]`, without its weight if `out` is one column narrower.

    The check fails for a bad or missing value, and for an integer that may have been rounded.
    """
    scaling = plain_scaling(rows)
    block = new_block(rows.columns, rows.block_rows)
    for start in range(rows.start, rows.stop, rows.block_rows):
        own = rows.between(start, smaller(start + rows.block_rows, rows.stop))
        read_rows(own, scaling, block, 0)
        _scatter_block(own, block, positions, out)
        _flag_unusual(own, block, scaling, check)


def as_rows(table: Table, positions: np.ndarray) -> tuple[np.ndarray, bool]:
    """Copy the rows as float64, and say whether all values are sure to be good and unrounded."""
    values = np.empty((table.rows, table.columns - (table.weights is None)))
    check = run_pass(
        table, table.eager_view, scatter_rows, empty_check(), merge_checks, positions, values
    )
    return values, check.nan_if_bad == 0
