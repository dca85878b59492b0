"""The first promise, and 8 digits for the errors, on numbers that strain float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import ols
from tests.effects.dummies import DummyRegression, assert_same_fit
from tests.effects.panels import ROWS, effects_of, panel, some_weights
from tests.exact import conditioned

shapes = pytest.mark.parametrize("shape", ["one", "chain", "three_barely_connected"])


def check(X, y, factors, weights=None):
    truth = DummyRegression(X, y, factors, weights)
    for cov_type in ("classical", "HC3" if len(factors) == 1 else "HC1"):
        fit = ols(X, y, absorb=factors, weights=weights, cov_type=cov_type)
        assert_same_fit(fit, truth)
        if truth.answer.condition <= 1e6:
            assert_allclose(fit.stderr, truth.stderr(cov_type=cov_type), rtol=1e-8)
    return fit, truth


@shapes
@pytest.mark.parametrize("condition", [1e3, 5e5, 5e8])
def test_ill_conditioning_that_the_effects_hide(rng, shape, condition):
    _, y, factors = panel(rng, shape)
    effects = np.column_stack([effects_of(rng, factors) for _ in range(3)])
    check(conditioned(rng, ROWS, 3, condition) + effects, y, factors)


@shapes
@pytest.mark.parametrize("size", [1e4, 1e12])
def test_effects_that_dwarf_what_they_leave(rng, shape, size):
    X, y, factors = panel(rng, shape)
    X[:, 0] += size * effects_of(rng, factors)
    check(X, y + size * effects_of(rng, factors), factors, some_weights(rng))


STORED = {
    "offset": lambda values: values + 1e12,
    "int64": lambda values: (100 * values).astype(np.int64) + 1_700_000_000_000_000_000,
    "float32": lambda values: (values + 1000).astype(np.float32),
    "tiny": lambda values: values * 1e-300,
    "huge": lambda values: values * 1e300,
}


@shapes
@pytest.mark.parametrize("stored", STORED)
def test_offsets_types_and_units(rng, shape, stored):
    X, y, factors = panel(rng, shape)
    check(STORED[stored](X), STORED[stored](y), factors)


def _one_heavy_row(power):
    return lambda rng: np.where(np.arange(ROWS) == 5, 2.0**power, 1 + some_weights(rng))


WEIGHTS = {
    "tiny": lambda rng: some_weights(rng) * 2.0**-900,
    "huge": lambda rng: some_weights(rng) * 2.0**900,
    "spread": lambda rng: 2.0 ** rng.integers(-25, 25, ROWS),
    "light rows": lambda rng: np.where(rng.random(ROWS) < 0.2, 2.0**-70, 1.0),
    "heavy rows": lambda rng: np.where(rng.random(ROWS) < 0.1, 2.0**50, 1.0),
    **{f"one of 2^{power}": _one_heavy_row(power) for power in (30, 40, 70)},
}


@pytest.mark.parametrize("shape", ["one", "unconnected", "chain", "three"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_extreme_weights(rng, shape, weights):
    check(*panel(rng, shape), WEIGHTS[weights](rng))


@pytest.mark.parametrize("power", [-20, -40, -60])
def test_predictions_across_a_weak_link(rng, power):
    X, y, (worker, firm) = panel(rng, "chain")
    weights = np.where(worker == firm, 1, 2.0**power)
    fit, truth = check(X, y, [worker, firm], weights)
    residuals = fit.residuals(X, y, absorb=[worker, firm])
    assert_allclose(residuals[truth.kept], truth.residuals, atol=1e-8)


@shapes
@pytest.mark.parametrize("noise", [1e-6, 1e-10, 0])
def test_near_perfect_fits(rng, shape, noise):
    X, _, factors = panel(rng, shape)
    y = X @ [0.3, 0.7] + effects_of(rng, factors) + noise * rng.standard_normal(ROWS)
    weights = rng.uniform(1, 2, ROWS).astype(np.float32)
    fit, truth = check(X, y, factors, weights)
    if len(factors) == 1:
        measures = np.array(fit.influence(X, y, absorb=factors, weights=weights))
        assert_allclose(measures[:, truth.kept], truth.influence(), rtol=1e-8)


def test_outliers_whose_residuals_decide_the_errors(rng):
    X, y, factors = panel(rng, "shared_year", p=1)
    X[np.flatnonzero(factors[0] == 0)[0]] = 1e8
    y[np.flatnonzero(factors[0] == 1)[0]] = 1e9
    check(X, y, factors)


@shapes
def test_a_target_that_the_effects_explain(rng, shape):
    X, _, factors = panel(rng, shape)
    for y in (1e9 + sum(factors), np.full(ROWS, 0.1)):
        fit = ols(X, y, absorb=factors)
        assert_array_equal(fit.coef, 0)
        assert (fit.rss, fit.r2) == (0, 1)


@shapes
def test_an_exact_fit(rng, shape):
    X, _, factors = panel(rng, shape)
    X = np.round(10 * X)
    fit = ols(X, X @ [2, -3] + sum(factors), absorb=factors, cov_type="HC1")
    assert_array_equal(fit.coef, [2, -3])
    assert fit.sigma < 1e-20
    assert (fit.stderr < 1e-20).all()
