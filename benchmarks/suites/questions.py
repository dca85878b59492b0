"""Splines, marginal effects and counted rows."""

from functools import partial

import fastols

from . import data
from ._define import require, timed


@timed(term=["bs(distance, df=6)", "cr(distance, df=6)", "poly(distance, 4)"])
def time_curve(term):
    require("ols", "counts")
    return partial(fastols.ols, f"delay ~ {term} + carrier", data=data.flights(10**6))


@timed(column=["distance", "carrier"])
def time_margins(column):
    require("ols", "counts")
    frame = data.flights(10**6)
    fit = fastols.ols("delay ~ bs(distance, df=6) * carrier", data=frame)
    return partial(fit.margins, frame, column, by="origin")
