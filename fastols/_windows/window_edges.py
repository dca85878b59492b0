"""Which rows each window has, and how their weights decay."""

import math
import sys
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._groups.sorted_rows import SortedRows, checked_row_count
from fastols._inputs.keys.keys import key_names
from fastols._inputs.times.calendars import back_by_calendar
from fastols._inputs.times.durations import Duration, is_duration, read_duration, read_half_life
from fastols._inputs.times.sorted_times import find_starts, find_stops, is_in_order, number_rows
from fastols._inputs.times.times import Times, read_times
from fastols._windows.decay import HORIZON, count_ticks
from fastols._windows.window_loop import Windows

_NONE = np.empty(0, np.int64)
# The share of a window by which times may be off after a running sum, or after the subtraction of
# a start, as in years since 2000. Both leave errors of many last places.
_DRIFT = 2.0**-40


class Reach(NamedTuple):
    """How far back a window looks: in rows, or with times in their units. None is no limit."""

    rows: int | None = None
    duration: Duration | None = None
    half_life: Fraction | None = None
    horizon: Fraction | None = None  # the age at which the half-life rounds a weight of 1 to 0


def _less_rounding(length: Fraction, given: Any) -> Fraction:
    """Shorten a window that was `given` as a float by its rounding, to keep its edge outside."""
    if not isinstance(given, float | np.floating) or given.is_integer():
        return length
    return length * (1 - 2 * Fraction(float(np.finfo(type(given)).eps)))


def _read_window(window: Any, times: Times | None) -> Reach:
    if window is None:
        return Reach()
    if times is not None:
        duration = read_duration(window, "window", times)
        return Reach(duration=duration._replace(fixed=_less_rounding(duration.fixed, window)))
    if is_duration(window):
        raise TypeError(
            f"window must be a whole number of rows, not {window!r}. A duration needs on=, the "
            "rows' times"
        )
    return Reach(rows=checked_row_count(window, "window"))


def read_reach(window: Any, half_life: Any, times: Times | None) -> Reach:
    if half_life is None:
        return _read_window(window, times)
    length = read_half_life(half_life, times)
    horizon = HORIZON * _less_rounding(length, half_life)
    return _read_window(window, times)._replace(half_life=length, horizon=horizon)


def _as_float(length: Fraction) -> float:
    return float(min(length, Fraction(sys.float_info.max)))


def _float_edges(ends: np.ndarray, length: float, epsilon: float) -> np.ndarray:
    """`ends - length`, raised to cover the rounding of times whose type has this `epsilon`."""
    with np.errstate(over="ignore"):
        edges = ends - length
        if epsilon:
            _, exponents = np.frexp(np.maximum(np.abs(ends), length))
            edges += np.ldexp(epsilon, exponents)  # a last place for each of the two times
            edges += _DRIFT * length
    return edges


