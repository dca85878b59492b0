"""A table of plain arguments, from a template that needs only their addresses and their length."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.arrays import Source
from fastols._inputs.names import backend_of, name_texts, own_name
from fastols._inputs.plain import MOST_FORMS, Form, Plain, plain_array
from fastols._inputs.plain_frames import named_groups, plain_batches, polars_view
from fastols._inputs.schema import Schema
from fastols._inputs.table import Table
from fastols._kernels.reading.rows import PIECE_WORDS, STOP_WORD, Rows


class _Slot(NamedTuple):
    """The two words of a piece that differ from call to call."""

    argument: int
    stop: int
    address: int


class Template(NamedTuple):
    table: Table  # with no rows
    layout: tuple[int, ...]  # the fields of `Rows` between the range and the pieces' address
    slots: list[_Slot]
    schema: Schema


@lru_cache(MOST_FORMS)
def template(X: Form, y: Form, weights: Form | None, drops: bool) -> Template:
    table = Table(X.blank(), y.blank(), weights.blank() if weights else None, drops)
    slots: list[_Slot] = []
    for argument, form in enumerate([X, y, weights] if weights else [X, y]):
        for _ in form.pieces:
            first = len(slots) * PIECE_WORDS
            slots.append(_Slot(argument, first + STOP_WORD, first + form.address_word))
    return Template(table, table.view[2:-2], slots, table.schema())


class PlainTable(Table):
    """It has rows. Its sources are made only for a route that asks for them."""

    def __init__(self, X: Plain, y: Plain, weights: Plain | None, drops: bool) -> None:
        blank, layout, slots, self._schema = template(
            X.form, y.form, weights and weights.form, drops
        )
        arguments: Any = X, y, weights
        self._arguments = arguments
        self.rows = rows = X.rows
        self.terms = blank.terms
        self.columns = blank.columns
        self.is_by_row = blank.is_by_row
        self.drops = drops
        self.pieces = pieces = blank.pieces[:]
        for argument, stop, address in slots:
            pieces[stop] = rows
            pieces[address] += arguments[argument].address
        first, words = pieces.buffer_info()
        self.view = tuple.__new__(Rows, (0, rows, *layout, first, first + 8 * words))

    @cached_property
    def X(self) -> Source:  # type: ignore[override]
        return self._source(0)

    @cached_property
    def y(self) -> Source:  # type: ignore[override]
        return self._source(1)

    @cached_property
    def weights(self) -> Source | None:  # type: ignore[override]
        return self._source(2)

    def _source(self, argument: int) -> Any:
        plain = self._arguments[argument]
        return plain and plain.source()

    def schema(self, intercept: bool = True, ridge: float = 0.0) -> Schema:
        return self._schema.of_model(intercept, ridge)


def _plain_series(series: Any, backend: str) -> Plain | None:
    if backend == "pandas":
        values = series.values if isinstance(series.dtype, np.dtype) else None
    else:
        values = polars_view(series)
    if type(values) is not np.ndarray:
        return None
    name = own_name(series)
    plain = plain_array(values, (name,) if name else None, backend)
    if plain and backend == "pandas":
        plain.index = series.index
    return plain


def _in_one_batch(frame: Any, present: Any, *wanted: Any) -> list[Plain] | None:
    groups = named_groups(present, *wanted)
    batches = groups and plain_batches(frame, groups)
    return batches[0] if batches and len(batches) == 1 else None


def _plain(value: Any) -> Plain | None:
    """An array, a series or a whole frame."""
    if type(value) is np.ndarray:
        return plain_array(value)
    if (backend := backend_of(value)) is None:
        return None
    if names := name_texts(value):
        found = _in_one_batch(value, names, names)
        return found[0] if found else None
    return _plain_series(value, backend) if type(value).__name__ == "Series" else None


def _named(data: Any, arguments: Sequence[Any]) -> Sequence[Plain | None] | None:
    wanted: list[Any] = []
    for names in arguments:
        if type(names) not in (str, list):
            return None
        wanted.append(names if type(names) is str else tuple(map(str, names)))
    present = backend_of(data) and name_texts(data)
    return _in_one_batch(data, present, *wanted) if present else None


def plain_table(
    X: Any, y: Any, data: Any, weights: Any, drops: bool, has_index: bool = True
) -> Table | None:
    """None unless all the arguments are plain, and have the same rows.

    Without `has_index`, rows are matched by position, whatever their pandas indexes say.
    """
    if data is None:
        features = _plain(X)
        targets = features and _plain(y)
        weighting = None if weights is None else _plain(weights)
    elif found := _named(data, (X, y) if weights is None else (X, y, weights)):
        features, targets = found[:2]
        weighting = None if weights is None else found[2]
    else:
        return None
    if not (features and targets and features.rows == targets.rows > 0):
        return None
    if weights is not None and not (weighting and weighting.form.width == 1):
        return None
    if weighting and weighting.rows != features.rows:
        return None
    table = PlainTable(features, targets, weighting, drops)
    if has_index:
        for plain in (features, targets, weighting):
            if plain and plain.index is not None:
                if not (table.index is None or table.index.equals(plain.index)):
                    return None
                table.index = plain.index
    return table
