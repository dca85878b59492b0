"""`RidgeCV`'s leave-one-out errors, against refits in exact fractions."""

import numpy as np
import pytest
from gmpy2 import mpq as Fraction
from numpy.testing import assert_allclose
from scipy import sparse

from fastols import AccuracyWarning, RidgeCV
from tests import exact

Y10 = np.array([2.0, 1, 4, 3, 6, 5, 9, 7, 8, 5])


def fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values).astype(object))


def refitted_errors(X, Y, weights, alpha, intercept=True, rows=None):
    """(rows, targets): each row's error under the exact fit of the others."""
    A, Y, w = fractions(X), fractions(Y).reshape(len(X), -1), fractions(weights)
    if intercept:
        A = np.column_stack([np.ones(len(A), int).astype(object), A])
    p, both = A.shape[1], np.hstack([A, Y])
    whole = (A.T * w) @ both
    for j in range(intercept, p):
        whole[j, j] += Fraction(alpha)
    errors = []
    for i in range(len(A)) if rows is None else rows:
        coef = exact._reduce(whole - w[i] * np.outer(A[i], both[i]), p)[0][:, p:]
        errors.append(Y[i] - A[i] @ coef)
    return np.array(errors).astype(float)


def ordinary(rng, n, p):
    return rng.standard_normal((n, p)), np.ones(n)


def ill_conditioned(rng, n, p):
    condition = 10 ** rng.uniform(3, 6)
    if n > p:
        return exact.conditioned(rng, n, p, condition), np.ones(n)
    return exact.conditioned(rng, p, n, condition).T, np.ones(n)


def unequal_units(rng, n, p):
    return rng.standard_normal((n, p)) * 10 ** rng.uniform(-8, 8, p), np.ones(n)


def one_outlier(rng, n, p):
    X, weights = ordinary(rng, n, p)
    X[rng.integers(n), rng.integers(p)] = 10 ** rng.uniform(2, 30)
    return X, weights


def one_distant_row(rng, n, p):
    X, weights = ordinary(rng, n, p)
    X[rng.integers(n)] *= 10 ** rng.uniform(2, 12)
    return X, weights


def columns_of_one_row(rng, n, p):
    X, weights = ordinary(rng, n, p)
    X[:, :2] = np.eye(n)[:, rng.choice(n, 2, replace=False)] * 10 ** rng.uniform(0, 40, 2)
    return X, weights


def columns_that_differ_in_one_row(rng, n, p):
    X, weights = ordinary(rng, n, p)
    X[1:, 1] = X[1:, 0]
    return X, weights


def repeated_rows(rng, n, p):
    X, weights = ordinary(rng, n, p)
    X[0] = X[1]
    return X, weights


def offsets(rng, n, p):
    X, weights = ordinary(rng, n, p)
    return X + 10 ** rng.uniform(0, 6, p), weights


def unequal_weights(rng, n, p):
    weights = 10 ** rng.uniform(-6, 6, n)
    weights[rng.integers(n)] = 0
    return rng.standard_normal((n, p)), weights


def one_heavy_row(rng, n, p):
    X, weights = ordinary(rng, n, p)
    weights[rng.integers(n)] = rng.choice([1e6, 1e13, 1e40])
    return X, weights


KINDS = [
    ordinary,
    ill_conditioned,
    unequal_units,
    one_outlier,
    one_distant_row,
    columns_of_one_row,
    columns_that_differ_in_one_row,
    repeated_rows,
    offsets,
    unequal_weights,
    one_heavy_row,
]
SHAPES = [(14, 4), (6, 5), (6, 9)]


def draw(kind, shape, seed):
    """X, two targets of which one may fit closely, weights and alphas."""
    rng = np.random.default_rng([seed, *shape, KINDS.index(kind)])
    X, weights = kind(rng, *shape)
    noise = rng.standard_normal((len(X), 2)) * [1, rng.choice([1, 1e-4, 1e-12])]
    Y = X @ (rng.standard_normal((X.shape[1], 2)) / np.abs(X).max(axis=0)[:, None]) + noise
    return X, Y, weights, 10 ** rng.uniform([-16, -8, -2], [-8, -2, 3])


def assert_has_eight_digits(model, errors, weights):
    """`errors` are (rows, targets, alphas)."""
    squares = weights[:, None, None] * errors**2
    gaps = np.abs(np.sqrt(model.cv_results_).reshape(squares.shape) - np.sqrt(squares))
    assert (gaps <= 1e-8 * np.sqrt(squares.sum(axis=0))).all()
    scores = -squares.mean(axis=(0, 1))
    assert_allclose(model.best_score_, scores.max(), rtol=1e-8)
    assert_allclose(scores[list(model.alphas).index(model.alpha_)], scores.max(), rtol=1e-8)


