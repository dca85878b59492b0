"""From sorted times to the rows of windows.

Series s is the rows `bounds[s]` to `bounds[s + 1]`. Times are int64 or float64.
"""

from typing import Any

import numpy as np

from fastols._jit.decorators import inlined, kernel, routine, tuned_kernel
from fastols._jit.simd import smaller

EARLIEST = -(2**63)  # it is NaT, so every time is later
_LOOK_AHEAD = 4  # rows are counted so many at a time, since a branch on each would be mispredicted
_MARCH_OF_YEAR_0 = -719_468  # in days since 1970
_DAYS_IN_400_YEARS = 146_097


@kernel
def is_in_order(times: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether the times never decrease within a series."""
    for series in range(len(bounds) - 1):
        for i in range(bounds[series] + 1, bounds[series + 1]):
            if times[i] < times[i - 1]:
                return False
    return True


@kernel
def find_stops(times: np.ndarray, bounds: np.ndarray, stops: np.ndarray) -> int:
    """Fill in where each run of equal times stops, and count the runs."""
    count = 0
    for series in range(len(bounds) - 1):
        end = bounds[series + 1]
        for stop in range(bounds[series] + 1, end + 1):
            stops[count] = stop
            count += stop == end or times[stop] != times[stop - 1]
    return count


@kernel
def number_rows(stops: np.ndarray, windows: np.ndarray) -> None:
    """Fill in the window that each row ends, where rows with equal times share one."""
    w = 0
    for i in range(len(windows)):
        windows[i] = w
        w += stops[w] == i + 1


@inlined
def _is_too_old(time: Any, origin: Any, span: np.uint64) -> bool:
    """`time <= origin - span`, with no overflow. For floats the span is 0."""
    is_far = not span or bool(np.uint64(origin) - np.uint64(time) >= span)
    return bool(time <= origin) & is_far


@tuned_kernel
def find_starts(
    times: np.ndarray,
    bounds: np.ndarray,
    stops: np.ndarray,
    origins: np.ndarray,
    span: np.uint64,
    starts: np.ndarray,
) -> None:
    """Start window w at its series' first time after `origins[w] - span`.

    It always has the rows of its own time. An origin can fall, since a month before both 30 and
    31 March is the last day of February. As in Polars, a start then stays where it is.
    """
    series = 0
    start = 0
    for w in range(len(stops)):
        own = stops[w - 1] if w else 0
        while bounds[series + 1] <= own:
            series += 1
            start = own
        passed = _LOOK_AHEAD
        while passed == _LOOK_AHEAD:
            passed = 0
            for row in range(start, start + _LOOK_AHEAD):
                passed += (row < own) & _is_too_old(times[smaller(row, own)], origins[w], span)
            start += passed
        starts[w] = start


@routine
def _first_day(month: int) -> int:
    """A month's first day, in days since 1970.

    Months count from March of the year 0, so that a leap day ends its year.
    """
    year = month // 12
    leap_days = year // 4 - year // 100 + year // 400
    return _MARCH_OF_YEAR_0 + 365 * year + leap_days + (153 * (month % 12) + 2) // 5


@routine
def _month_of(day: int) -> int:
    month = int((day - _MARCH_OF_YEAR_0) * (4800 / _DAYS_IN_400_YEARS))  # to within a month
    return month - (day < _first_day(month)) + (day >= _first_day(month + 1))


@kernel
def go_back(times: np.ndarray, per_day: int, months: int, days: int, out: np.ndarray) -> None:
    """The same time of day, so many months and then days earlier.

    A month's last day gives the earlier month's last day, and so does a day which that month
    lacks. What is out of range gives `EARLIEST`.
    """
    lowest_day = EARLIEST // per_day
    day = 0
    month_start = month_stop = 0
    earlier_start = earlier_last = 0
    for i in range(len(times)):
        if not day * per_day <= times[i] < (day + 1) * per_day:
            day = times[i] // per_day
        if not month_start <= day < month_stop:
            month = _month_of(day)
            month_start = _first_day(month)
            month_stop = _first_day(month + 1)
            earlier_start = _first_day(month - months)
            earlier_last = _first_day(month - months + 1) - 1
        same_day = min(earlier_start + day - month_start, earlier_last)
        earlier = (earlier_last if day == month_stop - 1 else same_day) - days
        time_of_day = times[i] - day * per_day
        out[i] = earlier * per_day + time_of_day if earlier > lowest_day else EARLIEST
