"""A table's rows in memory of their own, optionally in another order, with nothing rounded."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastols._designs.categorical.design import CategoricalDesign
from fastols._designs.dense import Design
from fastols._errors import require_memory
from fastols._inputs.arrays import Source, from_array, precision_note
from fastols._inputs.dummies import Dummies, side_by_side
from fastols._inputs.integers import exact_column, split_copy
from fastols._inputs.sources import as_source, from_columns
from fastols._inputs.table import Table
from fastols._kernels.many.applying import scatter_rows
from fastols._kernels.passes.sums import Check, merge_checks
from fastols._kernels.reading.remainders import LARGEST_EXACT


@dataclass(frozen=True)
class CopiedRows:
    """It can be pickled, which a table cannot."""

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
        notes = [
            precision_note(j, roundoff, len(part))
            for j, roundoff in enumerate(self.roundoff[start:stop].tolist())
            if roundoff != 2.0**-53
        ]
        return replace(source, pieces=source.pieces + notes, names=None)

    def table(self) -> Table:
        X = self.source(1, self.terms)
        y = self.source(self.terms, len(self.roundoff))
        return Table(X, y, self.source(0, 1), self.drops)


def as_rows(table: Table, positions: np.ndarray) -> np.ndarray:
    """The `values` of `CopiedRows`, unchecked."""
    values = np.empty((table.rows, table.columns - (table.weights is None)))
    Design(table).run(scatter_rows, Check(), merge_checks, positions, values, rows=table.eager_view)
    return values


def copy_rows(table: Table, positions: np.ndarray | None = None) -> CopiedRows:
    """Row i goes to `positions[i]`. It raises for a bad value."""
    design = Design(table)
    ranges = design.survey()
    count = table.rows * (table.columns - (table.weights is None))
    require_memory(count, "a copy of these rows", "Sort them by their keys first.")
    positions = np.arange(table.rows) if positions is None else positions
    values = as_rows(table, positions)
    roundoff = design.plain_scaling().roundoff[: table.columns].copy()
    are_large = np.maximum(-ranges.lowest, ranges.highest) >= LARGEST_EXACT
    integers = {}
    if large := [j for j in (are_large & (roundoff == 0)).nonzero()[0].tolist() if j]:
        rounded, lost = split_copy(table)
        order = np.argsort(positions)
        integers = {j: exact_column(rounded[j], lost[j])[order] for j in large}
    return CopiedRows(table.terms, table.drops, values, roundoff, integers)


def reordered(table: Table, positions: np.ndarray) -> Table:
    """A copy in which row i is at `positions[i]`, and dummies are still only codes."""
    X = table.X
    if X is None or X.parts is None:
        return copy_rows(table, positions).table()
    design = CategoricalDesign(table)
    design.survey()  # so that an error has the whole table's names
    copied = copy_rows(design.layout.plain_side.table, positions)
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
    """`copy_rows`, but a sparse X stays sparse."""
    if table.X is None or table.X.sparse is None:
        return copy_rows(table)
    from scipy.sparse import csr_array

    features = csr_array(table.X.sparse, shape=(table.rows, table.X.width), copy=True)
    return CopiedSparseRows(features, copy_rows(table.without_features()))
