"""Predictions of every dtype and layout, on both sides of each vector's and each route's edge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: np.ascontiguousarray(X[::-1])[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
@pytest.mark.parametrize("targets", [1, 4, 5])
def test_every_width_and_length(rng, layout, dtype, targets):
    for width in (1, 2, 3, 4, 5, 8, 9, 17):
        X = (200 * rng.random((2051, width))).astype(dtype)
        fit = fastols.ols(X, rng.normal(size=(len(X), targets)))
        expected = X.astype(np.longdouble) @ fit.coef.T + fit.intercept
        for rows in (1, 3, 4, 9, 2051):
            assert_allclose(fit.predict(layout(X[:rows])), expected[:rows], atol=1e-13)


@pytest.mark.parametrize("order", "CF")
def test_a_row_has_the_same_bits_among_few_rows_or_many(rng, on_threads, order):
    X = np.asarray(rng.normal(size=(250_001, 11)), order=order)
    fit = fastols.ols(X, rng.normal(size=len(X)))
    for many in on_threads(lambda: fit.predict(X)):
        assert_array_equal(many[-7:], fit.predict(X[-7:]))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("column", [0, 4, 8])
def test_a_bad_value_is_named(rng, layout, column):
    X = rng.normal(size=(50, 9))
    fit = fastols.ols(X, rng.normal(size=50))
    X[49, column] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row 49, column {column}"):
        fit.predict(layout(X))


@pytest.mark.parametrize("order", "CF")
def test_large_offsets_cancel(order):
    steps = np.column_stack([np.arange(20), np.arange(20) ** 2 % 7])
    X = np.asarray(steps + 2**60, order=order)
    assert_allclose(fastols.ols(X, steps @ [3, -2]).predict(X), steps @ [3, -2], atol=1e-12)
