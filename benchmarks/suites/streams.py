"""Fits of rows that arrive in 20 batches."""

from functools import partial

import numpy as np

import fastols

from ._define import problem, require, timed
from ._inputs import arrow_batches, names


@timed(shape=["100000x10", "1000000x10"])
def time_accumulator(shape):
    require("Accumulator")
    X, y = problem(shape)
    batches = list(zip(np.array_split(X, 20), np.array_split(y, 20), strict=True))

    def fit():
        accumulator = fastols.Accumulator()
        for batch in batches:
            accumulator.update(*batch)
        return accumulator.solve()

    return fit


@timed()
def time_arrow_stream():
    require("Accumulator")  # as old as streams, which have no name of their own to look for
    X, y = problem("1000000x10")
    return partial(fastols.ols, names(X), "y", data=partial(iter, arrow_batches(X, y, 20)))
