"""Formulas on frames that have categories or text, with standard errors."""

import contextlib
import itertools

import numpy as np

import fastols

from . import data
from ._define import require_formulas, timed
from ._inputs import formula_and_table


@timed(kind=list(data.TABLES))
def time_categories(kind):
    require_formulas()
    formula, table = formula_and_table(10**6, data.LEVELS, kind)
    return lambda: fastols.ols(formula, data=table).stderr


@timed()
def time_small_formula():
    require_formulas()
    formula, table = formula_and_table(1000, data.LEVELS[:1])
    return lambda: fastols.ols(formula, data=table).stderr


def _attempt(formula, table):
    """The time to a refusal counts like that to an answer."""
    with contextlib.suppress(TypeError, ValueError):
        fastols.ols(formula, data=table)


_NAMES = [f"x{j}" for j in range(22)]
_SUM = " + ".join(_NAMES[:8])
_HUGE_FORMULAS = {
    "8 columns to the 7th": f"({_SUM})**7",
    "3 columns to the 14th": "(x0 + x1 + x2)**14",
    "product of 22": " * ".join(_NAMES),
}


@timed(right=list(_HUGE_FORMULAS))
def time_huge_formula(right):
    if fastols.__version__ <= "0.2.0":
        raise NotImplementedError("this commit takes minutes, or never ends")
    table = dict(zip(["y", *_NAMES], np.random.default_rng(0).random((23, 1000)), strict=True))
    spaces = itertools.count()  # a formula that was parsed before would be remembered
    return lambda: _attempt(f"y ~ {_HUGE_FORMULAS[right]}" + " " * next(spaces), table)


@timed()
def time_refusing_numbers_as_text():
    require_formulas()
    import polars

    table = polars.DataFrame({"y": np.arange(2e6)}).with_columns(x=polars.col("y").cast(str))
    return lambda: _attempt("y ~ x", table)


@timed(step=["fit", "fit and summary"], cov_type=["classical", "HC1"])
def time_summary_of_many_levels(step, cov_type):
    require_formulas()
    rng = np.random.default_rng(0)
    table = {"g": rng.integers(1500, size=30_000), "y": rng.standard_normal(30_000)}

    def fit():
        return fastols.ols("y ~ C(g)", data=table, cov_type=cov_type)

    return fit if step == "fit" else lambda: fit().summary()
