"""Columns that speak the Arrow C interface (Polars, pyarrow), read from their own buffers."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastols._core.reading.rows import Piece
from fastols._core.tables.arrays import (
    Source,
    contiguous_piece,
    flag_piece,
    from_array,
    not_numeric,
)
from fastols._inputs.frames.arrow_types import (
    BOOL8,
    decimal_values,
    decoded,
    extension_name,
    require_plain_type,
)

FORMATS = {code: np.dtype(name) for code, name in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)}
_CONTENTS = {"u": "text", "U": "text", "v": "text", "t": "times"}


def stacked_pieces(pieces: Sequence[Piece], lengths: list[int]) -> list[Piece]:
    """Stack pieces of these lengths one below the other, by setting their ranges of rows."""
    if len(pieces) == 1:
        return list(pieces)
    bounds = pairwise(accumulate(lengths, initial=0))
    return [
        piece._replace(start=start, stop=stop, series=len(pieces))
        for piece, (start, stop) in zip(pieces, bounds, strict=True)
    ]


def first_address(chunk: Any, dtype: np.dtype) -> int:
    """The address of the first value of a nanoarrow array."""
    return int(chunk.buffers[1] + chunk.offset * dtype.itemsize)


def _values(schema: Any, chunk: Any) -> Piece:
    if schema.format == "b":
        return flag_piece("bits", chunk.buffers[1], (chunk.offset, 0), chunk.length)
    dtype = np.dtype(bool) if extension_name(schema) == BOOL8 else FORMATS[schema.format]
    return contiguous_piece(dtype, first_address(chunk, dtype), chunk.length)


def _validity(chunk: Any) -> Piece:
    piece = flag_piece("validity", chunk.buffers[0], (chunk.offset, 0), chunk.length)
    return piece if chunk.null_count and chunk.buffers[0] else piece._replace(reader=0)


def from_arrow(column: Any, label: str) -> Source:
    """Describe one column, of any number of chunks."""
    import nanoarrow

    stream = nanoarrow.c_array_stream(column)
    schema = stream.get_schema()
    code = schema.format
    if schema.dictionary is not None:
        raise not_numeric(label, "categories")
    require_plain_type(schema, label)
    if code == "+r":  # runs of equal values
        return from_arrow(decoded(column), label)
    if code[0] not in "bdn" and code not in FORMATS:
        raise not_numeric(label, _CONTENTS.get(code[0], "nested or binary values"))
    chunks = [chunk for chunk in stream if chunk.length]
    lengths = [chunk.length for chunk in chunks]
    if not chunks or code == "n":  # the type of all nulls
        return from_array(np.full(sum(lengths), np.nan), label)
    if code[0] == "d":
        copies = [decimal_values(chunk, code) for chunk in chunks]
        pieces = [contiguous_piece(copy.dtype, copy.ctypes.data, len(copy)) for copy in copies]
    else:
        copies = []
        pieces = [_values(schema, chunk) for chunk in chunks]
    pieces = stacked_pieces(pieces, lengths)
    if any(chunk.null_count for chunk in chunks):
        pieces += stacked_pieces([_validity(chunk) for chunk in chunks], lengths)
    return Source(sum(lengths), 1, True, pieces, (chunks, copies))
