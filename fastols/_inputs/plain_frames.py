"""Finding a frame's plain columns together. One at a time, each would outlast a small fit."""

import array
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.arrays import Source, is_readable
from fastols._inputs.arrow import as_series
from fastols._inputs.arrow_types import extension_name
from fastols._inputs.names import (
    backend_of,
    column_names,
    columns_at,
    locate,
    name_texts,
    pick,
    plain_places,
)
from fastols._inputs.plain import MOST_FORMS, Form, Plain, columns_form, plain_array
from fastols._kernels.reading.arrow import find_arrow_columns
from fastols._kernels.runtime.memory import address_of_array

_INTEGERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
_POLARS_TYPES = {name: np.dtype(name.lower()) for name in ("Float32", "Float64", *_INTEGERS)}
_ARROW_TYPES = {name: np.dtype(name) for name in map(str.lower, _INTEGERS)}
_ARROW_TYPES |= {"float": np.dtype(np.float32), "double": np.dtype(np.float64)}
# Polars copies a frame that is in several chunks to export it.
_MOST_EXPORTED_ROWS = 2**12  # copying a longer column takes longer than viewing it
_MOST_EXPORTED_VALUES = 2**21
_MOST_COPIED_ROWS = 2**9  # up to here a copy of a column takes less time than its export

Dtypes = tuple[np.dtype | None, ...]  # of a frame's columns; None for one that is not plain
Batches = list[list[Plain]]  # for each batch of a frame's rows, each group


class Group(NamedTuple):
    """The columns of a frame that make one argument."""

    places: tuple[int, ...]
    names: tuple[str, ...]
    is_vector: bool
    is_run: bool  # whether they are side by side, in order

    @classmethod
    def of(cls, present: Sequence[str], places: Sequence[int], is_vector: bool = False) -> "Group":
        is_run = list(places) == list(range(places[0], places[0] + len(places)))
        return cls(tuple(places), tuple(present[j] for j in places), is_vector, is_run)


@lru_cache(maxsize=16)
def named_groups(
    present: tuple[str, ...], *wanted: str | tuple[str, ...]
) -> tuple[Group, ...] | None:
    """A name alone is a vector. None if any is absent or repeated."""
    listed = [(names,) if isinstance(names, str) else names for names in wanted]
    if (places := plain_places(present, *listed)) is None or not all(places):
        return None
    pairs = zip(places, wanted, strict=True)
    return tuple(Group.of(present, own, isinstance(names, str)) for own, names in pairs)


def _of_vectors(vectors: list[Any], group: Group, backend: str) -> Plain | None:
    for vector in vectors:
        if type(vector) is not np.ndarray or vector.strides != (vector.itemsize,):
            return None
    dtypes = tuple([vector.dtype for vector in vectors])
    if (form := columns_form(dtypes, group.is_vector, group.names, backend)) is None:
        return None
    rows = len(vectors[0])
    if len(vectors) == 1:
        return Plain(form, rows, address_of_array(vectors[0]), vectors[0])
    addresses = array.array("q", map(address_of_array, vectors))
    return Plain(form, rows, addresses.buffer_info()[0], (vectors, addresses))


def _one_array(frame: Any) -> np.ndarray | None:
    """That of a pandas frame which holds all its columns in one, if they are numbers."""
    values = frame.values if getattr(frame, "_can_fast_transpose", False) else None
    return values if values is not None and is_readable(values.dtype) else None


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


def _in_pandas(frame: Any, groups: Sequence[Group]) -> Batches | None:
    """pandas has no public way to its arrays that does not build a series for each."""
    values = _one_array(frame)
    found = []
    for group in groups:
        if values is not None and group.is_run:
            first = group.places[0]
            own = values[:, first] if group.is_vector else values[:, first : group.places[-1] + 1]
            plain = plain_array(own, group.names, "pandas")
        else:
            plain = _of_vectors(list(map(frame._get_column_array, group.places)), group, "pandas")
        if plain is None:
            return None
        plain.index = frame.index
        found.append(plain)
    return [found]


def pick_values(frame: Any, names: Sequence[Hashable], label: str) -> list[Any]:
    """`pick`, with a pandas frame's plain columns as bare arrays, found ten times as fast."""
    if backend_of(frame) != "pandas":
        return pick(frame, names, label)
    present = column_names(frame) or []
    columns = []
    for j in locate(present, names, label):
        values = frame._get_column_array(j)
        is_plain = type(values) is np.ndarray and is_readable(values.dtype)
        columns += [values] if is_plain else columns_at(frame, present, [j])
    return columns


class _Export(NamedTuple):
    """How to find some groups' columns in an export to Arrow."""

    places: array.array  # of them all, among those exported
    sizes: array.array  # of their values
    forms: list[tuple[Form, int]]  # each group's, and its first column among them all


