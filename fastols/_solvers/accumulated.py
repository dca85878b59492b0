"""The triangle of all the batches so far."""

from typing import Any, NamedTuple

from fastols._core.design import Design, suits_one_call
from fastols._core.passes.running import CALL_WORK
from fastols._core.solving.batch_triangles import (
    OpenGram,
    closed,
    is_good,
    is_short,
    open_gram,
    serial_open_gram,
    serial_triangle,
    triangle_for_penalty,
    with_batch,
    with_more_rows,
    with_serial_rows,
)
from fastols._core.solving.problem import Model
from fastols._core.solving.solution import BAD_VALUE
from fastols._core.solving.solve import check_rows, read_gram
from fastols._core.summaries.settling import settle
from fastols._core.summaries.triangle import Triangle, make_room
from fastols._core.tables.table import Table
from fastols._formula.formulas import Coding
from fastols._inputs.schema import Schema
from fastols._solvers.merging import (
    BatchColumns,
    Summarised,
    merged,
    merged_triangles,
    without_bases,
    without_faded_levels,
)
from fastols._solvers.routes import design_of

_PAUSE = 16  # batches; so a try that fails adds only a few percent to their Householder steps
_LEAST_WEIGHT = 1e-200


def _is_short(table: Table) -> bool:
    return is_short(table.rows, table.terms, table.columns)


def triangle_of(table: Table, by_qr: bool = False, for_penalty: bool = False) -> Triangle:
    """A batch's triangle: from cross-products where those are as good, unless `by_qr`.

    If it is only `for_penalty`, it need not tell the rank, and cross-products serve more often.
    """
    design = design_of(table)
    if design.reads_every_cell and suits_one_call(table):
        triangle = serial_triangle(table.view, by_qr or _is_short(table))
    elif by_qr or _is_short(table):
        triangle = design.triangle()
    else:
        gram = settle(design, read_gram)
        triangle = (for_penalty and triangle_for_penalty(gram)) or design.triangle_from(gram)
    if check_rows(triangle.moments) == BAD_VALUE:
        design.refuse_bad_value()
    return triangle


def _with_products_of(opened: OpenGram, table: Table) -> OpenGram:
    if suits_one_call(table):
        return with_serial_rows(opened, table.view)
    return with_more_rows(opened, Design(table))


def _products_of(table: Table) -> OpenGram:
    return serial_open_gram(table.view) if suits_one_call(table) else open_gram(Design(table))


def _with_rows_of(triangle: Triangle | None, table: Table) -> Triangle:
    """Add rows by Householder steps: on one thread if merging would cost more than threads save."""
    is_squat = table.rows <= 4 * table.terms and table.rows * table.columns**2 < CALL_WORK
    if triangle and (is_squat or suits_one_call(table)):
        return with_batch(triangle, table.view) or Design(table).refuse_bad_value()
    own = triangle_of(table, by_qr=True)
    return merged_triangles(triangle, own) if triangle else own


class Accumulated(NamedTuple):
    """A summary of some batches. It never changes, so a batch that fails leaves nothing behind.

    The latest batches are kept `opened`, as cross-products, while those are as good as a triangle.
    """

    columns: BatchColumns | None = None
    triangle: Triangle | None = None
    opened: OpenGram | None = None
    pause: int = 0  # batches before cross-products, which were not good enough, are tried again

    @property
    def nobs(self) -> int:
        summaries = self.triangle, self.opened and self.opened.gram
        return sum(summary.moments.nobs for summary in summaries if summary)

    def closed(self) -> "Accumulated":
        """The same summary, with any pending cross-products merged into the triangle."""
        if self.opened is None:
            return self
        latest = closed(self.opened)
        triangle = merged_triangles(self.triangle, latest) if self.triangle else latest
        return Accumulated(self.columns, triangle)

    def _added_in_place(self, table: Table, columns: BatchColumns, by_qr: bool) -> "Accumulated":
        """Add a dense batch that has the earlier ones' columns straight to their summary."""
        if self.opened and is_good(opened := _with_products_of(self.opened, table)):
            return Accumulated(columns, self.triangle, opened)
        earlier = self.closed().triangle
        pause = max(self.pause - 1, 0)
        if not (by_qr or self.pause or _is_short(table)):
            if is_good(opened := _products_of(table)):
                return Accumulated(columns, earlier, opened)
            pause = _PAUSE
        return Accumulated(columns, _with_rows_of(earlier, table), None, pause)

    def added(self, table: Table, by_qr: bool = False) -> "Accumulated":
        """The summary of these batches and one more."""
        if not table.rows:
            return self
        table.require_rows()
        columns = BatchColumns.of(table)
        is_alike = self.columns is None or self.columns.has_room_for(columns)
        if is_alike and design_of(table).reads_every_cell:
            return self._added_in_place(table, self.columns or columns, by_qr)
        return self.merged(Accumulated(columns, triangle_of(table, by_qr)))

    def merged(self, other: "Accumulated") -> "Accumulated":
        if self.columns is None or other.columns is None:
            return other if self.columns is None else self
        return Accumulated(*merged(self._summarised(), other._summarised()))

    def _with_schema(self, **changes: Any) -> "Accumulated":
        assert self.columns is not None
        return self._replace(
            columns=self.columns._replace(schema=self.columns.schema._replace(**changes))
        )

    def weighted_by(self, name: str | None) -> "Accumulated":
        """The same summary, which remembers that its weights came from this column."""
        return self._with_schema(weights_name=name) if name and self.columns else self

    def faded(self, share: float) -> "Accumulated":
        """The summary of these rows, with every weight multiplied by `share`."""
        columns, triangle, *_ = self.closed()
        if columns is None or triangle is None or share == 1:
            return self
        triangle = triangle.copy()
        if triangle.moments.heaviest / triangle.scaling.scales[0] * share < _LEAST_WEIGHT:
            raise ValueError(f"this fade would leave no row a weight above {_LEAST_WEIGHT:g}")
        triangle.scaling.scales[0] /= share  # the same numbers then stand for lighter rows
        make_room(triangle, 0, 0.0)
        encoding = columns.schema.encoding and columns.schema.encoding.faded(share)
        return Accumulated(columns, triangle)._with_schema(weighted=True, encoding=encoding)

    def unfaded(self) -> "Accumulated":
        """The summary without the levels whose weight has faded away."""
        return Accumulated(*without_faded_levels(self._summarised()))

    def _summarised(self) -> Summarised:
        triangle = self.closed().triangle
        if triangle is None or self.columns is None:
            raise ValueError("there are no rows to fit: the data is empty, or a spent stream")
        return Summarised(self.columns, triangle)

    def ready(self, model: Model, coding: Coding | None = None) -> tuple[Triangle, Schema]:
        """The triangle and the schema of a fit of these batches."""
        columns, triangle = without_bases(self._summarised(), coding)
        return triangle, columns.schema.of_model(model.intercept, model.ridge)
