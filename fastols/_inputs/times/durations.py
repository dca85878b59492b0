"""A `window` or a `half_life`, measured in the units of the times that it goes with."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.frames.names import is_a
from fastols._inputs.times.time_columns import as_numpy_duration, is_number_type
from fastols._inputs.times.times import Times

# In NumPy's units.
_SECONDS = {"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60)}
_SECONDS |= {
    unit: Fraction(1, 1000**power)
    for power, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}
_MONTHS = {"M": 1, "Y": 12}

# In Polars' units.
_TEXT_MONTHS = {"mo": 1, "q": 3, "y": 12}
_TEXT_DAYS = {"d": 1, "D": 1, "w": 7}
_TEXT_FIXED = ("ns", "us", "ms", "s", "m", "h")
_PART = re.compile(r"([0-9]+)([a-zA-Z]+)")


class Duration(NamedTuple):
    """Months, then days of the calendar, then a fixed length in the times' units."""

    months: int = 0
    days: int = 0
    fixed: Fraction = Fraction(0)

    def without_days(self, times: Times) -> "Duration":
        """The duration with its days moved into the fixed length, at 24 hours each."""
        if not self.days:
            return self
        fixed = self.fixed + self.days * units_in_day(times)
        return Duration(self.months, fixed=fixed)


def units_in_day(times: Times) -> int:
    return int(_SECONDS["D"] / _SECONDS[times.unit])


def _not_positive(value: Any, label: str) -> ValueError:
    return ValueError(f"{label} must be positive and finite, not {value!r}")


def _from_text(text: str, label: str, unit: Fraction) -> Duration:
    if text.startswith("-"):
        raise _not_positive(text, label)
    parts = [(int(count), name) for count, name in _PART.findall(text)]
    known = {*_TEXT_MONTHS, *_TEXT_DAYS, *_TEXT_FIXED}
    if not parts or _PART.sub("", text.removeprefix("+")) or any(n not in known for _, n in parts):
        raise ValueError(
            f'{label}={text!r} is not a duration. Write whole numbers with units, as in "3mo" or '
            '"1h30m". The units are ns, us, ms, s, m (minutes), h, d, w, mo, q and y'
        )
    seconds = sum(count * _SECONDS[name] for count, name in parts if name in _TEXT_FIXED)
    return Duration(
        months=sum(count * _TEXT_MONTHS.get(name, 0) for count, name in parts),
        days=sum(count * _TEXT_DAYS.get(name, 0) for count, name in parts),
        fixed=seconds / unit,
    )


def _from_timedelta(value: Any, label: str, unit: Fraction) -> Duration:
    """Read a timedelta. Only Python's has calendar days, as in its own arithmetic and in Polars."""
    if isinstance(value, timedelta) and not is_a(value, "pandas", "Timedelta"):
        if value.days < 0:
            raise _not_positive(value, label)
        seconds = value.seconds + value.microseconds * _SECONDS["us"]
        return Duration(days=value.days, fixed=seconds / unit)
    if is_a(value, "pyarrow", "DurationScalar"):
        value = np.timedelta64(value.value, value.type.unit)
    own = as_numpy_duration(value)
    name, multiple = np.datetime_data(own.dtype)
    count = int(own.astype(np.int64)) * multiple
    if count <= 0:
        raise _not_positive(value, label)
    if name == "generic":
        raise ValueError(f"{label}={value!r} has no unit")
    if name in _MONTHS:
        return Duration(months=count * _MONTHS[name])
    return Duration(fixed=count * _SECONDS[name] / unit)


def is_duration(value: Any) -> bool:
    is_plain = isinstance(value, str | timedelta | np.timedelta64)
    return is_plain or is_a(value, "pyarrow", "DurationScalar")


def positive_number(value: Any, label: str, meaning: str) -> Fraction:
    """A positive, finite number as a fraction. `meaning` ends the error "must be a number ..."."""
    if not is_number_type(type(value)):
        raise TypeError(f"{label} must be a number {meaning}, not {value!r}")
    if value != value or not 0 < value < math.inf:
        raise _not_positive(value, label)
    return Fraction(*(int(value) if isinstance(value, np.integer) else value).as_integer_ratio())


def read_duration(value: Any, label: str, times: Times) -> Duration:
    if times.kind == "numbers":
        if isinstance(value, str) and re.fullmatch("[0-9]+i", value):  # as Polars writes a number
            value = int(value[:-1])
        return Duration(fixed=positive_number(value, label, "in the units of a numeric on"))
    if not is_duration(value):
        raise TypeError(
            f'on holds {times.kind}, so {label} must be a timedelta or a duration such as "30d", '
            f"not {value!r}"
        )
    read = _from_text if isinstance(value, str) else _from_timedelta
    duration = read(value, label, _SECONDS[times.unit])
    if not any(duration):
        raise _not_positive(value, label)
    if duration.months and times.kind == "durations":
        raise ValueError(f"on holds durations, which have no months, but {label} is {value!r}")
    return duration


def read_half_life(value: Any, times: Times | None) -> Fraction:
    """The half-life in the units of the times, or in rows if there are none."""
    if times is None:
        return positive_number(value, "half_life", "of rows, unless on= gives their times")
    duration = read_duration(value, "half_life", times)
    if duration.months:
        raise ValueError(
            f"half_life must have a fixed length, and the months of {value!r} have none. Give it "
            'in days, as in "90d"'
        )
    return duration.without_days(times).fixed
