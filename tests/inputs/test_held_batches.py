"""An accumulator holds short batches, which must make no difference."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastols
from tests import exact


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "i8", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_batches_in_one_reused_buffer(rng, dtype, order):
    X = (rng.random((700, 3)) * 100 * (rng.random((700, 3)) < 0.7)).astype(dtype)
    X += 2**60 if dtype == "i8" else X.dtype.type(0)  # which float64 would round
    y = rng.normal(size=700)
    buffer = np.empty((7, 3), dtype, order)
    accumulator = fastols.Accumulator()
    for start in range(0, 700, 7):
        buffer[:] = X[start : start + 7]
        accumulator.update(buffer, y[start : start + 7])
    assert accumulator.nobs == 700
    assert exact.solve(X, y).error(accumulator.solve().coef) < 1e-11


def test_more_than_there_is_room_for_with_long_ones_between(rng):
    X, y = rng.normal(size=(60_000, 4)), rng.normal(size=(60_000, 2))
    cuts = np.cumsum(rng.choice([0, 1, 30, 30, 30, 900, 5000], 200))
    accumulator = fastols.Accumulator()
    for number, (features, targets) in enumerate(zip(np.split(X, cuts), np.split(y, cuts))):  # noqa: B905
        accumulator.update(features, targets)
        if number == 9:
            accumulator = pickle.loads(pickle.dumps(accumulator))
    expected = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0].T
    assert_allclose(accumulator.solve().params, expected, atol=1e-14)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (np.where(X[4, 1] == X, np.inf, X), y), "infinity at row 4"),
        (lambda X, y: (X, np.where(y == y[-1], np.nan, y)), "row 8"),
        (lambda X, y: (X[:, :1], y), "the columns must be the same"),
        (lambda X, y: (X, y[:1]), "but y has 1"),
        (lambda X, y: (X, y[0, ...]), "1 or 2 dimensions"),
    ],
)
def test_a_bad_batch_raises_at_once_and_changes_nothing(rng, dtype, spoil, message):
    X, y = rng.normal(size=(9, 2)).astype(dtype), rng.normal(size=9).astype(dtype)
    accumulator = fastols.Accumulator().update(X, y)
    for _ in range(2):  # while the first batch is held, and once it is not
        with pytest.raises(ValueError, match=message):
            accumulator.update(*spoil(X, y))
    fit = accumulator.solve()
    assert fit.nobs == 9
    assert exact.solve(X, y).error(fit.coef) < 1e-11


def test_wide_batches_that_need_householder_steps(rng):
    X = 0.01 * rng.normal(size=(2400, 300)) + rng.normal(size=(2400, 1))
    y = X @ rng.normal(size=300) + rng.normal(size=2400)
    first = fastols.Accumulator().update(X[:400], y[:400]).update(X[400:800], y[400:800])
    second = fastols.Accumulator().update(X[800:], y[800:])
    expected = np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
    assert_allclose((first + second).solve().params, expected, atol=1e-10)
