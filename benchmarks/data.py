"""Seeded data for every benchmark."""

import numpy as np

KINDS = ("independent", "correlated", "one-hot", "near-perfect")


def points(n, seed=0):
    """The tutorial's race: x uniform on [0, 1), y = 2x + 3 + standard normal noise."""
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, 2 * x + 3 + rng.standard_normal(n)


def regression(n, p, kind="independent", targets=None, seed=0):
    """C-ordered float64 X, and y as a vector or with `targets` columns.

    "correlated" columns share one factor (correlation 0.9999). "one-hot" makes half of them a full
    set of dummies, which is dependent beside an intercept. "near-perfect" has noise of 1e-8.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    if kind == "correlated":
        X *= 0.01
        X += rng.standard_normal((n, 1))
    elif kind == "one-hot" and (levels := p // 2):
        X[:, :levels] = rng.integers(levels, size=(n, 1)) == np.arange(levels)
    shape = () if targets is None else (targets,)
    noise = rng.standard_normal((n, *shape)) * (1e-8 if kind == "near-perfect" else 1.0)
    return X, X @ rng.standard_normal((p, *shape)) + 3 + noise
