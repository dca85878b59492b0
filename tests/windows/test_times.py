"""`on=`: the types that it takes, rows in any order, ties and nulls."""

import datetime as dt
import pickle
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import rolling
from tests.windows.afresh import assert_same_fit, fit_afresh

DAYS = np.array([9, 0, 3, 3, 1, 4, 12, 10, 4, 7])
COUNTS = np.array([np.sum((day - 3 < DAYS) & (day >= DAYS)) for day in DAYS])
DATES = np.datetime64("2024-01-01") + DAYS
STAMPS = DATES.astype("M8[us]")
SPANS = DAYS.astype("m8[D]").astype("m8[us]")
TOKYO = ZoneInfo("Asia/Tokyo")

CLOCKS = {
    **{f"numpy {unit}": DATES.astype(f"M8[{unit}]") for unit in ("D", "h", "15m", "s", "ns")},
    "numpy swapped": STAMPS.astype(">M8[us]"),
    "numpy strided": STAMPS.repeat(2)[::2],
    "numpy durations": SPANS,
    "list of dates": DATES.tolist(),
    "list of times": STAMPS.tolist(),
    "list of aware times": [time.replace(tzinfo=TOKYO) for time in STAMPS.tolist()],
    "list of numpy's": list(DATES),
    "list of pandas'": list(pd.DatetimeIndex(STAMPS, tz=TOKYO)),
    "tuple of durations": tuple(SPANS.tolist()),
    "pandas": pd.Series(STAMPS),
    "pandas index": pd.DatetimeIndex(STAMPS),
    "pandas aware": pd.Series(STAMPS).dt.tz_localize(TOKYO),
    "pandas dates": pd.Series(DATES.tolist()),
    "pandas periods": pd.PeriodIndex(STAMPS, freq="D"),
    "pandas categories": pd.Series(STAMPS, dtype="category"),
    "pandas aware categories": pd.Series(STAMPS).dt.tz_localize(TOKYO).astype("category"),
    "pandas durations": pd.Series(SPANS),
    "pandas arrow": pd.Series(STAMPS, dtype="timestamp[us][pyarrow]"),
    "polars dates": pl.Series(DATES),
    "polars aware": pl.Series(STAMPS).dt.replace_time_zone("Asia/Tokyo"),
    "polars durations": pl.Series(SPANS),
    "arrow dates": pa.array(DATES),
    "arrow date64": pa.array(DATES).cast(pa.date64()),
    "arrow chunks": pa.chunked_array([STAMPS[:3], STAMPS[3:]]),
    "arrow offset": pa.array(STAMPS).cast(pa.timestamp("s", "+05:30")),
    "arrow dictionary": pa.array(STAMPS).dictionary_encode(),
    "arrow durations": pa.array(SPANS),
}
NUMBERS = {
    **{kind: DAYS.astype(kind) for kind in ("int8", "uint16", "int64", "float32", "float64")},
    "largest": DAYS + (2**63 - 13),
    "lowest": DAYS + -(2**63),
    "unsigned": DAYS.astype(np.uint64) + np.uint64(2**63 - 5),
    "list": [2**62 + day for day in DAYS.tolist()],
    "decimals": list(map(Decimal, DAYS.tolist())),
    "pandas masked": pd.Series(DAYS + 2**62, dtype="Int64"),
    "polars": pl.Series(DAYS + 2**62),
    "polars wide": pl.Series(DAYS + 2**62, dtype=pl.Int128),
    "arrow": pa.array(DAYS + 2**62),
}


def counts(on, window, **options):
    return rolling(None, np.arange(len(on)) ** 2.0, on=on, window=window, **options).nobs


@pytest.mark.parametrize("name", CLOCKS)
def test_times_of_any_library(name):
    assert_array_equal(counts(CLOCKS[name], "3d"), COUNTS)


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_of_any_library_are_exact(name):
    assert_array_equal(counts(NUMBERS[name], 3), COUNTS)


def test_times_of_day():
    times = [dt.time(hour) for hour in DAYS.tolist()]
    for on in (times, pl.Series(times), pa.array(times)):
        assert_array_equal(counts(on, "3h"), COUNTS)


