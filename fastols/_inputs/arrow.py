"""Columns that speak the Arrow C interface (Polars, pyarrow), read from their own buffers."""

from typing import Any

import numpy as np

from fastols._inputs.arrays import Piece, Source, flag_piece, from_array, not_numeric, strided_piece
from fastols._inputs.arrow_types import (
    BOOL8,
    decimal_values,
    decoded,
    extension_name,
    require_plain_type,
)
from fastols._kernels.readers import ADDRESS, READER, SERIES, START, STOP

_FORMATS = {code: np.dtype(name) for code, name in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)}
_CONTENTS = {"u": "text", "U": "text", "v": "text", "t": "times"}


def _as_series(pieces: list[Piece], lengths: list[int]) -> list[Piece]:
    start = 0
    for piece, length in zip(pieces, lengths, strict=True):
        piece[START], piece[STOP], piece[SERIES] = start, start + length, len(pieces)
        start += length
    return pieces


def _adjacent(dtype: np.dtype, address: int, length: int) -> Piece:
    return strided_piece(dtype, address, (dtype.itemsize, 0), length, 1)


def _values(schema: Any, chunk: Any) -> Piece:
    if schema.format == "b":
        return flag_piece("bits", chunk.buffers[1], (chunk.offset, 0), chunk.length)
    dtype = np.dtype(bool) if extension_name(schema) == BOOL8 else _FORMATS[schema.format]
    return _adjacent(dtype, chunk.buffers[1] + chunk.offset * dtype.itemsize, chunk.length)


def _validity(chunk: Any) -> Piece:
    piece = flag_piece("validity", chunk.buffers[0], (chunk.offset, 0), chunk.length)
    if not (chunk.null_count and chunk.buffers[0]):
        piece[READER] = 0
    return piece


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
    if code[0] not in "bdn" and code not in _FORMATS:
        raise not_numeric(label, _CONTENTS.get(code[0], "nested or binary values"))
    chunks = [chunk for chunk in stream if chunk.length]
    lengths = [chunk.length for chunk in chunks]
    if not chunks or code == "n":  # the type of all nulls
        return from_array(np.full(sum(lengths), np.nan), label)
    if code[0] == "d":
        copies = [decimal_values(chunk, code) for chunk in chunks]
        pieces = [_adjacent(copy.dtype, copy.ctypes.data, len(copy)) for copy in copies]
    else:
        copies = []
        pieces = [_values(schema, chunk) for chunk in chunks]
    pieces = _as_series(pieces, lengths)
    if any(chunk.null_count for chunk in chunks):
        pieces += _as_series([_validity(chunk) for chunk in chunks], lengths)
    return Source(sum(lengths), 1, True, pieces, (chunks, copies))


def _is_plain(field: Any) -> bool:
    return field.format in _FORMATS and field.dictionary is None and not extension_name(field)


def from_arrow_frame(frame: Any) -> Source | None:
    """Describe a frame of plain numbers with no nulls in one go; None for any other frame."""
    import nanoarrow

    stream = nanoarrow.c_array_stream(frame)
    fields = list(stream.get_schema().children)
    if not all(map(_is_plain, fields)):
        return None
    codes = [field.format for field in fields]
    batches = [batch for batch in stream if batch.length]
    sizes = {code: _FORMATS[code].itemsize for code in set(codes)}
    blanks = {
        code: strided_piece(_FORMATS[code], 0, (size, 0), 0, 1) for code, size in sizes.items()
    }
    by_batch, start = [], 0
    for batch in batches:
        pieces, stop = [], start + batch.length
        for j, (code, chunk) in enumerate(zip(codes, batch.children, strict=True)):
            if chunk.null_count:
                return None
            piece = blanks[code].copy()
            piece[ADDRESS] = chunk.buffers[1] + (chunk.offset + batch.offset) * sizes[code]
            piece[START:] = start, stop, j, len(batches)
            pieces.append(piece)
        by_batch.append(pieces)
        start = stop
    by_column = [piece for series in zip(*by_batch, strict=True) for piece in series]
    return Source(start, len(codes), False, by_column, batches) if batches else None
