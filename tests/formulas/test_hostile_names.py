"""Renaming columns or levels never changes a prediction or a test, whatever the new names are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import ols

ROWS = 240
NAMES = [
    *["age", "wage", "age ", "sales 2020", "sales 2020 Q1", "Sale.Price", "Sale", ".", "a.1"],
    *["yield", "lambda", "None", "np", "log", "C", "I", "1", "0", "2.5", "_0", "__1", "p_hat"],
    *["dose µg", "nº", "ﬁrm", "年齢", "x²", "it's", 'say "hi"', "back\\slash", "\\", "tab\there"],
    *["(20, 40]", "1) low", "a[T.b]", "{x}", "50%", "a:b", "a ~ b", "a | b", "a^b", "x - 1", "#"],
]
LEVELS = [*NAMES, "`ticked`", "two\nlines", "other region", ""]
WORDS = [level for level in LEVELS if any(map(str.isalpha, level))]

# {x}, {z} and {y} are numbers, and {g} and {h} are text, of which {g1} and {h0} are levels.
TERMS = {
    "x": ["{x}", "I({x} * {z})", "np.exp({x})", "I({x} / {z})"],
    "z": ["{z}", "np.log({z})", "I({z} ** 2)"],
    "g": ["{g}", "{g}", "C({g})", "C({g}, Treatment({g1}))", "I({g} == {g1})"],
    "h": ["{h}", "{h}", "C({h}, contr.treatment(base={h0}))", "I({h0} != {h})"],
}
SHAPES = [
    ("{0} + {1} + {2}", ["{0}", "{1}", "{2}"]),
    ("{0} * {1} + {2}", ["{0}", "{1}", "{0}:{1}"]),
    ("({0} + {1} + {2})**2", ["{0}", "{2}", "{1}:{2}"]),
    ("{0} * {1} * {2}", ["{0}", "{0}:{1}", "{0}:{1}:{2}"]),
    ("0 + {0} + {1} + {3}", ["{0}", "{1}", "{3}"]),
    ("{0}:{1} + {0}:{2}", ["{0}:{1}", "{0}:{2}"]),
    ("{0} / {1} + {3}", ["{0}", "{0}:{1}"]),
    ("{0} * {1} | {k}", ["{0}", "{1}"]),
]


def draw_rows(rng):
    cells = rng.permutation(ROWS)
    rows = {"g": cells % 3, "h": cells // 3 % 2, "k": rng.integers(5, size=ROWS)}
    rows |= {"x": rng.normal(size=ROWS), "z": 1 + rng.random(ROWS)}
    return rows | {"y": 9 + rows["g"] * rows["x"] + rows["h"] + rng.normal(size=ROWS)}


class Naming:
    """The same rows under some names for their columns and levels."""

    def __init__(self, rows, names, levels):
        self.names = dict(zip(rows, names, strict=True))
        self.quoted = {role: f"`{name}`" for role, name in self.names.items()}
        self.quoted |= {"g1": repr(levels[1]), "h0": repr(levels[0])}
        text = {role: np.array(levels, object)[rows[role]] for role in "gh"}
        self.frame = pd.DataFrame(rows | text).rename(columns=self.names)

    def written(self, template):
        return template.format(**self.quoted)

    def term_name(self, template):
        """`test_term` takes a column by its bare name, and an expression as `terms` spell it."""
        factors = (part.strip("{}") for part in template.split(":"))
        return ":".join(
            self.names.get(factor) or self.written(part)
            for factor, part in zip(factors, template.split(":"), strict=True)
        )


@pytest.mark.parametrize("seed", range(160))
def test_renaming_changes_nothing(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = draw_rows(rng)
    variables = [rng.choice(TERMS[role]) for role in rng.permutation(list(TERMS))]
    shape, tested = SHAPES[seed % len(SHAPES)]
    right = shape.replace("{k}", "{{k}}").format(*variables)
    formula = f"{rng.choice(['{y}', 'np.log({y})'])} ~ {right}"
    options = [{}, {"ridge": 30.0}, {"cov_type": "HC1"}][seed % 3]
    plain = Naming(rows, list(rows), ["a", "b", "c"])
    levels = [*rng.choice(WORDS, 2, replace=False).tolist(), str(rng.choice(LEVELS)) + "?"]
    hostile = Naming(rows, rng.choice(NAMES, len(rows), replace=False).tolist(), levels)

    expected = ols(plain.written(formula), data=plain.frame, **options)
    data = hostile.frame if seed % 5 else [hostile.frame[:7], hostile.frame[7:]]
    ols(hostile.written(formula), data=data, **options).save(tmp_path / "fit.json")
    fit = fastols.load(tmp_path / "fit.json")
    assert_allclose(fit.predict(hostile.frame), expected.predict(plain.frame), atol=1e-8)
    assert_allclose(fit.residuals(hostile.frame), expected.residuals(plain.frame), atol=1e-8)
    for term in () if "ridge" in options else tested:
        template = term.format(*variables)
        found = fit.test_term(hostile.term_name(template))
        assert_allclose(found, expected.test_term(plain.term_name(template)), rtol=1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_a_dot_and_an_expression_take_any_name(rng, name):
    x, y = rng.normal(size=(2, 20))
    fit = ols(f"target ~ . + I(`{name}`**2)", data={name: x, "target": y})
    assert fit.terms == ("intercept", name, f"I(`{name}` ** 2)")
    assert_allclose(fit.params, np.polynomial.polynomial.polyfit(x, y, 2))


def test_python_does_not_respell_a_name(rng):
    x, decoy, y = rng.normal(size=(3, 20))
    fit = ols("y ~ I(2 * nº)", data={"nº": x, "no": decoy, "y": y})
    assert fit.terms == ("intercept", "I(2 * nº)")
    assert_allclose(fit.params, np.polynomial.polynomial.polyfit(2 * x, y, 1))
