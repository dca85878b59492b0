"""Predictions and metrics."""

from functools import partial

import fastols

from . import data
from ._define import problem, timed

METRICS = [
    "mean_squared_error",
    "root_mean_squared_error",
    "mean_absolute_error",
    "r2_score",
    "evaluate",
]


@timed(metric=METRICS)
def time_metric(metric):
    x, y = data.points(10**6)
    return partial(getattr(fastols.metrics, metric), y, 2 * x + 3)


@timed(rows=[1, 10**5, 10**6])
def time_predict(rows):
    X, _ = data.regression(rows, 10)
    return partial(fastols.ols(*problem("1000x10")).predict, X)
