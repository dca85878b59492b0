"""Among correlated float32 columns, a dependent one's real links can be as small as its noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastols import RankWarning, ols


def correlated(rng, rows, columns):
    return rng.standard_normal((rows, 1)) + 1e-3 * rng.standard_normal((rows, columns))


def target_of(rng, X):
    return X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(len(X))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
def test_wide_rows_get_the_least_norm(rng, solver, intercept):
    X = correlated(rng, 100, 150).astype(np.float32)
    y = target_of(rng, X)
    with pytest.warns(RankWarning):
        fit = ols(X, y, solver=solver, intercept=intercept)
    exact = X.astype(float)
    centred = exact - intercept * exact.mean(axis=0)
    expected = np.linalg.lstsq(centred, y - intercept * y.mean(), rcond=1e-10)[0]
    assert_allclose(fit.coef, expected, atol=1e-9 * np.abs(expected).max())
    assert_allclose(fit.predict(X), y, atol=1e-10 * np.abs(y).max())


def test_wide_rows_of_which_some_repeat(rng):
    X = correlated(rng, 100, 150).astype(np.float32)
    y = target_of(rng, X)
    with pytest.warns(RankWarning):
        fit = ols(np.vstack([X, X[:3]]), np.append(y, y[:3]))
    assert_allclose(fit.predict(X), y, atol=1e-5 * np.abs(y).max())


def test_a_tall_table_with_mixes_of_many_columns(rng):
    basis = correlated(rng, 2000, 300)
    mixes = basis @ rng.standard_normal((300, 5)) / 300
    X = np.column_stack([basis, mixes, basis.mean(axis=1)]).astype(np.float32)
    y = target_of(rng, X)
    with pytest.warns(RankWarning):
        fit = ols(X, y)
    design = np.column_stack([np.ones(len(X)), X[:, :300]])
    expected = design @ np.linalg.lstsq(design, y)[0]
    assert fit.rank == 301
    assert_allclose(fit.predict(X), expected, atol=1e-5 * np.abs(y).max())
