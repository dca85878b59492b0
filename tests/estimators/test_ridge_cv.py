import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    TimeSeriesSplit,
)

from fastols import RidgeCV, ols

ALPHAS = [0.01, 0.3, 2.0, 10.0, 300.0]
SHAPES = [(150, 30), (30, 29), (30, 90)]


def problem(rng, n, p, targets=()):
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.04)
    X[:, 0] = rng.standard_normal(n) + 5
    noise = rng.standard_normal((n, *targets))
    noise *= np.geomspace(0.3, 9, targets[0]) if targets else 1
    return X, X @ rng.standard_normal((p, *targets)) + 3 + noise, rng.random(n) + 0.1


def refitted_errors(X, y, weights, alpha, intercept=True):
    """Each row's error under a fit of the others, by Householder QR."""
    A = np.column_stack([np.ones(len(X)), X]) if intercept else X
    penalty = np.sqrt(alpha) * np.eye(A.shape[1])[int(intercept) :]
    errors = []
    for i in range(len(X)):
        roots = np.sqrt(weights) * (np.arange(len(X)) != i)
        Q, R = np.linalg.qr(np.vstack([A * roots[:, None], penalty]))
        errors.append(y[i] - A[i] @ np.linalg.solve(R, Q[: len(X)].T @ (y * roots)))
    return np.array(errors)


def assert_same_choice(ours, theirs):
    for name in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [1e-7, 2.0])
@pytest.mark.usefixtures("both_sparse_routes")
def test_leave_one_out_equals_refitting(rng, shape, form, intercept, alpha):
    X, y, w = problem(rng, *shape)
    w[3] = 0
    model = RidgeCV([alpha], fit_intercept=intercept, store_cv_results=True).fit(form(X), y, w)
    expected = w * refitted_errors(X, y, w, alpha, intercept) ** 2
    assert_allclose(model.cv_results_[:, 0], expected, rtol=1e-5 if alpha < 1 else 1e-9, atol=1e-9)
    assert_allclose(model.best_score_, -model.cv_results_.mean())


@pytest.mark.parametrize("shape", [(40, 6), (12, 20)])
def test_leave_one_out_keeps_its_digits_on_badly_scaled_columns(rng, shape):
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    X[:, 1::3] *= 1e13
    expected = refitted_errors(X, y, np.ones(len(y)), 1.0) ** 2
    model = RidgeCV([1.0], store_cv_results=True).fit(X, y)
    assert_allclose(model.cv_results_[:, 0], expected, rtol=1e-8)


@pytest.mark.parametrize("shape", SHAPES[::2])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_do_not_change_the_choice(rng, shape, unit):
    X, y, w = problem(rng, *shape)
    plain = RidgeCV(ALPHAS).fit(X, y, w)
    scaled = RidgeCV(np.multiply(ALPHAS, unit**2)).fit(X * unit, y * unit, w)
    assert_allclose(scaled.best_score_ / unit**2, plain.best_score_)
    assert_allclose(scaled.coef_, plain.coef_, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES[::2])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("separately", [False, True])
def test_leave_one_out_matches_scikit_learn(rng, shape, targets, scoring, separately):
    X, y, w = problem(rng, *shape, targets)
    options = {"scoring": scoring, "alpha_per_target": separately, "store_cv_results": True}
    ours = RidgeCV(ALPHAS, **options).fit(X, y, w)
    options["alpha_per_target"] = separately and targets == (3,)
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(X, y, w)
    assert_same_choice(ours, theirs)
    assert_allclose(ours.cv_results_, theirs.cv_results_, atol=1e-8, strict=True)


@pytest.mark.parametrize("shape", SHAPES[::2])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize(
    "options",
    [{"cv": 3}, {"cv": ShuffleSplit(2, random_state=0), "scoring": "neg_median_absolute_error"}],
)
def test_folds_match_scikit_learn(rng, shape, form, options):
    X, y, _ = problem(rng, *shape, (2,))
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(X, y)
    assert_same_choice(RidgeCV(ALPHAS, **options).fit(form(X), y), theirs)


