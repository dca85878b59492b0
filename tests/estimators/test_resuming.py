"""`partial_fit` after `fit` gives the answer of one fit, whichever way that `fit` was solved."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from fastols import LinearRegression, Ridge
from tests import exact


def assert_one_fit(model, X, y, first, ridge=0.0, store=np.asarray, rss_digits=7):
    model.fit(store(X[:first]), y[:first])
    model = pickle.loads(pickle.dumps(model)).partial_fit(store(X[first:]), y[first:])
    truth = exact.solve(X, y, intercept=model.fit_intercept, ridge=ridge)
    assert truth.error(model.coef_) < 1e-11
    assert model.result_.rss == pytest.approx(truth.rss, rel=10.0**-rss_digits, abs=1e-24)
    assert model.result_.nobs == len(y)
    return model


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("first", [3000, 5990])
def test_a_nearly_perfect_fit(rng, intercept, first):
    X = rng.standard_normal((6000, 3)) + 1
    y = X @ [1, 2, 3] + 1e-9 * rng.standard_normal(6000)
    model = assert_one_fit(LinearRegression(fit_intercept=intercept), X, y, first, rss_digits=6)
    expected = exact.solve(X, y, intercept=intercept, errors=True).stderr
    np.testing.assert_allclose(model.result_.stderr, expected, rtol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("gap", [2e-5, 3e-8, 0, 1e-2])
@pytest.mark.parametrize("alpha", [1.0, 1e-3])
def test_a_ridge_on_nearly_equal_columns(rng, intercept, gap, alpha):
    X = rng.standard_normal((6000, 3)) + 2
    X[:, 1] = X[:, 0] + gap * rng.standard_normal(6000)
    y = X.sum(axis=1) + rng.standard_normal(6000)
    assert_one_fit(Ridge(alpha, fit_intercept=intercept), X, y, 5990, alpha)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("both_sparse_routes")
def test_full_sets_of_dummies(rng, alpha, intercept, store):
    levels = rng.integers(16, size=(2, 900))
    X = np.column_stack([np.eye(16)[levels[0]], np.eye(16)[levels[1]], rng.integers(9, size=900)])
    y = X @ rng.standard_normal(33) + rng.standard_normal(900)
    assert_one_fit(Ridge(alpha, fit_intercept=intercept), X, y, 700, alpha, store)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize("more", [3, 30])
def test_more_columns_than_rows(rng, alpha, more):
    X = rng.integers(-9, 9, (40 + more, 48)).astype(float)
    assert_one_fit(Ridge(alpha), X, rng.standard_normal(len(X)), 40, alpha)


def test_a_sparse_ridge_that_iterated(rng):
    X = sparse.random_array((620, 2000), density=0.005, format="csr", rng=rng)
    y = rng.standard_normal(620)
    model = Ridge().fit(X[:600], y[:600]).partial_fit(X[600:], y[600:])
    centred = X.toarray() - X.mean(axis=0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + np.eye(620), y - y.mean())
    np.testing.assert_allclose(model.coef_, expected, atol=1e-12)


def test_another_alpha_for_the_later_batch(rng):
    X = rng.standard_normal((500, 4))
    y = X.sum(axis=1) + rng.standard_normal(500)
    model = Ridge(50.0).fit(X[:400], y[:400]).set_params(alpha=0.1).partial_fit(X[400:], y[400:])
    assert exact.solve(X, y, ridge=0.1).error(model.coef_) < 1e-12


def test_a_fit_too_wide_for_a_triangle_says_so(rng):
    X = rng.random((3, 4097))
    with pytest.raises(ValueError, match="more than 4,096 columns kept no summary"):
        LinearRegression().fit(X, [1, 2, 4]).partial_fit(X, [1, 2, 4])
