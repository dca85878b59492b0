"""Telling what kind of object an argument is. No frame library is imported to find out."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source, from_array, from_sparse, not_numeric, strided_piece
from fastols._inputs.arrow import from_arrow
from fastols._kernels.readers import ADDRESS, COLUMN, READER, ROW_BYTES, ROW_STEP, STOP


def is_a(value: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def column_names(frame: Any) -> list[Hashable] | None:
    """The names in an in-memory frame or a dict of columns; None for anything else."""
    if is_a(frame, "pandas", "DataFrame") or is_a(frame, "polars", "DataFrame"):
        return list(frame.columns)
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return list(frame.column_names)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        return list(frame.dtype.names)
    is_dict = isinstance(frame, Mapping) and not hasattr(frame, "tocsr")  # a DOK matrix is one too
    return list(frame) if is_dict else None


def backend_of(value: Any) -> str | None:
    library = type(value).__module__.partition(".")[0]
    return library if library in ("pandas", "polars", "pyarrow") else None


def pick(frame: Any, names: Iterable[Hashable], argument: str) -> list[Any]:
    """The named columns of a frame. A name also matches a column that prints as it."""
    present = column_names(frame) or []
    places: dict[str, list[int]] = {}
    for place, name in enumerate(present):
        places.setdefault(str(name), []).append(place)
    columns = []
    for name in names:
        found = places.get(str(name), [])
        if len(found) != 1:
            problem = "several columns" if found else "no column"
            listed = ", ".join(map(repr, present[:20])) + ", ..." * (len(present) > 20)
            raise ValueError(f"{argument}: there is {problem} named {name!r} among {listed}")
        columns.append(frame[present[found[0]]])
    return columns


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


def _interleaved(columns: list[Source]) -> bool:
    """Whether these are the adjacent columns of one row-major array, as in a frame around one."""
    first = columns[0].pieces[0]
    if len(columns) < 2 or first[ROW_BYTES] or any(len(c.pieces) > 1 for c in columns):
        return False
    array = columns[0].owner[0]
    return isinstance(array, np.ndarray) and all(
        (piece[READER], piece[ROW_STEP], piece[ADDRESS])
        == (first[READER], first[ROW_STEP], first[ADDRESS] + j * array.itemsize)
        for j, (piece,) in enumerate(column.pieces for column in columns)
    )


def from_columns(
    frame: Any, names: Sequence[Hashable], values: Iterable[Any], label: str
) -> Source:
    """Describe some of a frame's columns as one matrix."""
    labels = [f"{label}, column {name!r}," for name in names]
    columns = [as_source(value, each) for value, each in zip(values, labels, strict=True)]
    index = next((column.index for column in columns if column.index is not None), None)
    rows = columns[0].rows if columns else len(frame)
    for j, (column, each) in enumerate(zip(columns, labels, strict=True)):
        if not column.vector or column.rows != rows:
            raise ValueError(f"{each} must be a vector of {rows} rows, like the first column")
        if column.index is not None and not column.index.equals(index):
            raise ValueError(f"{each} has another index than the columns before it")
        for piece in column.pieces:
            piece[COLUMN] = j
    pieces = [piece for column in columns for piece in column.pieces]
    if columns and _interleaved(columns):
        dtype, first = columns[0].owner[0].dtype, pieces[0]
        steps = first[ROW_STEP], dtype.itemsize
        pieces = [strided_piece(dtype, first[ADDRESS], steps, first[STOP], len(columns))]
    texts = tuple(map(str, names))
    return Source(rows, len(columns), False, pieces, columns, texts, index, backend_of(frame))


def as_source(value: Any, label: str) -> Source:
    """Describe an array, list, series, frame or sparse matrix; `label` names it in errors."""
    if type(value) is np.ndarray and value.dtype.names is None:
        return from_array(value, label)
    if isinstance(value, Source):
        return value
    if is_a(value, "pandas", "Series"):
        source = _from_pandas(value, label)
        source.index = value.index
    elif is_a(value, "polars", "Series") or is_a(value, "pyarrow", "Array", "ChunkedArray"):
        source = from_arrow(value, label)
    elif (names := column_names(value)) is not None:
        if is_a(value, "pandas", "DataFrame"):
            return from_columns(value, names, (series for _, series in value.items()), label)
        return from_columns(value, names, pick(value, names, label), label)
    elif is_a(value, "scipy.sparse", "sparray", "spmatrix"):
        return from_sparse(value, label)
    elif is_a(value, "numpy.ma", "MaskedArray"):
        return from_array(np.asarray(value.data), label, np.asarray(value.mask))
    else:
        return from_array(_as_array(value, label), label)
    name = getattr(value, "name", None)
    source.names, source.backend = None if name in (None, "") else (str(name),), backend_of(value)
    return source


def _as_array(value: Any, label: str) -> np.ndarray:
    if value is None or isinstance(value, str):
        hint = " To name columns, pass their frame as data=." if value else ""
        raise TypeError(f"{label} must hold numbers, not {value!r}.{hint}")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{label} is not a rectangular array: {error}") from None


def is_names(value: Any) -> bool:
    """Whether an argument that came with `data=` lists several columns."""
    textual = isinstance(value, np.ndarray) and value.dtype.kind in "OUT"
    return textual or isinstance(value, list | tuple) or is_a(value, "pandas", "Index")


def names_columns(value: Any) -> bool:
    """Whether an argument that came with `data=` names columns, rather than holding values."""
    return is_names(value) or isinstance(value, str) or not hasattr(value, "__len__")


def named_source(data: Any, names: Any, label: str) -> Source:
    """Describe the column, or the list of columns, that an argument names in `data`."""
    if not names_columns(names):
        return as_source(names, label)
    listed = list(names) if is_names(names) else [names]
    source = from_columns(data, listed, pick(data, listed, label), label)
    source.vector = not is_names(names)
    return source
