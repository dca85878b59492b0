"""Least squares that is both fast and exact."""

from fastols import metrics
from fastols._errors import AccuracyWarning, RankWarning
from fastols._fitting.ols import ols
from fastols._fitting.simple import simple
from fastols._results.fit import Fit
from fastols._results.line import Line
from fastols._threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "AccuracyWarning",
    "Fit",
    "Line",
    "RankWarning",
    "get_num_threads",
    "metrics",
    "ols",
    "set_num_threads",
    "simple",
]
