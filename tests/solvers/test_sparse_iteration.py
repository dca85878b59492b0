"""Fits by descent keep the first promise of docs/accuracy.md, or warn."""

import warnings

import numpy as np
import pytest
from gmpy2 import mpq as Fraction
from scipy import sparse

import fastols
from tests import exact

AMOUNTS = {
    "u and 100 u": lambda u, v: [u, 100 * u],
    "a, b and a + b": lambda u, v: [100 * u, v, 100 * u + v],
    "nearly equal": lambda u, v: [100 * u, 100 * u + v / 1e8],
    "one that is huge": lambda u, v: [1e9 * u],
}


def dummies(levels, count):
    return sparse.eye(count, format="csr")[levels]


def exact_ridge(levels, count, amounts, y, weights, intercept, ridge):
    """The slopes of dummies and then amounts, in fractions. The dummies are eliminated first."""
    table = np.column_stack([np.full(len(y), intercept), amounts, y, weights])
    table = np.vectorize(Fraction, otypes=[object])(table)
    rows, w, ridge = table[:, :-1], table[:, -1], Fraction(ridge)
    sums, totals = np.zeros((count, rows.shape[1]), object), np.full(count, ridge, object)
    np.add.at(sums, levels, rows * w[:, None])
    np.add.at(totals, levels, w)
    gram = ((rows.T * w) @ rows - (sums.T / totals) @ sums)[:-1]
    gram[range(1, len(gram)), range(1, len(gram))] += ridge
    coef = exact._reduce(gram, len(gram))[0][:, -1]
    return np.append((sums[:, -1] - sums[:, :-1] @ coef) / totals, coef[1:]).astype(float)


def assert_promise(coef, expected, X, y, tolerance=1e-11):
    spreads = np.sqrt(np.ravel(X.power(2).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2)
    size = max(y.std(), np.abs(expected * spreads).max())
    assert np.abs((coef - expected) * spreads).max() <= tolerance * size


def dummies_and_amounts(rng, n, count, kind):
    levels, u = rng.integers(count, size=n), rng.normal(2e4, 5e3, n)
    amounts = np.column_stack(AMOUNTS[kind](u, rng.uniform(0, 1e6, n)))
    y = rng.standard_normal(count)[levels] + u / 1e3 + rng.standard_normal(n)
    return levels, amounts, sparse.hstack([dummies(levels, count), amounts], format="csr"), y


@pytest.mark.parametrize("kind", AMOUNTS)
@pytest.mark.parametrize(("n", "count"), [(8000, 1500), (6000, 4200), (1500, 4200)])
def test_a_ridge_holds_dependent_amounts(rng, kind, n, count):
    levels, amounts, X, y = dummies_and_amounts(rng, n, count, kind)
    model = fastols.Ridge().fit(X, y)
    assert model.solver_ == "conjugate"
    assert_promise(model.coef_, exact_ridge(levels, count, amounts, y, np.ones(n), True, 1), X, y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix.toarray])
def test_gradient_descent_with_a_ridge_meets_its_tolerance(rng, intercept, form):
    levels, amounts, X, y = dummies_and_amounts(rng, 1000, 60, "u and 100 u")
    w = rng.integers(4, size=1000) / 2
    fit = fastols.gradient_descent(form(X), y, weights=w, intercept=intercept, ridge=0.5)
    assert_promise(fit.coef, exact_ridge(levels, 60, amounts, y, w, intercept, 0.5), X, y, 1e-10)


def test_a_ridge_too_weak_to_hold_a_dependence_warns(rng):
    _, _, X, y = dummies_and_amounts(rng, 6000, 4200, "u and 100 u")
    with pytest.warns(fastols.AccuracyWarning):
        fastols.Ridge(1e-18).fit(X, y)


def test_a_vanishing_ridge_on_independent_columns_is_quiet(rng):
    X, y = rng.standard_normal((50, 4)), rng.standard_normal(50)
    assert exact.solve(X, y).error(fastols.gradient_descent(X, y, ridge=1e-60).coef) <= 1e-10


def padded(X):
    """X and enough empty columns to be iterated on."""
    empty = sparse.csr_array((len(X), 4200), dtype=X.dtype)
    return sparse.hstack([sparse.csr_array(X), empty], format="csr")


