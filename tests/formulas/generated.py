"""A formula and a frame from each seed. It never imports fastols."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from tests.differential.data import normal
from tests.formulas.reference import COVARIANCES, Reference

ROWS = 216

# A formula uses each column in one way at most, which keeps its terms independent.
_SPELLINGS = {
    "g": ["g", "g", "C(g)", "C(g, Treatment('west'))", "C(g, contr.treatment(base='north'))"],
    "h": ["h", "C(h, Treatment('yes'))"],
    "k": ["C(k)", "C(k, Treatment(7))", "I(k >= 7)"],
    "x": ["x", "x", "I(x**2)", "np.abs(x)", "I(x / 4 - 1)"],
    "z": ["z", "np.log(z)", "np.sqrt(z)"],
    "b": ["b", "C(b)"],
}
_TARGETS = ["y", "y", "y", "I(2 * y + 1)", "y + v"]


def draw_frame(rng, rows=ROWS):
    """Every combination of levels is as common, and no dtype's order is the sorted one."""
    cells = rng.permutation(rows)
    frame = pd.DataFrame(
        {
            "g": pd.Categorical.from_codes(1 + cells % 3, ["unused", "west", "east", "north"]),
            "h": pd.Categorical.from_codes(cells // 3 % 2, ["yes", "no", "a rare one"]),
            "k": np.array([10, -2, 7])[cells // 6 % 3],
            "b": cells // 18 % 2 == 0,
            "x": normal(rng, rows) + 1,
            "z": rng.integers(1, 200, rows) / 8,
            "w": rng.integers(1, 32, rows) / 8,
            "firm": pd.Categorical([f"firm {code}" for code in rng.integers(40, size=rows)]),
            "day": rng.integers(30, size=rows),
        }
    )
    frame["y"] = frame["x"] * (1 + cells % 3) - frame["b"] + normal(rng, rows)
    frame["v"] = 100 + frame["k"] + normal(rng, rows)
    return frame


def draw_formula(rng):
    columns = rng.choice(list(_SPELLINGS), rng.integers(1, 5), replace=False)
    variables = [rng.choice(_SPELLINGS[column]) for column in columns]
    products = [":".join(each) for ways in (1, 2, 3) for each in combinations(variables, ways)]
    terms = list(rng.permutation(products)[: rng.integers(1, 5)])
    if len(variables) > 1 and rng.random() < 0.3:
        terms.append(" * ".join(rng.permutation(variables)[:2]))
    opening, ending = [("", ""), ("", ""), ("0 + ", ""), ("", " - 1")][rng.integers(4)]
    return f"{rng.choice(_TARGETS)} ~ {opening}{' + '.join(terms)}{ending}"


@dataclass
class Sample:
    formula: str
    frame: pd.DataFrame
    cov: str
    weights: str | None
    missing: str

    @property
    def options(self):
        return {"weights": self.weights, "missing": self.missing} | COVARIANCES[self.cov]

    @property
    def is_complete(self):
        """Flags the rows with no missing value in any argument."""
        names = {*re.findall(r"\w+", self.formula), self.weights, *self.options.get("clusters", ())}
        return self.frame[[name for name in self.frame if name in names]].notna().all(axis=1)

    @property
    def is_fitted(self):
        return self.is_complete & (self.frame["w"] > 0 if self.weights else True)

    def reference(self, keeps_order):
        return Reference(self.formula, self.frame[self.is_fitted], self.weights, keeps_order)


def draw_sample(seed, covariances=tuple(COVARIANCES)):
    """The level that sorts first in `h` has only rows that do not count, if any."""
    rng = np.random.default_rng(seed)
    frame = draw_frame(rng)
    weights = "w" if rng.random() < 0.5 else None
    missing = "drop" if rng.random() < 0.5 else "raise"
    if weights:
        absent = rng.choice(ROWS, 8)
        frame.loc[absent, "w"] = 0
        frame.loc[absent[0], "h"] = "a rare one"
    if missing == "drop":
        for name in ("g", "h", "x", "z", "w", "firm", ["v", "y"]):
            spoilt = rng.choice(ROWS, 2)
            frame.loc[spoilt, name] = np.nan
        frame.loc[spoilt[0], "h"] = "a rare one"
    return Sample(draw_formula(rng), frame, covariances[seed % len(covariances)], weights, missing)
