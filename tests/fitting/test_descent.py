import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastols
from fastols._core.checks import checked_model
from fastols._inputs.arguments import read_table
from fastols._iterative.iterated_fit import solve_iteratively
from fastols._solvers.routes import design_of


def problem(n=300, p=8, targets=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.08)
    y = X @ rng.standard_normal((p, targets)) + 3 + rng.standard_normal((n, targets))
    return X, y, rng.integers(0, 4, n) / 2


def oracle(X, y, weights=None, intercept=True, ridge=0.0):
    """Minimum-norm coefficients and intercept, by LAPACK's SVD."""
    weights = np.ones(len(X)) if weights is None else weights
    mx, my = (np.average(a, axis=0, weights=weights) * intercept for a in (X, y))
    roots, p = np.sqrt(weights), X.shape[1]
    A = np.vstack([(X - mx) * roots[:, None], np.sqrt(ridge) * np.eye(p)])
    b = np.concatenate([((y - my).T * roots).T, np.zeros((p, *y.shape[1:]))])
    coef = np.linalg.lstsq(A, b, rcond=1e-11)[0].T
    return coef, my - coef @ mx


@pytest.mark.parametrize("method", ["conjugate", "steepest"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.usefixtures("both_sparse_routes")
def test_matches_the_direct_answer(method, form, intercept, ridge):
    X, y, w = problem()
    fit = fastols.gradient_descent(
        form(X), y, weights=w, intercept=intercept, ridge=ridge, method=method
    )
    coef, level = oracle(X, y, w, intercept, ridge)
    assert_allclose(fit.coef, coef, atol=1e-9)
    assert_allclose(fit.intercept, level, atol=1e-9)
    assert_allclose(fit.predict(X), X @ coef.T + level, atol=1e-9)
    rss = w @ (y - X @ coef.T - level) ** 2
    assert_allclose(fit.rss, rss, rtol=1e-9)
    assert_allclose(fit.losses[-2:], rss.mean() / w.sum(), rtol=1e-8)
    assert (fit.solver, fit.nobs) == (method, np.count_nonzero(w))


@pytest.mark.parametrize("width", [32, 37])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, np.float32, lambda X: np.hstack([X, X])[:, : len(X.T)]]
)
def test_every_layout_of_long_rows(width, form):
    X, y, w = problem(n=1001, p=width)
    X = np.round(X * 64) + 1000
    fit = fastols.gradient_descent(form(X), y, weights=w)
    assert_allclose(fit.coef, oracle(X, y, w)[0], atol=1e-10)
    assert len(fit.losses) < 25


@pytest.mark.parametrize("noise", [0.3, 1e-2, 1e-4])
def test_tol_bounds_the_error_on_correlated_columns(noise):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((500, 1)) + rng.standard_normal((500, 20)) * np.geomspace(noise, 1, 20)
    y = X @ rng.standard_normal(20) + rng.standard_normal(500)
    coef, _ = oracle(X, y)
    scale = max(y.std(), np.abs(coef * X.std(axis=0)).max())
    error = np.abs(fastols.gradient_descent(X, y).coef - coef) * X.std(axis=0)
    assert error.max() <= 1e-10 * scale


def test_losses_fall_and_conjugate_gradients_take_fewer_steps():
    X, y, _ = problem()
    X[:, 1] += X[:, 0] * 3
    slow, fast = (fastols.gradient_descent(X, y, method=m) for m in ("steepest", "conjugate"))
    assert len(fast.losses) <= 10 < 50 < len(slow.losses)
    assert (np.diff(slow.losses) <= 1e-14).all()


def test_stopping_early_warns_and_reports_that_iterate():
    X, y, _ = problem()
    with pytest.warns(fastols.AccuracyWarning, match="not converged after 2 iterations"):
        fit = fastols.gradient_descent(X, y, max_iter=2)
    assert_allclose(fit.losses[-1], np.mean((y - fit.predict(X)) ** 2))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-170, 1e170])
