"""A shortcut past `Table` for two NumPy arrays, whose description takes longer than a small fit.

The first call with each dtype and layout builds a table, and later ones only put in their own
addresses and length.
"""

import array
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.schema import Schema
from fastols._inputs.table import read_table
from fastols._kernels.reading.rows import PIECE_BYTES, Piece
from fastols._kernels.runtime.memory import address_of_array

_MOST_TEMPLATES = 256
_STOP = Piece._fields.index("stop")
_ADDRESS = Piece._fields.index("address")
_SECOND = len(Piece._fields)  # where y's piece starts


class _Template(NamedTuple):
    pieces: array.array
    layout: tuple[int, ...]  # the fields of `Rows` between the range and the pieces' address
    terms: int
    columns: int
    schema: Schema


class PlainRows(NamedTuple):
    view: Any  # the fields of `Rows`, in a plain tuple
    pieces: array.array  # which `view` points into
    rows: int
    terms: int
    columns: int
    schema: Schema


_templates: dict[tuple, _Template | None] = {}


def _make_template(X: np.ndarray, y: np.ndarray) -> _Template | None:
    is_read_in_place = all(a.dtype.kind in "fiub" and a.itemsize <= 8 for a in (X, y))
    if not (is_read_in_place and X.size and y.size):
        return None
    table = read_table(X, y)
    return _Template(table.pieces, table.view[2:-2], table.terms, table.columns, table.schema())


def plain_rows(X: Any, y: Any) -> PlainRows | None:
    """None unless they are numeric arrays with the same rows. The caller keeps them alive."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray:
        return None
    x_shape = X.shape
    y_shape = y.shape
    if x_shape[:1] != y_shape[:1] or not x_shape or not x_shape[0]:
        return None
    key = X.dtype, x_shape[1:], X.strides, y.dtype, y_shape[1:], y.strides
    if (template := _templates.get(key)) is None:
        if len(_templates) >= _MOST_TEMPLATES:
            _templates.clear()
        if (template := _make_template(X, y)) is None:
            return None
        _templates[key] = template
    pieces, layout, terms, columns, schema = template
    pieces = pieces[:]
    pieces[_STOP] = pieces[_SECOND + _STOP] = rows = x_shape[0]
    pieces[_ADDRESS] = address_of_array(X)
    pieces[_SECOND + _ADDRESS] = address_of_array(y)
    first = pieces.buffer_info()[0]
    view = 0, rows, *layout, first, first + 2 * PIECE_BYTES
    return tuple.__new__(PlainRows, (view, pieces, rows, terms, columns, schema))
