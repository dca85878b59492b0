"""The oracle of robust errors and influence, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.exact_inference import regress
from tests.inference import naive_clusters


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "HAC", "one-way", "two-way"])
def test_errors(rng, kind):
    X = rng.standard_normal((30, 2))
    y = rng.standard_normal(30)
    w = rng.random(30)
    ours, theirs = {"cov_type": kind}, None
    if kind == "HAC":
        ours["lags"], theirs = 3, {"maxlags": 3}
    elif kind.endswith("way"):
        keys = rng.integers(9, size=(30, 2) if kind == "two-way" else 30)
        ours, theirs = {"cov_type": "cluster", "clusters": keys}, {"groups": keys}
    expected = sm.WLS(y, sm.add_constant(X), w).fit(cov_type=ours["cov_type"], cov_kwds=theirs)
    exact = regress(X, y, w)
    if kind == "two-way":
        assert_allclose(exact.unrepaired_cov(keys).astype(float), expected.cov_params())
    else:
        assert_allclose(exact.cov(**ours).astype(float), expected.cov_params())
        assert_allclose(exact.wald(1, **ours), expected.fvalue)


@pytest.mark.parametrize("first", [1.0, 3.0, np.arange(30.0)])
def test_repaired_errors_of_three_ways(rng, first):
    X = np.column_stack([np.broadcast_to(first, 30), rng.standard_normal((30, 3)) + 2])
    y = rng.standard_normal(30)
    w = rng.random(30)
    keys = rng.integers(4, size=(30, 3))
    unrepaired = naive_clusters.multiway(X, y, keys, w)
    assert np.linalg.eigvalsh(unrepaired).min() < 0
    found = regress(X, y, w, intercept=False).cov("cluster", keys).astype(float)
    assert_allclose(found, naive_clusters.repaired(unrepaired, X, w))


def test_influence(rng):
    X = rng.standard_normal((30, 2))
    y = rng.standard_normal(30)
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
    leverage, studentized, cooks_distance, external = regress(X, y).influence()
    assert_allclose(leverage, expected.hat_matrix_diag)
    assert_allclose(studentized, expected.resid_studentized_internal)
    assert_allclose(cooks_distance, expected.cooks_distance[0])
    assert_allclose(external, expected.resid_studentized_external)
