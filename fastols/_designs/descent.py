"""The passes of a descent, which hold only a few numbers for each column."""

from collections.abc import Callable
from functools import partial, singledispatch
from typing import Any

import numpy as np

from fastols._designs.dense import Design
from fastols._designs.running import ONE_THREAD, Result, run_pass
from fastols._designs.sparse import SparseDesign
from fastols._inputs.table import Table
from fastols._kernels.passes.column_sums import (
    ColumnSums,
    add_to_column_sums,
    empty_column_sums,
    measure_column_sums,
    merge_column_sums,
    serial_column_sums,
)
from fastols._kernels.passes.curvature import add_curvature, add_long_rows_curvature
from fastols._kernels.passes.sums import Sums, empty_sums, merge_sums
from fastols._kernels.reading.rows import PIECE_BYTES, Rows
from fastols._kernels.reading.scaling import SPARE_COLUMNS, Scaling, side_scaling
from fastols._kernels.sparse.descent import (
    add_entries_curvature,
    add_entries_to_column_sums,
    add_stored_curvature,
)
from fastols._kernels.summaries.settling import settle

_LONG_ROW = 32  # values; shorter rows were measured to gain nothing from being read in place
_LEAST_BLOCKS = 8  # in a chunk, for its buffers and its merge to cost little
_WORK_PER_VALUE = 32  # multiplications take as long as reading it does

CurvaturePass = Callable[[np.ndarray], Sums]


def _run_light_pass(
    table: Table, rows: Rows, add: Callable, empty: Result, merge: Callable, *inputs: Any
) -> Result:
    """`run_pass`, for one that does little but read."""
    width = table.columns
    least = _LEAST_BLOCKS * rows.block_rows
    work = _WORK_PER_VALUE * width
    return run_pass(table, rows, add, empty, merge, *inputs, least=least, width=width, work=work)


@singledispatch
def _sum_columns(design: Design, empty: ColumnSums) -> ColumnSums:
    table = design.table
    return _run_light_pass(table, table.eager_view, add_to_column_sums, empty, merge_column_sums)


@_sum_columns.register
def _(design: SparseDesign, empty: ColumnSums) -> ColumnSums:
    return design.run_on_entries(add_entries_to_column_sums, empty, merge_column_sums)


def read_column_sums(design: Design, scaling: Scaling) -> ColumnSums:
    """A reading for `settle`."""
    table = design.table
    sums = _sum_columns(design, empty_column_sums(scaling, table.terms, table.columns))
    measure_column_sums(sums)
    return sums


def settled_column_sums(design: Design) -> ColumnSums:
    """In a sound scaling."""
    table = design.table
    if design.reads_every_cell and table.rows * table.columns < ONE_THREAD:
        return serial_column_sums(table.view)
    sums: ColumnSums = settle(design, read_column_sums)
    return sums


def zero_directions(count: int, terms: int) -> np.ndarray:
    """Room for the directions of a `curvature_pass`, with the padding that it needs."""
    return np.zeros((count, terms + -terms % SPARE_COLUMNS + SPARE_COLUMNS))


def _weights_alone(table: Table) -> Rows:
    """Their pieces are a table's last."""
    pieces = len(table.weights.pieces) if table.weights else 0
    first = table.view.pieces_end - pieces * PIECE_BYTES
    return table.view._replace(terms=1, columns=1, pieces=first)


def _curvature(run: Callable[..., Sums], inputs: tuple, directions: np.ndarray) -> Sums:
    return run(empty_sums(*directions.shape), merge_sums, *inputs, directions)


@singledispatch
def curvature_pass(design: Design, scaling: Scaling) -> CurvaturePass:
    """A function that gives `A'W A d` for the scaled terms A, and each of some directions d."""
    table = design.table
    is_long = table.terms > _LONG_ROW and table.has_plain_rows and not table.drops
    if is_long and (scaling.scales[1 : table.terms] == 1).all():  # blocks take up to twice as long
        run = partial(_run_light_pass, table, _weights_alone(table), add_long_rows_curvature)
        return partial(_curvature, run, (table.view.pieces, scaling))
    run = partial(_run_light_pass, table, table.eager_view, add_curvature)
    return partial(_curvature, run, (scaling,))


def _are_full(design: SparseDesign, features: np.ndarray) -> bool:
    """Whether these are stored in every row."""
    _, indices, indptr = design.csr
    counts = np.bincount(indices[: indptr[-1]], minlength=design.table.terms)
    return bool((counts[features] == len(indptr) - 1).all())


@curvature_pass.register
def _(design: SparseDesign, scaling: Scaling) -> CurvaturePass:
    terms = design.table.terms
    shifted = np.flatnonzero(scaling.shifts[1:terms])
    if (scaling.scales[1:terms] != 1).any() or (len(shifted) and not _are_full(design, shifted)):
        run = partial(design.run_on_entries, add_entries_curvature)
        return partial(_curvature, run, (scaling, terms))
    run = partial(design.run_on_entries, add_stored_curvature)
    of_side = side_scaling(design.side.view, scaling, terms)
    return partial(_curvature, run, (of_side, scaling.shifts if len(shifted) else None))
