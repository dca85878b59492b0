"""`Design`: the passes over a table, in versions that read every cell and so suit any table."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastols._core.linalg.cholesky import SHARED_TERMS
from fastols._core.passes.in_place import MOST_TARGETS, STRIP_ROWS, combiner, predict_in_place
from fastols._core.passes.predictions import predict_blocks
from fastols._core.passes.running import ONE_THREAD, Result, run_light_pass, run_pass
from fastols._core.passes.sums import Check, empty_check, merge_checks
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._core.reading.shifts import sample_shifts
from fastols._core.solving.batch_triangles import triangle_from_gram
from fastols._core.solving.gradient import (
    Candidate,
    Gradient,
    add_to_gradient,
    empty_gradient,
    merge_gradients,
)
from fastols._core.solving.refinement import effort_for
from fastols._core.solving.serial import for_reflectors
from fastols._core.summaries.column_sums import (
    ColumnSums,
    add_to_column_sums,
    empty_column_sums,
    measure_column_sums,
    merge_column_sums,
)
from fastols._core.summaries.gram import Gram, add_to_gram, empty_gram, measure_gram, merge_grams
from fastols._core.summaries.moments import copy_counts
from fastols._core.summaries.ranges import Ranges, add_to_ranges, empty_ranges, merge_ranges
from fastols._core.summaries.triangle import (
    Triangle,
    add_to_triangle,
    empty_triangle,
    merge_triangles,
)
from fastols._core.tables.bad_values import first_bad_value
from fastols._core.tables.table import Table
from fastols._errors import require_memory
from fastols._threads import get_num_threads, map_on_threads

_STRIP_TARGETS = 1024  # longer strips were measured to leave the cache, and shorter to read slowly


def require_square_memory(terms: int, columns: int, spare: int = 0) -> None:
    """Raise unless there is room for a fit's square matrices, and for `spare` more."""
    if terms > 1000 or spare > 1000:
        what = f"a fit of {terms - 1:,} columns, with its square factors,"
        remedy = "fastols.gradient_descent needs no such factor."
        require_memory((4 + spare + get_num_threads()) * terms * columns, what, remedy)


def suits_one_call(table: Table) -> bool:
    """Whether the table is too small for threads, so that `SerialDesign` is as fast."""
    most = 4 * ONE_THREAD if table.view.pair_size else ONE_THREAD  # one x and y need no blocks
    return table.rows * table.columns < most and table.terms < SHARED_TERMS


class LevelLeverage(NamedTuple):
    """The part of the rows' leverage that one absorbed factor gives them."""

    levels: np.ndarray  # each row's level of that factor
    shares: np.ndarray  # each row's share of its level's total weight

    def take(self, which: np.ndarray | slice) -> "LevelLeverage":
        return LevelLeverage(self.levels[which], self.shares[which])