LARGE = [2**62, None, 2**62 + 1, 2**62 + 2]
WITH_NULLS = [
    (LARGE, 2),
    (pl.Series(LARGE), 2),
    (pa.array(LARGE), 2),
    (pd.array(LARGE, "Int64"), 2),
    (np.ma.array([0, 1, 1, 2], mask=[0, 1, 0, 0]), 2),
    (np.array([0, np.nan, 1, 2]), 2),
    (np.array([0, "NaT", 1, 2], "M8[D]"), "2d"),
    (pl.Series([0, None, 1, 2]).cast(pl.Date), "2d"),
    (pd.to_datetime([0, None, 1, 2], unit="D", utc=True), "2d"),
    (list(pd.to_datetime([0, None, 1, 2], unit="D")), "2d"),
]


@pytest.mark.parametrize(("on", "window"), WITH_NULLS)
def test_a_null_time_is_missing(on, window):
    with pytest.raises(ValueError, match=r"on has a missing value .* at row 1"):
        counts(on, window)
    fits = rolling(None, [1.0, 100, 3, 7], on=on, window=window, missing="drop")
    assert_array_equal(fits.nobs, [1, 0, 2, 2])
    assert_allclose(fits.intercept, [1, np.nan, 2, 5])


@pytest.mark.parametrize("on", [[None] * 3, np.full(3, np.nan), pl.Series([None] * 3)])
def test_all_times_may_be_null(on):
    fits = rolling(None, [1.0, 2, 4], on=on, half_life=2, missing="drop")
    assert np.isnan([fits.intercept, fits.sigma]).all()


def test_a_row_with_no_time_decides_no_level(rng):
    frame = pl.DataFrame(
        {"y": rng.normal(size=7), "kind": list("abcbcbc"), "t": [None, 1, 2, 3, 4, 5, 6]}
    )
    options = {"on": "t", "window": None, "missing": "drop"}
    fits = rolling("y ~ kind", data=frame, **options)
    expected = rolling("y ~ kind", data=frame[1:], **options)
    assert fits.terms == expected.terms
    assert_array_equal(fits.params[1:], expected.params)


@pytest.fixture
def panel(rng):
    """Shuffled, with ties."""
    rows = 400
    columns = {name: rng.normal(size=rows) for name in ("x", "z", "y", "v")}
    columns["w"] = rng.uniform(0.5, 2, rows)
    columns["stock"] = rng.choice(["a", "b", "c"], rows)
    columns["date"] = (19_700 + rng.integers(0, 150, rows)).astype("M8[D]")
    return pl.DataFrame(columns)


@pytest.mark.parametrize("ridge", [0, 0.7])
@pytest.mark.parametrize("order", [None, ["date"], ["stock", "date"]])
def test_each_window_is_a_fresh_fit_of_the_rows_that_polars_gives_it(panel, rng, order, ridge):
    panel = panel.sort(order) if order else panel
    panel = panel.with_columns(panel["x"].scatter(rng.choice(400, 30), None)).with_row_index()
    options = {"by": "stock", "on": "date", "weights": "w", "missing": "drop", "ridge": ridge}
    fits = rolling("y + v ~ x + z", data=panel, window="30d", min_rows=5, **options)
    members = panel.sort("date").rolling("date", period="30d", group_by="stock").agg("index")
    windows = {(stock, date): rows for stock, date, rows in members.iter_rows()}
    for row, key in enumerate(panel.select("stock", "date").iter_rows()):
        own = panel[windows[key]].drop_nulls()
        assert fits.nobs[row] == len(own)
        if len(own) < 5:
            assert np.isnan(fits.params[row]).all()
            continue
        arrays = own["x", "z"].to_numpy(), own["y", "v"].to_numpy(), own["w"].to_numpy()
        assert_same_fit(fits, row, fit_afresh(*arrays, ridge=ridge), errors=not ridge)


def test_with_no_window_it_expands_and_needs_a_row_for_each_term():
    fits = rolling([3.0, 0, 1, 2], [5.0, 0, 1, 2], on=[9, 1, 2, 9], window=None)
    assert_array_equal(fits.nobs, [4, 1, 2, 4])
    assert_allclose(fits.coef[:, 0], [1.6, np.nan, 1, 1.6])


