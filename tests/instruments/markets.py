"""Seeded data with endogenous columns, and their exact two stages. It never imports fastols."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tests import exact_inference

LAGS = 2
COV_TYPES = ["classical", "HC0", "HC1", "HAC", "one-way", "two-way"]


def market(rng, n=40, strength=1.0, noise=1.0):
    """`price` and `wage` share a shock with `y`, and `z0` to `z2` move them."""
    x, z0, z1, z2, shock, own, other = rng.standard_normal((7, n))
    firm = rng.permutation(n) % 6
    year = rng.permutation(n) % 5
    price = strength * (z0 + z1) + x + shock + firm / 3
    wage = strength * (z1 - 2 * z2) + own - shock
    columns = {"x": x, "z0": z0, "z1": z1, "z2": z2, "price": price, "wage": wage}
    columns["y"] = 1 + x - 2 * price + wage / 2 + noise * (shock + other * x)
    columns |= {"firm": firm, "year": year, "w": rng.lognormal(size=n)}
    columns["region"] = np.array(["east", "north", "west"])[rng.permutation(n) % 3]
    return pd.DataFrame(columns)


def error_options(cov_type):
    """As `iv` takes them."""
    options = {
        "HAC": {"cov_type": "HAC", "lags": LAGS},
        "one-way": {"cov_type": "cluster", "clusters": ["firm"]},
        "two-way": {"cov_type": "cluster", "clusters": ["firm", "year"]},
    }
    return options.get(cov_type, {"cov_type": cov_type})


def exact_options(frame, cov_type):
    options = error_options(cov_type)
    return options | {"clusters": frame[options["clusters"]]} if "clusters" in options else options


class Equation(NamedTuple):
    """The names of a frame's columns."""

    exogenous: tuple = ("x",)
    endogenous: tuple = ("price", "wage")
    instruments: tuple = ("z0", "z1", "z2")
    intercept: bool = True
    weights: str | None = None
    target: str = "y"

    @property
    def formula(self):
        stage = f"[{' + '.join(self.endogenous)} ~ {' + '.join(self.instruments)}]"
        return f"{self.target} ~ {' + '.join([f'{self.intercept:d}', *self.exogenous, stage])}"

    def _columns(self, frame, names):
        return tuple(frame[name].to_numpy() for name in names)

    def _model(self, frame):
        return frame[self.weights] if self.weights else None, self.intercept

    def exact(self, frame):
        parts = (self._columns(frame, names) for names in self[:3])
        return exact_inference.two_stages(*parts, frame[self.target], *self._model(frame))

    def _on_instruments(self, frame, y):
        X = self._columns(frame, self.exogenous + self.instruments)
        return exact_inference.regress(X, y, *self._model(frame))

    def first_stage_f(self, frame, **options):
        first = self.intercept + len(self.exogenous)
        stages = (self._on_instruments(frame, frame[name]) for name in self.endogenous)
        return [stage.wald(first, **options) for stage in stages]

    def sargan(self, frame):
        second = self.exact(frame)
        left = self._on_instruments(frame[second.kept], second.residuals).rss
        return float(len(second.residuals) * (1 - left / second.rss))
