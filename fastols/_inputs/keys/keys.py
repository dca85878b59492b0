"""Group and cluster keys of any type, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastols._core.tables.bad_values import missing_value
from fastols._core.tables.table import Table, check_indexes
from fastols._inputs.frames.names import (
    column_names,
    is_a,
    lists_names,
    locate,
    names_columns,
    own_name,
    pick,
)
from fastols._inputs.keys.codes import for_kernels, present_codes, recode
from fastols._inputs.keys.distinct import Distinct, distinct, null_flags
from fastols._inputs.keys.key_sets import (
    KeySet,
    as_scalars,
    is_mixed,
    require_one_spelling,
)
from fastols._inputs.keys.key_types import KeyType
from fastols._inputs.keys.unlike_keys import refuse_rounded_integers
from fastols._threads import map_on_threads


@dataclass(slots=True)
class Keys:
    """Row i has the key `values[codes[i]]`, or none if its code is -1. The values are sorted."""

    codes: np.ndarray
    values: np.ndarray
    has_nulls: bool = False
    types: tuple[KeyType, ...] = (KeyType(),)  # of each column

    @property
    def as_set(self) -> KeySet:
        return KeySet(self.values, types=self.types, by_equality=True)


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


def holds_keys(value: Any) -> bool:
    """Whether an item of a list of keys is a column, and not a name or several."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | tuple)


def key_columns(keys: Any, data: Any, label: str) -> tuple[list[Any], list[str | None]]:
    """Split an argument into its columns, and their names."""
    if data is not None and isinstance(keys, list | tuple) and any(map(holds_keys, keys)):
        each = [key_columns([key], None if holds_keys(key) else data, label) for key in keys]
        return [c for columns, _ in each for c in columns], [n for _, names in each for n in names]
    if data is not None and names_columns(keys):
        names = list(keys) if lists_names(keys, key_names(data)) else [keys]
        return _named_keys(data, names, label), list(map(str, names))
    if (present := column_names(keys)) is not None:
        return pick(keys, present, label), list(map(str, present))
    if is_a(keys, "pandas", "MultiIndex"):
        keys = [keys.get_level_values(level) for level in range(keys.nlevels)]
    if isinstance(keys, str) or not hasattr(keys, "__len__"):
        raise TypeError(
            f"{label} must hold a key for each row, or name columns of the frame in data="
        )
    columns = [keys]
    if isinstance(keys, np.ndarray) and keys.ndim == 2:
        columns = list(keys.T)
    elif isinstance(keys, list | tuple) and keys and hasattr(keys[0], "__len__"):
        columns = columns if isinstance(keys[0], str | bytes | tuple) else list(keys)
    return columns, list(map(own_name, columns))


