"""Weights that halve with age, in rows or in time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import cho_factor, cho_solve

import fastols
from fastols import rolling
from tests.windows.afresh import assert_same_fit, fit_afresh


@pytest.mark.parametrize("half_life", [0.4, 3, 60.5, 1e9])
def test_rows_decay_as_in_pandas(rng, half_life):
    x, y = (pd.Series(each) for each in rng.normal(size=(2, 3000)))
    gaps = rng.choice(np.arange(5, 3000, 3), 200)
    x[gaps] = y[gaps] = np.nan
    decayed = y.ewm(halflife=half_life)
    means = rolling(None, y, half_life=half_life, missing="drop")
    assert_allclose(means.intercept, decayed.mean(), atol=1e-12)
    assert_allclose(means.sigma, decayed.std(), rtol=1e-9)
    slopes = rolling(x, y, half_life=half_life, missing="drop").coef[:, 0]
    assert_allclose(slopes, decayed.cov(x) / x.ewm(halflife=half_life).var(), rtol=1e-8)


@pytest.mark.parametrize("half_life", ["36h", "2D", pd.Timedelta("90D")])
def test_times_decay_as_in_pandas(rng, half_life):
    times = pd.to_datetime(1.7e9 + rng.integers(1, 10**5, 2000).cumsum(), unit="s", utc=True)
    y = pd.Series(rng.normal(size=2000))
    expected = y.ewm(halflife=half_life, times=times).mean()
    fits = rolling(None, y, on=times.tz_convert("Europe/Berlin"), half_life=half_life)
    assert_allclose(fits.intercept, expected, atol=1e-12)


@pytest.mark.parametrize("ridge", [0, 0.7])
@pytest.mark.parametrize("window", [None, 25])
@pytest.mark.parametrize("on", [None, "whole", "real"])
def test_each_fit_is_a_fresh_weighted_one(rng, on, window, ridge):
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", "z", "y", "v"])
    frame["w"] = rng.uniform(0.5, 2, 300) * (rng.random(300) > 0.05)
    frame["key"] = rng.integers(0, 3, 300)
    frame["whole"] = rng.integers(-60, 60, 300)
    frame["real"] = rng.uniform(-60, 60, 300)
    frame.loc[rng.choice(300, 20), "x"] = np.nan
    options = {"by": "key", "weights": "w", "missing": "drop", "min_rows": 6, "ridge": ridge}
    fits = rolling("y + v ~ x + z", data=frame, on=on, window=window, half_life=7.3, **options)
    times = (frame[on] if on else frame.groupby("key").cumcount()).to_numpy()
    keys = frame.key.to_numpy()
    is_fitted = (frame.x.notna() & (frame.w > 0)).to_numpy()
    arrays = [frame[names].to_numpy() for names in (["x", "z"], ["y", "v"], "w")]
    for row in range(300):
        ages = times[row] - times
        own = is_fitted & (keys == keys[row]) & (ages >= 0) & (ages < (window or np.inf))
        assert fits.nobs[row] == own.sum()
        if own.sum() >= 6:
            fresh = fit_afresh(*(each[own] for each in arrays), 0.5 ** (ages[own] / 7.3), ridge)
            assert_same_fit(fits, row, fresh, errors=not ridge)


def assert_fresh_at(rows, fits, X, y, times, half_life):
    for row in rows:
        decay = 0.5 ** ((times[row] - times[: row + 1]) / half_life)
        (own,) = np.nonzero(decay)
        assert_same_fit(fits, row, fit_afresh(X[own], y[own], decay=decay[own]))


def test_a_short_half_life_over_many_rows(rng):
    x, y = rng.normal(size=(2, 10**6))
    fits = rolling(x, y, half_life=10)
    assert_fresh_at([50, *rng.integers(50, 10**6, 5), 10**6 - 1], fits, x, y, np.arange(10**6), 10)
    assert fits.nobs[-1] == 10_750


@pytest.mark.parametrize("half_lives", [60, 1000, 1100, 5000, 2**13, 2**14, 10**15])
def test_a_long_gap(rng, half_lives):
    X = rng.normal(size=(600, 2))
    y = rng.normal(size=600)
    times = np.arange(600) // 10 + np.arange(600) // 200 * 4 * half_lives
    fits = rolling(X, y, on=times, half_life=4)
    assert_fresh_at(range(9, 600, 10), fits, X, y, times, 4)


def test_an_outlier_of_long_ago_fades(rng):
    x, y = rng.normal(size=(2, 20_000))
    x[100] = y[200] = 1e15
    fits = rolling(x, y, half_life=10)
    assert_fresh_at([1500, 2500, 10_800, 19_999], fits, x, y, np.arange(20_000), 10)


def test_many_series_and_ties(rng):
    x, y = rng.normal(size=(2, 60, 30))
    times = np.arange(30) // 5
    by = np.arange(60).repeat(30)
    fits = rolling(x.ravel(), y.ravel(), on=np.tile(times, 60), by=by, half_life=0.7)
    for key in range(60):
        fresh = fit_afresh(x[key], y[key], decay=0.5 ** ((5 - times) / 0.7))
        assert_same_fit(fits, 30 * key + 27, fresh)


def test_a_long_half_life_does_not_drift():
    y = np.zeros(10**6)
    y[0] = 1
    decay = 0.5 ** (np.arange(10**6) / 3e5)
    last = rolling(None, y, half_life=3e5).intercept[-1]
    assert_allclose(last, decay[-1] / decay.sum(), rtol=1e-13)


def test_rows_are_times_one_apart(rng):
    x, y = rng.normal(size=(2, 3000))
    by_rows = rolling(x, y, half_life=2)
    by_times = rolling(x, y, on=np.arange(3000), half_life=2)
    assert_array_equal(by_rows.nobs, by_times.nobs)
    assert_allclose(by_rows.params, by_times.params, atol=1e-12)


@pytest.mark.parametrize("on", [None, [1, 2, 3], [1.0, 2.0, 3.0]])
@pytest.mark.parametrize(("half_life", "means"), [(5e-324, [1, 2, 6]), (1e308, [1, 1.5, 3])])
def test_extreme_half_lives(on, half_life, means):
    assert_allclose(rolling(None, [1, 2, 6], on=on, half_life=half_life).intercept, means)


DATES = np.arange(3).astype("M8[D]")


@pytest.mark.parametrize(
    ("on", "half_life", "error", "message"),
    [
        *[(None, each, ValueError, "positive and finite") for each in (0, -1, np.nan, np.inf)],
        (None, "3d", TypeError, "of rows, unless on="),
        (None, True, TypeError, "half_life must be a number"),
        (DATES, 3, TypeError, "half_life must be a timedelta"),
        (DATES, "0d", ValueError, "positive and finite"),
        (DATES, "1mo", ValueError, "fixed length"),
        ([1, 2, 3], "3d", TypeError, "units of a numeric on"),
        (None, None, TypeError, "needs a window or a half_life"),
    ],
)
def test_bad_half_lives_are_refused(on, half_life, error, message):
    with pytest.raises(error, match=message):
        rolling(None, [1, 2, 4], on=on, half_life=half_life)


@pytest.mark.parametrize("gap", [100, 400, 700, 950, 1000])
def test_the_first_row_after_a_gap_is_right_or_warns(rng, gap):
    x, y = rng.normal(size=(2, 51))
    weights = 0.5 ** np.arange(50)[::-1] * (x[:50] - x[50])
    slope = weights @ (y[:50] - y[50]) / (weights @ (x[:50] - x[50]))
    times = np.append(np.arange(50), 49 + gap)
    if gap < 430:
        assert rolling(x, y, on=times, half_life=1).coef[50, 0] == pytest.approx(slope, rel=1e-9)
    else:
        with pytest.warns(fastols.AccuracyWarning):
            rolling(x, y, on=times, half_life=1)


@pytest.mark.parametrize("half_life", [0.7, 2, 10, 100])
def test_a_dummy_that_has_stopped_keeps_its_estimate(rng, half_life):
    rows = np.arange(int(420 * half_life) + 30)
    event = (rows % 3 == 0) & (rows < 20)
    X = np.column_stack([rng.normal(size=len(rows)), event, rng.random(len(rows)) < 0.5])
    y = X[:, 0] + rng.normal(size=len(rows))
    fits = rolling(X, y, half_life=half_life, min_rows=25)
    for end in np.linspace(30, len(rows), 15).astype(int):
        terms = np.column_stack([np.ones(end), X[:end]])
        weighted = terms.T * 0.5 ** (rows[:end][::-1] / half_life)
        # Cholesky does not pivot, so the dummy's tiny row is never mixed into a large one.
        expected = cho_solve(cho_factor(weighted @ terms), weighted @ y[:end])
        np.testing.assert_allclose(fits.params[end - 1], expected, atol=1e-9)
