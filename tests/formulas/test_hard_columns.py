"""Dummies beside, and multiplied by, numbers that are hard to fit."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from fastols import RankWarning, ols
from fastols._categorical.categorical_design import CategoricalDesign
from tests import exact, exact_inference
from tests.differential.data import normal
from tests.formulas.generated import ROWS, draw_frame
from tests.formulas.reference import (
    COVARIANCES,
    Reference,
    assert_errors,
    assert_exact,
    assert_fits,
)


@pytest.fixture
def frame(rng):
    return draw_frame(rng)


def assert_exact_errors(fit, reference, cov_type):
    X = reference.design[:, reference.has_intercept :]
    truth = exact_inference.regress(X, reference.Y[:, 0], None, reference.has_intercept)
    np.testing.assert_allclose(fit.stderr, truth.stderr(cov_type, reference.rows["day"]), rtol=1e-8)


def fit_with_errors(formula, frame, cov_type):
    clusters = "day" if cov_type == "cluster" else None
    return ols(formula, data=frame, cov_type=cov_type, clusters=clusters)


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "cluster", "HAC"])
@pytest.mark.parametrize("formula", ["y ~ x + g + h", "y ~ 0 + g + z:g"])
def test_a_level_that_nearly_all_rows_have(rng, passes, formula, cov):
    frame = draw_frame(rng, 1000)
    frame.loc[24:, "g"] = "east"
    frame["z"] += 1000 * (frame["g"] == "east")
    fit = ols(formula, data=frame, weights="w", **COVARIANCES[cov])
    reference = Reference(formula, frame, "w")
    assert_fits(fit, reference)
    assert_errors(fit, reference, cov)
    np.testing.assert_allclose(fit.predict(frame), reference.design @ fit.params, atol=1e-10)
    np.testing.assert_allclose(fit.influence(frame).leverage, reference.influence()[0], rtol=1e-8)


def test_a_level_that_has_nearly_all_the_weight(frame, passes):
    frame.loc[frame["g"] == "east", "w"] *= 2.0**40
    assert_fits(ols("y ~ x + g", data=frame, weights="w"), Reference("y ~ x + g", frame, "w"))


@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
def test_an_empty_cell_is_a_dependent_column(frame, passes, solver):
    frame = frame[(frame["g"] != "north") | (frame["h"] != "no")]
    reference = Reference("y ~ x + g * h", frame)
    with pytest.warns(RankWarning, match=r"g\[T.north\]:h\[T.no\]"):
        fit = ols(reference.formula, data=frame, solver=solver)
    assert_fits(fit, reference)
    truth = reference.exact(errors=True)
    assert fit.rank == truth.rank == len(fit.terms) - 1
    np.testing.assert_allclose(fit.stderr, truth.stderr, rtol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ x + g + copy", "y ~ g + by_level"])
def test_dependent_dummies_get_the_minimum_norm(frame, passes, formula):
    frame = frame[(frame["g"] != "west") | (frame["h"] != "no")]  # a cell of the base
    frame = frame.assign(copy=frame["g"], by_level=frame["g"].cat.codes * 1000.0)
    reference = Reference(formula, frame)
    with pytest.warns(RankWarning):
        fit = ols(formula, data=frame)
    assert_fits(fit, reference)
    assert fit.rank == reference.exact().rank


@pytest.mark.parametrize("cov_type", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("formula", ["y ~ g * x", "y ~ 0 + g + g:x"])
def test_multipliers_with_an_offset(frame, passes, formula, cov_type):
    frame = frame[:40].assign(x=frame["x"] + 1e5)
    fit = fit_with_errors(formula, frame, cov_type)
    assert_fits(fit, Reference(formula, frame))
    assert_exact_errors(fit, Reference(formula, frame), cov_type)


@pytest.mark.parametrize("offset", [1e3, 1e8])
def test_estimates_of_multipliers_far_from_zero(frame, passes, offset):
    frame["x"] += offset
    fit = ols("y ~ g * x + h", data=frame, weights="w")
    reference = Reference("y ~ g * x + h", frame, "w")
    assert_fits(fit, reference)
    expected = reference.exact().predict(tuple(reference.design.T[1:]))
    np.testing.assert_allclose(fit.predict(frame), expected, atol=1e-14 * offset)


@pytest.mark.parametrize("cov", ["classical", "HC3", "cluster"])
@pytest.mark.parametrize("scaled", ["x", "y", "w"])
@pytest.mark.parametrize("unit", [2.0**664, 2.0**-664])  # about 1e200 and 1e-200
def test_units_do_not_matter(frame, passes, unit, scaled, cov):
    reference = Reference("y ~ h + x:g", frame, "w")
    results = reference.statsmodels(cov)
    frame = frame.assign(**{scaled: frame[scaled] * unit})
    fit = ols(reference.formula, data=frame, weights="w", **COVARIANCES[cov])
    of_y = unit if scaled == "y" else 1
    units = of_y / np.where([scaled == "x" and "x" in term for term in fit.terms], unit, 1)
    np.testing.assert_allclose(fit.params / units, results.params, rtol=1e-10)
    np.testing.assert_allclose(fit.stderr / units, results.bse, rtol=1e-8)
    np.testing.assert_allclose(fit.predict(frame) / of_y, results.fittedvalues, atol=1e-10)


@pytest.mark.parametrize("in_batches", [False, True])
def test_float32_and_times_beside_dummies(frame, rng, passes, in_batches):
    frame["x"] = (frame["x"] + 1000).astype(np.float32)
    frame["time"] = 1_700_000_000_000_000_000 + rng.integers(1000, size=ROWS)
    by_level = [batch for _, batch in frame.groupby("g", observed=True)]
    fit = ols("y ~ time + g + x", data=by_level if in_batches else frame)
    columns = frame["time"], frame["g"] == "east", frame["g"] == "north", frame["x"]
    columns = tuple(np.asarray(column * 1) for column in columns)
    truth = exact.solve(columns, frame["y"], errors=True)
    assert_exact(truth, fit.coef, fit.intercept)
    np.testing.assert_allclose(fit.stderr, truth.stderr, rtol=1e-8)
    np.testing.assert_allclose(fit.predict(frame), truth.predict(columns), atol=1e-10)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
def test_a_nearly_perfect_fit(frame, rng, passes, cov_type):
    frame = frame[:40].copy()
    frame["y"] = 3 * frame["x"] + 50.0 * frame["g"].cat.codes + normal(rng, 40) / 2**27
    fit = fit_with_errors("y ~ x + g", frame, cov_type)
    reference = Reference("y ~ x + g", frame)
    assert fit.rss == pytest.approx(reference.exact().rss, rel=1e-8, abs=0)
    assert_exact_errors(fit, reference, cov_type)


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "cluster"])
def test_a_level_of_one_row(frame, passes, cov_type):
    frame = frame[:40].copy()
    frame.loc[7, "h"] = "a rare one"
    fit = fit_with_errors("y ~ x + h", frame, cov_type)
    assert_exact_errors(fit, Reference("y ~ x + h", frame), cov_type)
    assert fit.influence(frame).leverage[7] == 1


@pytest.mark.parametrize("ridge", [1e-6, 3.0])
@pytest.mark.parametrize("formula", ["y + v ~ g * x + h", "y ~ 0 + g:h + x"])
def test_a_ridge(frame, passes, formula, ridge):
    fit = ols(formula, data=frame, weights="w", ridge=ridge)
    assert_fits(fit, Reference(formula, frame, "w", has_every_level=True), ridge=ridge)


@pytest.mark.parametrize("solver", ["cholesky", "qr", "svd"])
def test_each_solver_with_several_targets(frame, passes, solver):
    reference = Reference("y + v + z ~ g * x + h + C(k)", frame, "w")
    fit = ols(reference.formula, data=frame, weights="w", solver=solver, cov_type="HC2")
    assert fit.solver == solver
    assert_fits(fit, reference)
    assert_errors(fit, reference, "HC2")


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("formula", ["y ~ x + near + C(day)", "y ~ 0 + C(day) + x + near + week"])
def test_collinear_numbers_beside_many_levels(frame, rng, passes, formula, solver):
    frame["near"] = frame["x"] + 100 * frame["day"] + normal(rng, ROWS) / 2**14
    frame["week"] = pd.Categorical(frame["day"] // 15)  # which the days explain
    frame.loc[3, "x"] = np.nan
    with pytest.warns(RankWarning) if "week" in formula else nullcontext():
        fit = ols(formula, data=frame, weights="w", missing="drop", solver=solver)
    assert fit.solver == "qr"
    assert_fits(fit, Reference(formula, frame.dropna(), "w"))


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    rows = 70_000
    frame = pd.DataFrame({name: rng.standard_normal(rows) for name in "xy"})
    frame["g"] = rng.choice([f"level {j:02}" for j in range(50)], rows)
    frame["h"] = pd.Categorical.from_codes(rng.integers(3, size=rows), list("abc"))
    return frame.assign(w=rng.random(rows), firm=rng.integers(99, size=rows))


def test_a_large_table_follows_its_levels_unasked(large):
    with mock.patch("fastols._solvers.routes.CategoricalDesign", wraps=CategoricalDesign) as design:
        fit = ols("y ~ 0 + g", data=large)
    assert design.called
    np.testing.assert_allclose(fit.params, large.groupby("g")["y"].mean(), atol=1e-14)


@pytest.mark.parametrize("cov", ["HC3", "cluster"])
def test_the_same_bits_at_any_thread_count(large, on_threads, cov):
    def results():
        fit = ols("y ~ g + x * h", data=large, weights="w", **COVARIANCES[cov])
        return np.r_[fit.params, fit.stderr, fit.predict(large), fit.influence(large).leverage]

    first, *others = on_threads(results)
    for other in others:
        np.testing.assert_array_equal(other, first)
