"""Group and cluster keys of any type, as numbers."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from fastols._inputs.arrays import flag_piece, read_only
from fastols._inputs.sources import column_names, is_a, is_names, names_columns, pick
from fastols._inputs.table import Table, check_indexes, missing_value
from fastols._kernels.keys import number_dense, number_hashed


@dataclass(slots=True)
class Keys:
    """Row i has the key `values[codes[i]]`, or none if its code is -1. The values are sorted."""

    codes: np.ndarray
    values: np.ndarray
    has_nulls: bool = False


def key_columns(keys: Any, data: Any, label: str) -> tuple[list[Any], list[str | None]]:
    """Split an argument into its columns, and their names."""
    if data is not None and names_columns(keys):
        names = list(keys) if is_names(keys) else [keys]
        return pick(data, names, label), list(map(str, names))
    if (present := column_names(keys)) is not None:
        return pick(keys, present, label), list(map(str, present))
    if isinstance(keys, str) or not hasattr(keys, "__len__"):
        raise TypeError(f"{label} must hold a key for each row, or name columns of data=")
    columns = [keys]
    if isinstance(keys, np.ndarray) and keys.ndim == 2:
        columns = list(keys.T)
    elif isinstance(keys, list | tuple) and keys and hasattr(keys[0], "__len__"):
        columns = columns if isinstance(keys[0], str | bytes | tuple) else list(keys)
    names = [getattr(column, "name", None) for column in columns]
    return columns, [None if name in (None, "") else str(name) for name in names]


def _number(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tokens = read_only(np.require(tokens, np.int64, ["C", "A"]))
    lowest, highest = (int(tokens.min()), int(tokens.max())) if len(tokens) else (0, -1)
    if highest - lowest < 2 * len(tokens):
        return tuple(number_dense(tokens, lowest, highest - lowest + 1))
    return tuple(number_hashed(tokens))


def _is_null(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself
        return True


def _distinct_in_array(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kind = array.dtype.kind
    if kind in "iubmM" or (kind == "f" and array.itemsize <= 8):
        tokens = (
            (array + np.float64(0)).view(np.int64)
            if kind == "f"
            else array.astype(np.int64, copy=False)
        )
        codes, rows = _number(tokens)
        return codes, array[rows]
    seen: dict[Any, int] = {}
    codes = np.fromiter((seen.setdefault(key, len(seen)) for key in array.tolist()), np.int64)
    return codes, np.fromiter(seen, object, len(seen))


def _distinct(column: Any, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Codes and distinct values in any order. Frames number their own text, far faster."""
    if is_a(column, "pandas", "Series", "Index") or is_a(
        column, "pandas.api.extensions", "ExtensionArray"
    ):
        if not isinstance(column.dtype, np.dtype) or column.dtype.kind == "O":
            codes, values = column.factorize()
            return codes, np.asarray(values)
    elif is_a(column, "polars", "Series") and (column.has_nulls() or not column.dtype.is_numeric()):
        import polars

        text = column.dtype == polars.String
        tokens = (column.cast(polars.Categorical) if text else column).to_physical()
        if tokens.has_nulls() or not tokens.dtype.is_integer():
            tokens = tokens.rank("dense").fill_null(0)
        codes, rows = _number(tokens.to_numpy())
        values = column.gather(rows)
        present = values.is_not_null().to_numpy()
        renumbered = np.where(present, np.cumsum(present) - 1, -1)
        return renumbered[codes], values.drop_nulls().to_numpy()
    elif is_a(column, "pyarrow", "Array", "ChunkedArray"):
        import pyarrow.compute

        plain = column.cast(getattr(column.type, "value_type", column.type))
        values = plain.unique().drop_null()
        codes = pyarrow.compute.index_in(plain, values).fill_null(-1)
        return np.asarray(codes, np.int64), np.asarray(values)
    elif is_a(column, "numpy.ma", "MaskedArray"):
        codes, values = _distinct_in_array(np.asarray(column.data))
        return np.where(column.mask, -1, codes), values
    elif isinstance(column, list | tuple) and not all(
        type(key) is int and abs(key) < 2**63 for key in column
    ):
        return _distinct_in_array(np.fromiter(column, object, len(column)))
    array = np.asarray(column)
    if array.ndim != 1:
        raise ValueError(f"{label} must be columns of keys, but one has the shape {array.shape}")
    return _distinct_in_array(array)


