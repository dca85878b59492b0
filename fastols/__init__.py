"""Least squares that is both fast and exact."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastols import metrics
from fastols._api.accumulator import Accumulator
from fastols._api.cross_validate import cross_validate
from fastols._api.grouped import grouped
from fastols._api.iv import iv
from fastols._api.load import load
from fastols._api.ols import ols
from fastols._api.rolling import rolling
from fastols._api.simple import simple
from fastols._errors import AccuracyWarning, RankWarning
from fastols._results.cross_validation import CrossValidation
from fastols._results.fit import Fit
from fastols._results.fits import Fits
from fastols._results.line import Line
from fastols._results.report.side_by_side import to_latex
from fastols._threads import get_num_threads, set_num_threads

if TYPE_CHECKING:  # at run time, `__getattr__` supplies these
    from fastols import plot as plot
    from fastols._api.gradient_descent import gradient_descent as gradient_descent
    from fastols._estimators.lasso import ElasticNet as ElasticNet
    from fastols._estimators.lasso import ElasticNetCV as ElasticNetCV
    from fastols._estimators.lasso import Lasso as Lasso
    from fastols._estimators.lasso import LassoCV as LassoCV
    from fastols._estimators.linear import LinearRegression as LinearRegression
    from fastols._estimators.linear import Ridge as Ridge
    from fastols._estimators.neighbors import KNeighborsRegressor as KNeighborsRegressor
    from fastols._estimators.neighbors_cv import KNeighborsRegressorCV as KNeighborsRegressorCV
    from fastols._estimators.ridge_cv import RidgeCV as RidgeCV

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "AccuracyWarning",
    "CrossValidation",
    "Fit",
    "Fits",
    "Line",
    "RankWarning",
    "cross_validate",
    "get_num_threads",
    "grouped",
    "iv",
    "load",
    "metrics",
    "ols",
    "rolling",
    "set_num_threads",
    "simple",
    "to_latex",
]

# Imported on first use, so that a plain fit does not wait for scikit-learn. They stay out of
# `__all__`, since a star import would load them.
_LAZY = {
    "ElasticNet": "_estimators.lasso",
    "ElasticNetCV": "_estimators.lasso",
    "KNeighborsRegressor": "_estimators.neighbors",
    "KNeighborsRegressorCV": "_estimators.neighbors_cv",
    "Lasso": "_estimators.lasso",
    "LassoCV": "_estimators.lasso",
    "LinearRegression": "_estimators.linear",
    "Ridge": "_estimators.linear",
    "RidgeCV": "_estimators.ridge_cv",
    "gradient_descent": "_api.gradient_descent",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("fastols.plot")
    if name in _LAZY:
        return getattr(import_module(f"fastols.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'fastols' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY, "plot"})
