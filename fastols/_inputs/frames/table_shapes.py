"""Other shapes in which users hold a table, as frames whose columns can be picked by name."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain
from typing import Any

from fastols._inputs.frames.names import is_a


def is_column(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, str | bytes)


def from_records(rows: Any) -> Any:
    """A list of dicts, one for each row, as a dict of columns. Anything else stays as it is."""
    is_list_of_dicts = isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping)
    if not is_list_of_dicts or all(map(is_column, rows[0].values())):  # dicts of columns: a stream
        return rows
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("a list of records must hold nothing but dicts, one for each row")
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def as_columns(frame: Any) -> Any:
    """A dict with each single value repeated for all its rows. Anything else stays as it is."""
    if not isinstance(frame, Mapping):
        return frame
    rows = next((len(each) for each in frame.values() if is_column(each)), 1)
    return {name: each if is_column(each) else [each] * rows for name, each in frame.items()}


def with_index_levels(frame: Any, names: Iterable[Hashable]) -> Any:
    """A pandas frame with the index levels among `names` added as columns; others unchanged."""
    if not is_a(frame, "pandas", "DataFrame") or not any(frame.index.names):
        return frame
    wanted = set(map(str, names)).difference(map(str, frame.columns))
    levels = [level for level in frame.index.names if level and str(level) in wanted]
    widened = frame.copy(deep=False) if levels else frame
    for level in levels:
        widened[level] = frame.index.get_level_values(level)
    return widened
