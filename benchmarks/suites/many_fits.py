"""One fit per window or per group."""

from functools import partial

import numpy as np

import fastols

from . import data
from ._define import problem, require, timed
from ._inputs import arrow_batches, names

SHAPES = ["1000x5", "1000000x5"]


@timed(shape=SHAPES, window=[252, None])
def time_rolling(shape, window):
    require("rolling")
    return partial(fastols.rolling, *problem(shape), window=window)


def _read_all(fits):
    """Some of these are computed on first use."""
    return fits.params, fits.stderr, fits.sigma, fits.r2, fits.nobs


@timed(n=[1000, 10**6], series=[1, 10])
def time_rolling_beta(n, series):
    require("rolling")
    X, y = data.regression(n, 1)
    by = np.arange(n) % series if series > 1 else None
    return lambda: _read_all(fastols.rolling(X, y, window=60, by=by))


@timed(shape=["1000x3", "1000000x3"], window=["90d", "3mo"])
def time_rolling_by_time(shape, window):
    require("rolling", "on")
    X, y = problem(shape)
    times = data.irregular_times(len(y))
    return lambda: _read_all(fastols.rolling(X, y, on=times, window=window))


@timed(shape=["1000x3", "1000000x1", "1000000x3"])
def time_half_life(shape):
    require("rolling", "half_life")
    X, y = problem(shape)
    return lambda: _read_all(fastols.rolling(X, y, half_life=60))


@timed(groups=[100, 10_000])
def time_grouped_stream(groups):
    require("grouped", "progress")  # which came with streams
    X, y = problem("1000000x5")
    keys = np.random.default_rng(0).permutation(len(y)) % groups
    batches = arrow_batches(X, y, 20, key=keys)
    return partial(fastols.grouped, names(X), "y", by="key", data=partial(iter, batches))


@timed(groups=[25_000, 250_000])
def time_grouped_stream_by_text_and_integer(groups):
    """Each group has four rows, so the time should follow the number of groups."""
    require("grouped", "progress")
    X, y = data.regression(4 * groups, 1)
    firms, years = np.divmod(np.random.default_rng(0).permutation(len(y)) // 4, 10)
    batches = arrow_batches(X, y, len(y) // 50_000, firm=firms.astype(str), year=years)
    by = ["firm", "year"]
    return partial(fastols.grouped, names(X), "y", by=by, data=partial(iter, batches))


@timed(shape=SHAPES)
def time_grouped(shape):
    require("grouped")
    X, y = problem(shape)
    unsorted_keys = np.random.default_rng(0).permutation(len(y)) // 100
    return partial(fastols.grouped, X, y, by=unsorted_keys)


@timed(largest=[1.0, 1e200])
def time_expanding_past_one_value(largest):
    require("rolling")
    X, y = problem("50000x2")
    X = X.copy()
    X[100, 0] = largest
    return partial(fastols.rolling, X, y, window=None)


@timed(degree=[2, 3])
def time_grouped_powers_of_years(degree):
    require("grouped")
    years = np.tile(np.arange(2005.0, 2025.0), 10_000)
    y = np.random.default_rng(0).standard_normal(len(years))
    powers = years[:, None] ** np.arange(1, degree + 1)
    return partial(fastols.grouped, powers, y, by=np.arange(len(y)) // 20)
