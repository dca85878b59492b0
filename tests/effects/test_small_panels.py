"""A small panel with many columns, which are solved four at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols

ROWS = np.arange(3000)


@pytest.mark.parametrize(
    "others",
    [
        [],
        [ROWS * ROWS % 41, ROWS % 7],
        [ROWS // 10 + ROWS % 2],  # a chain, which needs a graph's factor
    ],
)
def test_many_columns_on_any_threads(rng, on_threads, others):
    factors = [ROWS // 10, *others]
    X, y, weights = rng.normal(size=(3000, 37)), rng.normal(size=(3000, 2)), rng.random(3000)
    fits = on_threads(lambda: fastols.ols(X, y, absorb=factors, weights=weights))
    for fit in fits[1:]:
        assert_array_equal(fit.coef, fits[0].coef)
        assert_array_equal(fit.predict(X, absorb=factors), fits[0].predict(X, absorb=factors))

    design = np.hstack([X, *(keys[:, None] == np.unique(keys) for keys in factors)])
    roots = np.sqrt(weights)[:, None]
    params = np.linalg.lstsq(design * roots, y * roots)[0]
    assert_allclose(fits[0].coef, params[:37].T, atol=1e-12)
    assert_allclose(fits[0].predict(X, absorb=factors), design @ params, atol=1e-8)
