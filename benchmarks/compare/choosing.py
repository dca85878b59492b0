"""Choosing a model: the data, each contestant's ways, and how their answers are judged.

A lasso or a subset is an alpha, an intercept and coefficients. It is judged by its optimality
conditions, so contestants need not choose alike.
"""

from functools import partial

import numpy as np

import fastols
from benchmarks.compare.cases import Data, Way
from benchmarks.data import few_that_matter

ALPHA = 0.1
FOLDS = 10
RIGHT_DIGITS = 3  # about what the peers' default tolerances give


class ChoosingData(Data):
    def __init__(self, case):
        super().__init__(case, few_that_matter(case.n, case.p, case.seed))
        self.folds = self._rng(3).permutation(case.n) % FOLDS


def judge(data):
    """A function from an answer to the digits to which its optimality conditions hold."""
    X = data.X - data.X.mean(axis=0)
    size = np.abs(data.y @ X).max() / len(X)

    def digits(answer):
        alpha, intercept, *coef = answer
        gradient = (data.y - intercept - data.X @ coef) @ X / len(X)
        outside = (np.abs(gradient) - alpha).clip(0) * (alpha > 0)  # a subset may leave any out
        breach = np.where(coef, np.abs(gradient - alpha * np.sign(coef)), outside).max()
        return float(-np.log10(max(breach / size, 1e-15)))

    return digits


def _answer(model):
    alpha = getattr(model, "alpha_", ALPHA if hasattr(model, "l1_ratio") else 0.0)
    return np.r_[alpha, model.intercept_, model.coef_]


def _subset_answer(data, places, intercept, coef):
    answer = np.zeros(2 + data.case.p)
    answer[1] = intercept
    answer[2 + np.asarray(places, int)] = coef
    return answer


def lasso_search(data):
    return Way("LassoCV", partial(fastols.LassoCV().fit, data.given, data.y), _answer)


def lasso(data):
    return Way("Lasso", partial(fastols.Lasso(ALPHA).fit, data.given, data.y), _answer)


def folds(data):
    score = partial(fastols.cross_validate, data.given, data.y, folds=data.folds)
    return Way("cross_validate", score, lambda cv: cv.to_frame()["mse"][0])


def forward(data):
    def read(fit):
        places = [int(name[1:]) for name in fit.terms[1:]]
        return _subset_answer(data, places, fit.intercept, fit.coef)

    X = data.given
    return Way("forward", lambda: fastols.cross_validate(X, data.y, search="forward").best, read)


def _in_each_layout(data, models):
    for label, make in data.matrix_makers():
        for name, model in models.items():
            yield Way(f"{name}, {label}", partial(model.fit, make(), data.y), _answer)


def _their_lasso_search(data):
    from sklearn.linear_model import LassoCV, LassoLarsCV

    is_small = data.case.n * data.case.p < 10**6  # LARS is the quicker only there
    models = {"LassoCV": LassoCV()} | ({"LassoLarsCV": LassoLarsCV()} if is_small else {})
    return _in_each_layout(data, models)


def _their_lasso(data):
    from sklearn.linear_model import Lasso

    return _in_each_layout(
        data, {"Lasso": Lasso(ALPHA), "precompute": Lasso(ALPHA, precompute=True)}
    )


def _their_folds(data):
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_score

    model = Ridge(0, solver="cholesky")  # several times as fast as LinearRegression
    options = {"cv": PredefinedSplit(data.folds), "scoring": "neg_mean_squared_error"}
    score = partial(cross_val_score, model, data.X, data.y, **options)
    yield Way("cross_val_score", score, lambda s: -np.average(s, weights=np.bincount(data.folds)))


def _their_forward(data):
    from sklearn.feature_selection import SequentialFeatureSelector
    from sklearn.linear_model import Ridge

    model = Ridge(0, solver="cholesky")

    def choose():
        places = SequentialFeatureSelector(model, tol=1e-4).fit(data.X, data.y).get_support(True)
        model.fit(data.X[:, places], data.y)
        return _subset_answer(data, places, model.intercept_, model.coef_)

    yield Way("SequentialFeatureSelector", choose)


def _abess(data):
    from abess import LinearRegression

    yield Way("5 folds", partial(LinearRegression(cv=5, thread=0).fit, data.X, data.y), _answer)


OURS = {task.__name__: task for task in (lasso_search, lasso, folds, forward)}
BY_OPTIMALITY = OURS.keys() - {"folds"}
SCIKIT_LEARN = {
    "lasso_search": _their_lasso_search,
    "lasso": _their_lasso,
    "folds": _their_folds,
    "forward": _their_forward,
}
ABESS = {"forward": _abess}
