"""Windows of so many columns that each is grown whole, and not joined from two parts."""

import numpy as np
import pytest

import fastols
from tests.windows.afresh import assert_same_fit, fit_afresh

ROWS = 700
COLUMNS = 41


@pytest.fixture
def rows(rng):
    X = rng.standard_normal((ROWS, COLUMNS)) + 5
    return X, X.sum(axis=1) + rng.standard_normal(ROWS), rng.uniform(0.5, 2, ROWS)


@pytest.mark.parametrize("window", [60, 300, None])
@pytest.mark.parametrize("half_life", [None, 150])
def test_each_window_equals_a_fresh_fit(rows, window, half_life):
    X, y, weights = rows
    fits = fastols.rolling(X, y, weights=weights, window=window, half_life=half_life, min_rows=55)
    assert np.isnan(fits.params[:54]).all()
    for last in range(54, ROWS, 7):
        own = np.arange(max(last + 1 - (window or ROWS), 0), last + 1)
        decay = half_life and 0.5 ** ((last - own) / half_life)
        assert_same_fit(fits, last, fit_afresh(X[own], y[own], weights[own], decay))


def test_series_with_tied_times_and_gaps(rows, rng):
    X, y, _ = rows
    times = np.sort(rng.integers(100, size=ROWS))
    keys = np.arange(ROWS) % 2
    y[::11] = np.nan
    fits = fastols.rolling(X, y, on=times, by=keys, window=30, missing="drop", min_rows=50)
    for row in range(300, ROWS, 5):
        own = (keys == keys[row]) & (times > times[row] - 30) & (times <= times[row]) & ~np.isnan(y)
        assert fits.nobs[row] == own.sum()
        assert_same_fit(fits, row, fit_afresh(X[own], y[own]))


def test_a_huge_row_leaves_no_trace_once_it_is_gone(rows, on_threads):
    X, y, _ = rows
    X[100] *= 1e9
    first, *others = on_threads(lambda: fastols.rolling(X, y, window=80))
    assert_same_fit(first, 180, fit_afresh(X[101:181], y[101:181]))
    assert all(np.array_equal(first.params, other.params, equal_nan=True) for other in others)
