"""What a column of keys or levels loses when its values become a NumPy array."""

from collections.abc import Sequence
from datetime import date
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.frames.names import backend_of


class KeyType(NamedTuple):
    own: Any = None  # the Polars or Arrow dtype, with its zone, categories or precision
    has_zone: bool | None = None  # None unless the keys are times of a type that can have a zone

    @classmethod
    def of(cls, column: Any, values: np.ndarray, label: str) -> "KeyType":
        """The type of a column that has these distinct values."""
        backend = backend_of(column)
        own = column.dtype if backend == "polars" else column.type if backend == "pyarrow" else None
        return cls(own, _has_zone(column, values, label))

    def joined(self, other: "KeyType", label: str = "a column of keys") -> "KeyType":
        """The type of two sets of keys together. Raises if only one of them has a time zone."""
        if {self.has_zone, other.has_zone} == {True, False}:
            raise TypeError(
                f"{label} has times with a time zone and times without one. Give a zone to all "
                "the fitted and new rows, or to none"
            )
        has_zone = other.has_zone if self.has_zone is None else self.has_zone
        return KeyType(self.own if self.own == other.own else None, has_zone)


def joined_types(first: Sequence[KeyType], second: Sequence[KeyType]) -> tuple[KeyType, ...]:
    return tuple(map(KeyType.joined, first, second))


def _has_zone(column: Any, values: np.ndarray, label: str) -> bool | None:
    """Whether a column's times have a zone; None for non-times, and for NumPy's, which cannot."""
    if values.dtype.kind == "M" and not np.isnat(values).all():
        if isinstance(column, np.ndarray):
            return None
        kind = getattr(column, "dtype", getattr(column, "type", None))
        kind = getattr(kind, "pyarrow_dtype", kind)
        kind = getattr(kind, "value_type", kind)  # of a dictionary
        return bool(getattr(kind, "time_zone", None) or getattr(kind, "tz", None))
    if values.dtype.kind != "O" or not any(issubclass(t, date) for t in set(map(type, values))):
        return None
    times = (value for value in values if isinstance(value, date) and value == value)  # not NaT
    types = {KeyType(has_zone=getattr(time, "tzinfo", None) is not None) for time in times}
    return reduce(lambda first, second: first.joined(second, label), types, KeyType()).has_zone
