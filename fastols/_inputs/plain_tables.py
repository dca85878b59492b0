"""A table of plain arrays, from a template that needs only their addresses and their length.

Describing an array takes as long as a small fit. So all but its length and its address is a
`Form`, which is made once and then remembered.
"""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.arrays import Source, from_array, is_readable, strided_piece
from fastols._inputs.schema import Schema
from fastols._inputs.table import Table
from fastols._kernels.reading.rows import ADDRESS_WORD, PIECE_WORDS, STOP_WORD, Piece, Rows
from fastols._kernels.runtime.memory import address_of_array

MOST_FORMS = 256


class Form(NamedTuple):
    piece: Piece  # with no rows, at the address 0
    is_vector: bool

    def blank(self) -> Source:
        """A source with no rows."""
        return Source(0, self.piece.width, self.is_vector, [self.piece], None)


@lru_cache(MOST_FORMS)
def array_form(
    dtype: np.dtype, row_shape: tuple[int, ...], strides: tuple[int, ...]
) -> Form | None:
    """None unless it is a vector, or a matrix that has columns."""
    if not (is_readable(dtype) and len(strides) in (1, 2) and all(row_shape)):
        return None
    is_vector = not row_shape
    width = 1 if is_vector else row_shape[0]
    steps = strides[0], 0 if is_vector else strides[1]
    return Form(strided_piece(dtype, 0, steps, 0, width), is_vector)


class Template(NamedTuple):
    table: Table  # with no rows, and a piece for each argument
    layout: tuple[int, ...]  # the fields of `Rows` between the range and the pieces' address
    schema: Schema


@lru_cache(MOST_FORMS)
def template(X: Form, y: Form, weights: Form | None, drops: bool) -> Template:
    table = Table(X.blank(), y.blank(), weights.blank() if weights else None, drops)
    return Template(table, table.view[2:-2], table.schema())


class PlainTable(Table):
    """It has rows. Its sources are made only for a route that asks for them."""

    def __init__(self, form: Template, arrays: list[np.ndarray]) -> None:
        """The arrays are X, y and any weights."""
        blank, layout, self._schema = form
        self._arrays = arrays
        self.rows = rows = len(arrays[0])
        self.terms = blank.terms
        self.columns = blank.columns
        self.is_by_row = blank.is_by_row
        self.drops = blank.drops
        self.pieces = pieces = blank.pieces[:]
        for j, array in enumerate(arrays):
            pieces[j * PIECE_WORDS + STOP_WORD] = rows
            pieces[j * PIECE_WORDS + ADDRESS_WORD] = address_of_array(array)
        first, words = pieces.buffer_info()
        self.view = tuple.__new__(Rows, (0, rows, *layout, first, first + 8 * words))

    @cached_property
    def X(self) -> Source:  # type: ignore[override]
        return from_array(self._arrays[0], "X")

    @cached_property
    def y(self) -> Source:  # type: ignore[override]
        return from_array(self._arrays[1], "y")

    @cached_property
    def weights(self) -> Source | None:  # type: ignore[override]
        return from_array(self._arrays[2], "weights") if len(self._arrays) > 2 else None

    def schema(self, intercept: bool = True, ridge: float = 0.0) -> Schema:
        return self._schema.of_model(intercept, ridge)


def _form_of(value: Any) -> Form | None:
    is_array = type(value) is np.ndarray
    return array_form(value.dtype, value.shape[1:], value.strides) if is_array else None


def plain_table(X: Any, y: Any, data: Any, weights: Any, drops: bool) -> Table | None:
    """None unless all the arguments are NumPy arrays of real numbers, with the same rows."""
    features = _form_of(X)
    targets = _form_of(y)
    if not (data is None and features and targets and len(X) == len(y) > 0):
        return None
    if weights is None:
        return PlainTable(template(features, targets, None, drops), [X, y])
    weighting = _form_of(weights)
    if not (weighting and weighting.piece.width == 1 and len(weights) == len(y)):
        return None
    return PlainTable(template(features, targets, weighting, drops), [X, y, weights])
