"""Robust errors of many sparse columns and of many targets, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from fastols import RankWarning, ols
from tests.inference import naive_clusters
from tests.inference.problems import COV_TYPES, error_options


def statsmodels_cov(design, y, weights, options, kept):
    extras = {"groups": options["clusters"][kept]} if "clusters" in options else {}
    if "lags" in options:
        extras["maxlags"] = options["lags"]
    model = sm.WLS(y[kept], design[kept], weights=weights[kept])
    cov = model.fit(cov_type=options["cov_type"], cov_kwds=extras or None).cov_params()
    return naive_clusters.repaired(cov, design[kept], weights[kept])


def assert_same_covariance(found, expected):
    assert_allclose(found, expected, rtol=1e-8, atol=1e-11 * np.abs(expected).max())


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("constant", ["added", "column", "none"])
def test_sparse_dummies(rng, cov_type, constant):
    n = 3000
    dummies = np.eye(270)[np.arange(n) % 270][:, 1:]
    X = np.column_stack([dummies, rng.standard_normal(n) + 100 * (constant != "none")])
    if constant == "column":
        X = np.column_stack([X, np.full(n, 2.0)])
    Y = rng.standard_normal((n, 2))
    Y[5] = np.nan
    weights = rng.integers(9, size=n) / 1
    options = error_options(rng, cov_type, n)
    added = constant == "added"
    fit = ols(csr_array(X), Y, weights=weights, intercept=added, missing="drop", **options)
    design = sm.add_constant(X) if added else X
    kept = (weights > 0) & ~np.isnan(Y[:, 1])
    expected = statsmodels_cov(design, Y[:, 1], weights, options, kept)
    assert_same_covariance(fit.cov[1], expected)


def test_influence_on_sparse_dummies(rng):
    X = np.column_stack([np.eye(120)[np.arange(600) % 120][:, 1:], rng.standard_normal(600)])
    y = rng.standard_normal(600)
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
    found = ols(csr_array(X), y).influence(csr_array(X), y)
    assert_allclose(found.leverage, expected.hat_matrix_diag, rtol=1e-8)
    assert_allclose(found.cooks_distance, expected.cooks_distance[0], rtol=1e-8)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_many_targets(rng, cov_type):
    X = rng.standard_normal((700, 5))
    Y = rng.standard_normal((700, 300))
    options = error_options(rng, cov_type, 700)
    fit = ols(X, Y, **options)
    for t in (0, 1, 150, 299):
        expected = statsmodels_cov(sm.add_constant(X), Y[:, t], np.ones(700), options, slice(None))
        assert_same_covariance(fit.cov[t], expected)


@pytest.mark.parametrize("cov_type", ["classical", *COV_TYPES])
def test_a_sparse_fit_of_minimum_norm_has_nan_errors(rng, cov_type):
    X = csr_array(rng.standard_normal((600, 2000)) * (rng.random((600, 2000)) < 0.01))
    y = rng.standard_normal(600)
    with pytest.warns(RankWarning):
        fit = ols(X, y, **error_options(rng, cov_type, 600))
    assert fit.df_resid == 0
    for values in (fit.stderr, fit.pvalues, fit.fvalue, fit.predict_interval(X[:2])):
        assert np.isnan(values).all()
    assert "nan" in fit.summary()


def test_a_square_fit_without_an_intercept_has_nan_errors(rng):
    X = rng.standard_normal((60, 60))
    y = rng.standard_normal(60)
    fit = ols(X, y, intercept=False)
    np.testing.assert_allclose(fit.coef, np.linalg.solve(X, y), rtol=1e-9)
    assert np.isnan(fit.stderr).all()
