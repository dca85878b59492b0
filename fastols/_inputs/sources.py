"""Telling what kind of object an argument is. No frame library is imported to find out."""

import sys
import weakref
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source, contiguous_piece, from_array, not_numeric
from fastols._inputs.arrow import from_arrow, from_arrow_frame
from fastols._inputs.arrow_types import require_plain_type
from fastols._inputs.dask_graphs import require_fixed_order
from fastols._inputs.sparse import from_sparse
from fastols._kernels.runtime.memory import address_of_array

_NUMPY_TYPES = {"Float32", "Float64"} | {f"{u}Int{n}" for u in ("", "U") for n in (8, 16, 32, 64)}


def is_a(value: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(isinstance(value, getattr(library, c)) for c in classes)


_latest_names: tuple[Any, list[Hashable]] = (lambda: None, [])


def _pandas_names(columns: Any) -> list[Hashable]:
    """Listing them takes as long as a small fit, and one call asks several times.

    A pandas index never changes, so the latest one's list is kept.
    """
    global _latest_names
    reference, names = _latest_names
    if reference() is not columns:
        names = columns.tolist()
        _latest_names = weakref.ref(columns), names
    return names


def column_names(frame: Any) -> list[Hashable] | None:
    """The names in an in-memory frame or a dict of columns; None for anything else."""
    if is_a(frame, "polars", "DataFrame"):
        return list(frame.columns)
    if is_a(frame, "pandas", "DataFrame"):
        return list(_pandas_names(frame.columns))
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return list(frame.schema.names)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    is_dict = isinstance(frame, Mapping) and not hasattr(frame, "tocsr")  # a DOK matrix is one too
    return list(frame) if is_dict else None


def backend_of(value: Any) -> str | None:
    library = type(value).__module__.partition(".")[0]
    return library if library in ("pandas", "polars", "pyarrow") else None


def _places_by_text(present: list[Any]) -> dict[str, list[int]]:
    """Where each name is. pandas' name ("y", ""), which has unused levels, is also "y"."""
    places: dict[str, list[int]] = {}
    for j, name in enumerate(present):
        places.setdefault(str(name), []).append(j)
    for j, name in enumerate(present):
        if isinstance(name, tuple) and set(name[1:]) == {""}:
            places.setdefault(str(name[0]), [j])
    return places


def locate(present: list[Any], names: Iterable[Hashable], argument: str) -> list[int]:
    """Each name's place among those `present`. A name also matches one that prints as it.

    A name that several columns have must be given once for each, and takes them in order.
    """
    wanted = list(map(str, names))
    plain = {str(name): j for j, name in enumerate(present)}
    if len(plain) == len(present) and plain.keys() >= set(wanted):
        return [plain[name] for name in wanted]
    places = _places_by_text(present)
    for name, count in Counter(wanted).items():
        if len(places.get(name, ())) not in (1, count):
            problem = "are several columns" if name in places else "is no column"
            listed = ", ".join(map(repr, present[:20])) + ", ..." * (len(present) > 20)
            nearest = [] if name in places else get_close_matches(name, list(places), 1)
            hint = f". Did you mean {nearest[0]!r}?" if nearest else ""
            raise ValueError(f"{argument}: there {problem} named {name!r} among {listed}{hint}")
    return [places[name].pop(0) if len(places[name]) > 1 else places[name][0] for name in wanted]


def resolve(present: list[Any], names: Iterable[Hashable], argument: str) -> list[Any]:
    """Each name as it is among those `present`."""
    return [present[j] for j in locate(present, names, argument)]


def _columns_at(frame: Any, present: list[Any], places: list[int]) -> list[Any]:
    backend = backend_of(frame)
    if backend == "pyarrow":
        return [frame.column(j) for j in places]
    if is_a(frame, "pandas", "DataFrame") and not frame.columns.is_unique:
        return [frame.iloc[:, j] for j in places]
    return [frame[present[j]] for j in places]


def pick(frame: Any, names: Iterable[Hashable], argument: str) -> list[Any]:
    """The named columns of a frame."""
    present = column_names(frame) or []
    return _columns_at(frame, present, locate(present, names, argument))


def is_int128(series: Any) -> bool:
    """Whether a Polars series has integers that neither NumPy nor Arrow has a type for."""
    return str(series.dtype) in ("Int128", "UInt128")


def _narrowed(series: Any) -> Any:
    """Polars' 128-bit integers in 64 bits: exactly where they fit, else as floats."""
    import polars

    for dtype in (polars.Int64, polars.UInt64):
        narrow = series.cast(dtype, strict=False)
        if narrow.null_count() == series.null_count():
            return narrow
    return series.cast(polars.Float64)


def _from_pandas(series: Any, label: str) -> Source:
    if isinstance(series.dtype, np.dtype):
        boxed = series.dtype.kind == "O"
        return from_array(series.to_numpy(na_value=np.nan) if boxed else series.values, label)
    values = series.array
    if is_a(values, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return from_array(values._data, label, values._mask)  # every public route copies
    if is_a(values, "pandas.arrays", "ArrowExtensionArray"):
        return from_arrow(values.__arrow_array__(), label)
    if is_a(values, "pandas", "Categorical"):
        raise not_numeric(label, "categories")
    if is_a(values, "pandas.arrays", "DatetimeArray", "PeriodArray"):
        raise not_numeric(label, "times")
    return from_array(series.to_numpy(), label)


def column_label(label: str, name: Hashable) -> str:
    return f"{label}, column {name!r},"


def from_columns(
    frame: Any, names: Sequence[Hashable], values: Iterable[Any], label: str
) -> Source:
    """Describe some of a frame's columns as one matrix."""
    labels = [column_label(label, name) for name in names]
    columns = [as_source(value, each) for value, each in zip(values, labels, strict=True)]
    index = next((column.index for column in columns if column.index is not None), None)
    rows = columns[0].rows if columns else len(frame)
    for column, each in zip(columns, labels, strict=True):
        if not column.vector or column.rows != rows:
            raise ValueError(f"{each} must be a vector of {rows} rows, like the first column")
        if column.index is not None and not column.index.equals(index):
            raise ValueError(f"{each} has another index than the columns before it")
    pieces = [piece.at_column(j) for j, column in enumerate(columns) for piece in column.pieces]
    texts = tuple(map(str, names))
    return Source(rows, len(columns), False, pieces, columns, texts, index, backend_of(frame))


def _plain_polars_columns(frame: Any, names: list[Any]) -> Source | None:
    """Numeric columns in one chunk with no nulls, which NumPy can view sooner than Arrow."""
    arrays = []
    for name in names:
        series = frame.get_column(name)
        if (
            type(series.dtype).__name__ not in _NUMPY_TYPES
            or series.null_count()
            or series.n_chunks() > 1
        ):
            return None
        arrays.append(series.to_numpy())
    rows = len(frame)
    pieces = [contiguous_piece(a.dtype, address_of_array(a), rows, j) for j, a in enumerate(arrays)]
    return Source(rows, len(arrays), False, pieces, arrays) if rows else None


def _whole_frame(frame: Any, present: list[Any], places: list[int], label: str) -> Source | None:
    """Describe plain numeric columns together, where that beats one by one."""
    backend = backend_of(frame)
    if backend == "pandas" and getattr(frame, "_can_fast_transpose", False):  # one 2-D array
        start = places[0]
        stop = start + len(places)
        if places != list(range(start, stop)):
            return None
        if (values := frame.to_numpy()).dtype.kind not in "fiub":
            return None
        return replace(from_array(values[:, start:stop], label), index=frame.index)
    if backend == "polars":
        return _plain_polars_columns(frame, [present[j] for j in places])
    if backend != "pyarrow" or not 4 <= len(set(places)) == len(places):
        return None
    return from_arrow_frame(frame if places == list(range(len(present))) else frame.select(places))


def from_frame(frame: Any, names: Iterable[Hashable] | None, label: str) -> Source:
    """Describe the named columns of a frame, or all of them."""
    present = column_names(frame) or []
    places = list(range(len(present))) if names is None else locate(present, names, label)
    wanted = [present[j] for j in places]
    if wanted and (source := _whole_frame(frame, present, places, label)):
        source.names = tuple(map(str, wanted))
        source.backend = backend_of(frame)
        return source
    if backend_of(frame) == "pyarrow":  # only its field tells of a type that is not registered
        for j in places:
            require_plain_type(frame.field(j), column_label(label, present[j]))
    if names is None and is_a(frame, "pandas", "DataFrame"):  # quicker than one by one
        return from_columns(frame, wanted, (series for _, series in frame.items()), label)
    return from_columns(frame, wanted, _columns_at(frame, present, places), label)


def _has_masked_rows(value: Any) -> bool:
    is_nested = isinstance(value, list | tuple) and len(value) > 0 and hasattr(value[0], "__len__")
    return is_nested and np.ma.MaskedArray in set(map(type, value))


def as_source(value: Any, label: str) -> Source:
    """Describe an array, list, series, frame or sparse matrix; `label` names it in errors."""
    if type(value) is np.ndarray and value.dtype.names is None:
        return from_array(value, label)
    if isinstance(value, Source):
        return value
    if is_a(value, "pandas", "Series"):
        source = _from_pandas(value, label)
        source.index = value.index
    elif is_a(value, "polars", "Series"):
        source = from_arrow(_narrowed(value) if is_int128(value) else value, label)
    elif is_a(value, "pyarrow", "Array", "ChunkedArray"):
        source = from_arrow(value, label)
    elif column_names(value) is not None:
        return from_frame(value, None, label)
    elif is_a(value, "scipy.sparse", "sparray", "spmatrix"):
        return from_sparse(value, label)
    elif is_a(value, "numpy.ma", "MaskedArray") or _has_masked_rows(value):
        masked = np.ma.asarray(value)
        return from_array(np.asarray(masked.data), label, np.asarray(masked.mask))
    else:
        return from_array(_as_array(value, label), label)
    name = getattr(value, "name", None)
    source.names = None if name in (None, "") else (str(name),)
    source.backend = backend_of(value)
    return source


def refuse_name(value: Any, label: str, takes_data: bool = False) -> None:
    """Raise for a column's name that stands where its values should."""
    if isinstance(value, str):
        other_way = ", or its frame as data=" * takes_data
        raise TypeError(
            f"{label} must hold numbers, not {value!r}. Pass the column itself, as in "
            f"frame[{value!r}]{other_way}"
        )


def refuse_lazy_frame(value: Any, label: str) -> None:
    """For a value that is no frame in memory."""
    if hasattr(type(value), "columns") or hasattr(type(value), "schema"):
        raise TypeError(
            f"{label} is a {type(value).__name__}, whose rows are not in memory here. Collect or "
            "compute it first; only ols, iv and grouped take such a frame, as data="
        )


def _as_array(value: Any, label: str) -> np.ndarray:
    if value is None:
        raise TypeError(f"{label} must hold numbers, not None")
    refuse_name(value, label, takes_data=label in ("X", "y", "weights"))
    refuse_lazy_frame(value, label)
    require_fixed_order(value, label)
    try:
        array = np.asarray(value)
        became_floats = array.dtype.kind == "f" and isinstance(value, list | tuple)
        rounded = became_floats and (np.abs(array) >= 2.0**53).any()
        return np.array(value, object) if rounded else array
    except ValueError as error:
        raise ValueError(f"{label} is not a rectangular array: {error}") from None


def is_names(value: Any, present: Iterable[Any] = ()) -> bool:
    """Whether an argument that came with `data=` lists several columns.

    A tuple does, unless it is itself one of the names `present`, as under a pandas MultiIndex.
    """
    if isinstance(value, tuple):
        return str(value) not in map(str, present)
    textual = isinstance(value, np.ndarray) and value.dtype.kind in "OUT"
    return textual or isinstance(value, list) or is_a(value, "pandas", "Index")


def names_columns(value: Any) -> bool:
    """Whether an argument that came with `data=` names columns, rather than holding values."""
    return is_names(value) or isinstance(value, str) or not hasattr(value, "__len__")


def named_source(data: Any, names: Any, label: str) -> Source:
    """Describe the column, or the list of columns, that an argument names in `data`."""
    if not names_columns(names):
        return as_source(names, label)
    several = is_names(names, column_names(data) or () if isinstance(names, tuple) else ())
    source = from_frame(data, names if several else [names], label)
    source.vector = not several
    return source