@lru_cache(MOST_FORMS)
def _plan_export(
    dtypes: Dtypes, groups: tuple[Group, ...], backend: str, has_others: bool
) -> _Export | None:
    """Unless it `has_others`, the export has just the groups' columns, in their order."""
    places = list(chain.from_iterable(group.places for group in groups))
    wanted: Any = [dtypes[j] for j in places]
    if any(dtype is None for dtype in wanted):
        return None
    firsts = list(accumulate((len(group.places) for group in groups), initial=0))
    forms: Any = [
        (columns_form(tuple(wanted[first:stop]), group.is_vector, group.names, backend), first)
        for group, first, stop in zip(groups, firsts, firsts[1:], strict=False)
    ]
    exported = array.array("q", places if has_others else range(len(places)))
    return _Export(exported, array.array("q", [dtype.itemsize for dtype in wanted]), forms)


def _exported(frame: Any, export: _Export) -> Batches | None:
    import nanoarrow

    batches = []
    for batch in nanoarrow.c_array_stream(frame):
        addresses = export.sizes[:]
        listed = addresses.buffer_info()[0]
        if not find_arrow_columns(batch._addr(), *export.places.buffer_info(), listed):
            return None
        if rows := len(batch):
            owner = batch, addresses
            batches.append(
                [
                    Plain(form, rows, listed + 8 * j if form.width > 1 else addresses[j], owner)
                    for form, j in export.forms
                ]
            )
    return batches


_latest_schema: tuple[Any, Dtypes] = (None, ())


def _arrow_dtypes(schema: Any) -> Dtypes:
    """Batches share a schema, so the latest is kept."""
    global _latest_schema
    known, dtypes = _latest_schema
    if known is None or not schema.equals(known, check_metadata=True):
        dtypes = tuple(
            None if extension_name(field) else _ARROW_TYPES.get(str(field.type)) for field in schema
        )
        _latest_schema = schema, dtypes
    return dtypes


def _in_arrow(frame: Any, groups: tuple[Group, ...]) -> Batches | None:
    dtypes = _arrow_dtypes(frame.schema)
    places = [j for group in groups for j in group.places]
    is_whole = len(places) == len(dtypes)
    if (export := _plan_export(dtypes, groups, "pyarrow", is_whole)) is None:
        return None
    return _exported(frame if is_whole else frame.select(places), export)


def polars_view(series: Any) -> np.ndarray | None:
    """A plain column in one chunk, which NumPy can view sooner than Arrow."""
    if type(series.dtype).__name__ not in _POLARS_TYPES:
        return None
    return None if series.null_count() or series.n_chunks() > 1 else series.to_numpy()


@lru_cache(MOST_FORMS)
def _polars_dtypes(kinds: tuple[type, ...]) -> Dtypes | None:
    """None unless all are plain."""
    names = [kind.__name__ for kind in kinds]
    return tuple(map(_POLARS_TYPES.get, names)) if _POLARS_TYPES.keys() >= set(names) else None


def _in_polars(frame: Any, groups: tuple[Group, ...]) -> Batches | None:
    """An export takes a third of the time for each column that a view does, but takes them all."""
    width = frame.width
    is_short = frame.height <= min(_MOST_EXPORTED_VALUES // width, _MOST_EXPORTED_ROWS)
    is_worth_export = is_short and width < 3 * sum([len(group.places) for group in groups])
    if is_worth_export and (dtypes := _polars_dtypes(tuple(map(type, frame.dtypes)))):
        export = _plan_export(dtypes, groups, "polars", True)
        return export and _exported(frame.clone(), export)
    found: Any = [
        _of_vectors([polars_view(frame.to_series(j)) for j in group.places], group, "polars")
        for group in groups
    ]
    return [found] if all(found) else None


_FINDERS: dict[str | None, Any] = {
    "pandas": _in_pandas,
    "polars": _in_polars,
    "pyarrow": _in_arrow,
}


def plain_batches(frame: Any, groups: tuple[Group, ...]) -> Batches | None:
    """None unless the frame has rows, and all the groups' columns are plain."""
    find = _FINDERS.get(backend_of(frame))
    return find(frame, groups) if find and len(frame) else None


def plain_source(frame: Any, places: Sequence[int]) -> Source | None:
    """Describe the columns at some places; None unless they are all plain."""
    names = name_texts(frame)
    if not (names and places and (batches := plain_batches(frame, (Group.of(names, places),)))):
        return None
    first, *later = parts = [plain.source() for (plain,) in batches]
    if not later:
        return first
    lengths = [part.rows for part in parts]
    runs = zip(*(part.pieces for part in parts), strict=True)
    pieces = [piece for run in runs for piece in as_series(run, lengths)]
    return replace(first, rows=sum(lengths), pieces=pieces, owner=parts)
