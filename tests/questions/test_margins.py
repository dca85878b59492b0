import numpy as np
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import iv, ols
from tests.questions.people import ERRORS, as_row, in_statsmodels, people

NUMBERS = ["estimate", "stderr", "t", "p", "lower", "upper"]
STEP = 1e-4


def slopes(function, frame, name):
    """By central differences."""
    up, down = (function(frame.assign(**{name: frame[name] + h})) for h in (STEP, -STEP))
    return (up - down) / (2 * STEP)


def design_of(formula, frame):
    info = patsy.dmatrix(formula.partition("~")[2], frame).design_info
    return lambda rows: np.asarray(patsy.build_design_matrices([info], rows)[0])


@pytest.mark.parametrize("errors", ERRORS)
def test_a_slope_by_group_like_statsmodels(rng, errors):
    frame = people(rng)
    formula = "y ~ age * region + I(age**2):educ + np.log(age):job"
    theirs = in_statsmodels(formula, frame, errors)
    rows = slopes(design_of(formula, frame), frame, "age")
    found = ols(formula, data=frame, **ERRORS[errors]).margins(frame, "age", by=["job", "black"])
    assert list(found) == ["term", "job", "black", *NUMBERS]
    assert len(found) == 4
    for _, row in found.iterrows():
        mean = rows[(frame.job == row.job) & (frame.black == row.black)].mean(axis=0)
        assert_allclose(row[NUMBERS].astype(float), as_row(theirs.t_test(mean)), rtol=1e-6)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize(
    "formula", ["y ~ region * job * age", "y ~ 0 + region + region:educ", "y ~ job + job:region"]
)
def test_levels_like_statsmodels(rng, errors, formula):
    frame = people(rng)
    theirs = in_statsmodels(formula, frame, errors)
    design = design_of(formula, frame)
    found = ols(formula, data=frame, **ERRORS[errors]).margins(frame, "region", weights="w")
    assert found.term.tolist() == ["region[north] - region[east]", "region[west] - region[east]"]
    for level, row in zip(["north", "west"], found[NUMBERS].to_numpy(), strict=True):
        change = design(frame.assign(region=level)) - design(frame.assign(region="east"))
        mean = np.average(change, axis=0, weights=frame.w)
        assert_allclose(row, as_row(theirs.t_test(mean)), rtol=1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        "age",
        "bs(age, df=6) * region",
        "cr(np.log(age), df=4):job + educ",
        "poly(age, 3):center(age) + scale(educ):age",
        "poly(age, 2, raw=True) | firm",
        "I(age / (1 + w * age)) + np.sqrt(age) + np.arcsinh(age) + np.exp(-age / 9)",
        "np.where(black, age, 2 * age) + np.maximum(age - 40, 0) + np.clip(age, 30, 50)",
        "np.power(age, 1.5) + I(w ** np.log1p(age)) + np.sin(age):np.cos(age) + np.abs(age - 33)",
        "np.log2(age):black + np.log10(age) + np.minimum(age, 3 * educ) + I(age > 65)",
        "i(region, age, ref='north') + C(age > 50)",
        "age + [educ:age ~ w:age]",
    ],
)
def test_the_slope_is_that_of_the_predictions(rng, terms):
    frame = people(rng)
    fit = (iv if "~" in terms else ols)(f"y + z ~ {terms}", data=frame)
    wider = frame.assign(age=frame.age * 1.2 - 6)
    found = fit.margins(pl.from_pandas(wider), "age", by="region")
    each = slopes(fit.predict, wider, "age")
    means = [each[frame.region == key].mean(axis=0) for key in ("east", "north", "west")]
    assert found["target"].to_list() == ["y"] * 3 + ["z"] * 3
    assert_allclose(found["estimate"], np.transpose(means).ravel(), rtol=1e-6, atol=1e-9)


def test_a_named_base_and_a_ridge(rng):
    frame = people(rng)
    for options in ({}, {"ridge": 5.0}):
        fit = ols("y ~ C(region, Treatment('west')) * bs(age, df=4)", data=frame, **options)
        at = {key: fit.predict(frame.assign(region=key)).mean() for key in set(frame.region)}
        found = fit.margins(frame, ["region", "age"])
        assert_allclose(found.estimate[:2], [at[key] - at["west"] for key in ("east", "north")])
        assert ("stderr" in found) == (not options)


def test_gaps_and_counts(rng):
    frame = people(rng)
    formula = "y ~ bs(age, df=4) * job + region"
    gappy = frame.assign(age=frame.age.mask(frame.firm == 3), job=frame.job.mask(frame.firm == 5))
    gappy["firm"] = frame.firm.mask(frame.firm == 7)
    found = ols(formula, data=gappy, missing="drop", counts="n").margins(gappy, "age", by="firm")
    repeated = gappy.loc[gappy.index.repeat(gappy.n)].dropna(subset=["age", "job"])
    expected = ols(formula, data=repeated).margins(repeated.dropna(), "age", by="firm")
    assert len(found) == 22
    assert_allclose(found[["firm", *NUMBERS]], expected[["firm", *NUMBERS]], rtol=1e-8)


