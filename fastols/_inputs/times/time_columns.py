"""A column of times or numbers of any library, as a NumPy array with nothing rounded."""

import numbers
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.frames.arrow_types import decoded
from fastols._inputs.frames.dask_graphs import require_fixed_order
from fastols._inputs.frames.names import is_a
from fastols._inputs.frames.sources import is_int128
from fastols._inputs.keys.distinct import null_flags


class TimeColumn(NamedTuple):
    """A column's non-null values, kept apart since NumPy would round integers to hold a NaN."""

    present: np.ndarray
    nulls: np.ndarray | None = None
    zone: Any = None


def wrong_type(content: str) -> TypeError:
    remedy = " Parse it first (to_datetime, str.to_date)." * (content == "text")
    return TypeError(f"on must hold dates, times, durations or numbers, not {content}.{remedy}")


def _from_arrow(column: Any) -> TimeColumn:
    column = decoded(column)
    nulls = np.asarray(column.is_null()) if column.null_count else None
    return TimeColumn(np.asarray(column.drop_null()), nulls, getattr(column.type, "tz", None))


def _from_polars(column: Any) -> TimeColumn:
    import polars

    nulls = column.is_null().to_numpy() if column.has_nulls() else None
    present = column.drop_nulls()
    if column.dtype == polars.Time:  # Python's times would lose the nanoseconds
        present = present.cast(polars.Duration("ns"))
    array = np.array(present.to_list(), object) if is_int128(column) else present.to_numpy()
    return TimeColumn(array, nulls, getattr(column.dtype, "time_zone", None))


def _from_pandas(column: Any) -> TimeColumn:
    array = getattr(column, "array", column)
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return _from_arrow(array.__arrow_array__())
    if is_a(array, "pandas.arrays", "PeriodArray"):
        array = array.to_timestamp()
    if zone := getattr(array, "tz", None):
        return TimeColumn(np.asarray(array.tz_convert(None)), None, zone)
    nulls = np.asarray(array.isna())
    return TimeColumn(np.asarray(array[~nulls]), nulls)


def read_column(column: Any) -> TimeColumn:
    if is_a(column, "polars", "Series"):
        return _from_polars(column)
    if is_a(column, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(column)
    if is_a(getattr(column, "dtype", None), "pandas.api.extensions", "ExtensionDtype"):
        return _from_pandas(column)
    if isinstance(column, list | tuple):
        return TimeColumn(np.fromiter(column, object, len(column)))
    require_fixed_order(column, "on")
    array = np.asarray(column)
    if array.ndim != 1:
        raise ValueError(f"on must be one column, but it has the shape {array.shape}")
    if is_a(column, "numpy.ma", "MaskedArray"):
        nulls = np.ma.getmaskarray(column)
        return TimeColumn(array[~nulls], nulls)
    return TimeColumn(array)


def _instant(moment: Any) -> np.datetime64:
    if is_a(moment, "pandas", "Timestamp"):
        return moment.to_datetime64()  # with its nanoseconds
    if isinstance(moment, datetime) and (offset := moment.utcoffset()) is not None:
        return np.datetime64(moment.replace(tzinfo=None)) - np.timedelta64(offset)
    return np.datetime64(moment)


def _zone_of(moments: list[Any]) -> Any:
    """The time zone that the moments share, or UTC if they have several."""
    zones = [getattr(moment, "tzinfo", None) for moment in moments]
    names = set(map(str, zones))
    if len(names) > 1 and None in zones:
        raise TypeError("on has times with a time zone and times without one")
    return zones[0] if len(names) == 1 else UTC


def as_numpy_duration(value: Any) -> np.timedelta64:
    """A duration as `np.timedelta64`, keeping the nanoseconds of a pandas one."""
    return np.timedelta64(value.to_timedelta64() if is_a(value, "pandas", "Timedelta") else value)


def is_number_type(kind: type) -> bool:
    """Whether a type holds real numbers, unlike bool and timedelta64, which pass for integers."""
    return issubclass(kind, numbers.Real | Decimal) and not issubclass(kind, bool | np.timedelta64)


def _as_numbers(items: list[Any]) -> np.ndarray:
    """Numbers as an array. Integers stay exact if one dtype fits all; NumPy floats keep theirs."""
    if items and all(isinstance(item, np.floating) for item in items):
        return np.array(items)
    if all(isinstance(item, numbers.Integral) for item in items):
        whole = list(map(int, items))
        for dtype in (np.int64, np.uint64):
            limits = np.iinfo(dtype)
            if limits.min <= min(whole, default=0) and max(whole, default=0) <= limits.max:
                return np.array(whole, dtype)
    return np.array(items, np.float64)


def unboxed(objects: np.ndarray) -> TimeColumn:
    """Convert an array of Python objects to NumPy times, durations or numbers."""
    nulls = null_flags(objects)
    items = objects[~nulls].tolist()
    types = set(map(type, items))
    if types and all(issubclass(each, date | np.datetime64) for each in types):
        return TimeColumn(np.array(list(map(_instant, items))), nulls, _zone_of(items))
    if types and all(issubclass(each, timedelta | np.timedelta64) for each in types):
        return TimeColumn(np.array(list(map(as_numpy_duration, items))), nulls)
    if types == {time}:  # of day, which are durations since midnight
        moments = np.array([_instant(datetime.combine(date.min, item)) for item in items])
        return TimeColumn(moments - np.datetime64(date.min), nulls)
    if all(map(is_number_type, types)):
        return TimeColumn(_as_numbers(items), nulls)
    names = " and ".join(sorted(each.__name__ for each in types))
    raise wrong_type("text" if names == "str" else names)
