import io

import numpy as np
import pytest
from gmpy2 import mpq as Fraction
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import fastols
from fastols import iv, ols
from tests.questions.people import ERRORS, as_row, in_statsmodels, people

FORMULA = "y ~ educ * black + region + age"


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize(
    "text", ["educ + educ:black", "region[T.north] - region[T.west]", "intercept + 12 * educ"]
)
def test_like_statsmodels(rng, errors, text):
    frame = people(rng)
    theirs = in_statsmodels(FORMULA, frame, errors).t_test(text.replace("inter", "Inter"))
    fit = ols(FORMULA, data=frame, **ERRORS[errors])
    assert_allclose(fit.estimate(text), as_row(theirs), rtol=1e-9)
    assert_allclose(fit.estimate(text).t ** 2, fit.test(text).statistic, rtol=1e-10)


@pytest.mark.parametrize("errors", ["classical", "HC1", "cluster"])
@pytest.mark.parametrize(
    "formula",
    [FORMULA, "y + z ~ 0 + region + age", "y ~ age + educ | firm", "y ~ [educ ~ w] + age"],
)
def test_one_term_is_its_row_and_a_vector_is_its_text(rng, errors, formula):
    fit = (iv if "[" in formula else ols)(formula, data=people(rng), **ERRORS[errors])
    for term, vector in zip(fit.terms, np.eye(len(fit.terms)), strict=True):
        assert_allclose(fit.estimate(term), fit[term], rtol=1e-9)
        assert_allclose(fit.estimate(vector), fit[term], rtol=1e-9)
    assert_allclose(fit.estimate("2 * age + 5")[:2], [2 * fit["age"][0] + 5, 2 * fit["age"][1]])


@pytest.mark.parametrize("errors", ["classical", "HC1"])
@pytest.mark.parametrize("unit", [1, 2.0**-400, 2.0**300])
def test_a_value_far_from_the_origin_keeps_its_digits(rng, errors, unit):
    frame = people(rng)
    near = ols("y ~ educ", data=frame, **ERRORS[errors]).estimate([1, 12])
    far = frame.assign(educ=(frame.educ + 10**12) * unit)
    found = ols("y ~ educ", data=far, **ERRORS[errors]).estimate([1, (12 + 10**12) * unit])
    assert_allclose(found, near, rtol=1e-11)


@pytest.mark.parametrize("errors", ERRORS)
def test_dependent_terms(rng, errors):
    frame = people(rng).assign(twice=lambda frame: 2 * frame.educ)
    with pytest.warns(fastols.RankWarning):
        fit = ols("y ~ educ + twice + age", data=frame, **ERRORS[errors])
    plain = ols("y ~ educ + age", data=frame, **ERRORS[errors])
    assert_allclose(fit.estimate("educ + 2 * twice"), plain["educ"], rtol=1e-9)
    assert np.isnan(fit.estimate("educ + twice")).all()


def test_without_errors_there_is_only_the_estimate(rng):
    frame = people(rng)
    ols(FORMULA, data=frame).save(file := io.StringIO(), inference=False)
    for fit in (ols(FORMULA, data=frame, ridge=3), fastols.load(io.StringIO(file.getvalue()))):
        found = fit.estimate("intercept + educ")
        expected = Fraction(fit.intercept) + Fraction(fit["educ"].estimate)
        assert_allclose(found.estimate, float(expected), rtol=1e-13)
        assert np.isnan(found[1:]).all()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("educ = 1", "one sum"),
        ("educ, age", "one sum"),
        ("educ * age", "not linear"),
        ("edu", "Did you mean 'educ'"),
        ([1, 2], "each of the 7 terms"),
        ([np.nan] * 7, "missing"),
    ],
)
def test_bad_combinations(rng, bad, message):
    with pytest.raises(ValueError, match=message):
        ols(FORMULA, data=people(rng)).estimate(bad)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ region * job + age", "y ~ bs(age, df=5) * job"])
@pytest.mark.parametrize("errors", ["classical", "HC3"])
def test_anova_is_that_of_statsmodels(rng, formula, errors):
    frame = people(rng)
    robust = None if errors == "classical" else errors
    theirs = anova_lm(in_statsmodels(formula, frame), typ=2, robust=robust).drop("Residual")
    ours = ols(formula, data=frame, **ERRORS[errors]).anova().set_index("term").loc[theirs.index]
    assert_allclose(ours[["df", "statistic", "pvalue"]], theirs[["df", "F", "PR(>F)"]], rtol=1e-8)
    assert_allclose(ours.sum_sq, np.nan if robust else theirs.sum_sq, rtol=1e-8)


def test_anova_of_arrays_several_targets_and_no_terms(rng):
    frame = people(rng)
    fit = ols(frame[["age", "educ"]].to_numpy(), frame[["y", "z"]].to_numpy())
    table = fit.anova("polars")
    assert table["target"].to_list() == ["y0", "y0", "y1", "y1"]
    assert_allclose(table["statistic"], fit.tvalues[:, 1:].ravel() ** 2)
    assert len(ols("y ~ 1", data=frame).anova()) == 0
    with pytest.raises(ValueError, match="a ridge"):
        ols(FORMULA, data=frame, ridge=1).anova()
