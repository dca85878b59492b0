"""The distinct values of a column of any library, and which of them each row has."""

from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._inputs.frames.arrow_types import decoded
from fastols._inputs.frames.dask_graphs import require_fixed_order
from fastols._inputs.frames.names import is_a
from fastols._inputs.frames.sources import is_int128
from fastols._inputs.keys.codes import for_kernels, number_hashed, rank_tokens, recode
from fastols._inputs.keys.text import number_arrow_text


class Distinct(NamedTuple):
    """Row i has `values[codes[i]]`, or none if its code is -1. Values are unsorted, maybe NaN."""

    codes: np.ndarray  # of any integer type
    values: np.ndarray
    is_declared: bool = False  # whether the values are a dtype's, in its order and maybe unused
    is_sorted: bool = False  # whether the values are known to be sorted, and no row is null


def _is_null(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself
        return True


def null_flags(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "O":
        if set(map(type, values)) == {str}:
            return np.zeros(len(values), bool)
        return np.fromiter(map(_is_null, values), bool, len(values))
    return np.asarray(values != values)


class _Numbered(NamedTuple):
    codes: np.ndarray  # for each integer
    rows: np.ndarray  # for each code, a row that has it
    is_sorted: bool  # whether the codes rise with the integers


def _number(tokens: np.ndarray) -> _Numbered:
    tokens = for_kernels(tokens)
    lowest, ranks, rows = rank_tokens(tokens)
    if not len(ranks):
        return _Numbered(*number_hashed(read_only(tokens.astype(np.int64, copy=False))), False)
    if lowest == 0 and len(rows) == len(ranks):
        return _Numbered(tokens, rows, True)
    ranks = ranks if tokens.itemsize == 8 else ranks.astype(np.int32)
    return _Numbered(recode(tokens, ranks, lowest), rows, True)


def _boxed(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _in_array(array: np.ndarray) -> Distinct:
    if array.dtype.kind == "f" and array.itemsize <= 8:
        codes, rows, _ = _number((array + np.float64(0)).view(np.int64))  # -0.0 + 0.0 is 0.0
        return Distinct(codes, array[rows] + 0)
    if array.dtype.kind in "iubmM":
        codes, rows, is_sorted = _number(array)
        keeps_order = array.dtype.kind == "i"  # others may wrap around, or be NaT
        return Distinct(codes, array[rows], is_sorted=is_sorted and keeps_order)
    seen: dict[Any, int] = {}
    codes = np.fromiter((seen.setdefault(key, len(seen)) for key in array.tolist()), np.int64)
    return Distinct(codes, _boxed(seen))


def _in_masked(column: Any) -> Distinct:
    present = ~np.ma.getmaskarray(column)
    found = _in_array(np.asarray(column.data)[present])
    codes = np.full(len(column), -1)
    codes[present] = found.codes
    return Distinct(codes, found.values)


def _in_text(column: Any) -> Distinct:
    codes, texts = number_arrow_text(column)
    return Distinct(codes, _boxed(texts))


def _in_dictionary(column: Any) -> Distinct:
    import pyarrow

    chunks = column.chunks if isinstance(column, pyarrow.ChunkedArray) else [column]
    found = _in_arrow(pyarrow.chunked_array([c.dictionary for c in chunks], column.type.value_type))
    codes = [np.empty(0, np.int32)]
    start = 0
    for chunk in chunks:
        stop = start + len(chunk.dictionary)
        indices = chunk.indices.cast("int64").fill_null(-1) if chunk.null_count else chunk.indices
        lookup = np.append(-1, found.codes[start:stop]).astype(np.int32)
        codes.append(recode(np.asarray(indices), lookup, -1))
        start = stop
    return Distinct(codes[1] if len(chunks) == 1 else np.concatenate(codes), found.values, True)


def _in_arrow(column: Any) -> Distinct:
    import pyarrow.compute

    if pyarrow.types.is_dictionary(column.type):
        return _in_dictionary(column)
    if (
        column.type in (pyarrow.string(), pyarrow.large_string())
        or str(column.type) == "string_view"
    ):
        return _in_text(column)
    plain = decoded(column)
    if plain.null_count == len(plain):
        return Distinct(np.full(len(plain), -1), np.empty(0, object))
    unique = plain.unique().drop_null()
    codes = np.asarray(pyarrow.compute.index_in(plain, unique).fill_null(-1), np.int64)
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return Distinct(codes, _boxed([UUID(bytes=key) for key in unique.to_pylist()]))
    return Distinct(codes, np.asarray(unique))


def _in_pandas(column: Any) -> Distinct:
    array = getattr(column, "array", column)
    if is_a(array, "pandas", "Categorical"):
        return Distinct(array.codes, np.asarray(array.categories), True)
    if is_a(array, "pandas.arrays", "ArrowExtensionArray") and column.dtype.kind not in "mM":
        return _in_arrow(array.__arrow_array__())
    codes, values = column.factorize()
    return Distinct(codes, np.asarray(values))


def _in_polars(column: Any) -> Distinct:
    import polars

    if column.dtype == polars.Object:
        return _in_array(_boxed(column.to_list()))
    if column.dtype.is_float():
        return _in_array(column.to_numpy())
    if column.dtype == polars.String:
        return _in_text(column)
    tokens = column.to_physical()
    if column.dtype == polars.Enum:
        codes = (
            tokens.cast(polars.Int32).fill_null(-1) if tokens.has_nulls() else tokens
        ).to_numpy()
        return Distinct(codes, _boxed(column.dtype.categories.to_list()), True)
    if column.dtype == polars.Categorical and tokens.has_nulls():
        tokens = tokens.cast(polars.Int64).fill_null(-1)
    if tokens.has_nulls() or not tokens.dtype.is_integer() or is_int128(tokens):
        tokens = tokens.rank("dense").fill_null(0)
    codes, rows, _ = _number(tokens.to_numpy())
    values = column.gather(rows)
    if values.has_nulls():
        present = values.is_not_null().to_numpy()
        codes = np.where(present, np.cumsum(present) - 1, -1)[codes]
        values = values.drop_nulls()
    if values.dtype == polars.Time:  # Python's times would lose the nanoseconds
        is_fine = (values.to_physical() % 1000).cast(bool).any()
        values = values.cast(polars.Duration("ns")) if is_fine else values
    return Distinct(codes, _boxed(values.to_list()) if is_int128(values) else values.to_numpy())


def distinct(column: Any, label: str) -> Distinct:
    """Number a column's values."""
    if type(column) is np.ndarray and column.ndim == 1:
        return _in_array(column)
    if is_a(column, "pandas", "Series", "Index") or is_a(
        column, "pandas.api.extensions", "ExtensionArray"
    ):
        if not isinstance(column.dtype, np.dtype) or column.dtype.kind == "O":
            return _in_pandas(column)
    elif is_a(column, "polars", "Series"):
        return _in_polars(column)
    elif is_a(column, "pyarrow", "Array", "ChunkedArray"):
        return _in_arrow(column)
    elif isinstance(column, list | tuple) and not all(
        type(key) is int and abs(key) < 2**63 for key in column
    ):
        return _in_array(_boxed([None if key is np.ma.masked else key for key in column]))
    require_fixed_order(column, label)
    array = np.asarray(column)
    if array.ndim != 1:
        raise ValueError(f"{label} must be columns of keys, but one has the shape {array.shape}")
    return _in_masked(column) if is_a(column, "numpy.ma", "MaskedArray") else _in_array(array)