@pytest.mark.usefixtures("both_sparse_routes")
def test_units_do_not_matter(form, unit):
    X, y, _ = problem()
    scales = np.geomspace(1e-6, 1e6, 8)
    fit = fastols.gradient_descent(form(X * scales * unit), y * unit)
    assert_allclose(fit.coef * scales, oracle(X, y)[0], atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_offsets_do_not_matter(form):
    X, y, _ = problem(p=100)
    X[:, 0] = np.arange(300)
    coef, _ = oracle(X, y)
    X[:, 0] += 4e9
    assert_allclose(fastols.gradient_descent(form(X), y).coef, coef, atol=1e-8)


def test_an_offset_column_with_a_few_zeros():
    X, y, _ = problem(p=100)
    X[:, 0] = np.arange(300) % 7 + 1000
    X[::100, 0] = 0
    fit = fastols.gradient_descent(sparse.csr_array(X), y)
    assert_allclose(fit.coef, oracle(X, y)[0], atol=1e-9)


def test_constant_columns_and_targets():
    X, y, _ = problem()
    X[:, 2], y[:, 1] = 5.0, 66094598367756
    with pytest.warns(fastols.RankWarning, match="x2"):
        fit = fastols.gradient_descent(X, y)
    assert not fit.coef[:, 2].any()
    assert not fit.coef[1].any()
    anchored = fastols.gradient_descent(X, y[:, 0], intercept=False)
    assert_allclose([anchored.coef[2] * 5, anchored.r2], [fit.intercept[0], fit.r2[0]])
    assert_allclose(fastols.gradient_descent(None, y[:, 0]).intercept, y[:, 0].mean())


def test_named_columns_and_missing_rows():
    X, y, _ = problem(p=2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y[:, 0]})
    frame.loc[0, "b"] = np.nan
    fit = fastols.gradient_descent(["a", "b"], "y", data=frame, missing="drop")
    assert_allclose(fit.coef, oracle(X[1:], y[1:, 0])[0])
    assert (fit.feature_names, fit.n_dropped) == (("a", "b"), 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("both_sparse_routes")
def test_bad_values_are_named(form):
    X, y, w = problem()
    with pytest.raises(ValueError, match="no rows to fit"):
        fastols.gradient_descent(form(X), y, weights=0 * w)
    with pytest.raises(ValueError, match="negative weight"):
        fastols.gradient_descent(form(X), y, weights=w - 1)
    X[-1, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 299, column 3"):
        fastols.gradient_descent(form(X), y)


@pytest.mark.parametrize("option", [{"method": "adam"}, {"tol": 0}, {"max_iter": 0}, {"ridge": -1}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fastols.gradient_descent([1, 2, 3], [1, 2, 4], **option)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_same_bits_at_any_thread_count(form):
    X, y, w = problem(n=20_000, p=60)
    try:
        fits = []
        for threads in (1, 3):
            fastols.set_num_threads(threads)
            fits.append(fastols.gradient_descent(form(X), y, weights=w))
    finally:
        fastols.set_num_threads(None)
    assert_array_equal(fits[0].params, fits[1].params)
    assert_allclose(fits[0].coef, oracle(X, y, w)[0], atol=1e-9)


def test_memory_follows_the_stored_entries():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 20_000), density=2e-4, format="csr", random_state=rng)
    y = rng.standard_normal(20_000)
    fastols.gradient_descent(X[:50, :50], y[:50], ridge=1.0)
    tracemalloc.start()
    fit = fastols.gradient_descent(X, y, ridge=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
    assert_allclose(X.T @ (y - X @ fit.coef - fit.intercept), fit.coef, atol=1e-8)


@pytest.mark.parametrize("rows", [20, 2000])
@pytest.mark.parametrize("intercept", [True, False])
def test_minimum_norm_on_dummy_columns(rows, intercept):
    rng = np.random.default_rng(0)
    dummies = [rng.zipf(1.5, (rows, 1)) % levels == np.arange(levels) for levels in (150, 40, 3)]
    X = np.hstack([*dummies, rng.standard_normal((rows, 2)) * [100, 0.01]])
    X[:, -2] = X[:, -2].round()
    y = rng.standard_normal(rows)
    offsets = np.eye(195)[-2] * 1e9 * intercept
    table = read_table(sparse.csr_array(X + offsets), y)
    solution = solve_iteratively(
        design_of(table),
        checked_model(intercept, adopts_constant=False),
        tol=1e-12,
        minimum_norm=True,
    )
    assert solution.error <= 1e-12
    assert_allclose(solution.params[0, 1:], oracle(X, y, intercept=intercept)[0], atol=1e-9)
    assert (195 in solution.dependent) == (rows < 195)
    assert 1 in solution.dependent or 2 in solution.dependent


def test_r2_is_centred_only_if_the_columns_add_up_to_a_constant(rng):
    x = rng.standard_normal(90)
    y = 5 + x + rng.standard_normal(90)
    dummies = np.eye(3)[np.arange(90) % 3]
    times = 1e12 + rng.integers(1000, size=90)
    cases = [(np.c_[x, dummies], y - y.mean()), (np.c_[x, dummies[:, 1:]], y), (np.c_[times], y)]
    for X, total in cases:
        rss = np.linalg.lstsq(X, y)[1][0]
        found = fastols.gradient_descent(X, y, intercept=False).r2
        assert found == pytest.approx(1 - rss / (total @ total), rel=1e-9)
