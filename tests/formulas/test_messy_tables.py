"""Tables and formulas that could give a wrong model with no warning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import ols


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {"y": rng.normal(size=60), "x": rng.normal(size=60), "k": np.arange(60) % 3}
    )


def line(x, y):
    return np.polyfit(np.asarray(x, float), y, 1)[::-1]


def test_a_column_named_1_is_not_the_intercept(rng):
    X = rng.normal(size=(60, 3))
    data = pd.DataFrame(X).assign(y=rng.normal(size=60))
    expected = np.linalg.lstsq(np.column_stack([np.ones(60), X]), data["y"])[0]
    for formula in ("y ~ .", "y ~ `0` + `1` + `2`", "y ~ `0` + I(`1`) - `1` + `2`"):
        assert_allclose(ols(formula, data=data).params, expected)


@pytest.mark.parametrize("form", ["{:,.0f}", "${:.2f}", "{:.1f}%", "{:.0f},5"])
def test_formatted_numbers_get_no_dummies(frame, form):
    text = (2000 + 100 * frame["x"]).map(form.format)
    with pytest.raises(TypeError, match="reads as numbers, but for"):
        ols("y ~ v", data=frame.assign(v=text))


@pytest.mark.parametrize("blank", ["", "n/a"])
def test_mostly_blank_numbers_get_no_dummies(frame, blank):
    for numbers in (frame["x"].astype(str), frame["x"].astype(object)):
        with pytest.raises(TypeError, match=f"but for '{blank}'"):
            ols("y ~ v", data=frame.assign(v=numbers.where(frame["k"] == 0, blank)))


@pytest.mark.parametrize("power", ["x**2", "x ^ 3", "np.abs(x)**2", "k:x**2"])
def test_a_power_of_one_variable_is_not_ignored(frame, power):
    with pytest.raises(ValueError, match=r"outside I\(\)"):
        ols(f"y ~ x + {power}", data=frame)
    assert ols("y ~ (x + k)**2", data=frame).terms[1:] == ("x", "k", "x:k")


def test_removing_a_misspelt_column_raises(frame):
    for data in (frame, [frame]):
        with pytest.raises(ValueError, match="Did you mean 'x'"):
            ols("y ~ . - xx", data=data)


def test_float32_is_compared_as_float32(frame):
    data = frame.assign(v=(frame["k"] / 10).astype("float32"))
    assert_allclose(ols("y ~ I(v > 0.1)", data=data).params, line(frame["k"] > 1, frame["y"]))
    assert_allclose(ols("y ~ I(0.1 == v)", data=data).params, line(frame["k"] == 1, frame["y"]))


@pytest.mark.parametrize("term", ["C(v % 2)", "I(v == 1152921504606846977)"])
def test_integers_that_an_expression_would_round_raise(frame, term):
    with pytest.raises(ValueError, match="rounds the integers in 'v'"):
        ols(f"y ~ {term}", data=frame.assign(v=frame["k"] + 2**60))


def test_batches_with_categories_of_their_own(frame):
    rows = frame.assign(g=np.repeat(["c", "b", "a"], 20))
    batches = [rows[i : i + 7].astype({"g": "category"}) for i in range(0, 60, 7)]
    assert ols("y ~ g", data=iter(batches)).terms == ("intercept", "g[T.b]", "g[T.c]")


def test_a_dot_leaves_out_the_groups(frame):
    assert fastols.grouped("y ~ .", data=frame, by="k").terms == ("intercept", "x")


def test_a_frame_in_the_place_of_y(frame):
    with pytest.raises(TypeError, match="as data="):
        ols("y ~ x", frame)


def test_a_series_of_text_with_any_index(frame):
    rows = frame.assign(g=np.array(["a", "b", "c"])[frame["k"]])[5:]
    fit = ols(rows["g"], rows["y"])
    assert_allclose(fit.predict(["a", "b", "c"]), rows.groupby("g")["y"].mean())
