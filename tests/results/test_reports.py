"""What a fit reports never looks more certain than it is."""

import json

import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from fastols import RankWarning, ols


@pytest.fixture
def people(rng):
    rows = pd.DataFrame(rng.normal(size=(80, 3)), columns=["wage", "noise", "height"])
    rows["educ"], rows["exper"] = rng.integers(8, 20, (2, 80))
    return rows.assign(age=rows["educ"] + rows["exper"] + 6, firm=np.arange(80) % 2)


FORMULA = "wage ~ educ + exper + age + height"
IS_OPEN = [True, True, True, True, False]  # the intercept takes part too


def test_an_unidentified_estimate_is_reported_as_nan(people):
    with pytest.warns(RankWarning, match="Drop 'age' to estimate the others"):
        fit = ols(FORMULA, data=people)
    assert np.isnan(fit["educ"]).all()
    assert_array_equal(fit.to_frame()["estimate"].isna(), IS_OPEN)
    assert_allclose(fit["height"], ols(f"{FORMULA} - age", data=people)["height"])
    centred = people - people.mean()
    least_norm = (
        np.linalg.pinv(centred[["educ", "exper", "age", "height"]], 1e-12) @ centred["wage"]
    )
    assert_allclose(fit.coef, least_norm)


def test_the_warning_names_enough_columns_to_drop(people):
    people = people.assign(twice=2 * people["educ"], one=1.0)
    with pytest.warns(RankWarning, match="Drop 'twice', 'one', 'age' to"):
        ols("wage ~ educ + twice + one + exper + age", data=people)


@pytest.mark.parametrize("min_rows", [None, 4])
def test_an_unidentified_estimate_is_nan_in_the_frame_of_many_fits(people, min_rows):
    people["age"] += people["firm"] * people["noise"]
    rows = people if min_rows is None else people[(people.index < 8) | (people["firm"] == 1)]
    with pytest.warns(RankWarning):
        groups = fastols.grouped(FORMULA, data=rows, by="firm", min_rows=min_rows)
    is_nan = groups.to_frame()[list(groups.terms)].isna()
    assert_array_equal(is_nan, [IS_OPEN, [False] * 5])
    assert np.isfinite(groups.params).all()
    with pytest.warns(RankWarning):
        windows = fastols.rolling(FORMULA, data=people, by="firm", window=20)
    assert_array_equal(windows.to_frame()[list(windows.terms)][-2:].isna(), is_nan)


@pytest.mark.parametrize("right", ["noise", "height | exper"])
def test_a_score_counts_the_rows_that_it_left_out(people, right):
    fit = ols(f"wage ~ {right}", data=pd.concat([people, people]), missing="drop")
    fit.score(people)  # with no warning
    gaps = people.copy()
    gaps.loc[:29, ["noise", "exper"]] = np.nan, -1
    with pytest.warns(UserWarning, match="left out 30 of 80 rows"):
        assert fit.score(gaps) == pytest.approx(fit.score(people[30:]))


def test_an_interval_finds_the_weights_by_name(people):
    people["w"] = 3e5 + 1e4 * people["noise"]
    fit = ols("wage ~ height", data=people, weights="w")
    peer = smf.wls("wage ~ height", people, weights=people["w"]).fit()
    expected = peer.get_prediction(people, weights=people["w"]).conf_int(obs=True)
    assert_allclose(fit.predict_interval(people), expected)
    of_weight_1 = peer.get_prediction(people, weights=1).conf_int(obs=True)
    assert_allclose(fit.predict_interval(people, weights=1), of_weight_1)


@pytest.mark.parametrize(
    "formula", [FORMULA, "wage ~ height | firm", "wage ~ [age ~ educ + exper]"]
)
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_a_summary_is_in_ascii(people, formula):
    fit = (fastols.iv if "[" in formula else ols)(formula, data=people)
    assert fit.summary().isascii()


def test_a_summary_says_why_there_is_no_f(people):
    fit = ols("wage ~ educ + exper + height", data=people, cov_type="cluster", clusters="firm")
    assert "No F test: 2 clusters are too few to test 3 slopes" in fit.summary()
    assert "No F test: there is no slope to test" in ols("wage ~ 1", data=people).summary()
    assert "nan" not in fit.summary()


def test_no_p_value_prints_as_0(people):
    summary = ols("I(educ + noise / 1e6) ~ educ", data=people).summary()
    assert summary.count("<1e-300") == 2


def test_a_file_with_two_targets_cannot_claim_one(people, tmp_path):
    path = tmp_path / "fit.json"
    ols("wage + noise ~ educ", data=people).save(path)
    fields = json.loads(path.read_text())
    fields["call"]["one_target"] = True
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match=r"damaged.*one_target"):
        fastols.load(path)


def test_a_table_has_one_row_for_the_intercept_of_any_library(people):
    fits = [ols("wage ~ educ", data=people), smf.ols("wage ~ educ", people).fit()]
    table = maketables.ETable(fits).df.loc["coef"]
    assert len(table) == 2
    assert_array_equal(table.iloc[:, 0], table.iloc[:, 1])


def test_the_condition_number_of_many_columns(rng):
    X = rng.normal(size=(1500, 600))
    X[:, 0] = X[:, 1] + X[:, 0] / 100
    expected = np.linalg.cond((X - X.mean(axis=0)) / X.std(axis=0))
    assert ols(X, X[:, 5] ** 2).scaled_condition == pytest.approx(expected, rel=1e-4)


def test_a_robust_f_of_many_columns(rng):
    X = rng.normal(size=(1500, 600))
    y = rng.normal(size=1500)
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC1").fvalue
    assert ols(X, y, cov_type="HC1").fvalue == pytest.approx(expected, rel=1e-9)
    levels = np.minimum(np.arange(1500), 520)  # most have one row, and so no residual
    assert np.isnan(ols("y ~ C(g)", data={"y": y, "g": levels}, cov_type="HC1").fvalue)