def _starts(duration: Duration, times: Times, bounds: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The first row of each window (t - duration, t]."""
    origins = times.values if len(stops) == len(times.values) else times.values[stops - 1]
    if times.zone is None:
        duration = duration.without_days(times)
    if duration.months or duration.days:
        origins = back_by_calendar(origins, times, duration)
    span = math.ceil(duration.fixed)
    if origins.dtype.kind == "f":
        origins = _float_edges(origins, _as_float(duration.fixed), times.epsilon)
        span = 0
    if span >= 2**64:
        return _series_starts(bounds, stops)
    starts = np.empty_like(stops)
    find_starts(times.values, bounds, stops, read_only(origins), np.uint64(span), starts)
    return starts


def _window_bounds(bounds: np.ndarray, stops: np.ndarray) -> np.ndarray:
    return np.searchsorted(stops, bounds, side="right")


def _series_starts(bounds: np.ndarray, stops: np.ndarray) -> np.ndarray:
    return bounds[:-1].repeat(np.diff(_window_bounds(bounds, stops)))


def _windows_by_time(times: Times, bounds: np.ndarray, reach: Reach) -> Windows:
    """One window for each distinct time of each series."""
    stops = np.empty(len(times.values), np.int64)
    stops = stops[: find_stops(times.values, bounds, stops)]
    if not len(stops):
        return Windows(0, _NONE, _NONE, 0, bounds)
    if reach.duration is None:
        starts = _series_starts(bounds, stops)
    else:
        starts = _starts(reach.duration, times, bounds, stops)
    if reach.horizon is not None:
        horizon = Duration(fixed=reach.horizon)
        np.maximum(starts, _starts(horizon, times, bounds, stops), out=starts)
    return Windows(len(stops), starts, stops, 0, bounds)


def windows_of(rows: SortedRows, reach: Reach) -> Windows:
    """The rows of each window. With a half-life, they stop where the weights underflow."""
    if rows.times is not None:
        return _windows_by_time(rows.times, rows.bounds, reach)
    total = int(rows.bounds[-1])
    length = min(reach.rows or total, total)
    if reach.horizon is not None:
        length = min(length, math.ceil(reach.horizon))
    return Windows(total, _NONE, _NONE, length, rows.bounds)


def ranges_of(windows: Windows) -> np.ndarray:
    """(windows, 2): the row at which each starts, and that before which it stops."""
    if len(windows.stops):
        return np.column_stack([windows.starts, windows.stops])
    stops = np.arange(1, windows.total + 1)
    starts = np.maximum(stops - windows.length, _series_starts(windows.bounds, stops))
    return np.column_stack([starts, stops])


def ticks_of(rows: SortedRows, half_life: Fraction | None) -> np.ndarray:
    """Each row's time in ticks (see `decay`); empty without a half-life."""
    if half_life is None:
        return _NONE
    times = np.arange(rows.bounds[-1]) if rows.times is None else rows.times.values
    if times.dtype.kind == "i":
        times = times.view(np.uint64)  # in which no gap overflows
    ticks = np.empty(rows.table.rows, np.int64)
    count_ticks(read_only(times), rows.bounds, _as_float(half_life), ticks.view(np.uint64))
    return ticks


class WindowPlaces(NamedTuple):
    """Maps input rows to the distinct windows, which are ordered by series and then by end."""

    of_rows: np.ndarray | None  # each row's window, or -1; None if row i has window i
    bounds: np.ndarray  # series s has the windows from `bounds[s]` to `bounds[s + 1]`
    on: str | None = None  # the name of the time column

    def contradicts(self, X: Any) -> bool:
        """Whether X has the time column, and its values disagree with the order of the windows."""
        if self.on is None or self.on not in map(str, key_names(X)):
            return False
        try:
            times = read_times(self.on, X)
        except TypeError:  # such as the text that the times were parsed from
            return False
        windows = np.arange(len(times.values)) if self.of_rows is None else self.of_rows
        has_window = windows >= 0
        if times.nulls is not None and times.nulls[has_window].any():
            return True
        windows = windows[has_window]
        values = times.values[has_window]
        extremes = np.empty((self.bounds[-1], 2), values.dtype)
        extremes[windows] = values[:, None]
        np.minimum.at(extremes[:, 0], windows, values)
        np.maximum.at(extremes[:, 1], windows, values)
        return not is_in_order(read_only(extremes.ravel()), 2 * self.bounds)


def places_of(rows: SortedRows, windows: Windows) -> WindowPlaces:
    """Find the window that belongs to each row of the input."""
    placed = int(rows.bounds[-1])
    positions = rows.positions
    of_rows = positions if len(positions) else None
    if placed < len(positions):
        of_rows = np.where(positions < placed, positions, -1)
    bounds = rows.bounds
    if windows.total < placed:  # rows with equal times share a window
        shared = np.empty(placed, np.int64)
        number_rows(windows.stops, shared)
        of_rows = shared if of_rows is None else np.append(shared, -1)[of_rows]
        bounds = _window_bounds(bounds, windows.stops)
    return WindowPlaces(of_rows, bounds, rows.times.name if rows.times else None)
