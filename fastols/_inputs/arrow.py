"""Columns that speak the Arrow C interface (Polars, pyarrow), read from their own buffers."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source, contiguous_piece, flag_piece, from_array, not_numeric
from fastols._inputs.arrow_types import (
    BOOL8,
    decimal_values,
    decoded,
    extension_name,
    require_plain_type,
)
from fastols._kernels.reading.rows import Piece

_FORMATS = {code: np.dtype(name) for code, name in zip("cCsSiIlLefg", "bBhHiIqQefd", strict=True)}
_CONTENTS = {"u": "text", "U": "text", "v": "text", "t": "times"}


def _as_series(pieces: list[Piece], lengths: list[int]) -> list[Piece]:
    if len(pieces) == 1:
        return pieces
    bounds = pairwise(accumulate(lengths, initial=0))
    return [
        piece._replace(start=start, stop=stop, series=len(pieces))
        for piece, (start, stop) in zip(pieces, bounds, strict=True)
    ]


def _values(schema: Any, chunk: Any) -> Piece:
    if schema.format == "b":
        return flag_piece("bits", chunk.buffers[1], (chunk.offset, 0), chunk.length)
    dtype = np.dtype(bool) if extension_name(schema) == BOOL8 else _FORMATS[schema.format]
    return contiguous_piece(dtype, chunk.buffers[1] + chunk.offset * dtype.itemsize, chunk.length)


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
    if code[0] not in "bdn" and code not in _FORMATS:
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
    blanks = {code: contiguous_piece(_FORMATS[code], 0, 0) for code in set(codes)}
    by_batch = []
    start = 0
    for batch in batches:
        pieces = []
        stop = start + batch.length
        for j, (code, chunk) in enumerate(zip(codes, batch.children, strict=True)):
            if chunk.null_count:
                return None
            blank = blanks[code]
            size = blank.row_step
            address = chunk.buffers[1] + (chunk.offset + batch.offset) * size
            place = j, 1, start, stop, len(batches)
            pieces.append(Piece(*place, blank.reader, address, size, 0, blank.precision, -size))
        by_batch.append(pieces)
        start = stop
    by_column = [piece for series in zip(*by_batch, strict=True) for piece in series]
    return Source(start, len(codes), False, by_column, batches) if batches else None
