"""The promises of docs/accuracy.md, against exact fractions."""

import re
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastols
from tests import exact

NIST = {
    "Norris": 14.1, "Pontius": 13.5, "NoInt1": 14.7, "NoInt2": 15, "Longley": 14.6, "Filip": 7.6,
    "Wampler1": 15, "Wampler2": 13.2, "Wampler3": 15, "Wampler4": 15, "Wampler5": 15,
}  # fmt: skip


def read_nist(folder, name):
    """X, y, whether there is an intercept, certified (estimate, error) rows, and the header."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    header, data = "\n".join(lines[:60]), np.loadtxt(lines[60:])
    certified = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)\s*$", header, re.M), float)
    intercept = not name.startswith("NoInt")
    powers = range(1, len(certified) + 1 - intercept)
    X = data[:, 1:] if data.shape[1] > 2 else np.column_stack([data[:, 1] ** j for j in powers])
    return X, data[:, 0], intercept, certified, header


@pytest.mark.parametrize("name", NIST)
def test_nist(reference_data, name):
    X, y, intercept, certified, _ = read_nist(reference_data, name)
    errors = abs(fastols.ols(X, y, intercept=intercept).params / certified[:, 0] - 1)
    assert -np.log10(max(errors.max(), 1e-15)) >= NIST[name] - 0.3


def hard_problem(rng, condition):
    """Half are small enough to be always refined; the others must earn it by their estimate."""
    p = int(rng.integers(2, 9))
    n = int(rng.choice([p + 5, 60, 2**14 // p + 50, 2**14 // p + 50]))
    X = exact.conditioned(rng, n, p, condition)
    weak = rng.random() < 0.5
    signal = rng.standard_normal(n) if weak else X @ rng.standard_normal(p)
    y = X @ np.linalg.lstsq(X, signal)[0]
    y = (
        y
        + y.std() * 10 ** rng.uniform(-9, 1) * rng.standard_normal(n)
        + rng.choice([0, 1e3]) * y.std()
    )
    intercept = rng.random() < 0.75
    if intercept:
        X = X + rng.choice([0, 1, 1e12 / condition]) * rng.uniform(-1, 1, p)
    weights = [None, rng.lognormal(0, 1, n), np.full(n, 0.1)][rng.integers(3)]
    return X * 10.0 ** rng.uniform(-8, 8, p), y * 10 ** rng.uniform(-8, 8), weights, intercept


@pytest.mark.parametrize("digits", range(13))
def test_right_by_default(digits):
    rng = np.random.default_rng(digits)
    for _ in range(10):
        X, y, weights, intercept = hard_problem(rng, 10.0**digits)
        truth = exact.solve(X, y, weights, intercept)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = fastols.ols(X, y, weights=weights, intercept=intercept)
        if digits > 9 and [w.category for w in caught] == [fastols.AccuracyWarning]:
            continue
        assert not caught
        assert truth.error(fit.coef) < 1e-11
        assert fit.rss == pytest.approx(truth.rss, rel=1e-7, abs=0)
        assert fit.intercept == pytest.approx(truth.intercept, rel=1e-8, abs=1e-11 * abs(y).max())


@pytest.mark.parametrize("digits", [0, 2, 3, 4, 6, 9])
@pytest.mark.parametrize("solver", ["cholesky", "qr", "svd"])
def test_a_forced_solver_is_right_or_names_qr(digits, solver):
    rng = np.random.default_rng(digits)
    refusals = []
    for _ in range(6):
        X, y, weights, intercept = hard_problem(rng, 10.0**digits)
        truth = exact.solve(X, y, weights, intercept, errors=True)
        try:
            fit = fastols.ols(X, y, weights=weights, intercept=intercept, solver=solver)
        except ValueError as error:
            refusals.append((str(error), truth.condition))
        else:
            assert fit.solver == solver
            assert truth.error(fit.coef) < 1e-11
    # Cholesky stops where u ‖C⁻¹‖ may exceed 1e-9, which is at a κ of a few thousand.
    assert all('"qr"' in message and condition > 2000 for message, condition in refusals)
    if solver != "cholesky" or digits < 4:
        assert not refusals
    else:
        assert len(refusals) >= (6 if digits > 4 else 1)


def all_noise(rng, n, condition):
    """A target that X explains only by its rounding, which is the hardest kind to solve for."""
    X = exact.conditioned(rng, n, 6, condition)
    y = rng.standard_normal(n)
    return X, y - exact.solve(X, y).predict(tuple(X.T))


@pytest.mark.parametrize("n", [60, 3000])
def test_a_fit_that_misses_the_promise_warns(rng, n):
    X, y = all_noise(rng, n, 1e13)
    with pytest.warns(fastols.AccuracyWarning, match="ill-conditioned") as caught:
        fit = fastols.ols(X, y)
    assert len(caught) == 1
    assert exact.solve(X, y).error(fit.coef) > 1e-11


def test_a_stream_that_misses_1e_6_warns(rng):
    X, y = all_noise(rng, 3000, 1e7)
    truth = exact.solve(X, y)
    assert truth.error(fastols.ols(X, y).coef) < 1e-11
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
    for solve in [
        lambda: fastols.ols(list("abcdef"), "y", data=iter([frame[:1000], frame[1000:]])),
        lambda: fastols.Accumulator().update(X, y).solve(),
        lambda: fastols.LinearRegression().partial_fit(X, y).result_,
    ]:
        with pytest.warns(fastols.AccuracyWarning, match="ill-conditioned") as caught:
            fit = solve()
        assert len(caught) == 1
        assert truth.error(fit.coef) > 1e-6


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_units_do_not_matter(seed, solver):
    rng = np.random.default_rng(seed)
    n, intercept = int(rng.choice([30, 6000])), seed % 3 > 0
    X, w = rng.standard_normal((n, 3)) + 5, rng.random(n)
    X[:, 2] *= np.arange(n) == 17 if seed % 2 else 1
    y = X.sum(axis=1) + rng.standard_normal(n)
    y_power = int(rng.integers(-990, 990))
    powers = rng.integers(max(-990, y_power - 990), min(990, y_power + 990), 3)
    options = {"intercept": intercept, "solver": solver}
    plain = fastols.ols(X, y, weights=w, **options)
    weights = np.ldexp(w, int(rng.integers(-900, 900)))
    fit = fastols.ols(np.ldexp(X, powers), np.ldexp(y, y_power), weights=weights, **options)
    np.testing.assert_allclose(np.ldexp(fit.coef, powers - y_power), plain.coef, rtol=1e-11)
    assert fit.r2 == pytest.approx(plain.r2, rel=1e-12)
    predicted = np.ldexp(fit.predict(np.ldexp(X, powers)), -y_power)
    np.testing.assert_allclose(predicted, plain.predict(X), atol=1e-11)


@pytest.mark.parametrize("seed", range(40))
def test_dependent_columns_get_the_minimum_norm(seed):
    rng = np.random.default_rng(seed)
    n, intercept = int(rng.choice([12, 100, 3000])), seed % 4 > 0
    base = rng.integers(-50, 50, (n, 3)) + rng.choice([0, 1000])
    dummies = (np.arange(n)[:, None] % 3 == np.arange(3))[:, : 3 * (seed % 2)]
    mixes = base @ np.array([[1, 0, 2], [-1, 1, 0], [0, 0, 0]])[:, : rng.integers(1, 4)]
    X = rng.permutation(np.hstack([base, dummies, mixes]), axis=1)
    X = np.ldexp(X, rng.integers(-20, 20, X.shape[1]) * (seed % 3 > 0))
    y = base.sum(axis=1) + 10 * rng.standard_normal(n)
    weights = rng.random(n) if seed % 5 == 0 else None
    truth = exact.solve(X, y, weights, intercept)
    for solver in ("auto", "qr", "svd"):
        with pytest.warns(fastols.RankWarning) as caught:
            fit = fastols.ols(X, y, weights=weights, intercept=intercept, solver=solver)
        assert (len(caught), fit.rank) == (1, truth.rank)
        assert truth.error(fit.coef) < 1e-11
        assert fit.intercept == pytest.approx(truth.intercept, abs=1e-8)
        np.testing.assert_allclose(fit.predict(X), X @ truth.coef + truth.intercept, atol=1e-8)


@pytest.mark.parametrize("targets", [2, 4, 5, 9])
@pytest.mark.parametrize("ridge", [0, 0.5])
def test_more_columns_than_rows_with_many_targets(rng, targets, ridge):
    X, y = rng.integers(-99, 99, (11, 50)) + 0.0, rng.standard_normal((11, targets))
    y *= 10.0 ** rng.integers(-8, 8, targets)
    with nullcontext() if ridge else pytest.warns(fastols.RankWarning):
        fit = fastols.ols(X, y, ridge=ridge)
    for own, coef in zip(y.T, fit.coef, strict=True):
        assert exact.solve(X, own, ridge=ridge).error(coef) < 1e-13


@pytest.mark.parametrize("seed", range(24))
def test_more_columns_than_rows(seed):
    rng = np.random.default_rng(seed)
    n, p, intercept = int(rng.integers(2, 9)), int(rng.choice([9, 50])), seed % 3 > 0
    X, y = rng.integers(-99, 99, (n, p)) + 1000.0 * (seed % 2), rng.standard_normal(n)
    if seed % 4 == 0:
        X = np.ldexp(X, rng.integers(-12, 12, p))
    if seed % 5 == 0 and n > 2:
        X[-1] = X[0]
    weights, ridge = rng.integers(0, 4, n) + (np.arange(n) < 2), rng.choice([0, 0, 0.5])
    truth = exact.solve(X, y, weights, intercept, ridge)
    for solver in ("auto", "qr", "svd"):
        with nullcontext() if ridge else pytest.warns(fastols.RankWarning):
            fit = fastols.ols(
                X, y, weights=weights, intercept=intercept, ridge=ridge, solver=solver
            )
        if intercept or (np.ptp(X[weights > 0], axis=0) == 0).sum() != 1:
            assert truth.error(fit.coef) < 1e-10
        assert fit.rss == pytest.approx(truth.rss, rel=1e-7, abs=1e-18)
        assert ridge or fit.rank == truth.rank


@pytest.mark.parametrize("seed", range(16))
def test_ridge(seed):
    rng = np.random.default_rng(seed)
    X, y, weights, intercept = hard_problem(rng, 10.0 ** (seed % 7))
    if seed % 2:
        X = np.column_stack([X, X[:, 0], np.ones(len(X))])
    ridge = X[:, 0].var() * 10 ** rng.uniform(-8, 4)
    truth = exact.solve(X, y, weights, intercept, ridge)
    for solver in ("auto", "qr"):
        fit = fastols.ols(X, y, weights=weights, intercept=intercept, ridge=ridge, solver=solver)
        assert truth.error(fit.coef) < 1e-11
        assert fit.rss == pytest.approx(truth.rss, rel=1e-7, abs=0)


def test_ridge_dwarfs_tiny_columns(rng):
    X, y = rng.standard_normal((20, 2)) * [1e-170, 1], rng.standard_normal(20)
    expected = exact.solve(X, y, ridge=2).coef
    np.testing.assert_allclose(fastols.ols(X, y, ridge=2).coef, expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
@pytest.mark.usefixtures("both_sparse_routes")
def test_sparse(seed):
    rng = np.random.default_rng(seed)
    n, levels = 900, 36 if seed % 4 else 5
    X = np.column_stack(
        [rng.integers(levels, size=(n, 1)) == np.arange(levels), rng.integers(2000, 2020, n)]
    )
    X = X.astype([np.float64, np.float32, np.int64][seed % 3])
    y, weights = X @ rng.standard_normal(levels + 1) + rng.standard_normal(n), rng.integers(0, 4, n)
    options = {
        "weights": weights if seed % 2 else None,
        "intercept": seed < 6,
        "ridge": 1.0 * (seed == 3),
    }
    truth = exact.solve(X, y, **options)
    for form in (scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.dok_array):
        fit = fastols.ols(form(X), y, **options)
        assert truth.error(fit.coef) < 1e-11
        assert fit.rss == pytest.approx(truth.rss, rel=1e-9)
        np.testing.assert_allclose(fit.predict(form(X)), fit.predict(X), atol=1e-9)


def test_several_targets_equal_separate_fits(rng):
    for n, p, k in [(50, 2, 1), (50, 3, 6), (9000, 6, 11)]:
        X = exact.conditioned(rng, n, p, 1e3) + 7
        Y = X @ rng.standard_normal((p, k)) + rng.standard_normal((n, k))
        for solver in ("auto", "qr"):
            fit, each = fastols.ols(X, Y, solver=solver), [fastols.ols(X, y) for y in Y.T]
            np.testing.assert_allclose(fit.params, [f.params for f in each], rtol=1e-9)
            np.testing.assert_allclose(fit.rss, [f.rss for f in each], rtol=1e-9)
            np.testing.assert_allclose(
                fit.residuals(X, Y), Y - X @ fit.coef.T - fit.intercept, atol=1e-9
            )


def test_sparse_too_wide_to_factor(rng):
    n, levels = 30_000, 5000
    groups, x = rng.permutation(np.arange(n) % levels), rng.standard_normal(n)
    y = np.sin(groups) + 2 * x + rng.standard_normal(n)
    X = scipy.sparse.hstack([scipy.sparse.eye_array(levels, format="csr")[groups], x[:, None]])
    with pytest.warns(fastols.RankWarning):
        fit = fastols.ols(X, y)
    x_means, y_means = (np.bincount(groups, v) / 6 for v in (x, y))
    slope = exact.solve(x - x_means[groups], y - y_means[groups]).coef[0]
    effects = y_means - slope * x_means
    assert fit.solver == "conjugate"
    np.testing.assert_allclose(
        fit.params, [effects.mean(), *effects - effects.mean(), slope], atol=1e-9
    )
