import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastols
from tests.trust import states
from tests.trust.test_jackknife import reloaded

KINDS = [
    {},
    {"cov_type": "HC1", "weights": "w"},
    {"cov_type": "cluster", "clusters": "state", "counts": "n"},
    {"cov_type": "HAC", "lags": 1, "on": "year"},
    {"cov_type": "HAC", "lags": 1, "on": "year", "unit": "firm"},
]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=str)
any_effects = pytest.mark.parametrize("effects", ["", "- 1", "| firm + kind"])


def market(strength=1.0, seed=0):
    frame = states.panel(14, seed, years=10)
    a, b, c, shock, noise, other = np.random.default_rng(seed).normal(size=(6, len(frame)))
    p = 5 + strength * (a + b / 2) + shock + frame["x"] / 3
    q = strength * (b - c) + other + shock / 2
    return frame.assign(a=a + 3, b=b, c=c, p=p, q=q, y=frame["x"] - 2 * p + q / 9 + shock + noise)


def ar_pvalue(frame, slope, instruments, effects="", **kind):
    rest = frame.assign(y=frame["y"] - slope * frame["p"])
    fit = fastols.ols(f"y ~ x + {' + '.join(instruments)} {effects}", data=rest, **kind)
    return fit.test(list(instruments)).pvalue


@every_kind
@any_effects
def test_first_stages_equal_ols(effects, kind):
    frame = market()
    formula = f"y + y2 ~ x + [scale(p) + q ~ a + b + poly(c, 2)] {effects}"
    fit = pickle.loads(pickle.dumps(fastols.iv(formula, data=frame, **kind)))
    for first, target in zip(fit.to_list()[1].first_stages, ("scale(p)", "q"), strict=True):
        expected = fastols.ols(f"{target} ~ x + a + b + poly(c, 2) {effects}", data=frame, **kind)
        first = reloaded(first)
        assert first.terms == expected.terms
        assert_allclose(first.conf_int(), expected.conf_int(), rtol=1e-7)
        assert_allclose([first.r2, first.fvalue], [expected.r2, expected.fvalue], rtol=1e-7)
        assert_allclose(first.residuals(frame[:9]), expected.residuals(frame[:9]), atol=1e-8)


def test_first_stages_of_dummies_and_products():
    frame = market().assign(high=lambda each: np.where(each["p"] > 5, "yes", "no"))
    fit = fastols.iv("y ~ x + [high + p:x ~ a + a:x + b]", data=frame)
    targets = (frame["high"] == "yes", frame["p"] * frame["x"])
    for first, target in zip(fit.first_stages, targets, strict=True):
        expected = fastols.ols("t ~ x + a + a:x + b", data=frame.assign(t=target))
        assert_allclose(reloaded(first).predict(frame), expected.predict(frame))
        assert "Least squares of" in str(first.summary())


@every_kind
@any_effects
@pytest.mark.parametrize("is_streamed", [False, True])
def test_conditional_f_by_its_definition(is_streamed, effects, kind):
    frame = market()
    data = states.batches(frame) if is_streamed else frame
    fit = fastols.iv(f"y ~ x + [p + q ~ a + b + c] {effects}", data=data, **kind)
    for found, (own, other) in zip(reloaded(fit).conditional_f, ("pq", "qp"), strict=True):
        on_other = fastols.iv(f"{own} ~ x + [{other} ~ a + b + c] {effects}", data=frame, **kind)
        rest = frame.assign(rest=on_other.residuals(frame))
        test = fastols.ols(f"rest ~ x + a + b + c {effects}", data=rest, **kind).test("a=b=c=0")
        assert found == pytest.approx(test.statistic * 3 / 2, rel=1e-7)


def test_terms_that_the_instruments_cannot_tell_apart_are_weak():
    a, b, first, second, y = np.random.default_rng(0).normal(size=(5, 1000))
    frame = {"y": y, "a": a, "b": b, "p": a + b + first, "q": a + b + second}
    fit = fastols.iv("y ~ [p + q ~ a + b]", data=iter([frame]))
    assert (fit.first_stage_f > 800).all()
    assert (fit.conditional_f < 3).all()
    assert "weak for p, q" in str(fit.summary())
    alone = fastols.iv("y ~ [p ~ a + b]", data=frame)
    assert alone.conditional_f == alone.first_stage_f


