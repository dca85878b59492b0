import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from tests.trust import states

KINDS = [{"cov_type": name} for name in ("HC0", "HC1", "HC2", "HC3")]
KINDS += [{"cov_type": "HAC", "lags": lags} for lags in (0, 3, 500)]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=str)


@every_kind
@pytest.mark.parametrize("formula", ["y ~ x + z", "y + y2 ~ 0 + x + kind", "y ~ 0 + one + z"])
def test_groups_equal_ols(formula, kind):
    frame = states.panel(years=12).assign(one=2.0)
    frame.loc[::11, "w"] = 0
    frame.loc[::13, ["x", "z"]] = np.nan
    options = kind | {"weights": "w", "missing": "drop"}
    fits = fastols.grouped(formula, data=frame, by="state", **options)
    assert fits.cov_type == kind["cov_type"]
    for g, (_, rows) in enumerate(frame.groupby("state")):
        fit = fastols.ols(formula, data=rows, **options)
        assert_allclose(fits.stderr[g], fit.stderr, rtol=1e-8)
        assert_allclose(np.array(fits[fits.terms[0]])[:, g], fit[fit.terms[0]], rtol=1e-7)


@every_kind
@pytest.mark.parametrize(("window", "on"), [(9, None), (None, None), (12, "year")])
def test_windows_equal_ols(window, on, kind):
    frame = states.panel(2, years=20).query("firm < 2")
    fits = fastols.rolling("y ~ x", data=frame, window=window, on=on, by="firm", min_rows=4, **kind)
    for i, (label, row) in enumerate(frame.iterrows()):
        series = frame[frame["firm"] == row["firm"]]
        rows = series.loc[:label][-(window or 999) :]
        if on:
            rows = series[series[on].between(row[on] - window + 1, row[on])].sort_values(on)
        expected = fastols.ols("y ~ x", data=rows, **kind).stderr if len(rows) >= 4 else np.nan
        assert_allclose(fits.stderr[i], expected, rtol=1e-8)


@every_kind
def test_hard_groups_equal_ols(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7, 30, 2))
    y = rng.normal(size=(7, 30))
    X[0, 0, 0] = 1e8  # a leverage near 1
    X[1, :, 0] = np.arange(30) == 4  # of exactly 1
    y[2] = X[2, :, 0] + 1e-10 * y[2]
    X[3, :, 1] = X[3, :, 0] + 1e-5 * X[3, :, 1]
    X[4, :, 1] = 3  # dependent
    X[5] += 1e9
    X[6] *= 1e-150
    with warnings.catch_warnings(action="ignore", category=fastols.RankWarning):
        fits = fastols.grouped(X.reshape(-1, 2), y.ravel(), by=np.arange(210) // 30, **kind)
        expected = [fastols.ols(*rows, **kind).stderr for rows in zip(X, y, strict=True)]
    assert_allclose(fits.stderr, expected, rtol=1e-7)


def test_a_level_with_no_noise_is_never_significant():
    frame = {"y": [0.1, 0.1, 0.1, 0.1, 1, 3, 0.1, 0.1], "arm": list("aabbccaa"), "g": [0] * 8}
    fits = fastols.grouped("y ~ arm", data=frame, by="g", cov_type="HC1")
    expected = fastols.ols("y ~ arm", data=frame, cov_type="HC1")
    assert_allclose(fits.stderr[0], expected.stderr)
    assert_array_equal(np.isnan(fits.pvalues[0]), np.isnan(expected.pvalues))


def test_long_groups():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 100_050))
    fits = fastols.grouped(x, y, by=np.arange(len(y)) >= 50, cov_type="HC1")
    assert_allclose(fits.stderr[1], fastols.ols(x[50:], y[50:], cov_type="HC1").stderr)


def test_a_term_by_name():
    fits = fastols.grouped("y ~ x", data=states.panel(), by="state")
    columns = (
        fits.params,
        fits.stderr,
        fits.tvalues,
        fits.pvalues,
        *np.moveaxis(fits.conf_int(), 2, 0),
    )
    assert_array_equal(fits["x"], np.array(columns)[..., 1])
    assert "x" in fits
    with pytest.raises(KeyError, match="'q'"):
        fits["q"]
    shrunk = fastols.grouped("y ~ x", data=states.panel(), by="state", ridge=1.0)
    assert_array_equal(shrunk["x"].estimate, shrunk.coef[:, 0])
    assert np.isnan(shrunk["x"].p).all()


def test_what_is_not_supported_names_what_is():
    frame = states.panel()
    with pytest.raises(ValueError, match="Use a window"):
        fastols.rolling("y ~ x", data=frame, half_life=5, cov_type="HC1")
    with pytest.raises(ValueError, match="by="):
        fastols.rolling("y ~ x", data=frame, window=3, on="year", cov_type="HAC", lags=1)
    with pytest.raises(ValueError, match="HC1"):
        fastols.grouped("y ~ x", data=frame, by="state", cov_type="cluster")
    with pytest.raises(ValueError, match="in memory"):
        fastols.grouped("y ~ x", data=[frame], by="state", cov_type="HC1")
    with pytest.raises(ValueError, match="ridge"):
        fastols.grouped("y ~ x", data=frame, by="state", cov_type="HC1", ridge=1)
