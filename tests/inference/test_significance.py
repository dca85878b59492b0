"""Rounding errors are never significant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import fastols
from fastols import ols
from tests import exact
from tests.exact_inference import regress
from tests.inference.problems import COV_TYPES, Problem, error_options

X5 = np.array([[8.0, 6], [0, 5], [0, 6], [2, 2], [0, 6]])


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_a_term_that_a_perfect_fit_does_not_need(tmp_path, cov_type):
    fitted = ols(X5, 2 * X5[:, 0] + 1, cov_type=cov_type)
    fitted.save(tmp_path / "fit.json")
    for fit in (fitted, fastols.load(tmp_path / "fit.json")):
        assert np.isnan([fit.tvalues[2], fit.pvalues[2], fit.to_frame()["p"][2]]).all()
        assert (fit.pvalues[:2] < 1e-20).all()
        (line,) = (line for line in fit.summary().splitlines() if line.startswith("x1"))
        assert line.split()[3:5] == ["nan", "nan"]


@pytest.mark.parametrize("cov_type", ["classical", *COV_TYPES])
@pytest.mark.parametrize("n", [30, 20_000])
def test_perfect_fits_of_any_shape(cov_type, n):
    rng = np.random.default_rng([n, len(cov_type)])
    for trial in range(6):
        X = np.rint(exact.conditioned(rng, n, 4, 10 ** rng.uniform(0, 5)) * 2**20)
        X += rng.choice([0, 2**30], 4)
        weights = rng.random(n) if trial % 2 else None
        problem = Problem(X, 3 * X[:, 0] - X[:, 2], weights, intercept=trial % 3 > 0)
        source = "stream" if trial > 2 and cov_type != "HAC" else "memory"
        fit = problem.fit(source, **error_options(rng, cov_type, n))
        needless = [True] * problem.intercept + [False, True, False, True]
        assert list(np.isnan(fit.tvalues)) == needless


def test_a_zero_beside_real_residuals_has_a_t_of_zero():
    for cov_type in ("classical", "HC1"):
        fit = ols([-1, 1, -1, 1], [1, 1, 3, 3], cov_type=cov_type)
        assert_allclose([fit.tvalues[1], fit.pvalues[1], fit.fvalue], [0, 1, 0], atol=1e-12)


@pytest.mark.parametrize("n", [30, 20_000])
def test_the_mean_of_a_group_of_zeros(rng, n):
    dummy = rng.integers(2, size=n)
    fit = ols(dummy, dummy * (5 + rng.standard_normal(n)), cov_type="HC1")
    assert fit.stderr[0] == 0
    assert list(np.isnan(fit.tvalues)) == [True, False]


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_f_of_a_constant_that_dummies_fit(rng, cov_type):
    X = np.column_stack([np.eye(3)[np.arange(30) % 3], rng.standard_normal(30)])
    fit = ols(X, np.full(30, 0.7), intercept=False, cov_type=cov_type)
    assert np.isnan([fit.fvalue, fit.f_pvalue, fit.tvalues[3]]).all()


@pytest.mark.parametrize("source", ["memory", "stream", "dask"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "count"), [(12, 3), (12, 2), (30_000, 3)])
def test_clusters_on_their_own_dummies(rng, source, intercept, n, count):
    keys = np.arange(n) * count // n
    y = np.sort(rng.random(n) < 0.9) + keys / 3 if n > 12 else rng.standard_normal(n)
    y[::3] += 1
    problem = Problem(np.eye(count)[keys][:, int(intercept) :], y, None, intercept)
    fit = problem.fit(source, cov_type="cluster", clusters=keys)
    assert np.isnan([*fit.stderr, *fit.pvalues, *fit.cov.flat, fit.fvalue, fit.f_pvalue]).all()
    assert np.isnan(fit.predict_interval(problem.X[:2], kind="confidence")).all()


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_many_clusters_on_their_own_dummies(rng, container):
    keys = np.arange(900) % 150
    X = container(np.eye(150)[keys][:, 1:])
    fit = ols(X, rng.standard_normal(900), cov_type="cluster", clusters=keys)
    assert np.isnan([*fit.stderr, fit.fvalue, *fit.predict_interval(X[:1])[0]]).all()


def test_clusters_on_a_full_set_of_their_dummies(rng):
    keys = np.arange(12) % 3
    with pytest.warns(fastols.RankWarning):
        fit = ols(np.eye(3)[keys], rng.standard_normal(12), cov_type="cluster", clusters=keys)
    assert np.isnan(fit.fvalue)


def test_only_the_estimates_that_cancel_are_lost(rng):
    """The base level is one cluster, and the other level is five."""
    keys = np.arange(36) % 6
    x = keys > 0
    y = rng.standard_normal(36)
    fit, truth = ols(x, y, cov_type="cluster", clusters=keys), regress(x, y)
    assert np.isnan(fit.stderr[0])
    assert_allclose(fit.stderr, truth.stderr("cluster", keys), rtol=1e-8)
    assert_allclose(fit.fvalue, truth.wald(1, "cluster", keys), rtol=1e-8)
