"""The rows of a fit, to be read again: a table in memory, or batches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._core.tables.table import Table
from fastols._errors import BadValueError
from fastols._inputs.checksums import Checksum, other_rows
from fastols._inputs.keys.keys import Keys
from fastols._inputs.streams.streams import Batches, Merge, reduce_with_checksum
from fastols._solvers.routes import design_of

MeasureDesign = Callable[[Design, list[Keys]], Any]  # of a batch and its clusters
Add = Callable[[Any, Design], None]  # a batch to a total, in place
Transform = Callable[[Design], Design]  # to other columns of the same rows


class RowsInMemory(NamedTuple):
    design: Design
    keys: list[Keys]
    exactly: "Exactly | None" = None

    @property
    def has_dummies(self) -> bool:
        """Whether passes over the rows are likely to go by level."""
        return isinstance(self.design, CategoricalDesign)

    def read(self, measure: MeasureDesign, merge: Merge) -> Any:
        """Measure each batch, and merge the results."""
        return measure(self.design, self.keys)

    def total(self, empty: Callable[[], Any], add: Add, merge: Merge) -> Any:
        """`read`, for a result that is too large to make one of for each batch of a stream."""
        return _added_to_empty(empty, add, self.design, self.keys)

    def transformed(self, transform: Transform) -> "RowsInMemory":
        return RowsInMemory(transform(self.design), self.keys)


def _added_to_empty(empty: Callable[[], Any], add: Add, design: Design, keys: list[Keys]) -> Any:
    total = empty()
    add(total, design)
    return total


def _measure_batch(
    columns: int,
    transforms: tuple[Transform, ...],
    measure: MeasureDesign,
    table: Table,
    keys: list[Keys],
) -> Any:
    if table.columns != columns:
        raise other_rows("had other columns when it was read again")
    design = design_of(table)
    for transform in transforms:
        design = transform(design)
    return measure(design, keys)


class RowsInBatches(NamedTuple):
    batches: Batches
    checksum: Checksum  # these two are what the batches had when they were first read
    columns: int
    transforms: tuple[Transform, ...] = ()
    exactly: "Exactly | None" = None

    @property
    def has_dummies(self) -> bool:
        encoding = self.batches.request.encoding
        return bool(encoding and encoding.levels)

    def read(self, measure: MeasureDesign, merge: Merge) -> Any:
        of_batch = partial(_measure_batch, self.columns, self.transforms, measure)
        try:
            result, checksum = reduce_with_checksum(self.batches, of_batch, merge)
        except BadValueError as error:  # which the first reading did not meet
            raise other_rows() from error
        self.checksum.require_same(checksum)
        return result

    def total(self, empty: Callable[[], Any], add: Add, merge: Merge) -> Any:
        if not self.batches.is_sequential:
            return self.read(partial(_added_to_empty, empty, add), merge)
        total = empty()
        return self.read(partial(_added_to_empty, lambda: total, add), lambda same, _: same)

    def transformed(self, transform: Transform) -> "RowsInBatches":
        return self._replace(transforms=(*self.transforms, transform), exactly=None)


FittedRows = RowsInMemory | RowsInBatches
Exactly = Callable[[], FittedRows]  # for columns that are computed: the same, in double-double
