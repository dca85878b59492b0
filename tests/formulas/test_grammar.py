"""What a formula may say, and the errors for what it may not."""

import re

import numpy as np
import pandas as pd
import pytest

import fastols
from fastols import ols
from tests import exact
from tests.formulas.generated import draw_frame
from tests.formulas.reference import Reference, assert_exact, assert_fits

FUNCTIONS = ["log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos"]
ODD_NAMES = ["unit price", "it's", 'a "b"', "a ~ b", "a | b", "<b>&</b>", r"$\beta_1$", "a:b", "2"]


@pytest.fixture
def frame(rng):
    return draw_frame(rng)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (g + h + x)**2",
        "y ~ g * h * C(k)",
        "y ~ 0 + g:h:b + x",
        "y ~ g / x",
        "y ~ x %in% g + (g + h) / z",
        "y ~ (x:z + g + b)**3 - b:g",
        "y ~ 0 + x + g - 1",
        "y ~ g * h - g",
        "y ~ x:z:g + x:z",
        "y ~ x + x + x:x",
        "y ~ -1 + x + h + g",
        "np.log(z) + y ~ x + g",
        "y ~ I(x * z - 3) + I(-x / z) + I(day // 7) + I(day % 7) + I(2**x) + {x + 1}",
        "y ~ I(x > 1) + I(k == 7) + I(z <= day) + I(g == 'west') + I(h != 'no')",
        "y ~ C(day % 3) + C(x > 1) + C(k, Treatment(-2)) + C(g, contr.treatment)",
        "y ~ C(z // 10) + C(k / 2) + C(day // 10 * 10, Treatment(20))",
        "y ~ C(b, Treatment(True)) + C(g, Treatment(reference='east'))",
    ],
)
def test_like_formulaic(frame, formula):
    assert_fits(ols(formula, data=frame), Reference(formula, frame))


def test_a_dot_is_all_the_other_columns(frame):
    rows = frame[["g", "z", "x", "y", "day"]]
    assert_fits(ols("y ~ .", data=rows), Reference("y ~ g + z + x + day", rows))
    assert_fits(
        ols("np.log(z) ~ 0 + . - day", data=rows), Reference("np.log(z) ~ 0 + g + x + y", rows)
    )


def test_an_intercept_alone_and_none(frame):
    assert ols("y ~ 1", data=frame).intercept == pytest.approx(frame["y"].mean())
    assert_fits(ols("y ~ g + x", data=frame, intercept=False), Reference("y ~ 0 + g + x", frame))
    with pytest.raises(ValueError, match="intercept"):
        ols("y ~ 0", data=frame)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_computed_in_float64(frame, name):
    truth = exact.solve(getattr(np, name)(frame["z"]), frame["y"])
    for term in (f"{name}(z)", f"np.{name}(z)"):
        fit = ols(f"y ~ {term}", data=frame.astype({"z": np.float32}))
        assert fit.terms == ("intercept", term)
        assert_exact(truth, fit.coef, fit.intercept)


@pytest.mark.parametrize("term", ["I(x**2)", "I(x * x)", "x:same"])
def test_integers_do_not_overflow(term):
    x = np.arange(100_000, 100_010, dtype=np.int32)
    fit = ols(f"y ~ 0 + {term}", data={"x": x, "same": x, "y": 3.0 * x * x})
    assert fit.coef == pytest.approx([3], rel=1e-14)


@pytest.mark.parametrize("term", ["np.sqrt(x)", "np.sqrt(x):g", "C(np.sqrt(x) > 1)"])
def test_a_nan_that_an_expression_makes_is_missing(frame, term):
    row = (frame["x"] < 0).argmax()
    with pytest.raises(ValueError, match=rf"missing value.*row {row}, column '.*np.sqrt\(x\)"):
        ols(f"y ~ {term}", data=frame)
    fit = ols(f"y ~ {term}", data=frame, missing="drop")
    assert_fits(fit, Reference(f"y ~ {term}", frame[frame["x"] >= 0]))
    np.testing.assert_array_equal(np.isnan(fit.predict(frame)), frame["x"] < 0)


