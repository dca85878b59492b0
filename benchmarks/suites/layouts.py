"""One fit from every dtype, memory order and frame library."""

from functools import partial

import fastols

from ._define import problem, timed
from ._inputs import LAYOUTS


@timed(layout=list(LAYOUTS))
def time_ols(layout):
    X, y = problem("200000x10")
    return partial(fastols.ols, LAYOUTS[layout](X), y)
