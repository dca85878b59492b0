"""The lightest summary: each column's moments, and no cross-products."""

from fastols._core.reading.blocks import Block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.moments import (
    Moments,
    add_counts,
    empty_moments,
    load_weighed,
)
from fastols._core.summaries.settling import set_moments
from fastols._jit.decorators import LANES, brief_kernel, kernel, routine
from fastols._jit.simd import load, muladd, smaller, splat, total
from fastols._jit.structs import Struct, Vector


class ColumnSums(Struct):
    """The weighted sums of each column's scaled values, and of their squares."""

    scaling: Scaling
    moments: Moments
    totals: Vector
    squares: Vector


@kernel
def empty_column_sums(scaling: Scaling, terms: int, columns: int) -> ColumnSums:
    moments = empty_moments(terms, columns)
    return ColumnSums(scaling=scaling, moments=moments, totals=columns, squares=columns)


@routine
def add_column(block: Block, source: int, sums: ColumnSums, j: int) -> None:
    """Add column `source` of a block that has been through `weigh` to the sums of column j."""
    values = block.values
    totals = squares = splat(0.0)
    for i in range(0, block.length, LANES):
        x = load(values, source, i)
        totals = muladd(x, load(values, 0, i), totals)
        squares = muladd(x, x, squares)
    sums.totals[j] += total(totals)
    sums.squares[j] += total(squares)


@kernel
def add_to_column_sums(rows: Rows, sums: ColumnSums) -> None:
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_weighed(rows, start, sums.scaling, block, sums.moments)
        for j in range(rows.columns):
            add_column(block, j, sums, j)


@kernel
def merge_column_sums(whole: ColumnSums, part: ColumnSums) -> None:
    add_counts(whole.moments, part.moments)
    for j in range(len(whole.totals)):
        whole.totals[j] += part.totals[j]
        whole.squares[j] += part.squares[j]


@brief_kernel
def measure_column_sums(sums: ColumnSums) -> None:
    """Fill in the moments, once all rows have been added."""
    moments = sums.moments
    moments.weight = sums.totals[0]
    for j in range(1, len(sums.totals)):
        set_moments(moments, j, sums.totals[j], sums.squares[j])