def comparable(key: Any) -> Any:
    """A key in a form that hashes alike whichever library's type holds its dates."""
    if isinstance(key, tuple):
        return tuple(map(comparable, key))
    if isinstance(key, date | np.datetime64) and getattr(key, "tzinfo", None) is None:
        return f"\0{np.datetime64(getattr(key, 'asm8', key)).astype('M8[ns]')}"  # unlike any text
    return key


def factorize(column: Any, label: str) -> Keys:
    kind = str(getattr(column, "type", getattr(column, "dtype", ""))).lower()
    if kind.startswith(("list", "large_list", "fixed_size_list", "array", "struct")):
        raise TypeError(f"{label} holds nested values; pass each part as a column of its own")
    codes, values = _distinct(column, label)
    boxed = values.dtype.kind == "O"
    nulls = np.fromiter(map(_is_null, values), bool, len(values)) if boxed else values != values
    (present,) = np.nonzero(~nulls)
    try:
        order = present[np.argsort(values[present], kind="stable")]
    except TypeError:  # keys of several types sort by type first
        order = np.array(sorted(present, key=lambda g: (type(values[g]).__name__, str(values[g]))))
    if not np.array_equal(order, np.arange(len(values))):
        ranks = np.full(len(values) + 1, -1)
        ranks[order] = np.arange(len(order))
        codes = ranks[codes]
    return Keys(codes, values[order], bool(codes.min(initial=0) < 0))


def crossed(columns: list[Keys]) -> Keys:
    """The combinations of several keys that occur. `values` has a row of their codes for each."""
    codes, values = columns[0].codes, np.arange(len(columns[0].values))[:, None]
    for column in columns[1:]:
        size = max(len(column.values), 1)
        pairs = np.where((codes < 0) | (column.codes < 0), -1, codes * size + column.codes)
        both = factorize(pairs, "")
        absent = int(len(both.values) > 0 and both.values[0] < 0)
        codes, found = both.codes - absent, both.values[absent:]
        values = np.column_stack([values[found // size], found % size])
    return Keys(codes, values, any(column.has_nulls for column in columns))


def combined(columns: list[Keys]) -> Keys:
    """Several columns as one, whose keys are tuples."""
    if len(columns) == 1:
        return columns[0]
    both = crossed(columns)
    parts = [column.values[both.values[:, j]] for j, column in enumerate(columns)]
    plain = (part if part.dtype.kind in "mM" else part.tolist() for part in parts)
    return replace(both, values=np.fromiter(zip(*plain, strict=True), object, len(both.values)))


def read_keys(
    keys: Any, data: Any, table: Table, label: str
) -> tuple[list[Keys], list[str | None]]:
    """Number each column of keys. A null raises, unless the table drops missing rows."""
    columns, names = key_columns(keys, data, label)
    if not columns:
        raise ValueError(f"{label} names no columns")
    numbered = [factorize(column, label) for column in columns]
    for column, each, name in zip(columns, numbered, names, strict=True):
        if len(each.codes) != table.rows:
            raise ValueError(f"X has {table.rows} rows, but {label} has {len(each.codes)}")
        if is_a(column, "pandas", "Series"):
            check_indexes(table.index, column.index, label)
        if each.has_nulls and not table.drops:
            raise missing_value(
                label, int(each.codes.argmin()), f", column {name!r}" if name else ""
            )
    return numbered, names


def without_null_keys(table: Table, columns: list[Keys]) -> Table:
    """The table with y missing wherever a key is."""
    if not any(column.has_nulls for column in columns):
        return table
    assert table.y is not None
    mask = np.logical_or.reduce([column.codes < 0 for column in columns])
    pieces = [*table.y.pieces, flag_piece("mask", mask.ctypes.data, (1, 0), table.rows)]
    return Table(
        table.X, replace(table.y, pieces=pieces, owner=(table.y.owner, mask)), table.weights, True
    )
