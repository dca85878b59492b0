import io
import pickle

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from fastols import ols
from tests import exact_inference
from tests.questions.people import in_statsmodels, people
from tests.service.tables import EVERY_KIND

IN_PATSY = [
    "bs(age, df=6)",
    "bs(age, 5, degree=1)",
    "bs(age, df=4, degree=0)",
    "bs(age, knots=[30, 45], lower_bound=10, upper_bound=80)",
    "bs(educ, df=5, include_intercept=True)",
    "cr(age, df=5)",
    "cr(educ, df=4)",
    "cr(age, knots=[30, 45])",
    "cr(age, df=4, constraints='center')",
    "center(age)",
    "bs(np.log(age), df=4):educ",
]
MODEL = "scale(y) ~ bs(age, df=5):job + poly(educ, 2) + center(w) + ns(z, df=3) + I(scale(age)**4)"


@pytest.mark.parametrize(
    ("library", "term"),
    [(patsy.dmatrix, term) for term in IN_PATSY]
    + [(formulaic.model_matrix, term) for term in ("poly(age, 4)", "scale(age)", "bs(age, df=5)")],
)
def test_the_columns_are_those_of_the_peer(rng, library, term):
    frame = people(rng)
    columns = np.asarray(library(f"0 + {term}", frame))
    expected = np.linalg.lstsq(columns, frame.y)[0]
    assert_allclose(ols(f"y ~ 0 + {term}", data=frame).params, expected, rtol=1e-9)


@pytest.mark.parametrize("terms", ["bs(age, df=5) * region", "cr(age, df=4) * job + cr(w, df=3)"])
def test_products_span_what_those_of_statsmodels_do(rng, terms):
    frame = people(rng)
    theirs = in_statsmodels(f"y ~ {terms}", frame)
    fit = ols(f"y ~ {terms}", data=frame)
    assert fit.rank == len(fit.terms) == theirs.df_model + 1
    assert_allclose(fit.predict(frame), theirs.fittedvalues, atol=1e-10)


