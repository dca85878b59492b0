"""The triangle of all the batches so far."""

from typing import NamedTuple

from fastols._designs.choice import design_of
from fastols._designs.dense import Design, suits_one_call
from fastols._inputs.plain import PlainRows
from fastols._inputs.schema import Schema
from fastols._inputs.table import Table
from fastols._kernels.solving.batches import (
    OpenGram,
    closed,
    is_good,
    is_short,
    open_gram,
    serial_open_gram,
    serial_triangle,
    triangle_from_gram,
    with_batch,
    with_more_rows,
    with_serial_rows,
)
from fastols._kernels.solving.problem import Model
from fastols._kernels.solving.solution import BAD_VALUE
from fastols._kernels.solving.solve import check_rows, read_gram
from fastols._kernels.summaries.settling import settle
from fastols._kernels.summaries.triangle import Triangle
from fastols._solvers.merging import Summarised, merged, merged_triangles, without_bases

_PAUSE = 16


def _is_short(table: Table | PlainRows) -> bool:
    return is_short(table.rows, table.terms, table.columns)


def triangle_of(table: Table, by_qr: bool = False) -> Triangle:
    """A batch's triangle: from cross-products where those are as good, unless `by_qr`."""
    design = design_of(table)
    if by_qr or _is_short(table):
        triangle = design.triangle()
    elif design.reads_every_cell and suits_one_call(table):
        triangle = serial_triangle(table.view)
    else:
        triangle = triangle_from_gram(settle(design, read_gram), design)
    if check_rows(triangle.moments) == BAD_VALUE:
        design.refuse_bad_value()
    return triangle


class Accumulated(NamedTuple):
    """Never changed in place, so a batch that fails leaves nothing behind.

    The latest batches are kept `opened`, as cross-products, while those are as good as a triangle.
    """

    triangle: Triangle | None = None
    schema: Schema | None = None
    terms: int = 0
    columns: int = 0
    opened: OpenGram | None = None
    pause: int = 0  # batches before cross-products, which were not good enough, are tried again

    @property
    def nobs(self) -> int:
        summaries = self.triangle, self.opened and self.opened.gram
        return sum(summary.moments.nobs for summary in summaries if summary)

    def closed(self) -> "Accumulated":
        """With all its rows in the triangle."""
        if self.opened is None:
            return self
        latest = closed(self.opened)
        triangle = merged_triangles(self.triangle, latest) if self.triangle else latest
        return self._replace(triangle=triangle, opened=None)

    def _is_like(self, batch: PlainRows) -> bool:
        _, schema, terms, columns, _, _ = self
        return batch.terms == terms and batch.columns == columns and batch.schema == schema

    def _with(self, opened: OpenGram) -> "Accumulated | None":
        return Accumulated(*self[:4], opened) if is_good(opened) else None

    def added_plain(self, batch: PlainRows) -> "Accumulated | None":
        """A shortcut for a batch that is like the earlier ones, too small for threads, and good."""
        if not (self._is_like(batch) and suits_one_call(batch)):
            return None
        if self.opened:
            return self._with(with_serial_rows(self.opened, batch.view))
        if self.triangle and (self.pause or _is_short(batch)):
            triangle = with_batch(self.triangle, batch.view)
            return triangle and Accumulated(triangle, *self[1:4], pause=max(self.pause - 1, 0))
        return None

    def _added_dense(self, table: Table, batch: PlainRows) -> "Accumulated | None":
        """As cross-products, if those are good enough."""
        if self.pause:
            return self.merged(_of_triangle(table, by_qr=True))._replace(pause=self.pause - 1)
        design = Design(table)
        is_serial = suits_one_call(table)
        if (
            self.opened
            and not is_serial
            and (more := self._with(with_more_rows(self.opened, design)))
        ):
            return more
        if _is_short(table):
            return None
        earlier = Accumulated(self.closed().triangle, batch.schema, batch.terms, batch.columns)
        opened = serial_open_gram(table.view) if is_serial else open_gram(design)
        if more := earlier._with(opened):
            return more
        return self.merged(_of_triangle(table, by_qr=True))._replace(pause=_PAUSE)

    def added(self, table: Table, by_qr: bool = False) -> "Accumulated":
        """With one more batch."""
        if not table.rows:
            return self
        table.require_rows()
        schema = table.schema()
        batch = PlainRows(table.view, table.pieces, table.rows, table.terms, table.columns, schema)
        more = None if by_qr else self.added_plain(batch)
        is_usual = not (more or by_qr) and (self.schema is None or self._is_like(batch))
        if is_usual and type(design_of(table)) is Design:
            more = self._added_dense(table, batch)
        return more or self.merged(_of_triangle(table, by_qr))

    def merged(self, other: "Accumulated") -> "Accumulated":
        if self.schema is None or other.schema is None:
            return other if self.schema is None else self
        triangle, schema = merged(self._summarised(), other._summarised())
        return Accumulated(triangle, schema, triangle.moments.terms, len(triangle.moments.offsets))

    def _summarised(self) -> Summarised:
        triangle = self.closed().triangle
        if triangle is None or self.schema is None:
            raise ValueError("there are no rows to fit: the data is empty, or a spent stream")
        return Summarised(triangle, self.schema)

    def ready(self, model: Model) -> tuple[Triangle, Schema]:
        """The triangle and the schema of a fit of these batches."""
        triangle, schema = without_bases(self._summarised())
        return triangle, schema._replace(intercept=model.intercept, ridge=model.ridge)


def _of_triangle(table: Table, by_qr: bool) -> Accumulated:
    return Accumulated(triangle_of(table, by_qr), table.schema(), table.terms, table.columns)
