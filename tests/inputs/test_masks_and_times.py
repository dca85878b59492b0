"""Masks and fine times survive every way in."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastols

GROUPS = np.arange(30) % 3


def test_a_list_of_masked_rows():
    rows = list(np.ma.masked_equal([[1.0], [2], [-999], [4]], -999))
    fit = fastols.ols(rows, [1, 2, 3, 4], missing="drop")
    assert (fit.coef[0], fit.n_dropped) == (1, 1)


@pytest.mark.parametrize("model", [fastols.Ridge(), fastols.KNeighborsRegressor(2)])
def test_score_refuses_a_masked_target(model):
    X = np.arange(4.0)[:, None]
    with pytest.raises(ValueError, match="missing"):
        model.fit(X, [1, 2, 3, 4]).score(X, np.ma.masked_equal([1, 2, -999, 4], -999))


def test_keys_a_nanosecond_apart(rng):
    x = rng.standard_normal(30)
    aware = pd.Series(pd.to_datetime(GROUPS + 17 * 10**17, utc=True).tz_convert("Asia/Tokyo"))
    of_day = pl.Series(GROUPS).cast(pl.Time)
    for fitted, given in [(aware, pl.from_pandas(aware)), (of_day, of_day)]:
        fits = fastols.grouped(x, GROUPS * x, by=fitted)
        assert_allclose(fits.predict(x, by=given), GROUPS * x, atol=1e-12)
