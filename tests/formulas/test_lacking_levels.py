"""A group or a window that lacks levels: NaN for what it cannot estimate, and for nothing else."""

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import null_space

import fastols

# The cells that each group has, as levels of g and h. The bases are a and p.
CELLS = [
    "ap aq ar bp bq br cp cq cr",
    "ap aq ar bp bq br",
    "bp bq br cp cq cr",
    "ap aq ar",
    "bp bq br",
    "bq br",
    "cr",
    "bq br cq cr",
    "aq ar bp bq br cp cq",
]
FORMULAS = [
    "x + g",
    "x + g + h",
    "g * x",
    "g * x + z",
    "x + g:h",
    "x + g * h",
    "g:x + z",
    "0 + g + x",
    "0 + g + h + x",
    "0 + g:x",
    "0 + g + g:x",
]
ROWS = 36  # in each group


@pytest.fixture
def frame(rng):
    cells = np.concatenate([rng.permutation(np.resize(each.split(), ROWS)) for each in CELLS])
    frame = pd.DataFrame(rng.normal(size=(len(cells), 3)) + 2, columns=["x", "z", "y"])
    frame["g"] = [cell[0] for cell in cells]
    frame["h"] = [cell[1] for cell in cells]
    frame["w"] = rng.uniform(0.1, 3, len(cells))
    frame["key"] = np.arange(len(cells)) // ROWS
    return frame


def design_of(terms, frame, fits):
    design = formulaic.model_matrix(terms, frame).rename(columns={"Intercept": "intercept"})
    return design[list(fits.terms)].to_numpy(float)


def assert_fit_of(X, y, weights, fits, f):
    """Returns the estimates of least norm, and the directions that the rows leave open."""
    free = null_space(X, 1e-10)
    is_known = (np.abs(free) < 1e-9).all(axis=1)
    root = np.sqrt(weights)
    inverse = np.linalg.pinv(X * root[:, None], 1e-10)
    params = inverse @ (y * root)
    rank = X.shape[1] - free.shape[1]
    sigma = np.sqrt(weights @ (y - X @ params) ** 2 / (len(y) - rank))
    stderr = sigma * np.linalg.norm(inverse, axis=1)
    assert (fits.rank[f], fits.df_resid[f]) == (rank, len(y) - rank)
    assert fits.sigma[f] == pytest.approx(sigma)
    np.testing.assert_allclose(fits.params[f], np.where(is_known, params, np.nan), atol=1e-9)
    np.testing.assert_allclose(fits.stderr[f], np.where(is_known, stderr, np.nan), rtol=1e-8)
    np.testing.assert_array_equal(np.isnan(fits.pvalues[f]), ~is_known)
    return params, free


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", FORMULAS)
def test_groups(frame, terms, weights, is_streamed):
    shuffled = frame.sample(frac=1, random_state=0)
    data = np.split(np.arange(len(frame)), [1, 5, 100])
    data = [shuffled.iloc[rows] for rows in data] if is_streamed else frame
    fits = fastols.grouped(f"y ~ {terms}", data=data, by="key", weights=weights)
    X = design_of(terms, frame, fits)
    y = frame["y"].to_numpy()
    w = frame["w"].to_numpy() if weights else np.ones(len(frame))
    for key in range(len(CELLS)):
        rows = frame["key"].to_numpy() == key
        params, free = assert_fit_of(X[rows], y[rows], w[rows], fits, key)
        is_estimable = (np.abs(X @ free) < 1e-9).all(axis=1)
        expected = np.where(is_estimable, X @ params, np.nan)
        np.testing.assert_allclose(fits.predict(frame.assign(key=key)), expected, atol=1e-9)
        np.testing.assert_allclose(fits.residuals(frame)[rows], (y - expected)[rows], atol=1e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", ["x + g", "x + g + h", "0 + g + x", "x + g:h"])
def test_windows(frame, terms, weights):
    fits = fastols.rolling(f"y ~ {terms}", data=frame, window=ROWS, weights=weights)
    X = design_of(terms, frame, fits)
    y = frame["y"].to_numpy()
    w = frame["w"].to_numpy() if weights else np.ones(len(frame))
    forecasts = fits.predict(frame, lag=1)
    for last in range(ROWS - 1, len(frame) - 1):
        rows = slice(last + 1 - ROWS, last + 1)
        params, free = assert_fit_of(X[rows], y[rows], w[rows], fits, last)
        is_estimable = (np.abs(X[last + 1] @ free) < 1e-9).all()
        expected = X[last + 1] @ params if is_estimable else np.nan
        np.testing.assert_allclose(forecasts[last + 1], expected, atol=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e3), (1, 1e6)])
