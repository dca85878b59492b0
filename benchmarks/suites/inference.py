"""A fit together with its standard errors."""

import numpy as np

import fastols

from ._define import problem, require, timed


@timed(shape=["50000x10", "1000000x10"], cov_type=["classical", "HC1", "cluster"])
def time_stderr(shape, cov_type):
    require("ols", "cov_type")
    X, y = problem(shape)
    clusters = np.random.default_rng(0).integers(len(y) // 100, size=len(y))
    options = {"clusters": clusters} if cov_type == "cluster" else {}
    return lambda: fastols.ols(X, y, cov_type=cov_type, **options).stderr
