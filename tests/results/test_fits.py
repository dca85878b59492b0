"""Results of many fits stay with the rows that they belong to."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastols import grouped, rolling


@pytest.fixture
def panel(rng):
    """Firms' years in order of year, so that the index is not 0, 1, 2, ..."""
    frame = pd.DataFrame({"firm": np.repeat(range(6), 10), "year": np.tile(range(10), 6)})
    frame["x"], frame["y"], frame["z"] = rng.standard_normal((3, 60))
    return frame.sort_values(["year", "firm"])


@pytest.mark.parametrize("index", [None, "year", ["firm", "year"]])
def test_windows_keep_the_pandas_index(panel, index):
    panel = panel.set_index(index, drop=False) if index else panel
    panel["beta"] = rolling("x", "y", data=panel, by=panel["firm"], window=5).to_frame()["x"]
    for firm in range(6):
        last = panel[panel["firm"] == firm].tail(5)
        assert last["beta"].iloc[-1] == pytest.approx(np.polyfit(last["x"], last["y"], 1)[0])
    several = rolling("x", ["y", "z"], data=panel, window=5).to_frame()
    assert several.index.equals(panel.index.repeat(2))


def test_rows_in_another_order_are_refused(panel):
    fits = rolling("x", "y", data=panel, by="firm", window=5)
    expected = fits.predict(panel["x"].to_numpy())
    np.testing.assert_array_equal(fits.predict(panel), expected)
    np.testing.assert_array_equal(fits.predict(panel.set_index(panel.index + 100)), expected)
    other = panel.sort_index()
    with pytest.raises(ValueError, match="index shows"):
        fits.predict(other[["x"]])
    with pytest.raises(ValueError, match="index shows"):
        fits.residuals(other["x"].to_numpy(), other["y"])
    with pytest.raises(ValueError, match="same order"):
        fits.predict(pl.from_pandas(other))


def test_results_share_no_memory_with_the_input(rng):
    X, y = rng.standard_normal((2, 40))
    keys = np.arange(40) % 4
    labels = np.arange(40) * 3
    windows = rolling(pd.Series(X, pd.Index(labels, copy=False)), y, window=5, by=keys)
    groups = grouped(X, y, by=keys)
    expected = windows.predict(X, lag=1)
    keys += 10**9
    labels += 1
    np.testing.assert_array_equal(windows.predict(X, lag=1), expected)
    assert (list(windows.keys[:4]), list(groups.keys)) == ([0, 1, 2, 3], [0, 1, 2, 3])
    assert list(windows.to_frame().index[:2]) == [0, 3]


def test_a_null_date_key_becomes_a_null():
    days = np.array(["2020-01-01", "NaT", "2020-01-01"], "M8[D]")
    with warnings.catch_warnings(action="error"):
        frame = rolling(None, [1, 2, 3], by=days, window=1, missing="drop").to_frame("pandas")
    assert list(frame["key"].isna()) == [False, True, False]
