"""The oracle that the other tests and the benchmarks trust."""

import numpy as np

from tests import exact


def test_it_recovers_a_polynomial_that_defeats_floats():
    X = np.arange(100.0, 130)[:, None] ** np.arange(1, 7)
    coef = np.array([3.0, -2, 1, 5, -4, 1])
    assert exact.solve(X, X @ coef + 7).coef.tolist() == coef.tolist()


def test_it_agrees_with_lstsq_on_easy_data():
    rng = np.random.default_rng(0)
    X, y = rng.random((50, 3)), rng.random(50)
    expected = np.linalg.lstsq(np.column_stack([np.ones(50), X]), y)[0][1:]
    np.testing.assert_allclose(exact.solve(X, y).coef, expected, rtol=1e-11)