@pytest.mark.parametrize("term", ["I(x > 1)", "I(x**0) - 1", "I(g == 'west')", "I(g != 'west')"])
def test_no_expression_hides_a_missing_value(frame, term):
    frame.loc[5, ["x", "g"]] = np.nan
    assert ols(f"y ~ {term}", data=frame, missing="drop").n_dropped == 1


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("formula", ["y ~ log(z)", "y ~ g:log(z)", "y ~ z:log(z)", "log(z) ~ g"])
def test_an_infinity_names_its_term(frame, formula, missing):
    frame.loc[7, "z"] = 0
    with pytest.raises(ValueError, match=r"infinity.*row 7, column '.*log\(z\)"):
        ols(formula, data=frame, missing=missing)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_names_stay_text(frame, name):
    levels = [f"{name} {j}" for j in range(3)]
    rows = pd.DataFrame({name: frame["x"], "y": frame["y"]})
    rows[f"{name}!"] = frame["g"].cat.rename_categories(["unused", *levels])
    fit = ols(f"y ~ `{name}` + `{name}!` + I(`{name}` ** 2)", data=rows)
    dummies = [f"{name}![T.{level}]" for level in levels[1:]]
    assert fit.terms[:4] == ("intercept", name, *dummies)
    expected = Reference("y ~ x + g + I(x**2)", frame).statsmodels()
    np.testing.assert_allclose(fit.params, expected.params)
    np.testing.assert_allclose(fit.predict(rows), expected.fittedvalues, atol=1e-12)
    assert all(term in fit.summary() for term in dummies)
    assert "<b>&" not in fit.summary()._repr_html_()
    assert ols([name, f"{name}!"], "y", data=rows).terms == fit.terms[:4]


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()",
        "__import__('os').mkdir('ran')",
        "I(open('ran', 'w'))",
        "C(g, Treatment(open('ran', 'w')))",
        "np.save('ran', x)",
    ],
)
def test_no_code_runs(frame, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {term}", f"{term} ~ x"):
        with pytest.raises(ValueError, match=re.escape(term)):
            ols(formula, data=frame)
    ols("y ~ np.sqrt(z)", data=frame).save("fit.json")
    saved = tmp_path / "fit.json"
    saved.write_text(saved.read_text().replace("np.sqrt(z)", term))
    with pytest.raises(ValueError, match=r"term|saved"):
        fastols.load(saved).predict(frame)
    assert list(tmp_path.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + lag(z, 2)", r"'lag\(z, 2\)' is not supported.*as a column"),
        ("y ~ np.tanh(x)", r"'np.tanh\(x\)' is not supported"),
        ("y ~ I(x.mean())", r"'I\(x.mean\(\)\)' is not supported"),
        ("y ~ log(z, 2)", r"'log\(z, 2\)' is not supported"),
        ("y ~ I(b << b)", r"'I\(b << b\)' is not supported"),
        ("y ~ C(g, Sum)", r"'C\(g, Sum\)' has a coding other than Treatment"),
        ("y ~ C(g, Treatment(west))", r"Treatment\(west\)\)' must name its base"),
        ("y ~ C()", r"'C\(\)' must be like C\(g\)"),
        ("y ~ 2:x", r"'2:x' has a bare number"),
        ("y ~ x +", r"y ~ x.*\+.*cannot be read"),
        ("y ~ (x + z", r"\(.*x \+ z.*cannot be read"),
        ("y ~ x z", r"x z.*cannot be read"),
        ("y ~ I(x +)", r"I\(x \+\).*cannot be read"),
        ("y ~ x | g | k", r"must have one \|"),
        ("y ~ x ~ z", r"y ~ x.*z"),
        ("x + z", r"'x \+ z' is not a formula"),
        ("~ x", r"'~ x' is not a formula"),
        ("", r"'' is not a formula"),
        ("C(k) ~ x", r"left of the formula.*must be numbers"),
        ("y:x ~ z", r"left of the formula.*must be numbers.*I\(y \* x\)"),
        ("y - v ~ x", r"write I\(y - v\)"),
        ("(y - v) ~ x", r"write I\(y - v\)"),
        ("y - 1 ~ x", r"write I\(y - 1\)"),
        ("-y ~ x", r"write I\(-y\)"),
        ("y + v - v ~ x", r"write I\(y \+ v - v\)"),
        ("(y + v) / 2 ~ x", r"write I\(\(y \+ v\) / 2\)"),
        ("y ~ x - z", r"removes z, which is not among the terms.*I\(a - b\)"),
        ("y ~ -x + z", "removes x"),
        ("y ~ g + (x - z)", "removes z"),
        ("y ~ (x - 1)", "removes 1"),
        ("y ~ . - log(z)", r"removes log\(z\)"),
        ("y ~ x | g - k", "removes k"),
        ("y ~ x + 5", r"bare number 5.*I\(x \+ 5\)"),
        ("y ~ x + 'z'", "bare text 'z'"),
        ("y ~ " + "*".join(f"x{j}" for j in range(22)), "the limit is 16,384"),
        (f"y ~ ({'+'.join(f'x{j}' for j in range(600))})**2", "the limit is 16,384"),
    ],
)
def test_a_bad_formula_names_the_term_and_the_cause(frame, formula, message):
    with pytest.raises(ValueError, match=message):
        ols(formula, data=frame)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(g)", r"'g', holds text or categories"),
        ("y ~ I(x == 'west')", r"'x'.*is not text"),
    ],
)
def test_a_term_of_the_wrong_type(frame, formula, message):
    with pytest.raises(TypeError, match=message):
        ols(formula, data=frame)


