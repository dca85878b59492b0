"""The oracle that the other tests and the benchmarks trust."""

import numpy as np
import statsmodels.api as sm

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


def test_copies_are_repeated_rows(rng):
    X, y, copies = rng.random((9, 2)), rng.random(9), rng.integers(3, size=9)
    counted = exact.solve(X, y, errors=True, copies=copies)
    repeated = exact.solve(X.repeat(copies, axis=0), y.repeat(copies), errors=True)
    np.testing.assert_equal(vars(counted), vars(repeated))


def test_its_statistics_agree_with_statsmodels(rng):
    X, y, weights = rng.random((30, 3)), rng.random(30), rng.random(30)
    for intercept, design in [(True, sm.add_constant(X)), (False, X), (False, sm.add_constant(X))]:
        theirs = sm.WLS(y, design, weights).fit()
        ours = exact.solve(design[:, int(intercept) :], y, weights, intercept, errors=True)
        np.testing.assert_allclose(ours.stderr, theirs.bse, rtol=1e-11)
        np.testing.assert_allclose([ours.r2, ours.sigma**2], [theirs.rsquared, theirs.scale])
    condition = np.linalg.cond((X - X.mean(axis=0)) / X.std(axis=0))
    np.testing.assert_allclose(exact.solve(X, y, errors=True).condition, condition)


def test_an_anchor_is_left_out_of_the_norm():
    X, y = np.array([[2, 1, 0], [2, 0, 1], [2, 0, 1]]), np.array([4, 8, 8])
    truth = exact.solve(X, y, intercept=False, errors=True, anchors=True)
    assert truth.coef.tolist() == [3, -2, 2]
    assert np.isnan(truth.stderr).all()
