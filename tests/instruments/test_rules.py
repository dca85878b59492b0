"""What `iv` does with redundant, weak and too few instruments, and what its fit can do."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from fastols import RankWarning, iv, ols
from tests.instruments.markets import Equation, error_options, exact_options, market

ROBUST = ["classical", "HC1", "one-way"]
FORMULA = Equation().formula


@pytest.fixture
def frame(rng):
    return market(rng, 36)


def assert_same_fit(fit, expected):
    for name in ("params", "stderr", "df_resid", "first_stage_f", "overidentification"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9)


@pytest.mark.parametrize("cov_type", ROBUST)
@pytest.mark.parametrize("effects", ["", "| year"])
@pytest.mark.parametrize(
    "extra", ["I(1e9 * z0)", "I(z0 - z1)", "I(x + 3)", "I(z2 - x)", "I(0 * x)", "I(0 * x + 7)", "x"]
)
def test_a_redundant_instrument_is_ignored(frame, extra, effects, cov_type):
    options = {"data": frame} | error_options(cov_type)
    with pytest.warns(RankWarning, match="instruments are redundant") as caught:
        fit = iv(f"y ~ x + [price + wage ~ z0 + {extra} + z1 + z2] {effects}", **options)
    assert len(caught) == 1
    assert_same_fit(fit, iv(FORMULA + effects, **options))


@pytest.mark.parametrize("cov_type", ROBUST)
def test_an_absorbed_instrument_is_redundant(frame, cov_type):
    options = {"data": frame.assign(law=1e8 * np.sin(frame["year"]))} | error_options(cov_type)
    with pytest.warns(RankWarning, match="'law'"):
        fit = iv("y ~ x + [price + wage ~ law + z0 + z1 + z2] | year", **options)
    assert_same_fit(fit, iv(f"{FORMULA} | year", **options))


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_the_first_stage_f_with_effects_is_that_of_their_dummies(frame, cov_type):
    dummies = {f"year{k}": (frame["year"] == k) / 1 for k in range(1, 5)}
    expected = Equation(("x", *dummies)).first_stage_f(frame.assign(**dummies), cov_type=cov_type)
    fit = iv(FORMULA, data=frame, absorb="year", cov_type=cov_type)
    assert_allclose(fit.first_stage_f, expected, rtol=1e-9)


@pytest.mark.parametrize("cov_type", ["one-way", "two-way"])
def test_the_clustered_first_stage_f_is_that_of_ols(rng, cov_type):
    """With several keys it is the smallest of those under each too, even for one instrument."""
    options = {"data": market(rng, 200)} | error_options(cov_type)
    ways = [options["clusters"], *np.atleast_1d(options["clusters"]).tolist()]
    fits = [ols("price ~ x + z0 | firm", **options | {"clusters": way}) for way in ways]
    first = min(fit.test("z0 = 0").statistic for fit in fits)
    assert_allclose(iv("y ~ x + [price ~ z0] | firm", **options).first_stage_f, first, rtol=1e-9)


@pytest.mark.parametrize("cov_type", ROBUST)
@pytest.mark.parametrize(
    ("formula", "dependent"),
    [
        ("y ~ x + I(2 * x) + [price + wage ~ z0 + z1 + z2]", ["x", "I(2 * x)"]),
        ("y ~ x + [price + wage + I(3 * wage) ~ z0 + z1 + z2]", ["wage", "I(3 * wage)"]),
        ("y ~ x + [price + wage + I(x / 2) ~ z0 + z1 + z2]", ["x", "I(x / 2)"]),
    ],
)
def test_dependent_terms_leave_the_others_as_they_were(frame, formula, dependent, cov_type):
    options = {"data": frame} | error_options(cov_type)
    with pytest.warns(RankWarning):
        fit = iv(formula, **options)
    expected = iv(FORMULA, **options)
    assert [term for term in fit.terms if np.isnan(fit[term].stderr)] == dependent
    assert_allclose(fit["price"], expected["price"], rtol=1e-9)
    assert_allclose(fit.predict(frame), expected.predict(frame), rtol=1e-9)
    assert_allclose(fit.first_stage_f[:2], expected.first_stage_f, rtol=1e-9)
    assert_allclose(fit.overidentification, expected.overidentification, rtol=1e-9)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ [price + wage ~ z0]",
        "y ~ [price + wage ~ z0 + I(2 * z0)]",
        "y ~ x + [price ~ x]",
        "y ~ x + [price ~ I(x + 1)]",
        "y ~ [price ~ 1]",
        "y ~ [region ~ z0]",
        "y ~ [price ~ year] | year",
    ],
)
def test_too_few_instruments_raise(frame, formula):
    with pytest.raises(ValueError, match="too few instruments"):
        iv(formula, data=frame)


@pytest.mark.parametrize("n", [4, 12, 3000])
@pytest.mark.parametrize("exogenous", ["1", "0"])
def test_an_instrument_that_explains_nothing_raises(rng, n, exogenous):
    price = np.repeat(rng.standard_normal(n // 2), 2)
    data = {"y": rng.standard_normal(n), "price": price, "z": np.tile([0.3, -0.3], n // 2)}
    with pytest.raises(ValueError, match="do not identify"):
        iv(f"y ~ {exogenous} + [price ~ z]", data=data)


def test_exact_identification_has_no_sargan_test(frame):
    found = iv("y ~ x + [price ~ z0]", data=frame).overidentification
    assert_allclose(found, [np.nan, np.nan, 0])


def test_sargan_is_chi_square(frame):
    statistic = Equation(endogenous=("price",)).sargan(frame)
    found = iv("y ~ x + [price ~ z0 + z1 + z2]", data=frame).overidentification
    assert_allclose(found, [statistic, scipy.stats.chi2.sf(statistic, 2), 2])


def test_the_summary_says_when_instruments_are_weak(rng):
    assert "weak" in iv(FORMULA, data=market(rng, 200, strength=0.01)).summary().lower()
    assert "weak" not in iv(FORMULA, data=market(rng, 200)).summary().lower()


@pytest.mark.parametrize("cov_type", ROBUST)
def test_a_term_that_is_its_own_instrument_gives_ols(frame, cov_type):
    options = {"data": frame} | error_options(cov_type)
    fit = iv("y ~ x + [price ~ I(2 * price)]", **options)
    expected = ols("y ~ x + price", **options)
    assert_allclose([fit.params, fit.stderr], [expected.params, expected.stderr], rtol=1e-9)
    assert fit.first_stage_f > 1e20


def test_predictions_use_the_real_terms_and_need_no_instruments(frame):
    fit = iv(FORMULA, data=frame)
    residuals = Equation().exact(frame).residuals.astype(float)
    assert_allclose(fit.predict(frame[["wage", "x", "price"]]), frame["y"] - residuals)
    assert_allclose(fit.residuals(frame), residuals)
    assert_allclose([fit.r2, fit.score(frame)], 1 - residuals.var() / frame["y"].var(ddof=0))
    assert np.isnan([fit.aic, fit.bic]).all()


def test_r2_can_be_negative():
    data = {"y": [0, 1, 2, 3], "price": [5, -5, 6, -5], "z": [0, 0, 1, 1]}
    fit = iv("y ~ [price ~ z]", data=data)
    assert_allclose(fit.r2, 1 - np.var(data["y"] - 4 * np.array(data["price"])) / 1.25)


@pytest.mark.parametrize("cov_type", ROBUST)
def test_hypotheses_and_intervals(frame, cov_type):
    fit = iv(FORMULA, data=frame, **error_options(cov_type))
    truth = Equation().exact(frame)
    cov = truth.cov(**exact_options(frame, cov_type)).astype(float)
    R = np.array([[0, 0, 1, 0], [0, 1, 0, 2]])
    misses = R @ truth.params.astype(float) - [-2, 1]
    statistic = misses @ np.linalg.solve(R @ cov @ R.T, misses) / 2
    df = 5 if cov_type == "one-way" else 32
    expected = [statistic, scipy.stats.f.sf(statistic, 2, df), 2, df]
    assert_allclose(fit.test("price = -2, x + 2 * wage = 1"), expected)
    rows = np.column_stack([np.ones(36), frame[["x", "price", "wage"]]])
    widths = np.diff(fit.predict_interval(frame, kind="confidence"))[:, 0]
    assert_allclose(widths, 2 * scipy.stats.t.ppf(0.975, df) * (rows @ cov * rows).sum(1) ** 0.5)


def test_leverage_is_refused(frame):
    for cov_type in ("HC2", "HC3"):
        with pytest.raises(ValueError, match="HC1"):
            iv(FORMULA, data=frame, cov_type=cov_type)
    with pytest.raises(ValueError, match="instruments"):
        iv(FORMULA, data=frame).influence(frame)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + price", "instruments in brackets"),
        ("[price ~ z0]", "not a formula"),
        ("y ~ x + [price ~ z0", "cannot be read"),
        ("y ~ x + [price]", "instruments in brackets"),
        ("y ~ x + [1 ~ z0]", "no endogenous term"),
        ("y ~ price + [price ~ z0]", "both endogenous and outside"),
        ("y ~ x * [price ~ z0]", "can only be added"),
        ("y ~ x | [price ~ z0]", "out of place"),
        ("y ~ x | firm | price ~ z0", r"\[endogenous ~ instrument\]"),
        ("y ~ [price ~ [wage ~ z0]]", "out of place"),
        ("y ~ [price ~ rain]", "rain"),
    ],
)
def test_bad_formulas_are_explained(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        iv(formula, data=frame)


def test_ols_points_to_iv(frame):
    with pytest.raises(ValueError, match=r"fastols\.iv"):
        ols(FORMULA, data=frame)


@pytest.mark.parametrize("name", ["y", "x", "price", "z1"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named(frame, name, value):
    frame.loc[35, name] = value
    with pytest.raises(ValueError, match=f"35.*{name}|{name}.*35"):
        iv(FORMULA, data=frame)


def test_a_stream_is_read_once_for_classical_errors(frame):
    fit = iv(FORMULA, data=iter([frame[:9], frame[9:]]))
    assert_same_fit(fit, iv(FORMULA, data=frame))
    with pytest.raises(ValueError, match="read once"):
        iv(FORMULA, data=iter([frame]), cov_type="HC1")
