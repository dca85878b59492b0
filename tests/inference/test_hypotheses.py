import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from gmpy2 import mpq as Fraction
from numpy.testing import assert_allclose

import fastols
from fastols import ols
from tests import exact
from tests.exact_inference import regress
from tests.inference.problems import KINDS, error_options, hard_problem


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.standard_normal((90, 4)), columns=["a", "b", "y", "z"])
    return frame.assign(g=rng.choice(list("pqr"), 90), firm=np.arange(90) % 15, w=rng.random(90))


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster", "HAC"])
def test_as_statsmodels(frame, rng, cov_type):
    ours, theirs = {
        "cluster": ({"clusters": "firm"}, {"groups": frame["firm"]}),
        "HAC": ({"lags": 2}, {"maxlags": 2}),
    }.get(cov_type, ({}, {}))
    fit = ols("y + z ~ g + a + b", data=frame, weights="w", cov_type=cov_type, **ours)
    model = smf.wls("z ~ g + a + b", frame, weights=frame["w"])
    kind = cov_type.replace("classical", "nonrobust")
    expected = model.fit(cov_type=kind, cov_kwds=theirs, use_t=True)
    R = rng.standard_normal((3, 5))
    for found, wanted in [
        (fit.test(R, [1, 0, 2]), expected.f_test((R, [1, 0, 2]))),
        (fit.test("a = 0.1, 2*b + g[T.q] = 0"), expected.f_test("a = 0.1, 2*b + g[T.q] = 0")),
        (fit.test_term("g"), expected.f_test(np.eye(5)[1:3])),
    ]:
        assert_allclose([found.statistic[1], found.pvalue[1]], [wanted.fvalue, wanted.pvalue])
        assert (found.df, found.df_denom, fit.df_test) == (wanted.df_num, *[wanted.df_denom] * 2)
    row = expected.t_test("a").summary_frame().iloc[0]
    assert_allclose(np.array(fit["a"])[:, 1], row)
    assert_allclose(fit.to_list()[1]["a"], row)
    assert_allclose(fit.to_list()[1].residuals(frame), expected.resid)


def exact_f(truth, R, q, **options):
    R, q = (np.frompyfunc(Fraction, 1, 1)(np.asarray(each, float)) for each in (R, q))
    misses = R @ truth.params - q
    solved, _ = exact._reduce(np.column_stack([R @ truth.cov(**options) @ R.T, misses]), len(q))
    return float(misses @ solved[:, -1] / len(q))


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
@pytest.mark.parametrize("has_own_constant", [False, True])
def test_offsets_and_scales_cost_no_digits(rng, cov_type, has_own_constant):
    X = rng.standard_normal((40, 2)) * [1, 1e-120] + [1e12, 0]
    y = 0.3 * X[:, 0] + rng.standard_normal(40)
    X = np.column_stack([np.full(40, 2.0), X]) if has_own_constant else X
    fit = ols(X, y, intercept=not has_own_constant, cov_type=cov_type)
    truth = regress(X, y, intercept=not has_own_constant)
    for R, q in [
        (np.eye(3), [0, 0.3, 0]),
        ([[1 + has_own_constant, 1e12, 0]], [3e11]),
        ([[0, 1, 1e-120], [1, 0, 0]], [0.5, 7]),
    ]:
        assert_allclose(fit.test(R, q).statistic, exact_f(truth, R, q, cov_type=cov_type), 1e-9)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "near-perfect"])
def test_one_term_gives_the_square_of_t(rng, kind):
    problem = hard_problem(rng, kind)
    fit = problem.fit(**error_options(rng, "HC1", 36))
    found = [fit.test_term(term).statistic for term in fit.terms]
    assert_allclose(found, fit.tvalues**2, rtol=1e-7)


