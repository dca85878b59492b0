"""The degrees of freedom of three or more factors, against the rank of their dummies."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastols import iv, load, ols

ROWS = 600


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.standard_normal((ROWS, 3)), columns=["y", "x", "z"])
    for name, levels in {"a": 3, "b": 4, "c": 5, "d": 2, "firm": 24}.items():
        frame[name] = rng.integers(levels, size=ROWS)
    return frame.assign(industry=frame["firm"] // 6, twin=-frame["firm"])


def rank_of(frame, factors):
    codes = [frame.groupby(factor.split(":")).ngroup() for factor in factors]
    return np.linalg.matrix_rank(np.hstack([np.eye(each.max() + 1)[each] for each in codes]))


@pytest.mark.parametrize(
    "factors",
    [
        "firm + c + industry:c",
        "a + b + a:b",
        "industry + firm + twin + a",
        "a:b + a:c + b:c",
        "a:b + a:c + b:c + d",
        "a:b + a:c + b:c + a:d",
        "a:b + c:d + b:c",
    ],
)
def test_every_order_gives_the_rank_of_the_dummies(frame, factors):
    factors = factors.split(" + ")
    expected = ROWS - 1 - rank_of(frame, factors)
    for order in permutations(factors):
        assert ols(f"y ~ x | {' + '.join(order)}", data=frame).df_resid == expected


@pytest.mark.parametrize("clusters", [None, "firm", "industry", "c", "d", ["industry", "a"]])
@pytest.mark.parametrize(
    ("written", "needed"),
    [
        ("firm + c + industry:c", "firm + industry:c"),
        ("industry + firm + twin", "firm"),
        ("industry*c", "industry:c"),
        ("a*b*c", "a:b:c"),
    ],
)
def test_a_contained_factor_costs_nothing(frame, written, needed, clusters):
    options = {"cov_type": "cluster" if clusters else "HC1", "clusters": clusters}
    for fit, terms in ((ols, "x"), (iv, "[x ~ z]")):
        expected = fit(f"y ~ {terms} | {needed}", data=frame, **options)
        for data in (frame, [frame[:250], frame[250:]]):
            found = fit(f"y ~ {terms} | {written}", data=data, **options)
            assert found.df_resid == expected.df_resid
            assert_allclose(found.stderr, expected.stderr, rtol=1e-8)


def test_a_relation_of_three_factors_at_once_is_not_counted(frame):
    frame["cohort"] = frame["c"] - frame["b"]
    fit = ols("y ~ x | b + c + cohort", data=frame)
    assert fit.df_resid == ROWS - 1 - rank_of(frame, ["b", "c", "cohort"]) - 1


def test_the_count_is_saved(frame, tmp_path):
    ols("y + z ~ x | a*b", data=frame).save(tmp_path / "fit.json")
    for fit in load(tmp_path / "fit.json").to_list():
        assert fit.df_resid == ROWS - 1 - 12
