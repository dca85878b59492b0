"""Seeded problems on which a sandwich in float64 loses its digits, and ways to fit them."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pandas as pd

from fastols import ols
from tests import exact, exact_inference

KINDS = ["conditioned", "outlier", "unequal noise", "near-perfect", "singletons", "heavy row"]
COV_TYPES = ["HC0", "HC1", "HC2", "HC3", "one-way", "two-way", "HAC"]


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    intercept: bool = True

    def exact(self):
        return exact_inference.regress(self.X, self.y, self.weights, self.intercept)

    def condition(self):
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        X = self.X - self.intercept * self.X[weights.argmax()]
        X = (X - self.intercept * np.average(X, 0, weights)) * np.sqrt(weights)[:, None]
        return np.linalg.cond(X / np.linalg.norm(X, axis=0))

    def fit(self, source="memory", **options):
        options["intercept"] = self.intercept
        if source == "memory":
            return ols(self.X, self.y, weights=self.weights, **options)
        if source == "dask":
            X = da.from_array(self.X, chunks=(len(self.y) // 3, -1))
            return ols(X, self.y, weights=self.weights, **options)
        frame = pd.DataFrame(self.X).add_prefix("x")
        names = list(frame)
        frame["y"] = self.y
        if self.weights is not None:
            frame["w"] = self.weights
            options["weights"] = "w"
        if "clusters" in options:
            keys = pd.DataFrame(options["clusters"]).add_prefix("key")
            frame = frame.join(keys)
            options["clusters"] = list(keys)
        step = len(frame) // 3
        batches = [frame[start : start + step] for start in range(0, len(frame), step)]
        return ols(names, "y", data=batches, **options)


def error_options(rng, cov_type, n):
    if cov_type == "HAC":
        return {"cov_type": "HAC", "lags": int(rng.integers(1, 5))}
    if cov_type.endswith("way"):
        shape = (n, 2) if cov_type == "two-way" else n
        return {"cov_type": "cluster", "clusters": rng.integers(12, size=shape)}
    return {"cov_type": cov_type}


def hard_problem(rng, kind, n=36):
    while (problem := _draw(rng, kind, n)).condition() > 1e6:
        pass
    return problem


def _draw(rng, kind, n):
    p = int(rng.integers(2, 5))
    digits = rng.uniform(0, 6 if kind in ("conditioned", "near-perfect", "unequal noise") else 2)
    X = exact.conditioned(rng, n, p, 10**digits)
    intercept = bool(rng.random() < 0.75)
    if intercept:
        X = X + rng.choice([0, 3, 1e6], p)
    X *= 10.0 ** rng.integers(-3, 4, p)
    weights = rng.lognormal(size=n) if rng.random() < 0.4 else None
    noise = rng.standard_normal(n)
    slopes = rng.standard_normal(p) / X.std(axis=0)
    if kind == "near-perfect":
        noise *= 10 ** -rng.uniform(3, 17)
    elif kind == "unequal noise":  # the noisy rows have terms of their own
        noisy = np.arange(n) % 3 == 0
        noise[noisy] *= 10 ** rng.uniform(2, 12)
        X = np.column_stack([X * ~noisy[:, None], noisy])
        slopes = np.append(slopes, 1)
    elif kind == "singletons":
        X = np.column_stack([X, np.eye(n)[:, :2], np.arange(n) > (2 if intercept else 9)])
        slopes = np.append(slopes, [1, 2, 3])
    elif kind == "heavy row":
        weights = np.ones(n) if weights is None else weights
        weights[rng.integers(n)] = 10 ** rng.uniform(3, 14)
    y = X @ slopes + noise
    if kind == "outlier":
        for j, row in enumerate(rng.choice(n, rng.integers(1, 3), replace=False)):
            X[row, j] += X[:, j].std() * 10 ** rng.uniform(2, 13)
            if rng.random() < 0.5:  # on the line, or far from it
                y[row] = X[row] @ slopes
        if rng.random() < 0.3:
            y[rng.integers(n)] += 10 ** rng.uniform(3, 12)
    return Problem(X, y, weights, intercept)
