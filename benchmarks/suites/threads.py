"""How large calls share their work, in CPU time, which a busy machine shows better than speed."""

import os
import time
from functools import partial

import joblib
from threadpoolctl import threadpool_limits

import fastols

from . import panels
from ._define import problem, require, tracked

# Two threads give 0.5, and some work is always the caller's alone. Less would only add noise.
FLOOR = 0.75
_PATIENCE = 3  # seconds
# Switching between threads always costs something: 1.2 to 1.7 times, on a busy machine.
CROWDED_FLOOR = 2.0
_THREADS_FOR_EACH_CPU = 32
_CALLS = 10  # a thread loses its core at a bad moment only in some calls


def _fit():
    return partial(fastols.ols, *problem("200000x50"))


def _rolling():
    require("rolling")
    return partial(fastols.rolling, *problem("200000x5"), window=252)


def _absorb():
    require("ols", "absorb")
    keys, X, y = panels.panel("random", 10**6)
    return partial(fastols.ols, X, y, absorb=keys)


WORK = {"ols": _fit, "rolling": _rolling, "absorb": _absorb}


def callers_share(call):
    """The least share of a call's CPU time that its own thread took, among repeats."""
    least = 1.0
    deadline = time.monotonic() + _PATIENCE
    while least > FLOOR and time.monotonic() < deadline:
        own, whole = time.thread_time(), time.process_time()
        call()
        least = min(least, (time.thread_time() - own) / (time.process_time() - whole))
    return max(least, FLOOR)


@tracked("share", work=list(WORK))
def track_callers_share(work):
    """With the default number of threads, whatever limit the run has. 1 means one thread."""
    call = WORK[work]()

    def share():
        os.environ.pop("NUMBA_NUM_THREADS", None)
        with threadpool_limits(os.cpu_count()):
            call()  # compiles
            time.sleep(0.2)  # for BLAS's threads, which spin when they start, to fall asleep
            return callers_share(call)

    return share


def _cpu_seconds(call, threads):
    fastols.set_num_threads(threads)
    try:
        call()  # compiles, and starts the threads
        start = time.process_time()
        for _ in range(_CALLS):
            call()
        return time.process_time() - start
    finally:
        fastols.set_num_threads(None)


@tracked("ratio")
def track_cpu_time_when_crowded():
    """A wide fit's CPU time on far more threads than CPUs, over that on one thread for each.

    The threads of its Cholesky step wait for each other, and must leave their cores while they do.
    """
    call = partial(fastols.ols, *problem("2000x1000"))
    cpus = joblib.cpu_count()

    def ratio():
        usual = _cpu_seconds(call, cpus)
        return max(_cpu_seconds(call, _THREADS_FOR_EACH_CPU * cpus) / usual, CROWDED_FLOOR)

    return ratio
