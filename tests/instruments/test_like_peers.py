"""`iv` equals linearmodels, pyfixest and the published figures."""

import formulaic
import numpy as np
import pandas as pd
import pyfixest
import pytest
from linearmodels.datasets import mroz
from linearmodels.iv import IV2SLS
from numpy.testing import assert_allclose

from fastols import iv
from tests.formulas.passes import forced
from tests.instruments.markets import COV_TYPES, LAGS, error_options, market


def linearmodels_fit(frame, exogenous, endogenous, instruments, cov_type):
    """formulaic codes each stage's terms after the exogenous ones."""

    def matrix(terms):
        return formulaic.model_matrix(formulaic.Formula(terms, _ordering="none"), frame)

    exog = matrix(exogenous)
    endog, instr = (
        matrix(f"{exogenous} + {terms}").drop(columns=exog.columns)
        for terms in (endogenous, instruments)
    )
    options = {
        "classical": {"cov_type": "unadjusted"},
        "HC0": {"cov_type": "robust", "debiased": False},
        "HC1": {"cov_type": "robust"},
        "HAC": {"cov_type": "kernel", "bandwidth": LAGS, "debiased": False},
        "one-way": {"cov_type": "clustered", "clusters": frame["firm"]},
    }
    model = IV2SLS(frame["y"], exog, endog, instr, weights=frame["w"])
    return model.fit(**{"debiased": True} | options[cov_type])


@pytest.mark.parametrize("cov_type", COV_TYPES[:-1])
@pytest.mark.parametrize("passes", ["in blocks", "by level"])
@pytest.mark.parametrize(
    "parts",
    [
        ("1", "price", "z0"),
        ("x", "price + wage", "z0 + z1 + z2"),
        ("0 + x", "price", "z0 + z1"),
        ("x + region", "price", "z0 + z1"),
        ("0 + region", "price", "z0 + C(year)"),
        ("x", "price", "C(firm)"),
        ("x", "tier", "z0 + z1 + I(z0**2)"),
        ("region", "price:region", "z0:region + z1:region"),
        ("x", "price + price:x", "z0 + z0:x + np.exp(z1)"),
    ],
)
def test_like_linearmodels(rng, parts, passes, cov_type):
    frame = market(rng, 300)
    frame["tier"] = pd.cut(frame["price"], [-99, 0, 2, 99], labels=["low", "mid", "high"])
    with forced(passes):
        formula = "y ~ {} + [{} ~ {}]".format(*parts)
        fit = iv(formula, data=frame, weights="w", **error_options(cov_type))
    expected = linearmodels_fit(frame, *parts, cov_type)
    assert fit.terms == tuple(expected.params.index.str.replace("Intercept", "intercept"))
    assert_allclose(fit.params, expected.params, rtol=1e-9)
    assert_allclose(fit.cov, expected.cov, rtol=1e-8, atol=1e-15)
    assert_allclose(fit.r2, expected.rsquared, rtol=1e-9)
    assert_allclose(fit.rss, expected.resid_ss * frame["w"].mean())  # theirs have a mean of 1
    assert_allclose(fit.predict(frame), expected.fitted_values.iloc[:, 0], rtol=1e-8)


@pytest.mark.parametrize("source", ["memory", "stream"])
@pytest.mark.parametrize("cov_type", ["classical", "HC1", "HAC"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_effects_equal_their_dummies(rng, source, cov_type, weights):
    frame = market(rng, 200).assign(day=np.arange(200))
    stage = "[price + wage ~ z0 + z1 + z2]"
    data = [frame[:9], frame[9:]] if source == "stream" else frame
    options = {"weights": weights, "on": "day" if cov_type == "HAC" else None}
    options |= error_options(cov_type)
    fit = iv(f"y ~ x + region + {stage} | firm + year", data=data, **options)
    whole = iv(f"y ~ x + region + C(firm) + C(year) + {stage}", data=frame, **options)
    assert_allclose([fit[term] for term in fit.terms], [whole[t] for t in fit.terms], rtol=1e-9)
    for name in ("df_resid", "rss", "r2", "adj_r2", "first_stage_f", "overidentification"):
        assert_allclose(getattr(fit, name), getattr(whole, name), rtol=1e-9)
    assert_allclose(fit.predict(frame), whole.predict(frame), rtol=1e-9)


@pytest.mark.parametrize(
    ("cov_type", "vcov"), [("classical", "iid"), ("HC1", "hetero"), ("one-way", {"CRV1": "firm"})]
)
@pytest.mark.parametrize("effects", ["firm", "year", "firm + year"])
def test_effects_like_pyfixest(rng, effects, cov_type, vcov):
    frame = market(rng, 200)
    frame.loc[0, ["firm", "year"]] = 99
    formula = f"y ~ x + [price ~ z0 + z1] | {effects}"
    fit = iv(formula, data=frame, weights="w", **error_options(cov_type))
    expected = pyfixest.feols(
        f"y ~ x | {effects} | price ~ z0 + z1", frame[1:], vcov, weights="w"
    ).tidy()
    assert fit.n_singletons == 1
    found = np.column_stack([fit.params, fit.stderr, fit.pvalues])
    columns = ["Estimate", "Std. Error", "Pr(>|t|)"]
    assert_allclose(found, expected.loc[list(fit.terms), columns], rtol=1e-6, atol=1e-12)


def test_wages_of_married_women():
    """Wooldridge's example, from Mroz (1987)."""
    formula = "lwage ~ exper + expersq + [educ ~ motheduc + fatheduc]"
    fit = iv(formula, data=mroz.load(), missing="drop")
    assert fit.nobs == 428
    assert_allclose(fit["educ"][:2], [0.061397, 0.031437], atol=5e-7)
    assert_allclose(fit["intercept"][:2], [0.048100, 0.400328], atol=5e-7)
    assert_allclose(fit.first_stage_f, [55.4003], atol=5e-5)
    assert_allclose(fit.overidentification, [0.3781, 0.5386, 1], atol=5e-5)
