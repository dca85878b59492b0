"""Thousands of targets, and more correlated columns than rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from tests import exact

CONTAINERS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda Y: np.repeat(Y, 2, axis=1)[:, ::2],
    "separate columns": lambda Y: pd.DataFrame(dict(enumerate(Y.T.copy())), copy=False),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_many_targets_are_each_fitted_as_if_alone(container, rng, on_threads):
    X = rng.standard_normal((300, 3))
    Y = rng.standard_normal((300, 2500)) + 1e6 * np.arange(2500)
    Y[:, 2100] *= 1e200
    weights = rng.uniform(0, 2, 300).round(1)
    given = CONTAINERS[container](Y)
    fit, *others = on_threads(lambda: fastols.ols(X, given, weights=weights))
    assert_array_equal(fit.params, others[1].params)
    for t in (0, 1023, 1024, 2100, 2499):
        alone = fastols.ols(X, Y[:, t], weights=weights)
        assert_allclose(fit.params[t], alone.params, rtol=1e-10)
        assert_allclose(fit.stderr[t], alone.stderr, rtol=1e-10)
        assert fit.nobs == alone.nobs


def test_a_bad_value_among_many_targets_is_named(rng):
    Y = rng.standard_normal((300, 2500))
    Y[7, 2222] = np.inf
    with pytest.raises(ValueError, match=r"row 7.*column 2222"):
        fastols.ols(rng.standard_normal((300, 3)), Y)


@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
@pytest.mark.parametrize("apart", [1e-2, 1e-3, 1e-4, 1e-5, 1e-7])
def test_wide_correlated_columns_get_the_minimum_norm(apart, rng):
    X = rng.standard_normal((14, 1)) + apart * rng.standard_normal((14, 50))
    y = rng.standard_normal(14)
    truth = exact.solve(X, y).coef.astype(float)
    assert_allclose(fastols.ols(X, y).coef, truth, rtol=0, atol=1e-11 * np.abs(truth).max())
