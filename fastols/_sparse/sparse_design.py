"""Passes that follow the stored entries of a sparse X."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.running import Result, run_pass
from fastols._core.passes.sums import Check, merge_checks
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import Scaling, side_scaling
from fastols._core.reading.shifts import sample_shifts
from fastols._core.solving.gradient import Candidate, Gradient, empty_gradient, merge_gradients
from fastols._core.solving.refinement import ALWAYS
from fastols._core.summaries.column_sums import ColumnSums, merge_column_sums
from fastols._core.summaries.gram import Gram, merge_grams
from fastols._core.summaries.ranges import Ranges, empty_ranges, merge_ranges
from fastols._core.tables.table import Table
from fastols._sparse.sparse_passes import (
    add_entries_to_column_sums,
    add_entries_to_gradient,
    add_entries_to_gram,
    add_entries_to_ranges,
    predict_entries,
)

_MOST_DENSITY = 0.1  # above this, dense blocks are quicker than following the entries
_FEWEST_TERMS = 48  # with fewer, dense blocks always win, since they save a pass of refinement


class SparseDesign(Design):
    """The weights and targets are read in blocks, from a `side` table that has no features."""

    reads_every_cell = False

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        assert table.X is not None
        self.csr = table.X.sparse
        self.side = table.without_features()

    @property
    def effort(self) -> int:
        return max(ALWAYS, super().effort)

    @property
    def stored_values(self) -> int:
        return len(self.csr.data) + self.side.rows * self.side.columns

    def run_on_entries(
        self,
        add: Callable[..., None],
        empty: Result,
        merge: Callable[[Result, Result], None],
        *inputs: Any,
        products: bool = False,
    ) -> Result:
        """Run `add(side rows, out, csr, *inputs)`. Set `products` if a row costs its entries²."""
        entries = -(-self.stored_values // self.side.rows)
        least = 8 * len(empty.words) // (entries**2 if products else entries)
        side = self.side
        return run_pass(
            side, side.view, add, empty, merge, self.csr, *inputs, least=least, width=entries
        )

    def sample_shifts(self, scaling: Scaling) -> None:
        """Shift only the targets for now, since a shift makes a sparse column dense."""
        terms = self.table.terms
        of_side = side_scaling(self.side.view, scaling, terms)
        sample_shifts(self.side.view, of_side)
        scaling.shifts[terms : self.table.columns] = of_side.shifts[1 : self.side.columns]

    def gradient(self, candidate: Candidate) -> Gradient:
        if candidate.needs_remainders:
            return super().gradient(candidate)
        empty = empty_gradient(candidate)
        return self.run_on_entries(add_entries_to_gradient, empty, merge_gradients, candidate)

    def ranges(self) -> Ranges:
        empty = empty_ranges(self.table.columns)
        return self.run_on_entries(add_entries_to_ranges, empty, merge_ranges)

    def _sum_columns(self, empty: ColumnSums) -> ColumnSums:
        return self.run_on_entries(add_entries_to_column_sums, empty, merge_column_sums)

    def _sum_products(self, empty: Gram) -> Gram:
        return self.run_on_entries(add_entries_to_gram, empty, merge_grams, products=True)

    def predict_into(self, scaling: Scaling, slopes: np.ndarray, out: np.ndarray) -> Check:
        if np.count_nonzero(scaling.shifts) > _MOST_DENSITY * self.table.terms:
            return super().predict_into(scaling, slopes, out)
        return self.run_on_entries(predict_entries, Check(), merge_checks, scaling, slopes, out)


def suits_sparse_passes(table: Table) -> bool:
    assert table.X is not None
    data = table.X.sparse.data
    if table.terms < _FEWEST_TERMS:
        return False
    if not table.rows or len(data) > _MOST_DENSITY * table.X.rows * table.terms:
        return False
    if data.dtype.kind != "f":  # only readers keep large integers exact
        return bool(data.itemsize < 8 or np.abs(data).max(initial=0) < LARGEST_EXACT)
    return data.itemsize > 2 and not (table.drops and np.isnan(data).any())
