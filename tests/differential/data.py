"""Kinds of features, responses and weights. Values have few bits, which keeps fractions quick."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests import exact


def short(values):
    return np.round(values * 1024) / 1024


def normal(rng, *shape):
    return short(rng.standard_normal(shape))


def _dummies(rng, n, levels):
    return np.eye(levels)[rng.permutation(n) % levels]


def _plain(rng, n, p):
    return normal(rng, n, p) + rng.integers(-3, 4, p)


def _offsets(rng, n, p):
    return normal(rng, n, p) + np.round(10 ** rng.uniform(2, 11, p)) * rng.choice([-1, 1], p)


def _units(rng, n, p):
    return np.ldexp(_plain(rng, n, p), rng.integers(-300, 300, p))


def _times(rng, n, p):
    X = rng.integers(-50, 50, (n, p))
    X[:, 0] = 1_700_000_000_000_000_000 + rng.integers(10 ** rng.integers(3, 13), size=n)
    return X


def _times_and_dummies(rng, n, p):
    return np.hstack([_times(rng, n, 1), _dummies(rng, n, 3).astype(np.int64)])


def _outlier(rng, n, p):
    X = _plain(rng, n, p)
    X[rng.integers(n), 0] = 10 ** rng.integers(3, 10) - 1
    return X


def _collinear(rng, n, p):
    return exact.conditioned(rng, n, max(min(p, n - 1), 1), 10 ** rng.uniform(1, 9))


def _barely_independent(rng, n, p):
    return exact.conditioned(rng, n, max(min(p, n - 1), 1), 10 ** rng.uniform(9, 12))


def _years(rng, n, p):
    return (2000.0 + rng.permutation(25)[:n, None]) ** np.arange(1, min(p, 3) + 1)


def _dependent(rng, n, p):
    X = _plain(rng, n, p)
    return np.column_stack([X, X[:, 0] * rng.choice([1, -2, 100]) + X[:, -1] * rng.choice([0, 4])])


def _full_dummies(rng, n, p):
    return np.hstack([_plain(rng, n, p - 1), _dummies(rng, n, 3)])


def _many_levels(rng, n, p):
    """Under 10% full, so that a sparse container takes its own kernels."""
    amounts = rng.integers(1, 99, (2 * n, 1)) + rng.choice([0, 20_000])
    return np.hstack([_dummies(rng, 2 * n, n)[:, rng.integers(2) :], amounts])


def _float32(rng, n, p):
    return (_plain(rng, n, p) + rng.choice([0, 1000])).astype(np.float32)


def _signal(rng, X):
    """A sum of the columns, each at a spread of about 1, with no rounding on short values."""
    moved = (X - X[0]).astype(float)
    exponents = np.frexp(np.median(np.abs(moved), axis=0))[1]
    return np.ldexp(moved, -exponents) @ rng.integers(-3, 4, X.shape[1]) + rng.integers(1, 4)


def _noisy(rng, X):
    return _signal(rng, X) + normal(rng, len(X))


def _far(rng, X):
    return _noisy(rng, X) + 10.0 ** rng.integers(3, 12)


def _nearly_perfect(rng, X):
    return _signal(rng, X) + np.ldexp(normal(rng, len(X)), -rng.integers(15, 35))


def _unequal_noise(rng, X):
    louder = np.where(X[:, -1] > np.median(X[:, -1]), 2.0 ** rng.integers(15, 28), 1)
    return _signal(rng, X) + louder * normal(rng, len(X))


class Features(NamedTuple):
    draw: Callable  # (rng, rows, columns) -> X, of about that shape
    rows: tuple[int, int] = (10, 20)


FEATURES = {
    "plain": Features(_plain),
    "offsets": Features(_offsets),
    "units": Features(_units),
    "times": Features(_times),
    "times and dummies": Features(_times_and_dummies),
    "outlier": Features(_outlier),
    "collinear": Features(_collinear),
    "barely independent": Features(_barely_independent),
    "years": Features(_years),
    "dependent": Features(_dependent),
    "full dummies": Features(_full_dummies),
    "many levels": Features(_many_levels, rows=(20, 21)),
    "float32": Features(_float32),
}

# (rng, X) -> y
RESPONSES = {
    "noisy": _noisy,
    "offset": _far,
    "perfect": _signal,
    "nearly perfect": _nearly_perfect,
    "unequal noise": _unequal_noise,
    "unrelated": lambda rng, X: normal(rng, len(X)),
}


def _with_zeros(rng, n):
    """The first and last rows always count."""
    return np.r_[1.0, rng.integers(0, 4, n - 2), 2.0]


def _one_heavy(rng, n):
    weights = np.ones(n)
    weights[rng.integers(n)] = rng.choice([1e7, 1e13, 1e40])
    return weights


# (rng, rows) -> weights
WEIGHTS = {
    "none": lambda rng, n: None,
    "uneven": lambda rng, n: rng.integers(1, 64, n) / 8,
    "zeros": _with_zeros,
    "one heavy": _one_heavy,
    "spread out": lambda rng, n: np.ldexp(1.0, rng.integers(-20, 20, n)),
    "all tiny": lambda rng, n: np.ldexp(rng.integers(1, 8, n), -200),
}
