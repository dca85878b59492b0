"""Tables and formulas that could give a wrong model with no warning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import ols
from tests.formulas.generated import draw_frame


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


AMOUNTS = 1000 + 37.5 * np.arange(90)
DAYS = pd.date_range("2020-01-01", periods=90)


def with_gaps(mark):
    return [f"{amount}" for amount in AMOUNTS] + [mark] * 200


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (with_gaps(".."), "numbers"),
        (with_gaps("\\N"), "numbers"),
        (with_gaps("not asked"), "numbers"),
        ([f"{amount:_.1f}".replace("_", "\u202f") for amount in AMOUNTS], "numbers"),
        ([f"{amount:_.1f} €".replace("_", "\u00a0") for amount in AMOUNTS], "numbers"),
        ([f"₹{amount:,.1f}" for amount in AMOUNTS], "numbers"),
        ([f"\u2212{amount}" for amount in AMOUNTS], "numbers"),
        ([f"{amount:.4E}".replace(".", ",") for amount in AMOUNTS], "numbers"),
        ([f"{amount}".encode() for amount in AMOUNTS], "numbers"),
        (DAYS.strftime("%d%b%Y:00:00:00"), "dates"),
        (DAYS.strftime("%Y年%m月%d日"), "dates"),
        ([f"{day}. März {year}" for day in range(1, 31) for year in (2019, 2020)], "dates"),
        (pd.Categorical([*range(18, 89), "89 or older"]), "numbers"),
        (DAYS.strftime("%d%b%Y").str.lower(), "dates"),
        (DAYS.strftime("%d-%b-%y"), "dates"),
        (DAYS.strftime("%B %d, %Y"), "dates"),
    ],
)
def test_numbers_and_dates_in_any_spelling_get_no_dummies(values, kind):
    rows = pd.DataFrame({"v": values}).assign(y=lambda rows: np.sin(rows.index))
    rows = pd.concat([rows, rows], ignore_index=True)
    for data in (rows, [rows[:40], rows[40:]]):
        with pytest.raises(TypeError, match=f"'v' holds text that reads as {kind}"):
            ols("y ~ v", data=data)
    assert ols("y ~ C(v)", data=rows).rank == rows["v"].nunique()


@pytest.mark.parametrize(
    "levels",
    [
        ["<18", "18-24", "25-64", "65+"],
        ["(0,20]", "(20,40]", "[40,60)"],
        ["10 to 19", "20 to 49", "50 through 99"],
        ["1st", "2nd", "3rd"],
        ["4-4-2", "4-3-3", "3-5-2"],
        ["#1", "#2", "3★"],
        ["1st half 2020", "2nd half 2020"],
        ["36 months", "60 months"],
        ["08:00", "12:30", "18:45"],
        list(pd.period_range("2000", periods=60, freq="Q").astype(str)),
        list(pd.period_range("2000", periods=60, freq="M").astype(str)),
        [f"store {j}" for j in range(60)],
    ],
)
def test_bands_and_periods_are_levels(levels):
    rows = pd.DataFrame({"v": levels * 2}).assign(y=lambda rows: np.sin(rows.index))
    assert ols("y ~ v", data=rows).rank == len(levels)


@pytest.mark.parametrize(
    "formula", ["y ~ x + C(k) | firm", "y ~ k + x", "y ~ x:k + I(k**2) + firm"]
)
def test_levels_of_the_index_are_columns_too(rng, formula):
    frame = draw_frame(rng)
    indexed = frame.set_index(["firm", "k", "w"])
    fit = ols(formula, data=indexed, weights="w")
    expected = ols(formula, data=frame, weights="w")
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.residuals(indexed), expected.residuals(frame))
    assert_allclose(fit.influence(indexed).leverage, expected.influence(frame).leverage)
    assert ols("y ~ .", data=indexed[["y", "x"]]).terms == ("intercept", "x")
    assert_allclose(ols(["k"], "y", data=indexed).params, ols("y ~ k", data=frame).params)


def test_a_list_of_records_is_a_frame(rng):
    frame = draw_frame(rng)
    frame.loc[3, "x"] = np.nan
    records = frame.to_dict("records")
    del records[3]["x"]
    frame = frame.astype({"g": str})
    calls = [
        lambda rows: ols("y ~ x + g | firm", data=rows, missing="drop").residuals(rows),
        lambda rows: ols(["x", "z"], "y", data=rows, missing="drop").predict(rows),
        lambda rows: ols("y ~ g", data=rows, weights="w").predict_interval(rows),
        lambda rows: ols("y ~ g", data=rows, weights="w").influence(rows).leverage,
        lambda rows: fastols.iv("y ~ [z ~ day]", data=rows).params,
        lambda rows: fastols.grouped("y ~ z", data=rows, by="g").residuals(rows),
        lambda rows: fastols.rolling("y ~ z", data=rows, on="day", window=9).predict(rows),
        lambda rows: fastols.Accumulator().update("z", "y", data=rows).solve().params,
    ]
    for call in calls:
        assert_allclose(call(records), call(frame), atol=1e-12)


def test_records_may_come_in_a_stream(frame):
    records = frame.to_dict("records")
    for data in (iter(records), lambda: records, [records[:9], records[9:]]):
        assert_allclose(ols("y ~ x", data=data).params, line(frame["x"], frame["y"]))


@pytest.mark.parametrize(
    "spelling",
    [
        *("{:.2f} kr", "{:,.0f} kg", "{:.1f}km/h", "{:.1f} °C", "{:.0f} m²", "{:.0f} m2"),
        *("{:.0f}kg", "USD {:.2f}", "${:.0f}/mo"),
    ],
)
def test_numbers_with_a_unit_are_not_levels(spelling, rng):
    sizes = rng.uniform(900, 1100, 200)
    data = {"y": sizes, "size": [*map(spelling.format, sizes[1:]), "unknown"]}
    for given in (data, [{name: column[k::4] for name, column in data.items()} for k in range(4)]):
        with pytest.raises(TypeError, match=r"'size' holds text that reads as numbers of '.+'"):
            fastols.ols("y ~ size", data=given)
    assert fastols.ols("y ~ C(size)", data=data).rank == len(set(data["size"]))


CODES = "{}B", "{} A", "Store {}", "{} Main St", "{:04} HK", "19{:02} Spring", "{} JP Equity"


@pytest.mark.parametrize(
    ("spelling", "count"), [("{} months", 12), *((code, 40) for code in CODES)]
)
def test_a_few_amounts_and_codes_are_levels(spelling, count, rng):
    data = {"y": rng.standard_normal(200), "g": [spelling.format(i % count) for i in range(200)]}
    assert fastols.ols("y ~ g", data=data).rank == count
