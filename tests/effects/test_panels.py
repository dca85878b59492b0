"""On small panels, absorbing gives the regression on all the dummies."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastols import RankWarning, ols
from tests import exact, exact_inference
from tests.effects.dummies import DummyRegression, assert_same_fit
from tests.effects.panels import ROWS, SHAPES, effects_of, panel, some_weights

either_weights = pytest.mark.parametrize("is_weighted", [False, True])


def dummies_of(keys):
    return np.equal.outer(keys, np.unique(keys)).astype(float)


def test_the_oracle_is_the_regression_on_dummies(rng):
    X, y, (firm,) = panel(rng, "one")
    weights = some_weights(rng)
    truth = DummyRegression(X, y, [firm], weights)
    kept = truth.kept
    columns = np.column_stack([X[kept], dummies_of(firm[kept])])
    explicit = exact_inference.regress(columns, y[kept], weights[kept], intercept=False)
    assert_array_equal(truth.regression.params, explicit.params[:2])
    assert_array_equal(truth.cov("HC3"), explicit.cov("HC3")[:2, :2])
    assert_allclose(truth.influence(), explicit.influence(), rtol=1e-15)


@either_weights
@pytest.mark.parametrize("shape", SHAPES)
def test_estimates_and_errors(rng, shape, is_weighted):
    X, y, factors = panel(rng, shape)
    weights = some_weights(rng) if is_weighted else None
    truth = DummyRegression(X, y, factors, weights)
    kinds = [{"cov_type": name} for name in ("classical", "HC0", "HC1")]
    kinds += [{"cov_type": "HAC", "lags": 3}]
    kinds += [{"cov_type": "cluster", "clusters": rng.integers(0, 9, ROWS)}]
    kinds += [{"cov_type": "cluster", "clusters": factors[0]}]
    for kind in kinds:
        times = np.arange(ROWS) if "lags" in kind else None
        fit = ols(X, y, absorb=factors, weights=weights, on=times, **kind)
        assert_same_fit(fit, truth)
        assert_allclose(fit.stderr, truth.stderr(**kind), rtol=1e-8)
    assert fit.terms == ("x0", "x1")


@pytest.mark.parametrize(
    "shape", ["one", "balanced", "unbalanced", "unconnected", "nested", "shared_year"]
)
def test_degrees_of_freedom_are_exact_with_two_factors(rng, shape):
    X, y, factors = panel(rng, shape)
    kept = DummyRegression(X, y, factors).kept
    columns = np.hstack([X[kept], *(dummies_of(keys[kept]) for keys in factors)])
    expected = kept.sum() - exact.solve(columns, y[kept]).rank
    assert ols(X, y, absorb=factors).df_resid == expected
    assert ols(X, y, absorb=factors[::-1]).df_resid == expected


@either_weights
@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
@pytest.mark.parametrize("leverage", ["low", "near 1", "1", "1 in a pair", "heavy"])
def test_leverage_with_one_factor(rng, leverage, cov_type, is_weighted):
    X, y, (firm,) = panel(rng, "one")
    weights = some_weights(rng) + 1 if is_weighted else np.ones(ROWS)
    if leverage == "near 1":
        X[0, 0] = 1e8
    if leverage in ("1", "1 in a pair"):
        X[:, 0] = np.arange(ROWS) == 0
    if leverage == "1 in a pair":
        firm[:2] = 99
    if leverage == "heavy":
        weights[0] = 2.0**40
    truth = DummyRegression(X, y, [firm], weights)
    weights = None if (weights == 1).all() else weights
    fit = ols(X, y, absorb=firm, weights=weights, cov_type=cov_type)
    assert_allclose(fit.stderr, truth.stderr(cov_type=cov_type), rtol=1e-8)
    measures = np.array(fit.influence(X, y, absorb=firm, weights=weights))
    assert_allclose(measures[:, truth.kept], truth.influence(), rtol=1e-8)


@pytest.mark.parametrize("source", ["memory", "stream", "dask"])
@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
@pytest.mark.parametrize("share", [1, 40])
def test_a_dropped_row_has_no_leverage(rng, source, cov_type, share):
    X, y, (firm,) = panel(rng, "one", p=1)
    weights = some_weights(rng) + 1
    X[0] = 1e5
    is_kept = np.arange(ROWS) % 9 != 4
    weights[~is_kept] = share * np.bincount(firm, weights * is_kept)[firm[~is_kept]]
    truth = DummyRegression(X, y, [firm], weights * is_kept)
    X[4::18] = y[13::18] = np.nan
    frame = pd.DataFrame({"x": X[:, 0], "y": y, "firm": firm, "w": weights})
    data = {
        "memory": frame,
        "stream": [frame[:30], frame[30:]],
        "dask": dd.from_pandas(frame, npartitions=2),
    }
    fit = ols("y ~ x | firm", data=data[source], weights="w", missing="drop", cov_type=cov_type)
    assert_allclose(fit.stderr, truth.stderr(cov_type=cov_type), rtol=1e-8)
    measures = np.array(fit.influence(frame))
    assert_allclose(measures[:, truth.kept], truth.influence(), rtol=1e-8)
    assert np.isnan(measures[:, ~truth.kept]).all()


def test_two_ways_of_clustering(rng):
    X, y, factors = panel(rng, "balanced", p=1)
    clusters = np.column_stack([factors[0], rng.integers(0, 20, ROWS)])
    kind = {"cov_type": "cluster", "clusters": clusters}
    expected = DummyRegression(X, y, factors).stderr(**kind)
    assert_allclose(ols(X, y, absorb=factors, **kind).stderr, expected, rtol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "svd"])
@pytest.mark.parametrize("ridge", [0, 2.5])
def test_solvers_and_ridge(rng, solver, ridge):
    X, y, factors = panel(rng, "three", p=6)
    weights = some_weights(rng)
    fit = ols(X, y, absorb=factors, weights=weights, solver=solver, ridge=ridge)
    answer = DummyRegression(X, y, factors, weights).solve(ridge)
    assert answer.error(fit.coef) <= 1e-11
    assert_allclose(fit.rss, answer.rss, rtol=1e-10)


def test_several_targets(rng):
    X, y, factors = panel(rng, "unbalanced", p=3)
    Y = np.column_stack([y, 1e9 * rng.standard_normal(ROWS), y + 1e12 * effects_of(rng, factors)])
    fits = ols(X, Y, absorb=factors, cov_type="HC1")
    for fit, target in zip(fits.to_list(), Y.T, strict=True):
        truth = DummyRegression(X, target, factors)
        assert_same_fit(fit, truth)
        assert_allclose(fit.stderr, truth.stderr(cov_type="HC1"), rtol=1e-8)
    assert list(fits.effects["f0"].columns) == ["f0", "effect_y0", "effect_y1", "effect_y2"]


def test_no_features(rng):
    _, y, factors = panel(rng, "unbalanced")
    fit = ols(None, y, absorb=factors)
    assert_same_fit(fit, DummyRegression((), y, factors))
    assert fit.terms == ()
    assert "R" in str(fit.summary())


def test_categorical_features_lose_the_levels_that_only_singletons_have(rng):
    X, y, (worker, year) = panel(rng, "balanced", p=1)
    kind = rng.choice(["b", "c", "d"], ROWS)
    kind[0] = "a"
    worker[0] = 99
    data = pd.DataFrame({"y": y, "x": X[:, 0], "kind": kind, "worker": worker, "year": year})
    fit = ols("y ~ x + kind | worker + year", data=data, cov_type="HC1")
    assert fit.terms == ("x", "kind[T.c]", "kind[T.d]")
    truth = DummyRegression(np.column_stack([X, kind == "c", kind == "d"]), y, [worker, year])
    assert_same_fit(fit, truth)
    assert_allclose(fit.stderr, truth.stderr(cov_type="HC1"), rtol=1e-8)


def test_missing_rows_are_dropped_before_singletons(rng):
    X, y, (worker, year) = panel(rng, "balanced")
    weights = some_weights(rng) + 1
    clusters = rng.integers(0, 9, ROWS)
    data = pd.DataFrame(X, columns=["a", "b"])
    data = data.assign(y=y, worker=worker, year=year, w=weights, c=clusters).astype(float)
    gaps = np.flatnonzero(worker == 0)[:5]
    for row, name in zip(gaps, ["a", "y", "year", "w", "c"], strict=True):
        data.loc[row, name] = np.nan
    weights[gaps] = 0
    truth = DummyRegression(X, y, [worker, year], weights)
    options = {"weights": "w", "cov_type": "cluster", "clusters": "c", "missing": "drop"}
    for arguments, absorb in [
        (["y ~ a + b | worker + year"], None),
        ([["a", "b"], "y"], ["worker", "year"]),
    ]:
        fit = ols(*arguments, data=data, absorb=absorb, **options)
        assert_same_fit(fit, truth)
        assert (fit.n_dropped, fit.n_singletons) == (5, 1)
        assert_allclose(fit.stderr, truth.stderr(cov_type="cluster", clusters=clusters), rtol=1e-8)


def test_singletons_that_appear_once_others_are_dropped(rng):
    X, y, (worker, year) = panel(rng, "balanced")
    worker[:4] = [20, 21, 21, 22]
    year[:4] = [10, 10, 11, 11]
    fit = ols(X, y, absorb=[worker, year])
    assert (fit.nobs, fit.n_singletons, fit.n_dropped) == (ROWS - 4, 4, 0)
    assert_same_fit(fit, DummyRegression(X, y, [worker, year]))


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1 / 3, 1e12])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_an_absorbed_feature_is_dependent(rng, order, scale):
    X, y, factors = panel(rng, "three_barely_connected")
    truth = DummyRegression(X, y, [factors[k] for k in order])
    absorbed = [scale * effects_of(rng, factors[:1]), scale * effects_of(rng, factors)]
    with pytest.warns(RankWarning, match="absorb x0, x1"):
        fit = ols(np.column_stack([*absorbed, X]), y, absorb=[factors[k] for k in order])
    assert_array_equal(fit.coef[:2], 0)
    assert np.isnan(fit.stderr[:2]).all()
    assert truth.answer.error(fit.coef[2:]) <= 1e-11
    assert_allclose(fit.stderr[2:], truth.stderr(), rtol=1e-8)


def test_features_that_differ_by_an_effect_share_their_coefficient(rng):
    X, y, (worker, year) = panel(rng, "balanced")
    age = np.round(8 * X[:, 0])
    X = np.column_stack([age, age + year, X[:, 1]])
    with pytest.warns(RankWarning, match="x0, x1"):
        fit = ols(X, y, absorb=[worker, year])
    assert_same_fit(fit, DummyRegression(X, y, [worker, year]))


def test_the_f_test_and_the_criteria(rng):
    X, y, factors = panel(rng, "unconnected")
    truth = DummyRegression(X, y, factors)
    fit = ols(X, y, absorb=factors)
    assert_allclose(fit.fvalue, truth.regression.wald(0), rtol=1e-9)
    deviance = ROWS * (np.log(2 * np.pi * truth.answer.rss / ROWS) + 1)
    assert_allclose(fit.aic, deviance + 2 * (ROWS - truth.df_resid), rtol=1e-12)
    assert_allclose(fit.adj_r2, 1 - (1 - truth.r2) * (ROWS - 1) / truth.df_resid, rtol=1e-12)