@every_kind
@any_effects
@pytest.mark.parametrize("instruments", ["a", "abc"])
def test_limits_have_the_pvalue_that_they_claim(instruments, effects, kind):
    frame = market(0.6)
    frame["y"] -= frame["q"] / 9
    formula = f"y ~ x + [p ~ {' + '.join(instruments)}] {effects}"
    ((lower, upper),) = reloaded(fastols.iv(formula, data=frame, **kind)).anderson_rubin(
        frame, level=0.97
    )
    for limit in (lower, upper):
        assert ar_pvalue(frame, limit, instruments, effects, **kind) == pytest.approx(
            0.03, rel=1e-6
        )
    assert ar_pvalue(frame, (lower + upper) / 2, instruments, effects, **kind) > 0.03


def test_sets_of_every_shape_hold_just_the_accepted_values():
    shapes = set()
    for seed in range(14):
        frame = market([0.03, 0.08, 1.0][seed % 3], seed)
        frame["y"] += frame["b"] * (seed % 6 == 5)
        intervals = fastols.iv("y ~ x + [p ~ a + b]", data=frame, cov_type="HC1").anderson_rubin(
            frame
        )
        shapes.add((len(intervals), int(np.isinf(intervals).sum())))
        for slope in np.tan(np.linspace(-1.57, 1.57, 15)) - 2:
            is_inside = any(lower <= slope <= upper for lower, upper in intervals)
            assert is_inside == (ar_pvalue(frame, slope, "ab", cov_type="HC1") >= 0.05)
    assert shapes == {(0, 0), (1, 0), (1, 2), (2, 2)}


def test_untidy_rows_give_the_set_of_clean_ones():
    frame = market()
    frame.loc[::9, "a"] = np.nan
    frame.loc[::14, "state"] = None
    frame.loc[1, "firm"] = 999
    options = {"cov_type": "cluster", "clusters": "state"}
    clean = frame.drop(1).dropna()
    expected = fastols.iv("y ~ x + [p ~ a + b] | firm", data=clean, **options).anderson_rubin(clean)
    frame = frame.eval("twin = a + b").assign(p=frame["p"] + 1e6)
    with pytest.warns(fastols.RankWarning):
        fit = fastols.iv("y ~ x + [p ~ a + b + twin] | firm", data=frame, missing="drop", **options)
    assert_allclose(fit.anderson_rubin(frame), expected, rtol=1e-7)


def test_what_is_not_supported_names_what_is():
    frame = market()
    formula = "y ~ [p ~ a + b + c]"
    two_way = {"cov_type": "cluster", "clusters": ["state", "year"]}
    cases = {
        "conditional_f": fastols.iv("y ~ [p + q ~ a + b]", data=frame),
        "to_list": fastols.iv(f"y2 + {formula}", data=frame),
        "one key": fastols.iv(formula, data=frame, **two_way),
        "too few clusters": fastols.iv(formula, data=frame, cov_type="cluster", clusters="kind"),
        "clusters=": fastols.iv(formula, data=frame, cov_type="cluster", clusters=frame["state"]),
        "rows that were fitted": fastols.iv(formula, data=frame[1:]),
        "other values": fastols.iv(formula, data=frame.eval("y = 2 * y")),
    }
    for message, fit in cases.items():
        with pytest.raises(ValueError, match=message):
            fit.anderson_rubin(frame)
    assert not hasattr(fastols.ols("y ~ p", data=frame), "first_stages")


def test_anderson_rubin_refuses_other_instruments_or_another_order():
    frame = states.panel()
    fit = fastols.iv("y ~ [x ~ z + treated]", data=frame, cov_type="HAC", lags=3)
    assert fit.anderson_rubin(frame) != fit.anderson_rubin(frame, level=0.9)
    for other in (frame.assign(z=frame["w"]), frame.sort_values("x")):
        with pytest.raises(ValueError, match="other instruments, keys or order"):
            fit.anderson_rubin(other)


def test_the_first_stage_of_a_product_finds_its_target():
    frame = states.panel().rename(columns={"x": "an x"})
    fit = fastols.iv("y ~ w + [`an x` + `an x`:log(w) ~ z + z:w]", data=frame)
    first = reloaded(fit).first_stages[1]
    assert (first.residuals(frame) ** 2).sum() == pytest.approx(first.rss)
