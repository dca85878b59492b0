"""Absorbed effects and instruments, with standard errors."""

import fastols

from . import data, panels
from ._define import require, timed


@timed(n=[20_000, 10**6], design=list(panels.DESIGNS))
def time_absorb(n, design):
    require("ols", "absorb")
    keys, X, y = panels.panel(design, n)
    return lambda: fastols.ols(X, y, absorb=keys).stderr


@timed(design=list(panels.WORKER_FIRM_YEAR))
def time_absorb_shuffled(design):
    require("ols", "absorb")
    keys, X, y = panels.panel(design, 10**6, shuffled=True)
    return lambda: fastols.ols(X, y, absorb=keys).stderr


@timed(clusters=["worker", "worker and firm"])
def time_absorb_clustered(clusters):
    require("ols", "absorb")
    keys, X, y = panels.panel("two factors", 10**6)
    by = keys[0] if clusters == "worker" else keys
    return lambda: fastols.ols(X, y, absorb=keys, cov_type="cluster", clusters=by).stderr


@timed(n=[1000, 10**6], cov_type=["classical", "HC1"])
def time_iv(n, cov_type):
    require("iv")
    X, Z, y = data.instrumented(n, 5, instruments=2)
    formula = data.iv_formula(X, Z)
    columns = data.iv_columns(X, Z, y)
    return lambda: fastols.iv(formula, data=columns, cov_type=cov_type).stderr