ROWS = np.arange(4000)
SPLITTERS = {
    "in order": 3,
    "shuffled": KFold(3, shuffle=True, random_state=0),
    "in time": TimeSeriesSplit(3),
    "with a gap": TimeSeriesSplit(3, gap=7),
    "overlapping": ShuffleSplit(3, random_state=0),
    "some never scored": PredefinedSplit(ROWS % 3 - 1),
    "masks": [(k == ROWS % 2, k != ROWS % 2) for k in (0, 1)],
    "repeated rows": [(ROWS[:2000] // 2, ROWS[2000:]), (ROWS[2000:], ROWS[:2000])],
    "tuples": [(tuple(ROWS[:2000]), tuple(ROWS[2000:]))],
    "many": KFold(70),
}


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize("intercept", [True, False])
def test_any_splits_match_scikit_learn(rng, splitter, intercept):
    X, y, _ = problem(rng, len(ROWS), 5, (2,))
    options = {"alphas": [3.0, 300.0], "cv": SPLITTERS[splitter], "fit_intercept": intercept}
    assert_same_choice(RidgeCV(**options).fit(X, y), linear_model.RidgeCV(**options).fit(X, y))


@pytest.mark.parametrize("shape", SHAPES[::2])
def test_weights_count_in_fitting_and_in_scoring_folds(rng, shape):
    X, y, w = problem(rng, *shape)
    scores = []
    for train, test in KFold(3).split(X):
        predicted = linear_model.Ridge(2.0).fit(X[train], y[train], w[train]).predict(X[test])
        scores.append(r2_score(y[test], predicted, sample_weight=w[test]))
    assert_allclose(RidgeCV([2.0], cv=3).fit(X, y, w).best_score_, np.mean(scores))


def test_folds_with_few_rows_of_any_weight(rng):
    X, y, w = problem(rng, 60, 3)
    w[1:20] = 0
    assert_same_choice(*(k(ALPHAS, cv=3).fit(X, y, w) for k in (RidgeCV, linear_model.RidgeCV)))
    w[0] = 0
    with pytest.raises(ValueError, match="a split has no rows to score"):
        RidgeCV(cv=3).fit(X, y, w)


def test_folds_of_one_row_have_no_r2(rng):
    X, y, w = problem(rng, 12, 3)
    for weights in (None, w):
        with pytest.raises(ValueError, match="For leave-one-out, pass cv=None"):
            RidgeCV(cv=12).fit(X, y, weights)


def test_alpha_zero_is_allowed_only_with_folds(rng):
    X = rng.standard_normal((30, 3))
    assert RidgeCV([1.0, 0.0], cv=3).fit(X, X.sum(axis=1)).alpha_ == 0
    with pytest.raises(ValueError, match="alphas must be finite and positive"):
        RidgeCV([1.0, 0.0]).fit(X, X.sum(axis=1))


@pytest.mark.parametrize("option", ["store_cv_results", "alpha_per_target"])
def test_options_of_leave_one_out_refuse_folds(rng, option):
    with pytest.raises(ValueError, match=option):
        RidgeCV(cv=3, **{option: True}).fit(*problem(rng, 30, 3))


def test_groups_are_routed_to_the_splitter(rng):
    X, y, _ = problem(rng, 60, 4)
    groups = np.arange(60) % 4
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        RidgeCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        kinds = RidgeCV, linear_model.RidgeCV
        assert_same_choice(*(k(ALPHAS, cv=GroupKFold(2)).fit(X, y, groups=groups) for k in kinds))


@pytest.mark.parametrize("options", [{}, {"scoring": "r2"}, {"cv": 3}])
def test_routing_refuses_a_misspelt_argument(rng, options):
    X, y, w = problem(rng, 30, 3)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="sample_weights"):
            RidgeCV(**options).fit(X, y, sample_weights=w)
        assert_same_choice(*(kind().fit(X, y, w) for kind in (RidgeCV, linear_model.RidgeCV)))


def test_many_rows_on_any_number_of_threads(rng, on_threads):
    X, y, w = problem(rng, 40_001, 9)
    scores = on_threads(lambda: RidgeCV(ALPHAS).fit(X, y, w).best_score_)
    assert len(set(scores)) == 1
    assert_allclose(scores[0], linear_model.RidgeCV(ALPHAS).fit(X, y, w).best_score_, rtol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_result_is_that_of_a_fresh_fit(rng, intercept):
    X, y, w = rng.standard_normal((20, 200)), rng.standard_normal(20) + 9, rng.random(20) + 1
    result = RidgeCV([30.0], fit_intercept=intercept).fit(X, y, w).result_
    fresh = ols(X, y, weights=w, intercept=intercept, ridge=30.0)
    for name in ("params", "rss", "r2", "nobs"):
        assert_allclose(getattr(result, name), getattr(fresh, name), rtol=1e-10)