@pytest.mark.parametrize("terms", ["x + g", "g * x"])
def test_units_and_offsets_do_not_matter(frame, terms, scale, offset):
    moved = frame.assign(x=frame["x"] * scale + offset)
    fits = fastols.grouped(f"y ~ {terms}", data=moved, by="key")
    plain = fastols.grouped(f"y ~ {terms}", data=frame, by="key")
    np.testing.assert_array_equal(np.isnan(fits.params), np.isnan(plain.params))
    for key in range(len(CELLS)):
        expected = plain.predict(frame.assign(key=key))
        np.testing.assert_allclose(fits.predict(moved.assign(key=key)), expected, atol=1e-6)


@pytest.mark.parametrize("terms", ["x + z + g", "g * x + z", "0 + g:x + g:z"])
@pytest.mark.parametrize("key", [0, 2])
def test_dependence_among_numbers_still_warns(frame, terms, key):
    frame["z"] = frame["z"].where(frame["key"] != key, 2 * frame["x"])
    with pytest.warns(fastols.RankWarning, match="1 have dependent"):
        fastols.grouped(f"y ~ {terms}", data=frame, by="key")


def test_a_level_whose_rows_have_no_weight_is_lacking(frame):
    frame = frame[frame["key"] < 2]
    weights = ((frame["key"] == 1) | (frame["g"] != "b")).astype(float)
    fits = fastols.grouped("y ~ x + g", data=frame.assign(w=weights), by="key", weights="w")
    assert np.isnan(fits.params).tolist() == [[0, 0, 1, 0], [0, 0, 0, 1]]


def test_a_fit_needs_no_rows_for_the_levels_that_it_lacks():
    data = {"key": [0, 0, 1, 1, 1, 1], "g": list("aaabca"), "x": [0, 1, 0, 0, 0, 1]}
    fits = fastols.grouped("y ~ x + g", data=data | {"y": [1, 3, 0, 1, 2, 3]}, by="key")
    np.testing.assert_allclose(fits.params, [[1, 2, np.nan, np.nan], [0, 3, 1, 2]], atol=1e-14)


def test_a_small_group_without_the_base():
    data = {"key": [0, 0, 0, 1, 1, 1], "g": list("aaabbb"), "x": [0, 1, 2] * 2, "y": [0, 2, 1] * 2}
    fits = fastols.grouped("y ~ g * x", data=data, by="key")
    assert list(fits.rank) == [2, 2]
    np.testing.assert_allclose(fits.residuals(data), [-0.5, 1, -0.5] * 2)


def test_daily_cross_sections_with_industries(rng):
    frame = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["size", "value", "ret"])
    frame["day"] = pd.date_range("2020-01-01", periods=20).repeat(60)
    frame["industry"] = [f"i{code:02}" for code in rng.integers(40, size=1200)]
    fits = fastols.grouped("ret ~ size + value + industry", data=frame, by="day")
    residuals = fits.residuals(frame)
    assert 0 < np.isnan(fits.intercept).sum() < 20
    for f, (_, day) in enumerate(frame.groupby("day")):
        X = day[["size", "value"]].join(pd.get_dummies(day["industry"], dtype=float))
        expected = sm.OLS(day["ret"], X).fit()
        np.testing.assert_allclose(fits.params[f, 1:3], expected.params[:2], rtol=1e-9)
        np.testing.assert_allclose(fits.pvalues[f, 1:3], expected.pvalues[:2], rtol=1e-8)
        np.testing.assert_allclose(residuals[day.index], expected.resid, atol=1e-10)
        assert fits.r2[f] == pytest.approx(expected.rsquared)


@pytest.mark.parametrize("formula", ["y ~ C(g) + C(h)", "y ~ 0 + C(g) + C(h)"])
def test_nested_factors_lack_no_level_and_warn(rng, formula):
    rows = np.arange(60)
    data = {"y": rng.normal(size=60), "g": rows % 4, "h": rows % 4 // 2, "day": rows // 30}
    with pytest.warns(fastols.RankWarning, match="dependent"):
        assert np.isfinite(fastols.grouped(formula, data=data, by="day").params).all()
