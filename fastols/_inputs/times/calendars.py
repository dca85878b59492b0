"""Going back by months and days, on the clocks of a time zone.

The rules are those of Polars, except that going back months from a month's last day gives the
earlier month's last day.
"""

from typing import Any

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._inputs.times.durations import Duration, units_in_day
from fastols._inputs.times.sorted_times import EARLIEST, go_back
from fastols._inputs.times.times import Times

_LARGEST = 2**63 - 1
_MOST_STEPS = 2**56  # months or days; more would overflow a count of days


def _on_clock(values: np.ndarray, times: Times, months: int, days: int) -> np.ndarray:
    earlier = np.empty_like(values)
    per_day = min(units_in_day(times), _LARGEST)
    go_back(read_only(values), per_day, min(months, _MOST_STEPS), min(days, _MOST_STEPS), earlier)
    return earlier


def _pandas_times(values: np.ndarray, times: Times) -> Any:
    import pandas

    return pandas.DatetimeIndex(values.view(f"M8[{times.unit}]"))


def _offsets(instants: np.ndarray, times: Times) -> np.ndarray:
    """How far the zone's clocks are ahead of UTC."""
    local = _pandas_times(instants, times).tz_localize("UTC").tz_convert(times.zone)
    return np.asarray(local.tz_localize(None)).view(np.int64) - instants


def _in_zone(instants: np.ndarray, times: Times, months: int, days: int) -> np.ndarray:
    """Go back by months and days on the clocks of a time zone.

    A time that the clocks repeat or skip goes to the side of the change with the like offset.
    From summer time, a skipped 02:30 becomes 03:30; from winter time, 01:30.
    """
    offsets = _offsets(instants, times)
    clock = _on_clock(instants + offsets, times, months, days)
    day = units_in_day(times)
    oldest = max(int(instants.min()) - 2 * day, EARLIEST + 2 * day)
    in_range = clock > oldest  # what is older is before every row anyway
    local = _pandas_times(np.where(in_range, clock, EARLIEST), times)
    local = local.tz_localize(times.zone, ambiguous="NaT", nonexistent="NaT")
    earlier = np.asarray(local.tz_convert(None)).view(np.int64).copy()
    (unclear,) = np.nonzero(in_range & (earlier == EARLIEST))
    before = _offsets(clock[unclear] - day, times)
    after = _offsets(clock[unclear] + day, times)
    own = offsets[unclear]
    is_like_before = abs(before - own) <= abs(after - own)
    is_repeated = after < before
    earlier[unclear] = clock[unclear] - np.where(is_like_before == is_repeated, before, after)
    return earlier


def back_by_calendar(values: np.ndarray, times: Times, duration: Duration) -> np.ndarray:
    """Subtract a duration's months and days from `values`, in the unit and zone of `times`."""
    if times.zone is None:
        return _on_clock(values, times, duration.months, duration.days)
    return _in_zone(values, times, duration.months, duration.days)
