"""Targets share their rows, so one target's gaps must not silently cost another its rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastols

TARGETS = ["cancelled", "delay"]
FORMULA = "cancelled + delay ~ rain"
DROP = {"missing": "drop"}

FITS = {
    "formula": lambda rows: fastols.ols(FORMULA, data=rows, **DROP),
    "listed": lambda rows: fastols.ols("rain", TARGETS, data=rows, **DROP),
    "nulls": lambda rows: fastols.ols("rain", TARGETS, data=pl.from_pandas(rows), **DROP),
    "dummies": lambda rows: fastols.ols(f"{FORMULA} + C(port)", data=rows, **DROP),
    "effects": lambda rows: fastols.ols(f"{FORMULA} | port", data=rows, **DROP),
    "sparse": lambda rows: fastols.ols(
        scipy.sparse.csr_array(rows[["rain"]].to_numpy()), rows[TARGETS], **DROP
    ),
    "stream": lambda rows: fastols.ols(FORMULA, data=[rows[:3], rows[3:]], **DROP),
    "dask": lambda rows: fastols.ols(FORMULA, data=dd.from_pandas(rows, npartitions=20), **DROP),
    "iv": lambda rows: fastols.iv("cancelled + delay ~ [rain ~ day]", data=rows, **DROP),
    "grouped": lambda rows: fastols.grouped(FORMULA, data=rows, by="port", **DROP),
    "grouped stream": lambda rows: fastols.grouped(FORMULA, data=[rows], by="port", **DROP),
    "rolling": lambda rows: fastols.rolling("rain", TARGETS, data=rows, window=None, **DROP),
    "accumulator": lambda rows: (
        fastols.Accumulator().update("rain", TARGETS, data=rows, **DROP).solve()
    ),
    "descent": lambda rows: fastols.gradient_descent("rain", TARGETS, data=rows, **DROP),
}


@pytest.fixture
def flights(rng):
    rows = pd.DataFrame(rng.random((60, 3)), columns=["rain", *TARGETS])
    return rows.assign(port=np.arange(60) % 2, day=np.arange(60.0), w=1.0)


@pytest.mark.parametrize("name", FITS)
def test_a_gap_that_would_cost_another_target_a_row_is_refused(flights, name):
    flights.loc[[7, 20], "delay"] = np.nan
    message = "'delay' is missing at row 7, where 'cancelled' is not.*each target alone, or drop"
    with pytest.raises(ValueError, match=message):
        FITS[name](flights)


@pytest.mark.parametrize("name", FITS)
def test_gaps_that_cost_no_target_a_row_are_dropped(flights, name):
    flights.loc[7, TARGETS] = np.nan
    flights.loc[20, ["rain", "delay"]] = np.nan
    found = FITS[name](flights).params
    expected = FITS[name](flights.dropna()).params
    assert_allclose(found[-2:], expected[-2:], atol=1e-9)


@pytest.mark.parametrize(("column", "value"), [("w", 0), ("port", np.nan), ("day", np.nan)])
def test_a_row_that_is_absent_anyway_may_have_a_gap(flights, column, value):
    flights = flights.astype(float)
    flights.loc[7, ["delay", column]] = np.nan, value
    options = {"by": "port", "on": "day", "window": 99, "weights": "w"} | DROP
    fits = fastols.rolling("rain", TARGETS, data=flights, **options)
    assert fits.nobs[-1] == 29
