"""Which level is the base changes no prediction and no test, unless the formula names it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import f as f_distribution
from sklearn.linear_model import Ridge
from statsmodels.stats.anova import anova_lm

import fastols
from fastols import ols


@pytest.fixture
def frame(rng):
    """Unbalanced, so that the types of tests differ."""
    rows = 300
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "y", "v"])
    frame["a"] = rng.choice(list("pqr"), rows, p=[0.5, 0.3, 0.2])
    frame["b"] = rng.choice(list("klmn"), rows, p=[0.1, 0.2, 0.3, 0.4])
    frame["c"] = rng.choice(list("st"), rows)
    frame["y"] += (frame["a"] == "q") * (frame["b"] > "k") + frame["x"] * frame["v"]
    return frame.assign(x=frame["x"] + 50)


def with_other_bases(frame):
    return frame.replace({"a": {"r": "A"}, "b": {"m": "B"}, "c": {"t": "C"}})


@pytest.mark.parametrize("base", ["Treatment(1)", "contr.treatment(base=1)"])
def test_a_named_base_is_left_out_of_an_event_study(rng, base):
    panel = pd.DataFrame({"id": np.arange(200) // 5, "year": np.arange(200) % 5})
    panel = panel.assign(treated=panel["id"] % 2, y=rng.normal(size=200))
    dummies = {f"d{year}": panel["treated"] * (panel["year"] == year) for year in (0, 2, 3, 4)}
    expected = smf.ols("y ~ d0 + d2 + d3 + d4 + C(id) + C(year)", panel.assign(**dummies)).fit()
    for data in (panel, [panel[:3], panel[3:]]):
        fit = ols(f"y ~ C(year, {base}):treated | id + year", data=data)
        assert fit.terms == tuple(f"C(year, {base})[T.{year}]:treated" for year in (0, 2, 3, 4))
        assert_allclose(fit.params, expected.params[list(dummies)])
        assert_allclose(fit.stderr, expected.bse[list(dummies)])


def test_under_a_ridge_every_level_has_a_column(frame):
    dummies = pd.get_dummies(frame[["x", "a", "b"]], dtype=float)
    expected = Ridge(alpha=100, solver="svd").fit(dummies, frame["y"]).predict(dummies)
    for rows in (frame, with_other_bases(frame)):
        options = {"data": rows, "ridge": 100}
        fits = [
            ols("y ~ x + a + b", **options),
            ols(["x", "a", "b"], "y", **options),
            ols("y ~ x + a + b", data=[rows[:2], rows[2:]], ridge=100),
        ]
        for fit in fits:
            assert len(fit.terms) == 1 + dummies.shape[1]
            assert_allclose(fit.predict(rows), expected, atol=1e-10)
        one_group = rows.assign(key=0)
        for data in (one_group, [one_group[:2], one_group[2:]]):
            groups = fastols.grouped("y ~ x + a + b", data=data, by="key", ridge=100)
            assert_allclose(groups.predict(one_group), expected, atol=1e-10)
        windows = fastols.rolling("y ~ x + a + b", window=None, **options)
        assert_allclose(windows.predict(rows)[-1], expected[-1], atol=1e-10)


def test_under_a_ridge_a_named_base_has_no_column(frame):
    fit = ols("y ~ C(a, Treatment('q')) + c", data=frame, ridge=1)
    named = "C(a, Treatment('q'))"
    assert fit.terms == ("intercept", f"{named}[T.p]", f"{named}[T.r]", "c[s]", "c[t]")


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
@pytest.mark.parametrize("right", ["a * b", "a * b * c", "a * x + b", "(a + b + x)**2", "x * v"])
def test_a_term_gets_the_type_2_test(frame, right, cov_type):
    robust = None if cov_type == "classical" else cov_type.lower()
    for t, target in enumerate(["y", "np.abs(y)"]):
        table = anova_lm(smf.ols(f"{target} ~ {right}", frame).fit(), typ=2, robust=robust)
        for rows in (frame, with_other_bases(frame)):
            fit = ols(f"y + np.abs(y) ~ {right}", data=rows, cov_type=cov_type)
            for term, expected in table[:-1].iterrows():
                found = fit.test_term(term)
                assert found.df == expected["df"]
                assert_allclose(found.statistic[t], expected["F"], rtol=1e-7)
                assert_allclose(found.pvalue[t], expected["PR(>F)"], rtol=1e-6)


def rss_and_rank(frame, *terms):
    cells = [pd.get_dummies(frame[list(term)].sum(axis=1), dtype=float) for term in terms]
    dummies = np.hstack(cells)
    residuals = frame["y"] - dummies @ np.linalg.lstsq(dummies, frame["y"])[0]
    return np.array([residuals @ residuals, np.linalg.matrix_rank(dummies)])


@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
@pytest.mark.parametrize("empty_cell", ["pk", "qm", "none"])
@pytest.mark.parametrize(
    ("right", "term", "whole", "with_it", "without_it"),
    [
        ("a * b", "a", ["ab"], ["a", "b"], ["b"]),
        ("a * b", "a:b", ["ab"], ["ab"], ["a", "b"]),
        ("0 + a + b", "a", ["a", "b"], ["a", "b"], ["b"]),
        ("a:b + a:c", "a:b", ["ab", "ac"], ["ab", "ac"], ["ac"]),
    ],
)
def test_a_term_is_tested_by_comparing_models(
    frame, empty_cell, right, term, whole, with_it, without_it
):
    frame = frame[frame["a"] + frame["b"] != empty_cell]
    rss, rank = rss_and_rank(frame, *whole)
    gain, fewer = rss_and_rank(frame, *without_it) - rss_and_rank(frame, *with_it)
    df, df_denom = -fewer, len(frame) - rank
    statistic = gain / df / (rss / df_denom)
    expected = statistic, f_distribution.sf(statistic, df, df_denom), df, df_denom
    for rows in (frame, with_other_bases(frame)):
        assert_allclose(ols(f"y ~ {right}", data=rows).test_term(term), expected, rtol=1e-8)


@pytest.mark.parametrize("nested", ["x", "b"])
def test_a_named_base_keeps_what_is_nested_in_it(frame, nested):
    formula = f"y ~ C(a, Treatment('q')) / {nested}"
    fit = ols(formula, data=frame)
    assert not any("[q]" in term or "[T.q]" in term for term in fit.terms)
    assert_allclose(fit.predict(frame), smf.ols(formula, frame).fit().fittedvalues)


def test_under_a_ridge_a_small_group_needs_no_row_for_a_base(frame):
    rows = frame.assign(key=frame.index // 3)
    with pytest.warns(fastols.RankWarning, match="fewer rows than terms"):
        groups = fastols.grouped("y ~ x + a", data=rows, by="key", ridge=1.0)
    expected = [
        ols("y ~ x + a", data=part, ridge=1.0)["x"].estimate
        if len(part) >= 1 + part["a"].nunique()
        else np.nan
        for _, part in rows.groupby("key")
    ]
    assert 0 < np.isnan(expected).sum() < len(expected)
    assert_allclose(groups.coef[:, 0], expected)
