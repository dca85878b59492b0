"""Describing a frame's plain columns together: numbers in NumPy's types, with no nulls.

One at a time, each column would take as long as a small fit.
"""

import array
from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source, contiguous_piece, from_array
from fastols._inputs.arrow import as_series
from fastols._inputs.arrow_types import extension_name
from fastols._inputs.names import backend_of, column_names
from fastols._kernels.reading.arrow import find_arrow_columns
from fastols._kernels.reading.rows import Piece
from fastols._kernels.runtime.memory import address_of_array

_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_POLARS_TYPES = {name: np.dtype(name.lower()) for name in ("Float32", "Float64", *_INTEGERS)}
_ARROW_TYPES = {name: np.dtype(name) for name in map(str.lower, _INTEGERS)}
_ARROW_TYPES |= {"float": np.dtype(np.float32), "double": np.dtype(np.float64)}
# Polars copies a frame that is in several chunks to export it.
_MOST_EXPORTED_ROWS = 2**12  # copying a longer column takes longer than viewing it
_MOST_EXPORTED_VALUES = 2**21
_MOST_COPIED_ROWS = 2**9  # up to here a copy of a column takes less time than its export

Groups = Sequence[Sequence[int]]  # for each argument, the places of its columns in a frame


def _pieces(
    dtypes: Sequence[np.dtype], addresses: array.array, first: int, rows: int
) -> list[Piece]:
    """One for each run of columns of the same type, whose `addresses` start at place `first`.

    Their owner must keep the `addresses`.
    """
    listed = addresses.buffer_info()[0] + 8 * first
    pieces = []
    column = 0
    for dtype, run in groupby(dtypes):
        width = len(list(run))
        if width == 1:
            pieces.append(contiguous_piece(dtype, addresses[first + column], rows, column))
        else:
            pieces.append(contiguous_piece(dtype, 0, rows, column, width, listed + 8 * column))
        column += width
    return pieces


def _from_vectors(vectors: list[Any]) -> Source | None:
    for vector in vectors:
        if type(vector) is not np.ndarray or vector.strides != (vector.itemsize,):
            return None
    dtypes = [vector.dtype for vector in vectors]
    if not all(dtype.kind in "fiub" and dtype.itemsize <= 8 for dtype in set(dtypes)):
        return None
    addresses = array.array("q", map(address_of_array, vectors))
    rows = len(vectors[0])
    pieces = _pieces(dtypes, addresses, 0, rows)
    return Source(rows, len(vectors), False, pieces, (vectors, addresses))


def _one_array(frame: Any) -> np.ndarray | None:
    """That of a pandas frame which holds all its columns in one, if they are numbers."""
    values = frame.values if getattr(frame, "_can_fast_transpose", False) else None
    return values if values is not None and values.dtype.kind in "fiub" else None


def _small_copy(frame: Any) -> np.ndarray | None:
    """Of a short Polars frame of one plain type, which Polars copies sooner than it exports it."""
    kinds = set(map(type, frame.dtypes))
    is_plain = len(kinds) == 1 and kinds.pop().__name__ in _POLARS_TYPES
    return frame.to_numpy() if is_plain and len(frame) <= _MOST_COPIED_ROWS else None


def array_of_frame(frame: Any, names: Sequence[str] | None) -> np.ndarray | None:
    """A frame that has just these columns as an array, where that costs little; else None."""
    backend = backend_of(frame)
    if not names or backend not in ("pandas", "polars") or column_names(frame) != list(names):
        return None
    return _one_array(frame) if backend == "pandas" else _small_copy(frame)


def _from_pandas(frame: Any, places: Sequence[int]) -> Source | None:
    """pandas has no public way to its arrays that does not build a series for each."""
    source: Source | None
    start = places[0]
    stop = start + len(places)
    if list(places) == list(range(start, stop)) and (values := _one_array(frame)) is not None:
        source = from_array(values[:, start:stop], "")
    else:
        source = _from_vectors(list(map(frame._get_column_array, places)))
    if source:
        source.index = frame.index
    return source