# The fit with the chosen alpha has promises of its own.
@pytest.mark.filterwarnings("ignore:X is so ill-conditioned")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_errors_have_eight_digits(kind, shape, intercept):
    X, Y, w, alphas = draw(kind, shape, seed=intercept)
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(X, Y, w)
    errors = np.dstack([refitted_errors(X, Y, w, alpha, intercept) for alpha in alphas])
    assert_has_eight_digits(model, errors, w)


@pytest.mark.parametrize("size", [1e4, 1e7, 1e8, 1e9, 1e15, 1e100, 1e200])
def test_a_column_that_only_one_row_has(size):
    X = np.column_stack([np.arange(1.0, 11), np.eye(10)[-1] * size])
    model = RidgeCV().fit(X, Y10)
    assert model.alpha_ == 10
    assert_allclose(model.best_score_, -(refitted_errors(X, Y10, [1] * 10, 10) ** 2).mean(), 1e-9)
    assert_allclose(model.best_score_, -3.317, atol=5e-4)


@pytest.mark.parametrize("alpha", [1e-15, 1e-60])
def test_as_many_terms_as_rows(rng, alpha):
    X, y = rng.standard_normal((8, 7)), rng.standard_normal(8)
    expected = -(refitted_errors(X, y, np.ones(8), alpha) ** 2).mean()
    assert_allclose(RidgeCV([alpha]).fit(X, y).best_score_, expected, rtol=1e-9)


@pytest.mark.parametrize("shape", [(40, 14), (12, 16)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.usefixtures("both_sparse_routes")
def test_sparse_dummies_with_levels_of_one_row(rng, shape, intercept):
    n, p = shape
    levels = np.concatenate([np.arange(6), rng.integers(6, p - 1, n - 6)])
    X = np.eye(p)[levels]
    X[-1, -1] = 1e8
    y, w, alphas = rng.standard_normal(n), rng.integers(1, 4, n) / 2, [1e-12, 1e-5, 1.0]
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True)
    errors = np.dstack([refitted_errors(X, y, w, alpha, intercept) for alpha in alphas])
    assert_has_eight_digits(model.fit(sparse.csr_array(X), y, w), errors, w)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_scorer_sees_the_exact_predictions(shape):
    X, Y, w, alphas = draw(columns_of_one_row, shape, seed=2)
    options = {"scoring": "neg_mean_absolute_error", "alpha_per_target": True}
    model = RidgeCV(alphas, store_cv_results=True, **options).fit(X, Y)
    errors = np.dstack([refitted_errors(X, Y, w, alpha) for alpha in alphas])
    assert_allclose(model.cv_results_, Y[..., None] - errors, atol=1e-8 * np.abs(errors).max())
    assert_allclose(model.best_score_, -np.abs(errors).mean(axis=0).min(axis=1), rtol=1e-8)


def test_an_outlier_among_many_rows(rng):
    X = rng.integers(-99, 99, (70_000, 2)).astype(float)
    y = rng.integers(-99, 99, 70_000).astype(float)
    X[66_000, 1] = 1e13
    rows = [0, 66_000, 69_999]
    found = RidgeCV([1.0], store_cv_results=True).fit(X, y).cv_results_[rows]
    assert_allclose(found, refitted_errors(X, y, np.ones(len(y)), 1, rows=rows) ** 2, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:X is so ill-conditioned")
def test_large_integers_beside_dummies_with_no_intercept(rng):
    times = 1_700_000_000_000_000_000 + rng.integers(10**6, size=15)
    X = np.column_stack([times, np.eye(3, dtype=int)[np.arange(15) % 3]])
    y, w, alphas = (times - times[0]) / 1e5 + rng.standard_normal(15), np.ones(15), [1e-26, 1.0]
    model = RidgeCV(alphas, fit_intercept=False, store_cv_results=True).fit(X, y)
    errors = np.dstack([refitted_errors(X, y, w, alpha, intercept=False) for alpha in alphas])
    assert_has_eight_digits(model, errors, w)


def test_dependent_columns_under_a_vanishing_alpha_warn(rng):
    X, y = rng.standard_normal((200, 3))[:, [0, 1, 2, 2]], rng.standard_normal(200)
    with pytest.warns(AccuracyWarning, match="leave-one-out score of alpha=1e-40"):
        RidgeCV([1e-40, 1.0], scoring=lambda *_: 0.0).fit(X, y)
