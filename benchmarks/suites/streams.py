"""Fits of rows that arrive in 20 batches."""

from functools import partial

import numpy as np

import fastols

from . import data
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


def _flights_in_batches():
    require("cross_validate")  # as old as the methods below, which have no name to look for
    frame = data.flights(10**6)
    return frame, [frame[start : start + 10**5] for start in range(0, len(frame), 10**5)]


@timed()
def time_updates_of_a_formula():
    _, batches = _flights_in_batches()

    def fit():
        total = fastols.Accumulator()
        for batch in batches:
            total.fade(0.99).update(data.FLIGHTS, data=batch)
        return total.solve()

    return fit


@timed(method=["evaluate", "with_predictions"])
def time_scoring(method):
    frame, batches = _flights_in_batches()
    fit = fastols.ols(data.FLIGHTS, data=frame)
    if method == "evaluate":
        return partial(fit.evaluate, batches)
    return lambda: fit.with_predictions(batches).read_all()
