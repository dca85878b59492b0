"""Describing a frame's plain columns together: numbers in NumPy's types, with no nulls.

Kernels read one piece of many columns faster than many pieces of one.
"""

import array
from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from fastols._core.reading.rows import Piece
from fastols._core.tables.arrays import Source, contiguous_piece, from_array, is_readable
from fastols._inputs.frames.arrow import FORMATS, first_address, stacked_pieces
from fastols._inputs.frames.arrow_types import extension_name
from fastols._inputs.frames.names import backend_of, pandas_columns, pick
from fastols._jit.memory import address_of_array

_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_POLARS_TYPES = {"Float32", "Float64", *_INTEGERS}


def _of_columns(dtypes: list[np.dtype], addresses: Iterable[int], rows: int, owner: Any) -> Source:
    """Describe contiguous columns, with a piece for each run of the same type."""
    listed = array.array("q", addresses)
    pieces: list[Piece] = []
    column = 0
    for dtype, run in groupby(dtypes):
        width = len(list(run))
        address = listed[column] if width == 1 else 0
        place = listed.buffer_info()[0] + column * listed.itemsize
        pieces.append(contiguous_piece(dtype, address, rows, column, width, place))
        column += width
    return Source(rows, column, False, pieces, (owner, listed))


def _of_vectors(vectors: list[Any]) -> Source | None:
    if any(vector is None or not vector.flags.c_contiguous for vector in vectors):
        return None
    dtypes = [vector.dtype for vector in vectors]
    return _of_columns(dtypes, map(address_of_array, vectors), len(vectors[0]), vectors)


def _is_plain_type(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and is_readable(dtype)


def _pandas_view(series: Any) -> np.ndarray | None:
    return series.values if _is_plain_type(series.dtype) else None


def _is_one_array(frame: Any) -> bool:
    """Whether pandas holds a frame in one array. If not, each conversion makes a new copy."""
    first_row = frame.iloc[:1]
    return np.may_share_memory(first_row.to_numpy(), first_row.to_numpy())


def _in_pandas(frame: Any, places: list[int]) -> Source | None:
    if len(places) > 1:
        dtypes = frame.dtypes.to_numpy()
        if not all(map(_is_plain_type, set(dtypes[places]))):
            return None
        start = places[0]
        stop = start + len(places)
        if places == list(range(start, stop)) and len(set(dtypes)) == 1 and _is_one_array(frame):
            return from_array(frame.to_numpy()[:, start:stop], "")
    return _of_vectors(list(map(_pandas_view, pandas_columns(frame, places))))


def pick_values(frame: Any, names: Sequence[Hashable], label: str) -> list[Any]:
    """`pick`, with a pandas frame's plain columns as bare arrays, which have no index to check."""
    columns = pick(frame, names, label)
    if backend_of(frame) != "pandas":
        return columns
    return [column if (view := _pandas_view(column)) is None else view for column in columns]


def polars_view(series: Any) -> np.ndarray | None:
    """The values of a plain column that is in one chunk; None for any other."""
    if type(series.dtype).__name__ not in _POLARS_TYPES:
        return None
    return None if series.null_count() or series.n_chunks() > 1 else series.to_numpy()


def _in_polars(frame: Any, places: list[int]) -> Source | None:
    return _of_vectors([polars_view(frame.to_series(j)) for j in places])


def _is_plain_field(field: Any) -> bool:
    return field.format in FORMATS and field.dictionary is None and not extension_name(field)


def _in_arrow(frame: Any, places: list[int]) -> Source | None:
    import nanoarrow

    stream = nanoarrow.c_array_stream(frame.select(places))
    fields = list(stream.get_schema().children)
    if not all(map(_is_plain_field, fields)):
        return None
    dtypes = [FORMATS[field.format] for field in fields]
    parts = []
    for batch in filter(len, stream):
        chunks = list(batch.children)
        if any(chunk.null_count for chunk in chunks):
            return None
        parts.append(_of_columns(dtypes, map(first_address, chunks, dtypes), len(batch), batch))
    lengths = [part.rows for part in parts]
    runs = zip(*(part.pieces for part in parts), strict=True)
    pieces = [piece for run in runs for piece in stacked_pieces(run, lengths)]
    return Source(sum(lengths), len(places), False, pieces, parts)


_FINDERS = {"pandas": _in_pandas, "polars": _in_polars, "pyarrow": _in_arrow}


def plain_source(frame: Any, places: Sequence[int]) -> Source | None:
    """Describe the columns at some places, without their names; None unless all are plain."""
    find = _FINDERS.get(backend_of(frame) or "")
    return find(frame, list(places)) if find and places and len(frame) else None