def polars_view(series: Any) -> np.ndarray | None:
    """A plain column in one chunk, which NumPy can view sooner than Arrow."""
    if type(series.dtype).__name__ not in _POLARS_TYPES:
        return None
    return None if series.null_count() or series.n_chunks() > 1 else series.to_numpy()


_latest_schema: tuple[Any, list[Any]] = (None, [])


def _arrow_dtypes(schema: Any) -> list[Any]:
    """None for a column that is not plain. Batches share a schema, so the latest is kept."""
    global _latest_schema
    known, dtypes = _latest_schema
    if known is None or not schema.equals(known, check_metadata=True):
        dtypes = [
            None if extension_name(field) else _ARROW_TYPES.get(str(field.type)) for field in schema
        ]
        _latest_schema = schema, dtypes
    return dtypes


def _from_export(
    frame: Any, places: Sequence[int], dtypes: list[Any], groups: Groups
) -> list[Source] | None:
    """From the columns at these `places` of one export to Arrow, which have these `dtypes`."""
    import nanoarrow

    wanted = array.array("q", places)
    sizes = array.array("q", [dtype.itemsize for dtype in dtypes])
    batches = []
    for batch in nanoarrow.c_array_stream(frame):
        addresses = sizes[:]
        listed = addresses.buffer_info()[0]
        if not find_arrow_columns(batch._addr(), *wanted.buffer_info(), listed):
            return None
        if rows := len(batch):
            batches.append((rows, addresses, batch))
    lengths = [rows for rows, _, _ in batches]
    sources = []
    first = 0
    for width in map(len, groups):
        own = dtypes[first : first + width]
        by_batch = [_pieces(own, addresses, first, rows) for rows, addresses, _ in batches]
        pieces = by_batch[0]
        if len(batches) > 1:
            pieces = [
                each for run in zip(*by_batch, strict=True) for each in as_series(run, lengths)
            ]
        sources.append(Source(sum(lengths), width, False, pieces, batches))
        first += width
    return sources


def _from_arrow(frame: Any, groups: Groups) -> list[Source] | None:
    places = list(chain(*groups))
    dtypes = list(map(_arrow_dtypes(frame.schema).__getitem__, places))
    if None in set(dtypes):
        return None
    if len(places) == frame.num_columns:
        return _from_export(frame, places, dtypes, groups)
    return _from_export(frame.select(places), range(len(places)), dtypes, groups)


def _from_polars(frame: Any, groups: Groups, present: list[Any]) -> Sequence[Source | None] | None:
    """An export takes a third of the time for each column that a view does, but takes them all."""
    places = list(chain(*groups))
    most_rows = min(_MOST_EXPORTED_VALUES // len(present), _MOST_EXPORTED_ROWS)
    if len(present) < 3 * len(places) and len(frame) <= most_rows:
        dtypes = [_POLARS_TYPES.get(type(dtype).__name__) for dtype in frame.dtypes]
        if None not in set(dtypes):
            return _from_export(frame.clone(), places, [dtypes[j] for j in places], groups)
    return [
        _from_vectors([polars_view(frame.get_column(present[j])) for j in group])
        for group in groups
    ]


def from_plain_columns(frame: Any, groups: Groups, present: list[Any]) -> Sequence[Source] | None:
    """One for each group among the columns `present`; None unless all of those are plain."""
    backend = backend_of(frame)
    if backend is None or not len(frame):
        return None
    sources: Any
    if backend == "pandas":
        sources = [_from_pandas(frame, group) for group in groups]
    elif backend == "polars":
        sources = _from_polars(frame, groups, present)
    else:
        sources = _from_arrow(frame, groups)
    if sources is None or not all(sources):
        return None
    for source, group in zip(sources, groups, strict=True):
        source.names = tuple(map(str, map(present.__getitem__, group)))
        source.backend = backend
    return list(sources)
