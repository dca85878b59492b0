"""Which rows a window by duration has."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import rolling

DURATIONS = ["1d", "36h", "2w", "1mo", "8mo", "1q", "1y", "1mo1w2d3h", "1h30m", "7000000ms"]


def counts(on, window):
    return rolling(None, np.arange(len(on)) ** 2.0, on=on, window=window).nobs


def polars_counts(times, window):
    return times.to_frame("t").rolling("t", period=window).agg(pl.len())["len"].to_numpy()


def calendar_starts(times, window):
    """Polars' offsets, but months back from a month's last day end on one."""
    months, rest = re.fullmatch(r"(\d+(?:mo|q|y))?(.*)", window).groups()
    origins = times.dt.offset_by(f"-{window}")
    if months:
        days = times.dt.date()
        earlier = days.dt.offset_by(f"-{months}")
        extra = (earlier.dt.month_end() - earlier).dt.total_days() * (days == days.dt.month_end())
        back = (days - earlier).dt.total_days() - extra
        origins = times.dt.offset_by("-" + back.cast(pl.String) + f"d{rest}")
    return np.maximum.accumulate(times.search_sorted(origins, "right").to_numpy().astype(int))


def calendar_counts(times, window):
    return times.search_sorted(times, "right").to_numpy() - calendar_starts(times, window)


def half_hours(zone):
    ends = dt.datetime(2015, 12, 1), dt.datetime(2017, 12, 1)
    return pl.datetime_range(*ends, "30m", time_zone=zone, eager=True)


@pytest.mark.parametrize("window", DURATIONS)
@pytest.mark.parametrize("first", ["1896-01-01", "1968-01-01", "1998-01-01"])
def test_dates_have_the_windows_of_the_calendar(rng, first, window):
    dates = pl.Series(np.datetime64(first) + np.sort(rng.integers(0, 3000, 4000)))
    assert_array_equal(counts(dates, window), calendar_counts(dates, window))


def test_every_day_of_the_calendars_cycle():
    dates = pl.Series(np.arange("1600", "2001", dtype="M8[D]"))
    assert_array_equal(counts(dates, "1mo"), calendar_counts(dates, "1mo"))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/New_York"])
@pytest.mark.parametrize(
    ("step", "window", "rows"),
    [("ME", "6mo", 6), ("ME", "1mo", 1), ("ME", "1y", 12), ("QE", "3q", 3), ("YE-FEB", "1y", 1)],
)
def test_months_back_from_the_end_of_a_month_end_on_one(zone, step, window, rows):
    ends = pd.date_range("2019-01-01 16:00", periods=40, freq=step, tz=zone)
    for on in (ends, ends.normalize(), ends.date):
        assert_array_equal(counts(on, window), np.minimum(np.arange(1, 41), rows))


def test_the_window_of_a_months_last_day_is_that_month():
    days = pd.date_range("2023-01-01", "2024-12-31")
    ends = days.is_month_end
    assert_array_equal(counts(days, "1mo")[ends], days.day[ends])


@pytest.mark.parametrize("window", DURATIONS)
@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe", "Brazil/East"])
def test_a_window_starts_where_polars_offsets_its_time(rng, zone, window):
    """But at the end of a month or a summer, neither of them moves a start back."""
    times = half_hours(zone)
    starts = calendar_starts(times, window)
    sizes = np.arange(1, len(times) + 1) - starts
    if not re.search("mo|q|y", window):
        assert_array_equal(sizes, polars_counts(times, window))
    y = rng.integers(0, 100, len(times))
    sums = np.append(0, y.cumsum())
    fits = rolling(None, y, on=times, window=window)
    assert_array_equal(fits.nobs, sizes)
    assert_allclose(fits.intercept, (sums[1:] - sums[starts]) / sizes, atol=1e-12)


@pytest.mark.parametrize("window", ["1d", "24h", "1w", dt.timedelta(days=1, hours=2)])
def test_a_change_of_the_clocks_gives_the_windows_of_polars(window):
    times = half_hours("Europe/Berlin")
    times = times.filter(times.dt.hour() > 4)
    expected = polars_counts(times, window)
    for on in (times, times.to_pandas(), times.to_arrow(), times.to_list()):
        assert_array_equal(counts(on, window), expected)


@pytest.mark.parametrize(
    "day", [pd.Timedelta("1D"), np.timedelta64(1, "D"), pa.scalar(86_400, pa.duration("s"))]
)
def test_other_timedeltas_are_of_fixed_length_as_in_pandas(day):
    index = pd.DatetimeIndex(half_hours("Europe/Berlin").to_pandas())
    expected = pd.Series(1, index).rolling(pd.Timedelta("1D")).count()
    assert_array_equal(counts(index, day), expected)


@pytest.mark.parametrize(
    ("window", "same"),
    [("30D", "30d"), (np.timedelta64(2, "M"), "2mo"), (np.timedelta64(2, "3h"), "6h")],
)
def test_other_ways_to_write_a_duration(window, same):
    times = half_hours(None)[:5000]
    assert_array_equal(counts(times, window), counts(times, same))


def test_nanoseconds_are_exact():
    times = np.datetime64("2024-03-31", "ns") + np.array([0, 1, 2, 4])
    for on in (times, list(pd.DatetimeIndex(times))):
        for window in ("2ns", pd.Timedelta(2), np.timedelta64(1001, "ps")):
            assert_array_equal(counts(on, window), [1, 2, 2, 1])


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("400y", [1, 2, 2]),
        (dt.timedelta(days=365 * 400), [1, 2, 2]),
        ("600y", [1, 2, 3]),
        (dt.timedelta.max, [1, 2, 3]),
        (f"{10**30}mo{10**30}d{10**30}s", [1, 2, 3]),
    ],
)
def test_long_windows_do_not_overflow(zone, window, expected):
    times = pd.DatetimeIndex(np.array(["1700", "2000", "2250"], "M8[ns]"), tz=zone)
    assert_array_equal(counts(times, window), expected)


@pytest.mark.parametrize(
    ("on", "window", "expected"),
    [
        ([0, 1, 2, 3], 2.5, [1, 2, 3, 3]),
        ([0, 1, 2, 3], "2i", [1, 2, 2, 2]),
        ([0, 1, 2, 3], np.float32(0.25), [1, 1, 1, 1]),
        ([0, 0.25, 0.5, 0.75], 0.5, [1, 2, 2, 2]),
        ([1e18, 1e18, 2e18], 1, [2, 2, 1]),
        ([-1e308, 0, 1e308], 1.5e308, [1, 2, 2]),
        ([-(2**63), 0, 2**63 - 1], 2**64 - 1, [1, 2, 2]),
        ([-(2**63), 0, 2**63 - 1], 10**400, [1, 2, 3]),
    ],
)
def test_a_number_is_in_the_units_of_the_times(on, window, expected):
    assert_array_equal(counts(on, window), expected)


STEPS = np.arange(240)
FRACTIONS = {
    "twelfths": (STEPS / 12, 1, 12),
    "years": (1990 + STEPS / 12, 0.25, 3),
    "since a start": (1990 + STEPS / 12 - 2000, 1, 12),
    "tenths": (STEPS * 0.1 - 12, 0.3, 3),
    "a running sum": (np.full(240, 0.1).cumsum(), 5, 50),
    "float32": ((1990 + STEPS / 12).astype("f4"), 1, 12),
    "a list of float32": (list((STEPS / 12).astype("f4")), 1, 12),
    "Polars' float32": (pl.Series(STEPS / 12, dtype=pl.Float32), 1 / 12, 1),
    "a float32 window": (STEPS / 12, np.float32(1 / 3), 4),
    "integers": (STEPS, 0.1 * 3 * 10, 3),
    "whole floats": (STEPS * 1.0, 0.1 * 3 * 10, 3),
}


@pytest.mark.parametrize("name", FRACTIONS)
def test_an_edge_is_judged_to_within_rounding(name):
    on, window, rows = FRACTIONS[name]
    assert_array_equal(counts(on, window), np.minimum(STEPS + 1, rows))


@pytest.mark.parametrize(
    ("on", "window"),
    [
        ([0, 1e-11, 1], 1),
        (1.7e9 + np.array([0, 1e-6, 86_400]), 86_400),
        (2.0**52 + np.array([0, 1, 5]), 5),
        (np.float32(2**23) + np.array([0, 1, 5], "f4"), 5),
    ],
)
def test_a_row_just_inside_the_edge_stays(on, window):
    assert counts(on, window)[-1] == 2


@pytest.mark.parametrize(
    ("on", "half_life", "rows"), [(None, 0.2, 215), (STEPS, 0.2, 215), (STEPS / 12, 0.01, 129)]
)
def test_a_half_lifes_horizon_is_judged_to_within_rounding(on, half_life, rows):
    fits = rolling(None, STEPS**2.0, on=on, half_life=half_life)
    assert_array_equal(fits.nobs, np.minimum(STEPS + 1, rows))


DATES = np.arange(3).astype("M8[D]")
NOT_DURATIONS = ["", "3", "d", "1.5h", "3 d", "3M", "3min", "1d-2h", "3i"]
NOT_POSITIVE = ["0d", "-1d", dt.timedelta(0), dt.timedelta(hours=-1), np.timedelta64("NaT", "s")]


@pytest.mark.parametrize(
    ("on", "window", "error", "message"),
    [
        *[(DATES, text, ValueError, "is not a duration") for text in NOT_DURATIONS],
        *[(DATES, each, ValueError, "must be positive") for each in NOT_POSITIVE],
        *[([1, 2, 3], each, ValueError, "must be positive") for each in (0, -1, np.nan, np.inf)],
        (DATES, np.timedelta64(3), ValueError, "has no unit"),
        (DATES, 3, TypeError, "on holds times, so window must be a timedelta"),
        (DATES - DATES[0], "1mo", ValueError, "have no months"),
        ([1, 2, 3], "3d", TypeError, "units of a numeric on"),
        ([1, 2, 3], np.timedelta64(3, "D"), TypeError, "units of a numeric on"),
        ([1, 2, 3], True, TypeError, "units of a numeric on"),
        (None, "3d", TypeError, "A duration needs on="),
        (None, np.timedelta64(3, "D"), TypeError, "A duration needs on="),
    ],
)
def test_bad_windows_are_refused(on, window, error, message):
    with pytest.raises(error, match=message):
        rolling(None, [1, 2, 4], on=on, window=window)
