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
