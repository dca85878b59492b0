"""A table's rows in memory of their own, optionally in another order, with nothing rounded."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._core.passes.running import run_pass
from fastols._core.passes.scattering import scatter_rows
from fastols._core.passes.sums import empty_check, merge_checks
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import plain_scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.tables.arrays import Source, from_array, precision_note
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.integers import exact_column, split_copy
from fastols._core.tables.table import Table
from fastols._errors import require_memory
from fastols._inputs.frames.sources import as_source, from_columns


@dataclass(frozen=True)
class CopiedRows:
    """A table's values in arrays of their own, which outlive the caller's data."""

    terms: int
    drops: bool
    values: np.ndarray  # (rows, columns) in float64, less the weights' column if there are none
    roundoff: np.ndarray  # of each column's original type
    integers: dict[int, np.ndarray]  # the columns that float64 would round

    def source(self, start: int, stop: int) -> Source | None:
        absent = len(self.roundoff) - self.values.shape[1]
        if start == stop or start < absent:
            return None
        part = self.values[:, start - absent : stop - absent]
        if any(start <= j < stop for j in self.integers):
            columns = [self.integers.get(j, part[:, j - start]) for j in range(start, stop)]
            source = from_columns(None, range(stop - start), columns, "X")
        else:
            source = from_array(part, "X")
        source.names = None
        column = 0
        for roundoff, run in groupby(self.roundoff[start:stop].tolist()):
            width = len(list(run))
            if roundoff != UNIT_ROUNDOFF:
                source.pieces.append(precision_note(column, roundoff, len(part), width))
            column += width
        return source

    def table(self) -> Table:
        X = self.source(1, self.terms)
        y = self.source(self.terms, len(self.roundoff))
        return Table(X, y, self.source(0, 1), self.drops)


def as_rows(table: Table, positions: np.ndarray) -> tuple[np.ndarray, bool]:
    """Copy the rows as float64, and say whether all values are sure to be good and unrounded."""
    values = np.empty((table.rows, table.columns - (table.weights is None)))
    check = run_pass(
        table, table.eager_view, scatter_rows, empty_check(), merge_checks, positions, values
    )
    return values, check.nan_if_bad == 0


def _large_integers(
    table: Table, roundoff: np.ndarray, positions: np.ndarray
) -> dict[int, np.ndarray]:
    """Exact copies of the integer columns that float64 would round. It raises for a bad value."""
    ranges = Design(table).survey()
    are_large = np.maximum(-ranges.lowest, ranges.highest) >= LARGEST_EXACT
    if not (large := [j for j in (are_large & (roundoff == 0)).nonzero()[0].tolist() if j]):
        return {}
    rounded, lost = split_copy(table)
    order = np.argsort(positions)
    return {j: exact_column(rounded[j], lost[j])[order] for j in large}


def copy_table(table: Table, positions: np.ndarray | None = None) -> CopiedRows:
    """Copy a table, with row i at `positions[i]` if those are given. It raises for a bad value."""
    count = table.rows * (table.columns - (table.weights is None))
    require_memory(count, "a copy of these rows", "Sort them by their keys first.")
    positions = np.arange(table.rows) if positions is None else positions
    values, are_usual = as_rows(table, positions)
    roundoff = plain_scaling(table.view).roundoff[: table.columns].copy()
    integers = {} if are_usual else _large_integers(table, roundoff, positions)
    return CopiedRows(table.terms, table.drops, values, roundoff, integers)


def reordered(table: Table, positions: np.ndarray) -> Table:
    """A copy in which row i is at `positions[i]`, and dummies are still only codes."""
    X = None if table.is_dense else table.X
    if X is None or X.parts is None:
        return copy_table(table, positions).table()
    design = CategoricalDesign(table)
    design.survey()  # so that an error has the whole table's names
    copied = copy_table(design.layout.plain_side.table, positions)
    order = np.empty_like(positions)
    order[positions] = np.arange(len(positions))
    parts: list[Any] = []
    column = 1
    for part in X.parts:
        if isinstance(part, Dummies):
            parts.append(part.taken(order))
        else:
            parts.append(copied.source(column, column + part.width))
            column += part.width
    side = copied.table()
    return Table(side_by_side(parts, X.rows), side.y, side.weights, side.drops)


@dataclass(frozen=True)
class CopiedSparseRows:
    features: Any  # a SciPy matrix
    side: CopiedRows

    def table(self) -> Table:
        side = self.side.table()
        return Table(as_source(self.features, "X"), side.y, side.weights, side.drops)


def compact_copy(table: Table) -> CopiedRows | CopiedSparseRows:
    """`copy_table`, but a sparse X stays sparse."""
    if table.is_dense or table.X is None or table.X.sparse is None:
        return copy_table(table)
    from scipy.sparse import csr_array

    features = csr_array(table.X.sparse, shape=(table.rows, table.X.width), copy=True)
    return CopiedSparseRows(features, copy_table(table.without_features()))
