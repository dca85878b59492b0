"""`ols` by shape, solver, conditioning, options and thread count."""

import os
import signal
import time
from functools import partial

import numpy as np

import fastols

from . import data
from ._define import problem, require, timed, tracked

SHAPES = ["500x13", "100000x10", "10000x50", "1000000x10", "200000x50", "50000x200", "5000x1000"]


@timed(shape=SHAPES, solver=["auto", "qr"])
def time_shape(shape, solver):
    return partial(fastols.ols, *problem(shape), solver=solver)


@timed()
def time_wide_ridge():
    return partial(fastols.ols, *problem("200x2000"), ridge=1.0)


@timed(solver=["cholesky", "svd"])
def time_forced_solver(solver):
    return partial(fastols.ols, *problem("200000x50"), solver=solver)


@timed(kind=list(data.KINDS))
def time_conditioning(kind):
    # A full set of dummies takes the place of the intercept.
    return partial(fastols.ols, *problem("20000x20", kind), intercept=kind != "one-hot")


@timed(option=["weights", "ridge", "missing", "targets"])
def time_option(option):
    X, y = problem("1000000x10", targets=5 if option == "targets" else None)
    if option == "missing":
        X[::100, 0] = np.nan
    options = {
        "weights": {"weights": np.linspace(0.5, 2, len(y))},
        "ridge": {"ridge": 1.0},
        "missing": {"missing": "drop"},
        "targets": {},
    }
    return partial(fastols.ols, X, y, **options[option])


@timed(threads=[1, 2, 4, 8])
def time_threads(threads):
    if threads > (os.cpu_count() or 1):
        raise NotImplementedError("more threads than CPUs")
    X, y = problem("200000x50")

    def fit():
        fastols.set_num_threads(threads)
        try:
            return fastols.ols(X, y)
        finally:
            fastols.set_num_threads(None)

    return fit


@timed(method=["conjugate", "steepest"])
def time_gradient_descent(method):
    require("gradient_descent")
    return partial(fastols.gradient_descent, *problem("100000x10"), method=method)


@tracked("seconds")
def track_wait_for_ctrl_c():
    """The longest stretch of a very wide fit in which Python handles no signal."""
    if not hasattr(signal, "setitimer"):
        raise NotImplementedError("no interval timer here")
    X, y = problem("7500x4000")
    fastols.ols(X[:3000, :300], y[:3000])  # compiles

    def longest_wait():
        handled = [time.perf_counter()]
        previous = signal.signal(signal.SIGALRM, lambda *_: handled.append(time.perf_counter()))
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        try:
            fastols.ols(X, y)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
        return float(np.diff([*handled, time.perf_counter()]).max())

    return longest_wait