def test_texts(frame):
    frame["unit price"] = frame["z"]
    frame["band"] = np.where(frame["w"] > 0.5, "(1, 2]", "(0, 1]")
    fit = ols("y ~ a * b + I(a**2) + `unit price` + band", data=frame)
    for text, multipliers, value in [
        ("I(a ** 2) = 1", {"I(a ** 2)": 1}, 1),
        ("I(a**2) - b:a", {"I(a ** 2)": 1, "a:b": -1}, 0),
        ("(`unit price` / 4 == -1e-1)", {"unit price": 1}, -0.4),
        ("band[T.(1, 2]] = 2 * (a + 1)", {"band[T.(1, 2]]": 1, "a": -2}, 2),
        ("0.1*a + 0.2*b = 0.3, 0.3*a + 0.6*b = 0.9, 0 = 0", {"a": 1, "b": 2}, 3),
    ]:
        R = [multipliers.get(term, 0) for term in fit.terms]
        assert_allclose(fit.test(text), fit.test(R, value), err_msg=text)
    assert_allclose(fit.test("a = b = 0, a + b"), fit.test(["a", "b"]))


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("a * b = 0", "not linear"),
        ("a / 0", "divides by 0"),
        ("a = ", "at its end"),
        ("aa = 0", "Did you mean 'a'"),
        ("g = 0", "test_term"),
        ("a = 0, a = 1", "contradict"),
        ("a = a", "restricts no term"),
        ("a = 1e999", "infinite"),
        ("__import__('os').getcwd()", "no term named"),
        ("(" * 5000, "too deeply"),
        ([1, 0], "5 terms"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_bad_hypotheses(frame, hypothesis, message):
    with pytest.raises(ValueError, match=message):
        ols("y ~ a + b + g", data=frame).test(hypothesis)


def test_terms_by_name(frame):
    fit = ols("y ~ C(g, Treatment('q')) * a", data=frame)
    assert (fit.test_term("g").df, fit.test_term("a:g").df, "a" in fit) == (2, 2, True)
    assert ols(["a", "g"], "y", data=frame).test_term("g").df == 2
    with pytest.raises(KeyError, match="Did you mean 'intercept'"):
        fit["Intercept"]
    with pytest.raises(TypeError, match="not iterable"):
        list(fit)


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_only_what_is_estimable_is_tested(frame, cov_type):
    with pytest.warns(fastols.RankWarning):
        fit = ols("y ~ a + I(2*a + 1) + b", data=frame, cov_type=cov_type)
    reduced = ols("y ~ a + b", data=frame, cov_type=cov_type)
    assert np.isnan([fit.test(text).statistic for text in ("a", "intercept", "a, b")]).all()
    assert_allclose(
        fit.test("a + 2 * I(2*a + 1) = 1, intercept + I(2*a + 1), b"),
        reduced.test("a = 1, intercept, b"),
    )


def test_singular_covariances_and_perfect_fits_give_nan(frame):
    fit = ols("y ~ a + C(firm)", data=frame, cov_type="cluster", clusters="firm")
    assert np.isnan(fit.test_term("firm").statistic)
    assert np.isnan(fit.test("C(firm)[T.1], C(firm)[T.2]").statistic)
    assert np.isnan(ols("I(3 * a) ~ a + b", data=frame).test("a = 3, b = 0").statistic)


def test_weights_of_new_observations(frame):
    fit = ols("y ~ a + g", data=frame, weights="w")
    model = smf.wls("y ~ a + g", frame, weights=frame["w"]).fit()
    expected = model.get_prediction(frame, weights=frame["w"].to_numpy()).conf_int(obs=True)
    for weights in ("w", frame["w"]):
        assert_allclose(fit.predict_interval(frame, weights=weights), expected)
    assert fit.predict_interval({"a": 1, "g": "p"}, weights=0).tolist() == [[-np.inf, np.inf]]
    for weights, message in [(-1, "negative"), (np.nan, "missing"), ([1, 2], "rows")]:
        with pytest.raises(ValueError, match=message):
            fit.predict_interval(frame, weights=weights)
