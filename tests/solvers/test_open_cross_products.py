"""Batches are added as cross-products only while that loses no digits."""

import numpy as np
import pytest

import fastols
from tests import exact

ROWS = 1100  # too many to be folded in by Householder steps


def batch(rng, scale=1.0, offset=0.0, gap=1.0):
    X = rng.normal(size=(ROWS, 3))
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    X = scale * X + offset
    return X, (X - offset) @ [1, -2, 0.5] + rng.normal(size=ROWS)


LATER = {
    "alike": {},
    "huge and nearly dependent": {"scale": 1e7, "gap": 1e-7},
    "far away": {"offset": 1e6},
    "tiny": {"scale": 1e-100},
}


def as_stream(batches):
    frames = [{"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y} for X, y in batches]
    return fastols.ols(["a", "b", "c"], "y", data=frames)


def accumulated(batches):
    total = fastols.Accumulator()
    for X, y in batches:
        total.update(X, y)
    assert total.nobs == ROWS * len(batches)
    return total.solve()


@pytest.mark.parametrize("fit_of", [accumulated, as_stream])
@pytest.mark.parametrize("later", LATER.values(), ids=LATER)
def test_a_later_batch_that_would_swamp_them(rng, fit_of, later):
    batches = [batch(rng), batch(rng), batch(rng, **later), batch(rng)]
    X, y = map(np.concatenate, zip(*batches, strict=True))
    truth = exact.solve(X, y)
    condition = np.linalg.cond((X - X.mean(axis=0)) / X.std(axis=0))
    fit = fit_of(batches)
    assert truth.error(fit.coef) < max(1e-11, 1e-15 * condition)
    assert fit.sigma == pytest.approx(truth.sigma, rel=1e-7)


@pytest.mark.parametrize("fit_of", [accumulated, as_stream])
def test_more_batches_than_one_sum_takes(rng, fit_of):
    X, y = batch(rng)
    assert exact.solve(X, y).error(fit_of([(X, y)] * 600).coef) < 1e-13


def test_a_bad_batch_changes_nothing(rng):
    X, y = batch(rng)
    total = fastols.Accumulator().update(X, y).update(X, y)
    before = total.solve().params
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="row 7, column 2"):
        total.update(X, y)
    np.testing.assert_array_equal(total.solve().params, before)


def test_a_narrower_type_in_a_later_batch_counts_in_the_rank(rng):
    X, y = batch(rng)
    total = fastols.Accumulator().update(X, y).update(X.astype("f4"), y)
    assert total.solve()._solution.scaling.roundoff[1] == 2.0**-24
