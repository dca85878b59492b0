"""A table's rows in memory of their own, optionally in another order, with nothing rounded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._core.passes.scattering import as_rows
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import plain_scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.tables.arrays import Source, from_array, precision_note
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.integers import exact_column, split_copy
from fastols._core.tables.table import Table
from fastols._errors import require_memory
from fastols._inputs.frames.sources import as_source, from_columns
from fastols._solvers.routes import design_of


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

    def between(self, start: int, stop: int) -> "CopiedRows":
        integers = {j: column[start:stop] for j, column in self.integers.items()}
        return replace(self, values=self.values[start:stop], integers=integers)

    def table(self) -> Table:
        X = self.source(1, self.terms)
        y = self.source(self.terms, len(self.roundoff))
        return Table(X, y, self.source(0, 1), self.drops)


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


@dataclass(frozen=True)
class _CopiedDummyRows:
    parts: list[Dummies | int]  # of X, in order: dummies, or the width of some columns of `side`
    side: CopiedRows

    def between(self, start: int, stop: int) -> "_CopiedDummyRows":
        rows = slice(start, stop)
        parts = [part if isinstance(part, int) else part.taken(rows) for part in self.parts]
        return _CopiedDummyRows(parts, self.side.between(start, stop))

    def table(self) -> Table:
        parts: list[Any] = []
        column = 1
        for part in self.parts:
            if isinstance(part, Dummies):
                parts.append(part)
            else:
                parts.append(self.side.source(column, column + part))
                column += part
        side = self.side.table()
        return Table(side_by_side(parts, side.rows), side.y, side.weights, side.drops)


@dataclass(frozen=True)
class _CopiedSparseRows:
    features: Any  # a SciPy matrix
    side: CopiedRows

    def between(self, start: int, stop: int) -> "_CopiedSparseRows":
        return _CopiedSparseRows(self.features[start:stop], self.side.between(start, stop))

    def table(self) -> Table:
        side = self.side.table()
        return Table(as_source(self.features, "X"), side.y, side.weights, side.drops)


Copy = CopiedRows | _CopiedSparseRows | _CopiedDummyRows


def compact_copy(table: Table, positions: np.ndarray | None = None) -> Copy:
    """`copy_table`, but a sparse X stays sparse, and dummies are still only codes."""
    if table.is_dense or (X := table.X) is None:
        return copy_table(table, positions)
    order = np.arange(table.rows)
    if positions is not None:
        order[positions] = order.copy()
    if X.parts is None:
        from scipy.sparse import csr_array

        features = csr_array(X.sparse, shape=(table.rows, X.width))[order]
        return _CopiedSparseRows(features, copy_table(table.without_features(), positions))
    design = CategoricalDesign(table)
    design.survey()  # so that an error has the whole table's names
    parts = [part.taken(order) if isinstance(part, Dummies) else part.width for part in X.parts]
    return _CopiedDummyRows(parts, copy_table(design.layout.plain_side.table, positions))


def reordered(table: Table, positions: np.ndarray) -> Table:
    """A copy in which row i is at `positions[i]`. Raises for a bad value."""
    copy = copy_table if table.X and table.X.sparse is not None else compact_copy
    return copy(table, positions).table()


def sorted_parts(table: Table, bounds: np.ndarray, positions: np.ndarray) -> Iterator[Table]:
    """The rows between each two bounds, once row i has moved to any `positions[i]`."""
    ranges = pairwise(bounds.tolist())
    if table.is_dense and not len(positions):
        return (table.between(*each) for each in ranges)
    if table.X and table.X.sparse is not None:
        design_of(table).survey()  # so that an error has the whole table's row
    copy = compact_copy(table, positions if len(positions) else None)
    return (copy.between(*each).table() for each in ranges)
