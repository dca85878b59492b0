"""Plain arguments: numbers in NumPy's types, with no nulls, that are read where they lie.

Describing an argument takes as long as a small fit. So all but its length and its address is a
`Form`, which is made once and then remembered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source, contiguous_piece, is_readable, strided_piece
from fastols._kernels.reading.rows import ADDRESS_WORD, LIST_WORD, STOP_WORD, Piece
from fastols._kernels.runtime.memory import address_of_array

MOST_FORMS = 256

Names = tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Form:
    """Its pieces have no rows, and count their addresses from 0. The rest is as in `Source`."""

    pieces: tuple[Piece, ...]
    address_word: int  # the field of a piece that an argument's address is added to
    width: int
    vector: bool
    names: Names
    backend: str | None

    def blank(self) -> Source:
        """A source with no rows."""
        pieces = list(self.pieces)
        return Source(0, self.width, self.vector, pieces, None, self.names, backend=self.backend)


@dataclass(slots=True)
class Plain:
    form: Form
    rows: int
    address: int  # of an array's first value, or of the list of several columns' addresses
    owner: Any  # keeps all that memory alive
    index: Any = None  # pandas'

    def _placed(self, piece: Piece) -> Piece:
        words = list(piece)
        words[STOP_WORD] = self.rows
        words[self.form.address_word] += self.address
        return Piece(*words)

    def source(self) -> Source:
        source = self.form.blank()
        source.rows = self.rows
        source.pieces = list(map(self._placed, source.pieces))
        source.owner = (self.owner,)
        source.index = self.index
        return source


@lru_cache(MOST_FORMS)
def array_form(
    dtype: np.dtype,
    row_shape: tuple[int, ...],
    strides: tuple[int, ...],
    names: Names,
    backend: str | None,
) -> Form | None:
    """None unless it is a vector, or a matrix that has columns."""
    if not (is_readable(dtype) and len(strides) in (1, 2) and all(row_shape)):
        return None
    is_vector = not row_shape
    width = 1 if is_vector else row_shape[0]
    steps = strides[0], 0 if is_vector else strides[1]
    piece = strided_piece(dtype, 0, steps, 0, width)
    return Form((piece,), ADDRESS_WORD, width, is_vector, names, backend)


@lru_cache(MOST_FORMS)
def columns_form(
    dtypes: Sequence[np.dtype], is_vector: bool, names: Names, backend: str
) -> Form | None:
    """That of contiguous columns. Several are found by a list of their addresses."""
    if not all(map(is_readable, set(dtypes))):
        return None
    if len(dtypes) == 1:
        return Form(
            (contiguous_piece(dtypes[0], 0, 0),), ADDRESS_WORD, 1, is_vector, names, backend
        )
    pieces = []
    column = 0
    for dtype, run in groupby(dtypes):
        width = len(list(run))
        pieces.append(contiguous_piece(dtype, 0, 0, column, width, listed=8 * column))
        column += width
    return Form(tuple(pieces), LIST_WORD, column, False, names, backend)


def plain_array(array: np.ndarray, names: Names = None, backend: str | None = None) -> Plain | None:
    shape = array.shape
    form = array_form(array.dtype, shape[1:], array.strides, names, backend)
    return Plain(form, shape[0], address_of_array(array), array) if form else None
