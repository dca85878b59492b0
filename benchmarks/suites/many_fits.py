"""One fit per window or per group."""

from functools import partial

import numpy as np

import fastols

from ._define import problem, require, timed

SHAPES = ["1000x5", "1000000x5"]


@timed(shape=SHAPES, window=[252, None])
def time_rolling(shape, window):
    require("rolling")
    return partial(fastols.rolling, *problem(shape), window=window)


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
