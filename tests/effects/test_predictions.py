"""The effects of a fit, and what they add to predictions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import ols
from tests import exact
from tests.effects.dummies import DummyRegression
from tests.effects.panels import ROWS, SHAPES, panel, some_weights


@pytest.mark.parametrize("shape", SHAPES)
def test_effects_add_up_to_the_fitted_values(rng, shape):
    X, y, factors = panel(rng, shape)
    weights = some_weights(rng)
    truth = DummyRegression(X, y, factors, weights)
    fit = ols(X, y, absorb=factors, weights=weights)
    fitted = X @ fit.coef
    for (name, frame), keys in zip(fit.effects.items(), factors, strict=True):
        assert_array_equal(frame[name], np.unique(keys[truth.kept]))
        fitted += frame.set_index(name)["effect"].reindex(keys).to_numpy()
    for residuals in (
        y - fitted,
        y - fit.predict(X, absorb=factors),
        fit.residuals(X, y, absorb=factors),
    ):
        assert_allclose(residuals[truth.kept], truth.residuals, atol=1e-9)


def test_effects_are_the_coefficients_of_dummies(rng):
    X, y, (firm, year) = panel(rng, "balanced")
    dummies = [np.equal.outer(firm, range(12)), np.equal.outer(year, range(1, 6))]
    coef = exact.solve(np.hstack([X, *dummies]), y, intercept=False).coef
    effects = ols(X, y, absorb=[firm, year]).effects
    assert_allclose(effects["f0"]["effect"], coef[2:14], atol=1e-10)
    assert_allclose(effects["f1"]["effect"], [0, *coef[14:]], atol=1e-10)


def test_weighted_predictions_of_new_rows(rng):
    X, y, (firm, year) = panel(rng, "balanced")
    weights = some_weights(rng) + 1

    def with_dummies(X, firm, year):
        return np.hstack([X, np.equal.outer(firm, range(12)), np.equal.outer(year, range(6))])

    answer = exact.solve(with_dummies(X, firm, year), y, weights)
    new = rng.standard_normal((4, 2))
    keys = [np.array([9, 2, 2, 7]), np.array([5, 0, 3, 3])]
    fit = ols(X, y, absorb=[firm, year], weights=weights)
    expected = answer.predict(tuple(with_dummies(new, *keys).T))
    assert_allclose(fit.predict(new, absorb=keys), expected, atol=1e-10)
    assert_array_equal(
        pickle.loads(pickle.dumps(fit)).predict(new, absorb=keys), fit.predict(new, absorb=keys)
    )


def test_unknown_and_unconnected_levels_predict_nan(rng):
    X, y, (firm, worker) = panel(rng, "unconnected")
    worker[0] = 50
    fit = ols(X, y, absorb=[firm, worker])
    keys = [[0, 0, 0, 77], [3, 1, 50, 3]]
    assert_array_equal(np.isnan(fit.predict(X[:4], absorb=keys)), [False, True, True, True])


def test_score_leaves_out_rows_without_effects(rng):
    X, y, factors = panel(rng, "unbalanced")
    fit = ols(X, y, absorb=factors)
    assert fit.n_singletons
    assert_allclose(fit.score(X, y, absorb=factors), DummyRegression(X, y, factors).r2, rtol=1e-10)


def test_an_offset_rounds_no_residual(rng):
    X, y, factors = panel(rng, "balanced")
    X = (100 * X).astype(np.int64) + 1_700_000_000_000_000_000
    y = (100 * y).astype(np.int64) - 1_700_000_000_000_000_000
    residuals = ols(X, y, absorb=factors).residuals(X, y, absorb=factors)
    assert_allclose(residuals, DummyRegression(X, y, factors).residuals, atol=1e-8)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_levels_match_by_value_across_libraries(rng, library):
    X, y, (firm, day) = panel(rng, "balanced", p=1)
    data = pd.DataFrame({"x": X[:, 0], "y": y, "firm": firm.astype(str), "size": firm // 4})
    data["day"] = np.datetime64("2024-02-27") + day
    fit = ols("y ~ x | firm + size:day", data=library(data))
    assert type(fit.effects["firm"]) is type(library(data))
    expected = DummyRegression(X, y, [firm, firm // 4 * 6 + day]).residuals
    rows = rng.permutation(ROWS)[:9]
    new = data.iloc[rows].astype({"firm": "category", "size": "uint8", "day": "M8[ns]"})
    for frame in (new, pl.from_pandas(new).cast({"day": pl.Date}), pa.table(new)):
        assert_allclose(fit.residuals(frame), expected[rows], atol=1e-9)
    assert_allclose(fit.predict(data.iloc[3].to_dict()), y[3] - expected[3], atol=1e-9)
    assert fit.predict(data[:0]).shape == (0,)
