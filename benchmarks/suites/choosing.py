"""Choosing a model: cross-validation, lassos and subsets."""

from functools import partial

import fastols

from . import data
from ._define import require, timed


def _problem(shape):
    return data.few_that_matter(*map(int, shape.split("x")))


@timed(shape=["442x10", "1000000x50", "50000x500", "500x5000"], kind=["LassoCV", "ElasticNetCV"])
def time_alpha_search(shape, kind):
    require(kind)
    return partial(getattr(fastols, kind)().fit, *_problem(shape))


@timed(shape=["10000x50", "1000000x50", "500x5000"])
def time_lasso(shape):
    require("Lasso")
    return partial(fastols.Lasso(0.1).fit, *_problem(shape))


@timed(shape=["10000x50", "1000000x50"], folds=[5, 10])
def time_folds(shape, folds):
    require("cross_validate")
    return partial(fastols.cross_validate, *_problem(shape), folds=folds)


@timed(search=["forward", "backward", "subsets", "ridge", "lasso"])
def time_search(search):
    require("cross_validate")
    return partial(fastols.cross_validate, *_problem("100000x30"), search=search)


@timed(rows=[20_000, 1_000_000], search=["lasso", "forward"])
def time_search_of_categories(rows, search):
    require("cross_validate")
    X, y, codes = data.with_categories(rows, 5, data.LEVELS)
    table = data.table(X, y, codes)
    return partial(fastols.cross_validate, data.formula(X, codes), data=table, search=search)
