"""A computed column carries the rounding of the columns that it came from."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import RankWarning, ols
from tests import exact
from tests.formulas.reference import assert_exact

ROWS = 600


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.dirichlet([3, 3, 3], ROWS), columns=["a", "b", "c"])
    frame["gdp"], frame["pop"] = rng.lognormal(10, 1, (2, ROWS))
    frame["per_head"] = frame["gdp"] / frame["pop"]
    frame["first"], frame["second"] = 1 + rng.normal(0, 1e-3, (2, ROWS))
    frame["both"] = frame["first"] * frame["second"]
    frame["cost"] = 1e4 + frame["a"]
    frame["price"] = frame["cost"] + frame["b"]
    frame["id"] = np.arange(ROWS) // 6
    frame["year"] = 2000 + np.arange(ROWS) % 6
    frame["age"] = frame["year"] - rng.uniform(1940, 1980, 100)[frame["id"]]
    frame["g"] = rng.choice(list("pqr"), ROWS)
    return frame.assign(x=rng.normal(size=ROWS), y=rng.normal(size=ROWS))


def in_float32(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(float).columns.drop("y"), np.float32))


DEPENDENT = [
    ("log(gdp) + log(pop) + log(per_head)", 3),
    ("log(first) + log(second) + log(both)", 3),
    ("I(price - cost) + b", 2),
    ("x + x:a + x:b + x:c", 4),
    ("g * (a + b + c)", 9),
    ("x + I(age / 10) | id + year", 1),
]


@pytest.mark.parametrize(("right", "rank"), DEPENDENT)
@pytest.mark.parametrize("is_stream", [False, True])
def test_dependent_float32_columns_stay_dependent(frame, passes, right, rank, is_stream):
    narrow = in_float32(frame)
    with pytest.warns(RankWarning):
        fit = ols(f"y ~ {right}", data=[narrow[:250], narrow[250:]] if is_stream else narrow)
    with pytest.warns(RankWarning):
        wide = ols(f"y ~ {right}", data=frame)
    assert fit.rank == wide.rank == rank
    assert_allclose(fit.predict(narrow), wide.predict(frame), atol=5e-3)


@pytest.mark.parametrize(("right", "rank"), DEPENDENT[:-1])
def test_in_groups_and_windows(frame, right, rank):
    narrow = in_float32(frame).assign(half=frame["id"] % 2)
    with pytest.warns(RankWarning):
        groups = fastols.grouped(f"y ~ {right}", data=narrow, by="half")
    with pytest.warns(RankWarning):
        windows = fastols.rolling(f"y ~ {right}", data=narrow, window=500)
    assert {*groups.rank, *windows.rank[499:]} == {rank}


def test_whole_numbers_have_no_rounding_to_carry(rng):
    year = rng.integers(1990, 2020, ROWS)
    y = rng.normal(size=ROWS)
    formula = "y ~ " + " + ".join(f"I((year - 2000)**{power})" for power in range(1, 9))
    fit = ols(formula, data={"year": year.astype(np.float32), "y": y})
    truth = exact.solve(np.vander(year - 2000.0, 9, increasing=True)[:, 1:], y)
    assert_exact(truth, fit.coef, fit.intercept)


def test_a_comparison_is_exact(frame):
    narrow = in_float32(frame).assign(tenths=np.float32(0.1) * (frame["id"] % 2).astype(np.float32))
    assert ols("y ~ I(tenths == 0.1) + I(a > b) + I(cost // 0.25)", data=narrow).rank == 4


def test_one_row_near_a_pole_does_not_blur_the_others(frame):
    share = frame["a"].to_numpy(np.float32, copy=True)
    share[0] = 1 - 2.0**-24
    fit = ols("y ~ I(share / (1 - share))", data={"share": share, "y": frame["y"]})
    truth = exact.solve(share / (1 - share.astype(float)), frame["y"])
    assert_exact(truth, fit.coef, fit.intercept)