def test_listed_columns_and_one_row(rng):
    frame = people(rng)
    fit = ols(frame[["age", "educ"]], frame.y)
    assert_allclose(fit.margins(frame, "educ")[NUMBERS], [fit["educ"]])
    fit = ols("y ~ age + I(age**2)", data=frame)
    found = fit.margins({"age": [30, 50]}, "age", by="age")
    assert_allclose(found[NUMBERS], [fit.estimate([0, 1, 2 * age]) for age in (30, 50)])


def test_an_effect_that_is_not_identified_is_nan(rng):
    frame = people(rng).assign(twice=lambda frame: 2 * frame.educ)
    with pytest.warns(fastols.RankWarning):
        fit = ols("y ~ educ + twice + age", data=frame)
    assert fit.margins(frame, ["educ", "age"]).estimate.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("y ~ age", "agee", "no column named 'agee'. Did you mean 'age'"),
        ("y ~ I(age > 40)", "age", "only through steps"),
        ("y ~ I(job == 'blue')", "job", "only through steps"),
        ("y ~ age | firm", "firm", "is absorbed"),
        ("y ~ C(black) + black:age", "black", "as both"),
        ("y ~ np.sqrt(black)", "black", "has no slope"),
    ],
)
def test_what_has_no_margin_says_why(rng, formula, column, message):
    frame = people(rng)
    with pytest.raises(ValueError, match=message):
        ols(formula, data=frame).margins(frame, column)


def test_bad_rows(rng):
    frame = people(rng)
    fit = ols("y ~ age * region", data=frame)
    for bad, message in [({"age": np.nan}, "missing"), ({"region": "south"}, "no fitted row")]:
        with pytest.raises(ValueError, match=message):
            fit.margins(frame.assign(**bad), "age")
    with pytest.raises(ValueError, match="no rows"):
        fit.margins(frame, "age", weights=np.zeros(len(frame)))


@pytest.mark.parametrize(
    "terms",
    ["b + I(b & (z > 0))", "b + where(b, z, 0)", "np.log1p(b) * z", "black + I(z * (black == 1))"],
)
def test_a_switch_gets_its_whole_change(rng, terms):
    frame = people(rng).assign(b=lambda each: each.black > 0)
    name = "black" if "black" in terms else "b"
    fit = fastols.ols(f"y ~ {terms}", data=frame)
    off, on = (fit.predict(frame.assign(**{name: value})).mean() for value in (0, 1))
    found = fit.margins(frame, name)
    assert list(found["term"]) == [f"{name}[1] - {name}[0]"]
    assert found["estimate"][0] == pytest.approx(on - off)


def test_rows_with_an_unseen_level_are_not_left_out_in_silence(rng):
    frame = people(rng)
    changed = frame.replace({"east": "East"})
    with pytest.warns(UserWarning, match=f"left out {sum(frame.region == 'east')} rows"):
        fastols.ols("y ~ z * region", data=frame, missing="drop").margins(changed, "z")
    with pytest.raises(ValueError, match="Leave such rows out"):
        fastols.ols("y ~ z * region", data=frame).margins(changed, "z")


def test_counts_that_were_not_given_by_name(rng):
    frame = people(rng)
    expected = fastols.ols("y ~ z * job", data=frame, counts="n").margins(frame, "z")
    assert (
        fastols.ols("y ~ z * job", data=frame, counts=frame.n).margins(frame, "z").equals(expected)
    )
    for counts in (frame.n.to_numpy(), frame.n + 1):
        with pytest.raises(ValueError, match="weights="):
            fastols.ols("y ~ z * job", data=frame, counts=counts).margins(frame, "z")


def test_slips_get_a_message_that_names_them(rng):
    frame = people(rng)
    fit = fastols.ols("y ~ z + region", data=frame)
    with pytest.raises(TypeError, match="data first"):
        fit.margins("z", frame)
    with pytest.raises(ValueError, match="A base has no term"):
        fit.estimate("region[T.east]")
    causes = {"i(educ, 12)": "ref=", "log(age, 10)": "takes 1 argument", "scale(job)": "'job'"}
    for term, cause in (causes | {"i(educ, ref='12')": "levels are 8, 9"}).items():
        with pytest.raises((ValueError, TypeError), match=cause):
            fastols.ols(f"y ~ {term}", data=frame)
    with pytest.raises(ValueError, match="counts has 5"):
        fastols.ols("y ~ z", data=frame, counts=np.ones(5))