@pytest.mark.parametrize("formula", ["y ~ frim", "y ~ x:C(frim)", "y ~ log(frim)", "frim ~ x"])
def test_a_misspelt_column_suggests_the_nearest(frame, formula):
    calls = [
        lambda: ols(formula, data=frame),
        lambda: ols(formula, data=[frame]),
        lambda: fastols.grouped(formula, data=frame, by="b"),
        lambda: fastols.rolling(formula, data=frame, window=9),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"no column named 'frim'.*Did you mean 'firm'\?"):
            call()


def test_a_formula_needs_a_frame(frame):
    with pytest.raises(TypeError, match="needs data="):
        ols("y ~ x")
    with pytest.raises(TypeError, match=r"frame or a dict with the columns \['x', 'g'\]"):
        ols("y ~ x + g", data=frame).predict(np.ones((2, 3)))


@pytest.mark.parametrize("term", ["2*x", "x/8", "x^2", "(x)**2", "x*x", "x**0.5", "(x + z)*2"])
def test_the_advice_for_arithmetic_works(frame, term):
    frame["x"] = frame["x"].abs()
    with pytest.raises(ValueError, match=r"write I\(") as refusal:
        ols(f"y ~ {term}", data=frame)
    advice = re.search(r"write (I\(.*\))", str(refusal.value))[1]
    truth = exact.solve(frame.eval(term.replace("^", "**")), frame["y"])
    fit = ols(f"y ~ {advice}", data=frame)
    assert_exact(truth, fit.coef, fit.intercept)


def test_a_caret_in_an_expression_is_told_to_be_two_stars(frame):
    with pytest.raises(ValueError, match=r"has a \^.*I\(x\*\*2\)"):
        ols("y ~ I(x^2)", data=frame)


def test_a_high_power_is_all_the_products(frame):
    assert_fits(ols("y ~ (x + z + b)**14", data=frame), Reference("y ~ (x + z + b)**3", frame))


@pytest.mark.parametrize("left", ["np.log(Sale.Price)", "np.log(`Sale.Price`)", "I(Sale.Price/2)"])
def test_a_dot_leaves_out_a_target_with_a_dotted_name(frame, left):
    rows = frame[["x", "z", "day"]].rename(columns={"z": "Sale.Price"})
    for data in (rows, [rows[:100], rows[100:]]):
        assert ols(f"{left} ~ .", data=data).terms == ("intercept", "x", "day")


@pytest.mark.parametrize("right", ["[p ~ z] + p_hat + x", ". + [p ~ z]", "[p ~ z] + ."])
def test_no_control_vanishes_beside_instruments(frame, right):
    rows = frame[["y", "z"]].assign(p=frame["z"] + frame["v"], p_hat=frame["w"], x=frame["x"])
    fit = fastols.iv(f"y ~ {right}", data=rows)
    assert fit.terms == ("intercept", "p_hat", "x", "p")
    regressors = rows[["p_hat", "x", "p"]].assign(one=1).to_numpy()
    instruments = rows[["p_hat", "x", "z"]].assign(one=1).to_numpy()
    expected = np.linalg.solve(instruments.T @ regressors, instruments.T @ rows["y"])
    np.testing.assert_allclose(fit.coef, expected[:3], rtol=1e-9)


def test_the_first_stage_cannot_lose_its_intercept_alone(frame):
    with pytest.raises(ValueError, match=r"removes the intercept in its \[ \]"):
        fastols.iv("y ~ [x ~ z - 1]", data=frame)