def test_a_dot_leaves_out_the_times(panel):
    data = panel.select("y", "x", "date", "stock")
    assert rolling("y ~ .", data=data, on="date", by="stock", window="1y").terms[1:] == ("x",)


@pytest.mark.parametrize("index", [["date"], ["stock", "date"]])
def test_times_in_a_pandas_index(panel, index):
    expected = rolling("y ~ x", data=panel, on="date", by="stock", window="2mo").params
    frame = panel.to_pandas().set_index(index)
    for on in ("date", frame.index.get_level_values("date"), panel["date"].to_list()):
        fits = rolling("y ~ x", data=frame, on=on, by="stock", window="2mo")
        assert_array_equal(fits.params, expected)
        assert fits.to_frame().index.equals(frame.index)


@pytest.mark.parametrize("lag", [1, 2])
def test_a_lag_takes_the_fit_of_an_earlier_time(panel, lag):
    fits = rolling("y ~ x", data=panel, on="date", by="stock", window="2mo")
    stocks, dates, x = (panel[name].to_numpy() for name in ("stock", "date", "x"))
    expected = np.full(len(x), np.nan)
    for row in range(len(x)):
        is_earlier = (stocks == stocks[row]) & (dates < dates[row])
        if len(earlier := np.unique(dates[is_earlier])) >= lag:
            source = np.argmax(is_earlier & (dates == earlier[-lag]))
            expected[row] = fits.params[source] @ [1, x[row]]
    assert_allclose(fits.predict(panel, lag=lag), expected, atol=1e-12)


@pytest.mark.parametrize("by", [None, "stock"])
def test_a_frame_in_another_order_is_refused(panel, by):
    panel = panel.sort("stock")
    fits = rolling("y ~ x", data=panel, on="date", by=by, window="2mo")
    for apply in (fits.predict, fits.residuals):
        with pytest.raises(ValueError, match="'date' shows that these rows are not in the order"):
            apply(panel.sort("stock", "date"))
    expected = fits.predict(panel.drop("date"))
    for kind in (pl.Datetime("ns"), pl.String):
        assert_array_equal(fits.predict(panel.cast({"date": kind})), expected)


def test_a_result_keeps_none_of_the_callers_arrays(rng):
    x, y = rng.normal(size=(2, 50))
    on = np.arange(50)
    expected = rolling(x, y, on=on, half_life=5).stderr
    fits = rolling(x, y, on=on, half_life=5)
    for array in (x, y, on):
        array[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(fits)).stderr, expected)


def test_rows_in_order_are_not_copied(rng):
    X = rng.normal(size=(40_000, 10))
    on = np.arange(len(X)) // 1000
    rolling(X, on, on=on, window=3, min_rows=2000)
    tracemalloc.start()
    rolling(X, on, on=on, window=3, min_rows=2000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes * 0.8


@pytest.mark.parametrize(
    ("on", "error", "message"),
    [
        (["2024-01-01"] * 3, TypeError, "not text. Parse it"),
        (np.array(["a", "b", "c"]), TypeError, "not text"),
        (pl.Series(["a", "b", "c"]), TypeError, "not text"),
        (pd.Series(["a", "b", "c"]), TypeError, "not text"),
        ([True, False, True], TypeError, "not bool"),
        (np.ones(3, complex), TypeError, "not complex"),
        ([1, dt.date.min, 2], TypeError, "not date and int"),
        ([dt.datetime.min, dt.datetime.now(dt.UTC), None], TypeError, "with a time zone and"),
        (np.arange(3).astype("m8[M]"), TypeError, "no fixed length"),
        ("date", TypeError, "To name a column, pass a frame"),
        (np.ones((3, 2)), ValueError, "one column"),
        (pl.DataFrame({"a": [1, 2, 3], "b": [1, 2, 3]}), ValueError, "one column"),
        ([1, 2], ValueError, "X has 3 rows, but on has 2"),
        ([1, np.inf, 2], ValueError, "on has infinity at row 1"),
        (pd.Series([1, 2, 3], index=[2, 1, 0]), ValueError, "index of on differs"),
    ],
)
def test_bad_times_are_refused(on, error, message):
    with pytest.raises(error, match=message):
        rolling([1, 2, 3], pd.Series([1, 2, 4]), on=on, window=None)
