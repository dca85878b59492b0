"""Group and cluster keys of any type, as numbers."""

from dataclasses import dataclass, replace
from datetime import UTC, date
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source
from fastols._inputs.bad_values import missing_value
from fastols._inputs.codes import present_codes, recode
from fastols._inputs.distinct import distinct, null_flags
from fastols._inputs.sources import column_names, is_a, is_names, locate, names_columns, pick
from fastols._inputs.table import Table, check_indexes


@dataclass(slots=True)
class Keys:
    """Row i has the key `values[codes[i]]`, or none if its code is -1. The values are sorted."""

    codes: np.ndarray
    values: np.ndarray
    has_nulls: bool = False


def key_names(frame: Any) -> list[Any]:
    """What may name a key in a frame: its columns, and then the other levels of a pandas index."""
    columns = column_names(frame) or []
    levels = frame.index.names if is_a(frame, "pandas", "DataFrame") else []
    return columns + [name for name in levels if name is not None and name not in columns]


def _named_keys(frame: Any, names: list[Any], label: str) -> list[Any]:
    present = key_names(frame)
    width = len(column_names(frame) or [])
    return [
        pick(frame, [present[j]], label)[0]
        if j < width
        else frame.index.get_level_values(present[j]).to_series(frame.index)
        for j in locate(present, names, label)
    ]


def key_columns(keys: Any, data: Any, label: str) -> tuple[list[Any], list[str | None]]:
    """Split an argument into its columns, and their names."""
    if data is not None and names_columns(keys):
        names = list(keys) if is_names(keys, key_names(data)) else [keys]
        return _named_keys(data, names, label), list(map(str, names))
    if (present := column_names(keys)) is not None:
        return pick(keys, present, label), list(map(str, present))
    if isinstance(keys, str) or not hasattr(keys, "__len__"):
        raise TypeError(
            f"{label} must hold a key for each row, or name columns of a frame that is passed too"
        )
    columns = [keys]
    if isinstance(keys, np.ndarray) and keys.ndim == 2:
        columns = list(keys.T)
    elif isinstance(keys, list | tuple) and keys and hasattr(keys[0], "__len__"):
        columns = columns if isinstance(keys[0], str | bytes | tuple) else list(keys)
    names = [getattr(column, "name", None) for column in columns]
    return columns, [None if name in (None, "") else str(name) for name in names]


def comparable(key: Any) -> Any:
    """A key in a form that hashes alike whichever library's type holds its dates."""
    if isinstance(key, tuple):
        return tuple(map(comparable, key))
    if isinstance(key, date | np.datetime64):
        if getattr(key, "tzinfo", None) and not hasattr(key, "asm8"):  # pandas' is in UTC already
            key = key.astimezone(UTC).replace(tzinfo=None)  # type: ignore[union-attr]
        return f"\0{np.datetime64(getattr(key, 'asm8', key)).astype('M8[ns]')}"  # unlike any text
    return key


def factorize(column: Any, label: str) -> Keys:
    kind = str(getattr(column, "type", getattr(column, "dtype", ""))).lower()
    if kind.startswith(("list", "large_list", "fixed_size_list", "array", "struct")):
        raise TypeError(f"{label} holds nested values; pass each part as a column of its own")
    codes, values, is_declared = distinct(column, label)
    is_key = ~null_flags(values)
    (present,) = np.nonzero(is_key & present_codes(codes, len(values)) if is_declared else is_key)
    try:
        order = present[np.argsort(values[present], kind="stable")]
    except TypeError:  # keys of several types sort by type first
        order = np.array(sorted(present, key=lambda g: (type(values[g]).__name__, str(values[g]))))
    if codes.dtype != np.int64 or not np.array_equal(order, np.arange(len(values))):
        ranks = np.full(len(values) + 1, -1)
        ranks[order + 1] = np.arange(len(order))
        codes = recode(codes, ranks, lowest=-1)
    return Keys(codes, values[order], bool(codes.min(initial=0) < 0))


def crossed(columns: list[Keys]) -> Keys:
    """The combinations of several keys that occur. `values` has a row of their codes for each."""
    codes = columns[0].codes
    values = np.arange(len(columns[0].values))[:, None]
    for column in columns[1:]:
        size = max(len(column.values), 1)
        pairs = np.where((codes < 0) | (column.codes < 0), -1, codes * size + column.codes)
        both = factorize(pairs, "")
        absent = int(len(both.values) > 0 and both.values[0] < 0)
        codes = both.codes - absent
        found = both.values[absent:]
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


def null_rows(columns: list[Keys]) -> np.ndarray | None:
    """Flags the rows that lack a key; None if there is none."""
    nulls = [column.codes < 0 for column in columns if column.has_nulls]
    return np.asarray(np.logical_or.reduce(nulls)) if nulls else None


def without_null_keys(table: Table, columns: list[Keys]) -> Table:
    """The table with those rows missing."""
    if (rows := null_rows(columns)) is None:
        return table
    X = table.X or Source(table.rows, 0, False, [], None)
    return Table(replace(X, missing=rows), table.y, table.weights, True)
