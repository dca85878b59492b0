"""A fit together with its standard errors."""

from functools import partial

import numpy as np

import fastols

from . import data
from ._define import problem, require, timed


@timed(shape=["50000x10", "1000000x10"], cov_type=["classical", "HC1", "cluster"])
def time_stderr(shape, cov_type):
    require("ols", "cov_type")
    X, y = problem(shape)
    clusters = np.random.default_rng(0).integers(len(y) // 100, size=len(y))
    options = {"clusters": clusters} if cov_type == "cluster" else {}
    return lambda: fastols.ols(X, y, cov_type=cov_type, **options).stderr


@timed(cov_type=["classical", "HC1", "cluster"])
def time_stderr_of_sparse_dummies(cov_type):
    require("ols", "cov_type")
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    n, levels = 40_000, 1_000
    dummies = csr_array((np.ones(n), (np.arange(n), rng.integers(levels, size=n))))
    X = dummies[:, 1:]
    y = X @ rng.standard_normal(levels - 1) + rng.standard_normal(n)
    options = {"clusters": rng.integers(100, size=n)} if cov_type == "cluster" else {}
    return lambda: fastols.ols(X, y, cov_type=cov_type, **options).stderr


@timed(calls=["one", "one a target"])
def time_stderr_of_many_targets(calls):
    require("ols", "cov_type")
    X, Y = problem("500x5", targets=1_000)
    targets = [Y] if calls == "one" else list(Y.T)
    return lambda: [fastols.ols(X, y, cov_type="HC1").stderr for y in targets]


@timed(p=[5, 200], hypothesis=["text", "matrix"], cov_type=["classical", "HC1"])
def time_test(p, hypothesis, cov_type):
    """`Fit.test` that every other slope is 0, on a fit that is already made."""
    require("ols", "cov_type")
    fit = fastols.ols(*problem(f"5000x{p}"), cov_type=cov_type)
    if not hasattr(fit, "test"):
        raise NotImplementedError("this commit has no Fit.test")
    text = ", ".join(f"{term} = 0" for term in fit.terms[1::2])
    restrictions = text if hypothesis == "text" else np.eye(p + 1)[1::2]
    return lambda: fit.test(restrictions)


@timed(clusters=[40, 100_000], effects=["", "year"])
def time_jackknife(clusters, effects):
    require("ols", "unit")
    if effects and clusters > 1000:
        raise NotImplementedError("each cluster would hold the products of every year's dummy")
    frame = data.in_states(10**6, 8, clusters)
    formula = data.states_formula(8, effects)
    return partial(fastols.ols, formula, data=frame, cov_type="jackknife", clusters="state")


@timed(clusters=[10, 40])
def time_bootstrap(clusters):
    require("ols", "unit")
    frame = data.in_states(10**6, 8, clusters)
    fit = fastols.ols(data.states_formula(8), data=frame, cov_type="cluster", clusters="state")
    return partial(fit.bootstrap_test, "x0 = 0", frame)


@timed(years=[25, 1000])
def time_driscoll_kraay(years):
    require("ols", "unit")
    frame = data.in_states(10**6, 2, 40_000, years)
    formula = data.states_formula(2, "state + year")
    return partial(fastols.ols, formula, data=frame, cov_type="HAC", lags=3, on="year")