def _sorted_order(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "O":
        return np.argsort(values, kind="stable")
    try:
        return np.array(sorted(range(len(values)), key=values.tolist().__getitem__), np.int64)
    except TypeError:  # keys of several types sort by type first
        by_type = [(type(value).__name__, str(value)) for value in values]
        return np.array(sorted(range(len(values)), key=by_type.__getitem__))


def _refuse_nested(column: Any, label: str) -> None:
    kind = getattr(column, "type", getattr(column, "dtype", ""))
    nested = "list", "large_list", "fixed_size_list", "array", "struct"
    if not isinstance(kind, np.dtype) and str(kind).lower().startswith(nested):
        raise TypeError(f"{label} holds nested values; pass each part as a column of its own")


def _first_equals(values: np.ndarray, is_key: np.ndarray) -> np.ndarray:
    """For each value, the place of the first that is the same key, as a date and its midnight are.

    A null has -1.
    """
    (places,) = np.nonzero(is_key)
    firsts = np.full(len(values), -1)
    keys = KeySet(values[places], by_equality=True)
    firsts[places] = places[keys.places_of(keys)]
    return firsts


def _as_keys(found: Distinct, label: str, in_order: bool) -> Keys:
    codes, values, is_declared, is_sorted = found
    dtype = np.int64 if in_order else np.int32
    if is_sorted:
        return Keys(for_kernels(codes.astype(dtype, copy=False)), values)
    is_key = ~null_flags(values)
    if is_declared:
        is_key &= present_codes(codes, len(values))
    if values.dtype.kind == "O" and is_mixed(values[is_key]):
        require_one_spelling(values[is_key], label)
        firsts = _first_equals(values, is_key)
        codes = recode(codes, np.append(-1, firsts), lowest=-1)
        is_key = firsts == np.arange(len(values))
    (present,) = np.nonzero(is_key)
    order = present[_sorted_order(values[present])] if in_order else present
    if len(order) == len(values) and (order[1:] > order[:-1]).all():
        codes = for_kernels(codes.astype(dtype, copy=False))
    else:
        ranks = np.full(len(values) + 1, -1, dtype)
        ranks[order + 1] = np.arange(len(order))
        codes = recode(codes, ranks, lowest=-1)
    return Keys(codes, values[order], bool(codes.min(initial=0) < 0))


def factorize(values: np.ndarray, label: str) -> Keys:
    """Number keys that have been read already."""
    return _as_keys(distinct(values, label), label, True)


def keys_in(column: Any, label: str, in_order: bool = True) -> Keys:
    """Number a column's keys. Unless `in_order`, the values are unsorted and the codes int32."""
    _refuse_nested(column, label)
    found = distinct(column, label)
    refuse_rounded_integers(found.values, label)
    key_type = KeyType.of(column, found.values, label)
    keys = _as_keys(found, label, in_order)
    keys.types = (key_type,)
    return keys


def crossed(columns: list[Keys]) -> Keys:
    """The combinations of several keys that occur. `values` has a row of their codes for each."""
    codes = columns[0].codes.astype(np.int64, copy=False)
    values = np.arange(len(columns[0].values))[:, None]
    for column in columns[1:]:
        size = max(len(column.values), 1)
        pairs = np.where((codes < 0) | (column.codes < 0), -1, codes * size + column.codes)
        both = factorize(pairs, "")
        absent = int(len(both.values) > 0 and both.values[0] < 0)
        codes = both.codes - absent
        found = both.values[absent:]
        values = np.column_stack([values[found // size], found % size])
    types = tuple(each for column in columns for each in column.types)
    return Keys(codes, values, any(column.has_nulls for column in columns), types)


def combined(columns: list[Keys]) -> Keys:
    """Several columns as one, whose keys are tuples."""
    if len(columns) == 1:
        return columns[0]
    both = crossed(columns)
    parts = [column.values[both.values[:, j]] for j, column in enumerate(columns)]
    tuples = zip(*map(as_scalars, parts), strict=True)
    return replace(both, values=np.fromiter(tuples, object, len(both.values)))


def check_keys(column: Any, keys: Keys, name: str | None, table: Table, label: str) -> None:
    """Raise unless the keys line up with the table's rows, or for a null that it does not drop."""
    if len(keys.codes) != table.rows:
        raise ValueError(f"X has {table.rows} rows, but {label} has {len(keys.codes)}")
    if is_a(column, "pandas", "Series"):
        check_indexes(table.index, column.index, label)
    if keys.has_nulls and not table.drops:
        raise missing_value(label, int(keys.codes.argmin()), f", column {name!r}" if name else "")


def read_keys(
    keys: Any, data: Any, table: Table, label: str
) -> tuple[list[Keys], list[str | None]]:
    """Number each column of keys."""
    columns, names = key_columns(keys, data, label)
    if not columns:
        raise ValueError(f"{label} names no columns")
    numbered = map_on_threads(partial(keys_in, label=label), columns, table.rows)
    for column, each, name in zip(columns, numbered, names, strict=True):
        check_keys(column, each, name, table, label)
    return numbered, names


def null_rows(columns: Sequence[Any]) -> np.ndarray | None:
    """Flags the rows that lack one of these keys or factors; None if there is none."""
    nulls = [column.codes < 0 for column in columns if column.has_nulls]
    return np.asarray(np.logical_or.reduce(nulls)) if nulls else None