def test_one_row_has_its_value_in_the_frame_also_after_loading(rng):
    frame = people(rng)
    fit = ols(MODEL, data=frame)
    fit.save(file := io.StringIO())
    for each in (fit, fastols.load(io.StringIO(file.getvalue())), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(each.predict(frame.iloc[7].to_dict()), fit.predict(frame)[7:8])
        assert_array_equal(each.residuals(frame[7:9]), fit.residuals(frame)[7:9])


@pytest.mark.parametrize("kind", sorted(EVERY_KIND.keys() - {"iterator", "reader"}))
def test_constants_come_from_the_fitted_rows_of_any_source(rng, kind):
    frame = people(rng)
    frame = frame.assign(y=frame.y.mask(frame.age > 60), job=frame.job.mask(frame.educ > 17))
    options = {"weights": "n", "cov_type": "HC1"}
    expected = ols(MODEL, data=frame.dropna().query("n > 0"), **options)
    found = ols(MODEL, data=EVERY_KIND[kind](frame), missing="drop", **options)
    assert found.terms == expected.terms
    assert_allclose(found.params, expected.params, rtol=1e-8)
    assert_allclose(found.stderr, expected.stderr, rtol=1e-8)


def test_rows_that_cannot_be_read_again_need_the_constants_written_out(rng):
    frame = people(rng)
    with pytest.raises(ValueError, match="can be read once"):
        ols(MODEL, data=iter([frame]))
    with pytest.raises(ValueError, match="write the constants out"):
        fastols.Accumulator().update(MODEL, data=frame)
    written = "y ~ bs(age, knots=[40], lower_bound=18, upper_bound=70) + scale(w, 1, 2)"
    total = fastols.Accumulator().update(written, data=frame[:99])
    total = pickle.loads(pickle.dumps(total)).update(written, data=iter([frame[99:]]))
    assert_allclose(total.solve().params, ols(written, data=frame).params, rtol=1e-10)


def test_in_the_other_entry_points(rng):
    frame = people(rng)
    basis = np.asarray(patsy.dmatrix("0 + bs(age, df=4)", frame))
    formula = "y ~ bs(age, df=4)"
    for call, options in ((fastols.grouped, {"by": frame.job}), (fastols.rolling, {"window": 99})):
        found = call(formula, data=frame, **options)
        assert_allclose(found.params, call(basis, frame.y, **options).params, rtol=1e-6)
    cv = fastols.cross_validate([formula, "y ~ poly(age, 2)"], data=frame)
    assert_allclose(cv.to_frame().mse[0], fastols.cross_validate(basis, frame.y).to_frame().mse[0])
    for search in ("forward", "lasso"):
        cv = fastols.cross_validate(f"{formula} + cr(z, df=3) + educ", data=frame, search=search)
        assert_allclose(np.sum(cv.best.residuals(frame) ** 2), cv.best.rss)


@pytest.mark.parametrize("term", ["bs(age, df=6)", "cr(age, df=4)"])
def test_a_spline_goes_on_as_its_tangent(rng, term):
    frame = people(rng)
    fit = ols(f"y ~ {term}", data=frame)
    for end, outwards in ((frame.age.min(), -1), (frame.age.max(), 1)):
        inside, at, near, far = fit.predict(end + outwards * np.array([-1e-6, 0, 1, 100]))
        assert_allclose([near - at, (far - at) / 100], (at - inside) / 1e-6, rtol=1e-4)


def test_a_polynomial_of_years_is_accurate(rng):
    years = rng.integers(1990, 2025, 60)
    y = rng.normal(size=60)
    powers = years.astype(object)[:, None] ** np.arange(1, 9)
    exact = np.array(exact_inference.regress(powers, y, None, intercept=True).residuals, float)
    frame = {"year": years, "y": y}
    assert_allclose(ols("y ~ poly(year, 8)", data=frame).residuals(frame), exact, atol=1e-13)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("bs(black, df=6)", r"'bs\(black, df=6\)' has knots that coincide"),
        ("bs(age, knots=[30, 30])", "coincide"),
        ("bs(age, knots=[90])", "outside its bounds"),
        ("bs(age, df=2)", "from 3 to"),
        ("bs(age, df=educ)", "written out"),
        ("bs(age, dof=4)", "only the options df, knots"),
        ("cr(age)", "needs df or knots"),
        ("poly(black, 2)", "more than 2 different values"),
        ("scale(0 * age)", "must vary"),
        ("np.log(bs(age, df=4))", "a term of its own"),
        ("age | center(educ)", "cannot be absorbed"),
        ("I(age & black)", "only true and false"),
    ],
)
def test_bad_terms_are_named(rng, term, message):
    with pytest.raises(ValueError, match=message):
        ols(f"y ~ {term}", data=people(rng))


@pytest.mark.parametrize(
    "term",
    [
        "np.where(age > 40, educ, w)",
        "np.minimum(age, 40)",
        "np.maximum(age, 3 * educ)",
        "np.clip(age, 30, 50)",
        "np.power(age, 0.5)",
        "np.arcsinh(z)",
        "np.floor(age / 10)",
        "np.sin(2 * np.pi * age / 12)",
        "I(1 * ((age > 40) & ~(educ < 12) | (region == 'west')))",
        "Q('my age')",
    ],
)
def test_plain_functions_are_those_of_patsy(rng, term):
    frame = people(rng).assign(**{"my age": lambda frame: frame.age})
    expected = in_statsmodels(f"y ~ {term}", frame).params
    assert_allclose(ols(f"y ~ {term}", data=frame).params, expected, rtol=1e-10)


def test_factor_is_c_and_a_gap_in_a_condition_is_a_gap(rng):
    frame = people(rng)
    assert_array_equal(*(ols(f"y ~ {f}(educ)", data=frame).params for f in ("C", "factor")))
    gappy = pd.concat([frame, frame[:3].assign(age=np.nan)], ignore_index=True)
    for term in ("np.where(age > 40, 1, w)", "I((age > 40) | (educ > 15))", "bs(age, df=4)"):
        assert ols(f"y ~ {term}", data=gappy, missing="drop").n_dropped == 3


@pytest.mark.parametrize("is_streamed", [False, True])
def test_singletons_set_no_knots_or_moments(rng, is_streamed):
    frame = people(rng)
    lone = people(rng).assign(firm=1000 + np.arange(400), age=lambda each: each.age + 100)
    formula = "y ~ bs(age, df=5) + scale(z):job + region | firm"
    data = [frame, lone] if is_streamed else pd.concat([frame, lone])
    np.testing.assert_allclose(
        fastols.ols(formula, data=data).params, fastols.ols(formula, data=frame).params
    )
