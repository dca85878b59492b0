"""Formulas on frames that have categories or text, with standard errors."""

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
