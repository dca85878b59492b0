"""The scikit-learn estimators."""

from functools import partial

import numpy as np
from scipy import sparse

import fastols

from ._define import problem, require, timed


@timed(estimator=["LinearRegression", "Ridge"], shape=["500x13", "1000000x10"])
def time_fit(estimator, shape):
    require(estimator)
    return partial(getattr(fastols, estimator)().fit, *problem(shape))


@timed(shape=["10000x10", "1000000x10"])
def time_ridge_cv(shape):
    require("RidgeCV")
    return partial(fastols.RidgeCV(alphas=np.logspace(-3, 3, 20)).fit, *problem(shape))


def _sparse_problem(shape, entries):
    """A CSR matrix with about so many entries in a row, and a target of noise."""
    rows, columns = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    X = sparse.random(rows, columns, entries / columns, format="csr", random_state=rng)
    return X, rng.standard_normal(rows)


@timed(shape=["1200x1600"])
def time_wide_sparse(shape):
    require("LinearRegression")
    return partial(fastols.LinearRegression().fit, *_sparse_problem(shape, entries=8))


@timed(shape=["100x2000"])
def time_positive_ridge(shape):
    require("Ridge")
    return partial(fastols.Ridge(positive=True).fit, *_sparse_problem(shape, entries=20))


@timed(shape=["2000x13", "100000x3", "100000x13", "50000x50"])
def time_neighbors(shape):
    """Fit, then predict a twentieth as many new rows."""
    require("KNeighborsRegressor")
    X, y = problem(shape)
    queries = problem(shape, seed=1)[0][::20].copy()
    return lambda: fastols.KNeighborsRegressor().fit(X, y).predict(queries)


@timed(shape=["367x13", "3000x13"])
def time_neighbors_grid(shape):
    require("KNeighborsRegressorCV")
    grid = {"n_neighbors": range(1, 16), "weights": ["uniform", "distance"], "p": [1, 2]}
    return partial(fastols.KNeighborsRegressorCV(grid).fit, *problem(shape))
