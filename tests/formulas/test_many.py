"""Formulas in `rolling` and `grouped`: each fit equals that of its rows' dummies."""

import numpy as np
import pytest

import fastols
from tests import exact
from tests.formulas.generated import draw_frame
from tests.formulas.libraries import LIBRARIES
from tests.formulas.reference import Reference, assert_exact

FORMULAS = ["y ~ g * x + h", "y ~ 0 + g + np.log(z):h"]
WINDOW = 60


@pytest.fixture(params=["sorted", "unsorted"])
def frame(request, rng):
    """A level has only a row with no key, and another row has no level."""
    frame = draw_frame(rng, 300)
    frame["key"] = rng.integers(3, size=300).astype(float)
    if request.param == "sorted":
        frame = frame.sort_values("key", ignore_index=True)
    frame.loc[299, ["key", "h"]] = np.nan, "a rare one"
    frame.loc[[20, 250], "g"] = np.nan
    return frame


def assert_fit_of(rows, fits, f, reference):
    """`rows` flags some of the reference's."""
    X = reference.design[rows, reference.has_intercept :]
    y = reference.Y[rows, 0]
    truth = exact.solve(X, y, reference.weights[rows], reference.has_intercept, errors=True)
    assert fits.nobs[f] == truth.nobs
    assert_exact(truth, fits.coef[f], fits.intercept[f])
    np.testing.assert_allclose(fits.stderr[f], truth.stderr, rtol=1e-8)


@pytest.mark.parametrize("library", ["pandas text", "polars enum", "arrow dictionary"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_groups(frame, formula, library):
    convert, keeps_order = LIBRARIES[library]
    fits = fastols.grouped(formula, data=convert(frame), by="key", weights="w", missing="drop")
    reference = Reference(formula, frame.dropna(), "w", keeps_order)
    assert fits.terms == reference.terms
    keys = reference.rows["key"].to_numpy(int)
    for key in range(3):
        assert_fit_of(keys == key, fits, key, reference)
    expected = np.full(len(frame), np.nan)
    expected[reference.rows.index] = (reference.design * fits.params[keys]).sum(axis=1)
    np.testing.assert_allclose(fits.predict(frame), expected, atol=1e-12)
    np.testing.assert_allclose(fits.residuals(frame), frame["y"] - expected, atol=1e-12)


@pytest.mark.parametrize("window", [WINDOW, None])
@pytest.mark.parametrize("formula", FORMULAS)
def test_windows(frame, formula, window):
    options = {"by": "key", "weights": "w", "missing": "drop", "min_rows": WINDOW - 5}
    fits = fastols.rolling(formula, data=frame, window=window, **options)
    reference = Reference(formula, frame.dropna(), "w")
    assert fits.terms == reference.terms
    predictions = fits.predict(frame)
    for key in range(3):
        series = frame.index[frame["key"] == key]
        rows = reference.rows.index.isin(series[-(window or 0) :])
        assert_fit_of(rows, fits, series[-1], reference)
        expected = reference.design[rows][-1] @ fits.params[series[-1]]
        assert predictions[series[-1]] == pytest.approx(expected, abs=1e-12)


def test_a_group_that_lacks_a_level(rng):
    frame = draw_frame(rng)
    frame = frame[frame["b"] | (frame["g"] != "north")]
    fits = fastols.grouped(["x", "g"], "y", data=frame, by="b")
    assert list(fits.rank) == [3, 4]
    assert_fit_of(frame["b"].to_numpy(), fits, 1, Reference("y ~ x + g", frame))
    assert fits.terms[-1] == "g[T.north]"
    assert np.isnan(fits.params[0, -1])
    alone = Reference("y ~ x + g", frame[~frame["b"]]).exact()
    assert_exact(alone, fits.coef[0, :-1], fits.intercept[0])


@pytest.mark.parametrize("order", [np.repeat, np.tile])
def test_groups_that_are_large_enough_for_threads(rng, passes, order):
    small = draw_frame(rng)
    frame = small.iloc[np.tile(np.arange(len(small)), 400)].reset_index(drop=True)
    frame["key"] = order([0, 1], len(frame) // 2)
    fits = fastols.grouped("y ~ g * x + h", data=frame, by="key")
    for key, rows in enumerate([small] * 2 if order is np.repeat else [small[::2], small[1::2]]):
        assert_exact(Reference("y ~ g * x + h", rows).exact(), fits.coef[key], fits.intercept[key])
