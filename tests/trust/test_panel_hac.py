import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import fastols
from tests.trust import states
from tests.trust.test_jackknife import HOLDERS, assert_same_covariance, reloaded

both_kinds = pytest.mark.parametrize("unit", [None, "firm"])


def by_year(unit, lags=2):
    return {"cov_type": "HAC", "lags": lags, "on": "year", "unit": unit}


def naive(frame, A, unit, lags=2, weights=None):
    return states.hac(A, frame["y"], frame["year"], lags, unit and frame[unit], weights)


@both_kinds
def test_like_statsmodels(unit):
    frame = states.panel(years=12)
    frame = frame.assign(year=frame.groupby("firm").cumcount()).sort_values(["firm", "year"])
    options = {"groups": frame["firm"]} if unit else {"time": frame["year"]}
    expected = smf.ols("y ~ x + z", frame).fit(
        cov_type="hac-panel" if unit else "hac-groupsum",
        cov_kwds={k: v.to_numpy() for k, v in options.items()}
        | {"maxlags": 3, "use_correction": False},
    )
    fit = fastols.ols("y ~ x + z", data=frame.sample(frac=1, random_state=0), **by_year(unit, 3))
    assert_same_covariance(fit.cov, expected.cov_params().to_numpy())


@both_kinds
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("lags", [0, 2, 1000])
@pytest.mark.parametrize("factors", [(), ("firm", "year")])
def test_lags_are_steps_of_time_in_shuffled_rows_with_gaps(factors, lags, holder, unit):
    frame = states.panel(years=9).query("year != 2004")
    formula = "y ~ x + z" + " | " * bool(factors) + " + ".join(factors)
    fit = fastols.ols(formula, data=HOLDERS[holder](frame), weights="w", **by_year(unit, lags))
    expected = naive(frame, states.design(frame, ["x", "z"], factors), unit, lags, frame["w"])
    terms = slice(bool(factors), 3)
    assert_same_covariance(reloaded(fit).cov, expected[terms, terms])
    assert reloaded(fit).df_test == (fit.df_resid if unit else 7)


@both_kinds
def test_dummies_sparse_rows_and_near_perfect_fits(unit):
    frame = states.panel(30, years=8)
    A = states.design(frame, ["x"], ["firm"])
    expected = naive(frame, A, unit)
    assert_same_covariance(
        fastols.ols("y ~ x + C(firm)", data=frame, **by_year(unit)).cov, expected
    )
    options = by_year(unit and frame["firm"]) | {"on": frame["year"]}
    sparse = fastols.ols(scipy.sparse.csr_array(A[:, 1:]), frame["y"], **options)
    assert_same_covariance(sparse.cov, expected)
    frame[["x", "y"]] = (frame[["x", "y"]] * 8).round()
    close = fastols.ols("I(x + y / 2**30) ~ x", data=frame, **by_year(unit))
    assert_same_covariance(close.cov * 4**30, naive(frame, states.design(frame, ["x"]), unit))


@both_kinds
def test_dates_and_dropped_rows(unit):
    frame = states.panel()
    dated = frame.assign(year=pd.to_datetime(frame["year"].astype(str), format="%Y", utc=True))
    dated.loc[::13, "year"] = pd.NaT
    dated.loc[frame["year"] == 2003, "x"] = np.nan
    kept = frame[dated.notna().all(axis=1)]
    for data in (dated, states.batches(dated)):
        fit = fastols.ols("y ~ x", data=data, missing="drop", **by_year(unit))
        assert_same_covariance(fit.cov, naive(kept, states.design(kept, ["x"]), unit))


def test_one_series_in_any_order():
    frame = states.panel().assign(year=lambda each: each.index * 3)
    expected = fastols.ols("y ~ x", data=frame, cov_type="HAC", lags=2)
    fit = fastols.ols("y ~ .", data=frame[["y", "x", "year"]].sort_values("x"), **by_year(None))
    assert_allclose(fit.conf_int(), expected.conf_int())


def test_counts_and_instruments():
    frame = states.panel()
    repeated = frame.loc[frame.index.repeat(frame["n"])]
    expected = fastols.ols("y ~ x", data=repeated, **by_year(None))
    assert_allclose(fastols.ols("y ~ x", data=frame, counts="n", **by_year(None)).cov, expected.cov)
    own = fastols.iv("y ~ [x ~ twin]", data=repeated.eval("twin = x"), **by_year(None))
    assert_allclose(own.cov, expected.cov)


def test_the_times_own_dummies_have_no_error():
    fit = fastols.ols("y ~ C(year)", data=states.panel(), **by_year(None))
    assert np.isnan(fit.stderr).all()
    assert "Driscoll-Kraay (2 lags, 6 times)" in str(fit.summary())


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_unit_seen_twice_at_one_time(holder):
    frame = states.panel()
    twice = pd.concat([frame, frame[:1]], ignore_index=True)
    message = f"unit '{frame.firm[0]}' has several rows at the time {frame.year[0]}"
    with pytest.raises(ValueError, match=message):
        fastols.ols("y ~ x", data=HOLDERS[holder](twice), **by_year("firm"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": "y ~ x | firm", "on": None}, "needs on="),
        ({"on": None, "unit": "firm"}, "unit needs on="),
        ({"cov_type": "HC1", "lags": None}, 'need cov_type="HAC"'),
        ({"on": "kind"}, "not text"),
        ({"on": ["year", "firm"]}, "one column"),
        ({"on": "constant"}, "two different times"),
        ({"unit": "firm", "counts": "n"}, "no counts"),
        ({"clusters": "firm"}, "each need the other"),
    ],
)
def test_bad_arguments(options, message):
    frame = states.panel().assign(constant=1)
    with pytest.raises((ValueError, TypeError), match=message):
        fastols.ols(**{"X": "y ~ x", "data": frame} | by_year(None) | options)


@pytest.mark.parametrize("hold", [lambda frame: frame, states.batches], ids=["frame", "stream"])
def test_periods_as_times_and_joined_names_as_units(hold):
    frame = states.panel()
    frame["month"] = pd.PeriodIndex.from_ordinals(frame["year"], freq="M")
    options = {"data": hold(frame), "cov_type": "HAC", "lags": 2}
    expected = fastols.ols("y ~ x", on="year", unit="firm", **options)
    fit = fastols.ols("y ~ x", on="month", unit="state:firm", **options)
    assert_allclose(fit.stderr, expected.stderr)