def with_warning(fit, *arguments):
    """The result, and whether an AccuracyWarning came with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = fit(*arguments)
    return result, any(each.category is fastols.AccuracyWarning for each in caught)


def by_descent(X, y, weights, intercept, ridge):
    return fastols.gradient_descent(X, y, weights=weights, intercept=intercept, ridge=ridge).coef


def by_sparse_route(X, y, weights, intercept, ridge):
    model = fastols.Ridge(ridge, fit_intercept=intercept).fit(padded(X), y, weights)
    return model.coef_[: X.shape[1]]


@pytest.mark.parametrize("fit", [by_descent, by_sparse_route])
@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("weight", "intercept"), [(1e13, True), (1e13, False), (1e40, True)])
def test_one_very_large_weight(rng, fit, ridge, dtype, weight, intercept):
    X = (rng.standard_normal((80, 4)) * (rng.random((80, 4)) < 0.4)).astype(dtype)
    X[37, :2] = 1.3, 1.7
    y, w = X @ [1, 2, -1, 0.5] + rng.standard_normal(80), np.ones(80)
    w[37] = weight
    assert exact.solve(X, y, w, intercept, ridge).error(fit(X, y, w, intercept, ridge)) <= 1e-10


@pytest.mark.parametrize("fit", [by_descent, by_sparse_route])
@pytest.mark.parametrize("span", [10**9, 10**6, 10**3])
@pytest.mark.parametrize("ridge", [0.0, 1e-20, 1.0])
def test_large_integers_beside_dummies_with_no_intercept(rng, fit, span, ridge):
    steps, levels = rng.integers(span, size=60), np.arange(60) % 3
    X = np.column_stack([1_700_000_000_000_000_000 + steps, np.eye(3, dtype=int)[levels]])
    y = 3 * steps / span + levels + rng.standard_normal(60)
    coef, warned = with_warning(fit, X, y, None, False, ridge)
    assert warned or exact.solve(X, y, intercept=False, ridge=ridge).error(coef) <= 1e-10
    assert not (warned and span == 10**9)


@pytest.mark.parametrize("condition", [1e4, 1e8])
def test_nearly_dependent_columns_are_told_apart_without_a_ridge(rng, condition):
    X = exact.conditioned(rng, 60, 5, condition)
    y = X @ rng.standard_normal(5)
    assert exact.solve(X, y).error(by_sparse_route(X, y, None, True, 0.0)) <= 1e-11


@pytest.mark.parametrize("n", [8, 30])
def test_the_minimum_norm_among_columns_of_unequal_size_is_found_or_warned_of(rng, n):
    for largest in np.linspace(0, 6, 25):
        X = (9 * rng.standard_normal((n, 10)) * 10 ** rng.uniform(0, largest, 10)).round()
        X[:, 2], X[:, 4] = X[:, 0] + X[:, 1], 3 * X[:, 3]
        y = rng.standard_normal(n)
        coef, warned = with_warning(by_sparse_route, X, y, None, True, 0.0)
        assert warned or exact.solve(X, y).error(coef) <= 1e-9
        assert largest > 1 or not warned


@pytest.mark.parametrize("seed", [2020, 3625, 5901, 6445])
def test_drift_beside_nearly_dependent_rows_is_warned_of(seed):
    """With these seeds, the columns' sizes alone do not foretell the drift."""
    rng = np.random.default_rng(seed)
    X = (9 * rng.standard_normal((6, 8)) * 10 ** rng.uniform(0, 4, 8)).round()
    X[:, 2] = X[:, 0] + X[:, 1]
    X[:, 4] = 3 * X[:, 3]
    y = rng.standard_normal(6)
    coef, warned = with_warning(by_sparse_route, X, y, None, False, 0.0)
    assert warned or exact.solve(X, y, intercept=False).error(coef) <= 1e-11


@pytest.mark.parametrize("shape", [(30, 6), (8, 12)])
def test_random_ridge_fits_keep_the_promise(rng, shape):
    for _ in range(60):
        X = rng.standard_normal(shape) * 10 ** rng.uniform(0, 6, shape[1])
        X[:, 1] = 100 * X[:, 0]
        y, ridge = rng.standard_normal(len(X)), 10 ** rng.uniform(-1, 2)
        assert exact.solve(X, y, ridge=ridge).error(by_descent(X, y, None, True, ridge)) <= 1e-10


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_rows_that_depend_on_each_other_are_iterated_on(rng, intercept):
    X = sparse.random(700, 2000, 0.004, format="csr", random_state=rng)[rng.integers(700, size=700)]
    y, roots = rng.standard_normal(700), rng.uniform(0.5, 2, 700)
    model = fastols.LinearRegression(fit_intercept=intercept).fit(X, y, roots**2)
    both = np.column_stack([X.toarray(), y])
    both = (both - intercept * np.average(both, axis=0, weights=roots**2)) * roots[:, None]
    assert model.result_.solver == "conjugate"
    assert_promise(model.coef_, np.linalg.lstsq(both[:, :-1], both[:, -1], rcond=1e-11)[0], X, y)


@pytest.mark.parametrize("is_exact", [True, False])
def test_an_estimator_is_quiet_only_about_exact_dependence(rng, is_exact):
    rows = 3 * 4200
    parts = rng.integers(1, 99, (rows, 2)) / (1 if is_exact else 7)
    numbers = np.column_stack([parts, parts.sum(axis=1)]).astype(np.float32)
    dummies = sparse.eye(4200, format="csr", dtype=np.float32)[np.arange(rows) % 4200, 1:]
    X = sparse.hstack([dummies, sparse.csr_array(numbers)], format="csr")
    with warnings.catch_warnings(record=True, action="always") as caught:
        fastols.LinearRegression().fit(X, rng.standard_normal(rows))
    messages = [str(w.message) for w in caught if w.category is fastols.RankWarning]
    assert ["float64" in message for message in messages] == ([] if is_exact else [True])
