"""The triangle of all the batches so far."""

from typing import NamedTuple

from fastols._designs.choice import design_of
from fastols._designs.dense import suits_one_call
from fastols._inputs.plain import PlainRows
from fastols._inputs.schema import Schema
from fastols._inputs.table import Table
from fastols._kernels.reading.rows import Rows
from fastols._kernels.runtime.jit import undispatched
from fastols._kernels.solving.batches import (
    is_short,
    serial_triangle,
    triangle_from_gram,
    with_batch,
)
from fastols._kernels.solving.problem import Model
from fastols._kernels.solving.solution import BAD_VALUE
from fastols._kernels.solving.solve import check_rows, read_gram
from fastols._kernels.summaries.settling import settle
from fastols._kernels.summaries.triangle import Triangle
from fastols._solvers.merging import Summarised, merged, without_bases

_QUICK_VALUES = 2**15  # a batch of so many takes about as long as the Python around a merge
_QUICK_TERMS = 128


def is_quick(table: Table | PlainRows) -> bool:
    """Whether a batch is best added in one compiled call."""
    return table.rows * table.columns <= _QUICK_VALUES and table.terms <= _QUICK_TERMS


def triangle_of(table: Table, by_qr: bool = False) -> Triangle:
    """A batch's triangle: from cross-products where those are as good, unless `by_qr`."""
    design = design_of(table)
    if by_qr or is_short(table.view):
        triangle = design.triangle()
    elif design.reads_every_cell and suits_one_call(table):
        triangle = serial_triangle(table.view)
    else:
        triangle = triangle_from_gram(settle(design, read_gram), design)
    if check_rows(triangle.moments) == BAD_VALUE:
        design.refuse_bad_value()
    return triangle


class Accumulated(NamedTuple):
    """Never changed in place, so a batch that fails leaves nothing behind."""

    triangle: Triangle | None = None
    schema: Schema | None = None
    terms: int = 0
    columns: int = 0

    @property
    def nobs(self) -> int:
        return self.triangle.moments.nobs if self.triangle else 0

    def added_plain(self, batch: PlainRows) -> "Accumulated | None":
        """A shortcut for a quick batch that is like the earlier ones and has no bad value."""
        _, schema, terms, columns = self
        if batch.terms != terms or batch.columns != columns or batch.schema != schema:
            return None
        if not is_quick(batch):
            return None
        triangle = undispatched(with_batch, Triangle, Rows)(self.triangle, batch.view)
        return triangle and Accumulated(triangle, schema, terms, columns)

    def added(self, table: Table, by_qr: bool = False) -> "Accumulated":
        """With one more batch."""
        if not table.rows:
            return self
        table.require_rows()
        shape = table.terms, table.columns
        schema = table.schema()
        plain = PlainRows(table.view, table.pieces, table.rows, *shape, schema)
        quick = self.added_plain(plain) if self.nobs and not by_qr else None
        return quick or self.merged(Accumulated(triangle_of(table, by_qr), schema, *shape))

    def merged(self, other: "Accumulated") -> "Accumulated":
        if self.triangle is None or self.schema is None:
            return other
        if other.triangle is None or other.schema is None:
            return self
        mine = Summarised(self.triangle, self.schema)
        triangle, schema = merged(mine, Summarised(other.triangle, other.schema))
        return Accumulated(triangle, schema, triangle.moments.terms, len(triangle.moments.offsets))

    def ready(self, model: Model) -> tuple[Triangle, Schema]:
        """The triangle and the schema of a fit of these batches."""
        if self.triangle is None or self.schema is None:
            raise ValueError("there are no rows to fit: the data is empty, or a spent stream")
        triangle, schema = without_bases(Summarised(self.triangle, self.schema))
        return triangle, schema._replace(intercept=model.intercept, ridge=model.ridge)
