"""Robust errors with dummies, on tables whose numbers are nearly dependent or fit too well."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols._categorical import categorical_design
from fastols._covariance.exact import pulls
from tests import exact_inference

pytestmark = pytest.mark.filterwarnings("ignore::fastols.AccuracyWarning")

ROWS = 72
FORMULA = "y ~ miles + km + C(route) + C(day)"
# name: how far km is from a multiple of miles, and the size of y's noise
TABLES = {
    "plain": (300, 1),
    "ill-conditioned": (3, 1),
    "nearly dependent": (1e-3, 1),
    "all but dependent": (1e-6, 1),
    "near-perfect": (300, 1e-9),
    "both": (1e-3, 1e-9),
}
OPTIONS = {
    "HC1": {"cov_type": "HC1"},
    "HC3": {"cov_type": "HC3"},
    "one-way": {"cov_type": "cluster", "clusters": ["plane"]},
    "two-way": {"cov_type": "cluster", "clusters": ["plane", "pilot"]},
}


@pytest.fixture(autouse=True)
def _by_level_and_without_pulls(monkeypatch):
    """Small tables take the route of large ones, and fail if they need the slowest."""
    monkeypatch.setattr(categorical_design, "_SETTING_UP", -np.inf)
    monkeypatch.delattr(pulls, "redo_variances")


def trips(rng, name):
    apart, noise = TABLES[name]
    rows = np.arange(ROWS)
    frame = pd.DataFrame({"route": rows % 4, "day": rows // 4 % 3, "w": rng.uniform(1, 3, ROWS)})
    frame["plane"] = rng.permutation(rows) % 24
    frame["pilot"] = rng.permutation(rows) % 36
    frame["miles"] = 500.0 * frame["route"] + rng.lognormal(5, 0.5, ROWS)
    frame["km"] = 1.609 * frame["miles"] + apart * rng.standard_normal(ROWS)
    frame["y"] = 0.1 * frame["miles"] + frame["day"] + noise * rng.standard_normal(ROWS)
    frame.loc[5, "km"] = np.nan
    return frame


def exact_fit(rows):
    dummies = [pd.get_dummies(rows[name], drop_first=True) for name in ("route", "day")]
    X = np.column_stack([rows[["miles", "km"]], *dummies])
    return exact_inference.regress(X, rows["y"].to_numpy(), rows["w"].to_numpy())


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("kind", OPTIONS)
def test_errors_have_eight_digits(name, kind, rng):
    frame = trips(rng, name)
    rows = frame.dropna()
    options = OPTIONS[kind]
    keys = {"clusters": rows[options["clusters"]].to_numpy()} if "clusters" in options else {}
    expected = exact_fit(rows).stderr(**options | keys)
    for data in (frame, [frame[:40], frame[40:]]):
        fit = fastols.ols(FORMULA, data=data, weights="w", missing="drop", **options)
        assert_allclose(fit.stderr, expected, rtol=1e-8)


@pytest.mark.parametrize("name", ["ill-conditioned", "nearly dependent", "near-perfect"])
def test_the_whole_covariance_and_its_tests(name, rng):
    rows = trips(rng, name).dropna()
    truth = exact_fit(rows)
    fit = fastols.ols(FORMULA, data=rows, weights="w", cov_type="HC1")
    sizes = np.outer(fit.stderr, fit.stderr)
    assert_allclose(fit.cov / sizes, truth.cov("HC1").astype(float) / sizes, rtol=0, atol=1e-8)
    assert fit.fvalue == pytest.approx(truth.wald(1, "HC1"), rel=1e-6)


@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
@pytest.mark.parametrize("extra", ["I(2 * miles)", "I(route * 3)"])
def test_a_dependent_column_leaves_the_other_errors(extra, rng):
    rows = trips(rng, "nearly dependent").dropna()
    expected = fastols.ols(FORMULA, data=rows, cov_type="HC1")
    fit = fastols.ols(f"{FORMULA} + {extra}", data=rows, cov_type="HC1")
    assert fit["C(day)[T.2]"].stderr == pytest.approx(expected["C(day)[T.2]"].stderr, rel=1e-8)


def test_intervals_and_leverage_of_many_levels(rng):
    """With this many levels, a row's few entries are read in place of its cells."""
    frame = pd.DataFrame({"g": np.arange(600) % 120, "x": rng.lognormal(size=600)})
    frame["y"] = frame["x"] + rng.standard_normal(600)
    Q, _ = np.linalg.qr(np.column_stack([frame["x"], np.eye(120)[frame["g"]]]))
    leverage = (Q * Q).sum(axis=1)
    for solver in ("auto", "qr"):
        fit = fastols.ols("y ~ x + C(g)", data=frame, solver=solver)
        assert_allclose(fit.influence(frame).leverage, leverage, rtol=1e-11)
        lower, upper = fit.predict_interval(frame, kind="confidence").T
        ratios = (upper - lower) / np.sqrt(leverage)
        assert_allclose(ratios, np.ptp(fit.conf_int()[1]) / fit.stderr[1] * fit.sigma, rtol=1e-10)


def test_long_clusters_and_groups_are_summed_by_level(rng):
    frame = pd.DataFrame({"g": rng.integers(30, size=15_000), "key": rng.integers(4, size=15_000)})
    frame[["x", "y"]] = rng.lognormal(size=(15_000, 2))
    frame.loc[::13, "x"] = np.nan
    rows = frame.dropna()
    A = np.column_stack([np.ones(len(rows)), rows["x"], np.eye(30)[rows["g"], 1:]])

    def params(which):
        return np.linalg.lstsq(A[which], rows["y"].to_numpy()[which])[0]

    options = {"data": frame, "missing": "drop"}
    moves = np.array([params(rows["key"] != key) - params(slice(None)) for key in range(4)])
    fit = fastols.ols("y ~ x + C(g)", cov_type="jackknife", clusters="key", **options)
    assert_allclose(fit.stderr, np.sqrt(0.75 * (moves**2).sum(axis=0)), rtol=1e-8)
    fits = fastols.grouped("y ~ x + C(g)", by=frame["key"] // 3, **options)
    assert_allclose(fits.params[0], params(rows["key"] < 3), rtol=0, atol=1e-11)