class Design:
    """A table and the passes over it. It does what `SerialDesign` does, and more, on threads."""

    reads_every_cell = True  # if so, a triangle costs only a few times what a Gram matrix does
    has_own_gradient = False  # whether `SerialDesign.gradient` would be wrong for this design
    level_leverage: LevelLeverage | None = None

    def __init__(self, table: Table) -> None:
        self.table = table

    @property
    def rows(self) -> Rows:
        return self.table.view

    @property
    def effort(self) -> int:
        """How readily to refine: see `_core.solving.refinement`."""
        return effort_for(self.rows)

    @property
    def is_compressed(self) -> bool:
        """Whether X has sparse storage, in which case it may be far too wide to factor."""
        X = None if self.table.is_dense else self.table.X
        return X is not None and X.sparse is not None

    @property
    def stored_values(self) -> int:
        """How many numbers a pass reads."""
        return self.table.rows * self.table.columns

    def run(
        self,
        add: Callable[..., None],
        empty: Result,
        merge: Callable[[Result, Result], None],
        *inputs: Any,
        rows: Rows | None = None,
        least: int = 0,
    ) -> Result:
        """`run_pass` on this table."""
        table = self.table
        return run_pass(table, rows or table.view, add, empty, merge, *inputs, least=least)

    def plain_scaling(self) -> Scaling:
        return plain_scaling(self.table.view)

    def sample_shifts(self, scaling: Scaling) -> None:
        sample_shifts(self.table.view, scaling)

    def survey(self) -> Ranges:
        """Raise for the first bad value, or else return each column's range."""
        ranges = self.ranges()
        if ranges.bad_block < np.inf:
            raise first_bad_value(self.table, int(ranges.bad_block))
        return ranges

    def gram(self, scaling: Scaling) -> Gram:
        require_square_memory(self.table.terms, self.table.columns)
        gram = self._sum_products(empty_gram(scaling, self.table.terms, self.table.columns))
        measure_gram(gram)
        return gram

    def column_sums(self, scaling: Scaling) -> ColumnSums:
        """Each column's moments in this scaling, without the cross-products."""
        sums = self._sum_columns(empty_column_sums(scaling, self.table.terms, self.table.columns))
        measure_column_sums(sums)
        return sums

    def triangle(self) -> Triangle:
        require_square_memory(self.table.terms, self.table.columns)
        rows = for_reflectors(self.table.view)
        empty = empty_triangle(rows)
        return self.run(add_to_triangle, empty, merge_triangles, rows=rows, least=64 * rows.terms)

    def triangle_from(self, gram: Gram) -> Triangle:
        """The triangle, which is taken from the Gram matrix where that is accurate enough."""
        return triangle_from_gram(gram, self)

    def gradient(self, candidate: Candidate) -> Gradient:
        return self.run(add_to_gradient, empty_gradient(candidate), merge_gradients, candidate)

    def apply(self, scaling: Scaling, slopes: np.ndarray) -> np.ndarray:
        """Predictions as (targets, rows), or residuals if the table has targets.

        A missing value gives NaN if the table drops those, and raises if not.
        """
        self.table.require_targets(len(slopes))
        out = np.empty((len(slopes), self.table.rows))
        if self.table.rows and self.predict_into(scaling, slopes, out).nan_if_bad != 0:
            self.survey()
        self.table.blank_unknown(out)
        return out

    def refuse_bad_value(self) -> NoReturn:
        """Raise the error that explains why a summary is not finite."""
        self.survey()
        raise ValueError("a row of weight 0 is too many orders of magnitude larger than the others")

    def ranges(self) -> Ranges:
        empty = empty_ranges(self.table.columns)
        return self.run(add_to_ranges, empty, merge_ranges, rows=self.table.eager_view)

    def _sum_columns(self, empty: ColumnSums) -> ColumnSums:
        rows = self.table.eager_view
        return run_light_pass(self.table, rows, add_to_column_sums, empty, merge_column_sums)

    def _sum_by_strips(self, empty: Gram) -> Gram:
        """Read the targets a strip at a time, since a block of them all would leave the cache."""
        table = self.table

        def add(first: int) -> Gram:
            strip = table.with_targets(first, min(first + _STRIP_TARGETS, table.columns))
            columns = np.r_[: table.terms, first : first + strip.columns - table.terms]
            scaling = plain_scaling(strip.view)
            scaling.scales[: strip.columns] = empty.scaling.scales[columns]
            scaling.shifts[: strip.columns] = empty.scaling.shifts[columns]
            gram = Design(strip)._sum_products(empty_gram(scaling, table.terms, strip.columns))
            empty.products.matrix[columns] = gram.products.matrix[: strip.columns]
            empty.products.squares[columns] = gram.products.squares
            return gram

        firsts = range(table.terms, table.columns, _STRIP_TARGETS)
        grams = map_on_threads(add, firsts, table.rows * _STRIP_TARGETS)
        copy_counts(grams[0].moments, empty.moments)
        return empty

    def _sum_products(self, empty: Gram) -> Gram:
        table = self.table
        has_many = table.columns - table.terms > max(2 * _STRIP_TARGETS, 16 * table.terms)
        if has_many and table.has_plain_targets and not table.drops:
            return self._sum_by_strips(empty)
        # Even with few terms, a column's sums and moments take as long to merge as 32 rows to read.
        return self.run(add_to_gram, empty, merge_grams, least=32 * max(self.table.terms, 32))

    def predict_into(self, scaling: Scaling, slopes: np.ndarray, out: np.ndarray) -> Check:
        table = self.table
        inputs = scaling, slopes, out
        # A frame is added up column by column however it is stored, to give its batches' bits.
        is_frame_by_row = table.is_by_row and table.X and table.X.names
        may_read_in_place = not (table.y or is_frame_by_row) and len(slopes) <= MOST_TARGETS
        if may_read_in_place and table.X and (combine := combiner(table.X.format)):
            least = STRIP_ROWS // 2
            return self.run(
                predict_in_place, empty_check(), merge_checks, combine, *inputs, least=least
            )
        return self.run(predict_blocks, empty_check(), merge_checks, *inputs, rows=table.eager_view)
