"""Telling what kind of object an argument is, and describing it as a `Source`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.tables.arrays import Source, from_array, not_numeric
from fastols._inputs.frames.arrow import from_arrow
from fastols._inputs.frames.arrow_types import require_plain_type
from fastols._inputs.frames.dask_graphs import require_fixed_order
from fastols._inputs.frames.names import (
    backend_of,
    column_names,
    columns_at,
    is_a,
    lists_names,
    locate,
    names_columns,
    own_name,
)
from fastols._inputs.frames.plain_frames import plain_source, polars_view
from fastols._inputs.frames.sparse_matrices import from_sparse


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
        # These two are private, but every public route copies a column that has a null.
        return from_array(values._data, label, values._mask)
    if is_a(values, "pandas.arrays", "ArrowExtensionArray"):
        return from_arrow(values.__arrow_array__(), label)
    if is_a(values, "pandas", "Categorical"):
        raise not_numeric(label, "categories")
    if is_a(values, "pandas.arrays", "DatetimeArray", "PeriodArray"):
        raise not_numeric(label, "times")
    return from_array(series.to_numpy(), label)


def _from_polars(series: Any, label: str) -> Source:
    if (array := polars_view(series)) is not None:
        return from_array(array, label)
    return from_arrow(_narrowed(series) if is_int128(series) else series, label)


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


def from_frame(frame: Any, names: Iterable[Hashable] | None, label: str) -> Source:
    """Describe the named columns of a frame, or all of them."""
    present = column_names(frame) or []
    places = list(range(len(present))) if names is None else locate(present, names, label)
    wanted = [present[j] for j in places]
    if source := plain_source(frame, places):
        source.names = tuple(map(str, wanted))
        source.backend = backend_of(frame)
        source.index = frame.index if source.backend == "pandas" else None
        return source
    if backend_of(frame) == "pyarrow":  # only its field tells of a type that is not registered
        for j in places:
            require_plain_type(frame.field(j), column_label(label, present[j]))
    return from_columns(frame, wanted, columns_at(frame, present, places), label)


def _has_masked_rows(value: Any) -> bool:
    is_nested = isinstance(value, list | tuple) and len(value) > 0 and hasattr(value[0], "__len__")
    return is_nested and np.ma.MaskedArray in set(map(type, value))


def as_source(value: Any, label: str) -> Source:
    """Describe an array, list, series, frame or sparse matrix; `label` names it in errors."""
    if type(value) is np.ndarray and value.dtype.names is None:
        return from_array(value, label)
    if isinstance(value, Source):
        return value
    if column_names(value) is not None:
        return from_frame(value, None, label)
    if is_a(value, "pandas", "Series"):
        source = _from_pandas(value, label)
        source.index = value.index
    elif is_a(value, "polars", "Series"):
        source = _from_polars(value, label)
    elif is_a(value, "pyarrow", "Array", "ChunkedArray"):
        source = from_arrow(value, label)
    elif is_a(value, "scipy.sparse", "sparray", "spmatrix"):
        return from_sparse(value, label)
    elif is_a(value, "numpy.ma", "MaskedArray") or _has_masked_rows(value):
        masked = np.ma.asarray(value)
        return from_array(np.asarray(masked.data), label, np.asarray(masked.mask))
    else:
        return from_array(_as_array(value, label), label)
    name = own_name(value)
    source.names = (name,) if name else None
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
    """Raise if a value that is not an in-memory frame still has columns or a schema."""
    if hasattr(type(value), "columns") or hasattr(type(value), "schema"):
        raise TypeError(
            f"{label} is a {type(value).__name__}, whose rows are not in memory here. Collect or "
            "compute it first. To fit it as a stream, pass it to ols, iv or grouped as data="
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
        rounded = became_floats and (np.abs(array) >= LARGEST_EXACT).any()
        return np.array(value, object) if rounded else array
    except ValueError as error:
        raise ValueError(f"{label} is not a rectangular array: {error}") from None


def named_source(data: Any, names: Any, label: str) -> Source:
    """Describe the column, or the list of columns, that an argument names in `data`."""
    if not names_columns(names):
        return as_source(names, label)
    several = lists_names(names, column_names(data) or () if isinstance(names, tuple) else ())
    source = from_frame(data, names if several else [names], label)
    source.vector = not several
    return source
