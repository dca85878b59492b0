"""The headline: one line through n points, by a Python loop and by three faster methods."""

import timeit
from functools import partial

import fastols

from . import data
from ._define import timed, tracked

METHODS = ["loop", "vectorized", "jit_loop", "jit_vectorized"]


@timed(n=[10**3, 10**4, 10**5, 10**6, 10**7], method=METHODS)
def time_simple(n, method):
    if method == "loop" and n > 10**6:
        raise NotImplementedError("the Python loop would take seconds")
    return partial(fastols.simple, *data.points(n), method=method)


@tracked("share of the loop's time", method=METHODS[1:])
def track_share_of_loop(method):
    """The speed-up on a million points, upside down because asv reads higher as worse."""
    x, y = data.points(10**6)

    def best(method, repeat):
        return min(timeit.repeat(partial(fastols.simple, x, y, method), number=1, repeat=repeat))

    return lambda: best(method, 30) / best("loop", 3)
