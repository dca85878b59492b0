"""The `on` of a rolling fit: dates, times, durations or numbers, as int64 or float64."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._core.tables.bad_values import missing_value
from fastols._core.tables.table import Table, check_indexes
from fastols._errors import BadValueError
from fastols._inputs.frames.names import column_names, is_a, lists_names, names_columns, own_name
from fastols._inputs.keys.keys import key_columns, key_names
from fastols._inputs.times.sorted_times import EARLIEST
from fastols._inputs.times.time_columns import TimeColumn, read_column, unboxed, wrong_type


@dataclass(frozen=True)
class Times:
    """A time for each row. It may share the caller's memory."""

    values: np.ndarray  # int64 or float64; anything where there is a null
    kind: Literal["times", "durations", "numbers"]
    unit: str = ""  # NumPy's time unit, or "" for numbers
    nulls: np.ndarray | None = None  # flags the rows, if there are any
    zone: Any = None  # of aware times, whose values are in UTC
    name: str | None = None
    index: Any = None  # the pandas index, if they came as a series
    epsilon: float = 0.0  # of the type that floats came in; 0 for whole numbers, which are exact

    def require_rows_of(self, table: Table) -> None:
        if len(self.values) != table.rows:
            raise ValueError(f"X has {table.rows} rows, but on has {len(self.values)}")
        if self.index is not None:
            check_indexes(table.index, self.index, "on")
        if self.nulls is not None and not table.drops:
            column = f", column {self.name!r}" if self.name else ""
            raise missing_value("on", int(self.nulls.argmax()), column)


def _with_nulls(times: Times, nulls: np.ndarray | None) -> Times:
    """Put back the rows that were left out."""
    if nulls is None or not nulls.any():
        return times
    values = np.zeros(len(nulls), times.values.dtype)
    values[~nulls] = times.values
    flags = nulls.copy()
    if times.nulls is not None:
        flags[~nulls] = times.nulls
    return replace(times, values=values, nulls=flags)


def _of_numbers(array: np.ndarray) -> Times:
    if array.dtype.kind == "f":
        values = array.astype(np.float64, copy=False)
        is_null = None if np.isfinite(values).all() else np.isnan(values)
        has_fractions = (np.floor(values) < values).any()
        narrowest = min(array.dtype, values.dtype)
        epsilon = float(np.finfo(narrowest).eps) if has_fractions else 0.0
        return Times(values, "numbers", nulls=is_null, epsilon=epsilon)
    if array.dtype.kind == "u":  # a shift changes no distance
        array = (array.astype(np.uint64) ^ np.uint64(2**63)).view(np.int64)
    return Times(array.astype(np.int64, copy=False), "numbers")


def _of_clock(array: np.ndarray) -> Times:
    letter = array.dtype.kind
    unit, _ = np.datetime_data(array.dtype)
    if letter == "m" and unit in ("Y", "M", "generic"):
        raise wrong_type(f"{array.dtype}, which has no fixed length")
    unit = "D" if unit in ("Y", "M", "W", "generic") else unit
    values = array.astype(f"{letter}8[{unit}]", copy=False).view(np.int64)
    nulls = values == EARLIEST if values.min(initial=0) == EARLIEST else None
    return Times(values, "times" if letter == "M" else "durations", unit, nulls)


def _times_in(column: TimeColumn) -> Times:
    array = column.present
    kind = array.dtype.kind
    if kind == "O":
        times = _times_in(unboxed(array))
    elif kind in "Mm":
        times = replace(_of_clock(array), zone=column.zone)
    elif kind in "iuf":
        times = _of_numbers(array)
    else:
        raise wrong_type("text" if kind in "UST" else str(array.dtype))
    return _with_nulls(times, column.nulls)


def _column_and_name(on: Any, data: Any) -> tuple[Any, Any]:
    """The column that `on` holds or names, and its name. A list or index holds times, not names."""
    if isinstance(on, list) and len(on) == 1 and isinstance(on[0], str):
        on = on[0]
    if not names_columns(on) or lists_names(on, key_names(data)):
        return on, own_name(on)
    if column_names(data) is None:
        raise TypeError(
            f"on must hold a time for each row, not {on!r}. To name a column, pass a frame or a "
            "dict of columns as data="
        )
    (column,), (name,) = key_columns(on, data, "on")
    return column, name


def read_times(on: Any, data: Any) -> Times:
    """Read the times that `on` holds, or names as a column or pandas index level of `data`."""
    column, name = _column_and_name(on, data)
    times = _times_in(read_column(column))
    values = read_only(np.require(times.values, requirements=["C", "A"]))
    if values.dtype.kind == "f" and (is_infinite := np.isinf(values)).any():
        raise BadValueError("on has infinity", int(is_infinite.argmax()), "")
    index = column.index if is_a(column, "pandas", "Series") else None
    return replace(times, values=values, name=name, index=index)
