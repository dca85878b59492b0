"""Small generated panels: each function gives the factors of n rows."""

import numpy as np

ROWS = 72


def _one(rng, n):
    return [rng.integers(0, 12, n)]


def _balanced(rng, n):
    return [np.arange(n) // 6, np.arange(n) % 6]


def _unbalanced(rng, n):
    return [rng.geometric(0.15, n), rng.geometric(0.3, n)]


def _unconnected(rng, n):
    part = rng.integers(0, 3, n)
    return [3 * rng.integers(0, 3, n) + part, 3 * rng.integers(0, 4, n) + part]


def _nested(rng, n):
    firm = rng.integers(0, 12, n)
    return [firm // 4, firm]


def _chain(rng, n):
    return [np.arange(n) // 6, (np.arange(n) + 1) // 6]


def _three(rng, n):
    return [rng.integers(0, size, n) for size in (4, 12, 5)]


def _three_barely_connected(rng, n):
    return [
        np.arange(n) // 12,
        (np.arange(n) + 1) // 12,
        rng.integers(0, 3, n) + np.arange(n) // 25 * 2,
    ]


def _shared_year(rng, n):
    state, industry, year = rng.integers(0, 3, (3, n))
    return [3 * state + year, 3 * industry + year]


def _four(rng, n):
    return [rng.integers(0, size, n) for size in (3, 6, 9, 2)]


SHAPES = {
    each.__name__[1:]: each
    for each in (
        _one,
        _balanced,
        _unbalanced,
        _unconnected,
        _nested,
        _chain,
        _three,
        _three_barely_connected,
        _shared_year,
        _four,
    )
}


def effects_of(rng, factors):
    return sum(rng.standard_normal(keys.max() + 1)[keys] for keys in factors)


def panel(rng, shape, p=2, n=ROWS):
    """X, y and the factors, in shuffled rows. The features are correlated with the effects."""
    order = rng.permutation(n)
    factors = [keys[order] for keys in SHAPES[shape](rng, n)]
    X = np.column_stack([rng.standard_normal(n) + effects_of(rng, factors) for _ in range(p)])
    y = X @ np.arange(1, p + 1) + effects_of(rng, factors) + rng.standard_normal(n)
    return X, y, factors


def some_weights(rng, n=ROWS):
    """A few are 0. They have few bits, which keeps the fractions short."""
    return rng.integers(0, 24, n) / 8
