"""The tour's steps for windows. One feature and one target have kernels of their own."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import fastols
from tests.kernels.memory import naive


def _noisy(rng, n, p):
    X = rng.standard_normal((n, p))
    return X, X.sum(axis=1) + rng.standard_normal(n)


def models(rng):
    """A ridge, no intercept, a constant in its place, and a perfect fit."""
    for p in (1, 4):
        X, y = _noisy(rng, 301, p)
        last = X[-20:]
        fits = fastols.rolling(X, y, window=20, ridge=2.0)
        assert_allclose(fits.params[-1], naive.fit(last, y[-20:], ridge=2.0))
        fits = fastols.rolling(X, y, window=20, intercept=False)
        assert_allclose(fits.coef[-1], np.linalg.lstsq(last, y[-20:])[0])
        fits = fastols.rolling(naive.design(X[:, 1:]), y, window=20, intercept=False)
        assert_allclose(fits.coef[-1], naive.fit(last[:, 1:], y[-20:]))
        assert_allclose(fastols.rolling(X, X.sum(axis=1), window=20).coef[-1], 1)


def many_columns(rng):
    X, y = _noisy(rng, 301, 41)
    for window in (50, 200):
        fits = fastols.rolling(X, y, window=window)
        assert_allclose(fits.params[-1], naive.fit(X[-window:], y[-window:]))


def half_lives(rng):
    """Rows that become negligible, and windows that are long enough for a tree."""
    for p, half_life, window in product((1, 3), (0.9, 700), (1, 30, None)):
        X, y = _noisy(rng, 4_099, p)
        rows = slice(-(window or len(y)), None)
        decay = 0.5 ** (np.arange(len(y))[::-1] / half_life)[rows]
        fits = fastols.rolling(X, y, window=window, half_life=half_life, min_rows=1)
        assert_allclose(fits.params[-1], naive.fit(X[rows], y[rows], decay), atol=1e-9)
        effective = decay.sum() ** 2 / (decay @ decay)
        assert_allclose(fits.df_resid[-1], max(effective - fits.rank[-1], 0))


def times(rng):
    """Out of order and with ties, as whole numbers, floats and dates."""
    for p, by in product((1, 3), (None, np.arange(301) % 2)):
        X, y = _noisy(rng, 301, p)
        days = np.append(rng.integers(120, size=300), 120)  # the last is 1 May
        in_series = True if by is None else by == by[-1]
        rows = (days > 90) & in_series
        decay = 0.5 ** ((120 - days[rows]) / 10)
        dates = pd.to_datetime(days, unit="D")
        kinds = [(days, 30, 10), (days / 2, 15, 5), (dates, "1mo", "10d")]
        kinds.append((dates.tz_localize("Asia/Tokyo"), "1mo", "240h"))
        for on, window, half_life in kinds:
            fits = fastols.rolling(X, y, on=on, by=by, window=window)
            assert_allclose(fits.params[-1], naive.fit(X[rows], y[rows]))
            fits = fastols.rolling(X, y, on=on, by=by, window=window, half_life=half_life)
            assert_allclose(fits.params[-1], naive.fit(X[rows], y[rows], decay))
