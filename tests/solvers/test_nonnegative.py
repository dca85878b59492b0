"""`positive=True`, on factors and by descent."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from gmpy2 import mpq as Fraction
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import lsq_linear

from fastols import AccuracyWarning, LinearRegression, Ridge
from tests import exact


def exact_nonnegative(X, y, weights, intercept, ridge=0):
    """Tries each set of positive slopes, in fractions, until one is optimal."""
    p, gram = X.shape[1], exact._gram([np.ones(len(y)), *X.T, y], weights, np.ones(len(y), int))
    C = gram[1:, 1:] - int(intercept) * np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    C[range(p), range(p)] += Fraction(ridge)
    for flags in itertools.product([False, True], repeat=p):
        chosen, coef = list(np.flatnonzero(flags)), np.zeros(p, object)
        if chosen:
            coef[chosen] = exact._reduce(C[np.ix_(chosen, [*chosen, p])], len(chosen))[0][:, -1]
        if (coef >= 0).all() and (C[:p, :p] @ coef >= C[:p, p]).all():
            return replace(exact.solve(X, y, weights, intercept, ridge), coef=coef.astype(float))
    raise AssertionError("no set is optimal")


def dense_nonnegative(X, y, weights, intercept, ridge):
    """By SciPy, on the rows with the ridge's stacked under them."""
    both = np.column_stack([X, y])
    both = (both - intercept * np.average(both, axis=0, weights=weights)) * weights[:, None] ** 0.5
    both = np.vstack([both, np.sqrt(ridge) * np.eye(X.shape[1], X.shape[1] + 1)])
    return lsq_linear(both[:, :-1], both[:, -1], (0, np.inf), "bvls", tol=1e-15).x


@pytest.mark.parametrize(
    ("shape", "density", "alpha"),
    [
        ((900, 300), 0.03, 0.0),
        ((900, 300), 0.03, 2.0),
        ((250, 300), 0.03, 0.1),
        ((40, 400), 0.03, 1.0),
        ((40, 400), 0.03, 1e-4),
        ((40, 400), 1.0, 1e-3),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_many_columns_get_the_minimum(rng, shape, density, alpha, intercept):
    X = rng.standard_normal(shape) * (rng.random(shape) < density)
    Y, w = rng.standard_normal((len(X), 2)) + 1, rng.integers(4, size=len(X)) / 2
    model = Ridge(alpha, positive=True, fit_intercept=intercept)
    model.fit(X if density == 1 else sparse.csr_array(X), Y, w)
    for y, coef in zip(Y.T, model.coef_, strict=True):
        assert_allclose(coef, dense_nonnegative(X, y, w, intercept, alpha), atol=1e-10)
    assert model.coef_.min() == 0
    assert_allclose(model.result_.rss, w @ (Y - model.predict(X)) ** 2, rtol=1e-6)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_columns_that_are_mostly_zero_get_the_minimum(rng, method):
    for _ in range(20):
        X = rng.standard_normal((40, 100)) * (rng.random((40, 100)) < 0.03)
        y = rng.standard_normal(40) + 1
        coef = getattr(Ridge(positive=True, fit_intercept=False), method)(X, y).coef_
        assert_allclose(coef, dense_nonnegative(X, y, np.ones(40), False, 1), atol=1e-10)


@pytest.mark.parametrize("model", [Ridge(positive=True), LinearRegression(positive=True)])
def test_memory_follows_the_stored_entries(rng, model, on_threads):
    X = sparse.random(300, 100_000, 7e-4, format="csr", random_state=rng)
    y = rng.standard_normal(300)
    first, *others = on_threads(lambda: model.fit(X, y).coef_)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert_array_equal(others, [first, first])
    downhill = (
        X.T @ (y - X @ model.coef_ - model.intercept_) - getattr(model, "alpha", 0) * model.coef_
    )
    assert model.coef_.min() == 0
    assert downhill.max() < 1e-11
    assert_allclose(downhill[model.coef_ > 0], 0, atol=1e-11)


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("intercept", [True, False])
def test_ill_conditioned_columns_keep_their_digits(rng, condition, intercept):
    X = exact.conditioned(rng, 60, 5, condition)
    y = X @ [1, 2, 0, 3, 0.5] + rng.standard_normal(60) / condition
    coef = LinearRegression(positive=True, fit_intercept=intercept).fit(X, y).coef_
    assert exact_nonnegative(X, y, np.ones(60), intercept).error(coef) <= 1e-11


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize(("weight", "intercept"), [(1e13, True), (1e13, False), (1e40, True)])
def test_one_very_large_weight(rng, alpha, weight, intercept):
    X, w = rng.random((80, 4)), np.ones(80)
    y, w[37] = X @ [1, 2, -1, 0.5] + rng.standard_normal(80) / 9, weight
    coef = Ridge(alpha, positive=True, fit_intercept=intercept).fit(X, y, w).coef_
    assert exact_nonnegative(X, y, w, intercept, alpha).error(coef) <= 1e-11


def times_and_dummies(rng, span, trend):
    steps, levels = rng.integers(span, size=60), np.arange(60) % 3
    X = np.column_stack([1_700_000_000_000_000_000 + steps, np.eye(3, dtype=int)[levels]])
    return X, 9 + trend * steps / span + levels + rng.standard_normal(60)


@pytest.mark.parametrize("trend", [3, -3])
def test_large_integers_beside_dummies_with_no_intercept(rng, trend):
    X, y = times_and_dummies(rng, 10**6, trend)
    coef = LinearRegression(positive=True, fit_intercept=False).fit(X, y).coef_
    assert exact_nonnegative(X, y, np.ones(60), False).error(coef) <= 1e-11


def test_an_offset_that_hides_a_column_warns(rng):
    with pytest.warns(AccuracyWarning):
        LinearRegression(positive=True, fit_intercept=False).fit(*times_and_dummies(rng, 1000, -3))
