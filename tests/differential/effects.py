"""Factors to absorb, and the exact within columns that they leave. It never imports fastols."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests import exact_inference


def _even(rng, n, *levels):
    return np.column_stack([rng.permutation(n) % count for count in levels])


def _nested(rng, n):
    firms = rng.permutation(n) % 6
    return np.column_stack([firms // 3, firms])


def _unconnected(rng, n):
    halves = np.arange(n)[:, None] % 2
    return 2 * _even(rng, n // 2 + 1, 3, 2).repeat(2, axis=0)[:n] + halves


def _in_clusters(rng, n):
    """The first is nested in the first way of clustering."""
    return np.column_stack([np.arange(n) % 5, _even(rng, n, 3)])


class Factors(NamedTuple):
    draw: Callable  # (rng, rows) -> (rows, factors), with no level that has only one row
    has_singletons: bool = False  # whether some are then added


EFFECTS = {
    "none": None,
    "one factor": Factors(lambda rng, n: _even(rng, n, 5)),
    "one with singletons": Factors(lambda rng, n: _even(rng, n, 3), has_singletons=True),
    "two factors": Factors(lambda rng, n: _even(rng, n, 3, 4)),
    "two with singletons": Factors(lambda rng, n: _even(rng, n, 4, 2), has_singletons=True),
    "three factors": Factors(lambda rng, n: _even(rng, n, 2, 4, 3)),
    "nested": Factors(_nested),
    "unconnected": Factors(_unconnected),
    "in clusters": Factors(_in_clusters),
}
WITH_LEVERAGE = ("none", "one factor", "one with singletons")


def _dummies(keys):
    return np.column_stack([column[:, None] == np.unique(column) for column in keys.T])


def _rank(keys):
    return np.linalg.matrix_rank(_dummies(keys))


def degrees(keys):
    """Each factor costs what it adds to the earlier one that explains most of it."""
    total = _rank(keys[:, :1]) if keys.shape[1] else 1
    for k in range(1, keys.shape[1]):
        total += min(_rank(keys[:, [j, k]]) - _rank(keys[:, [j]]) for j in range(k))
    return int(total)


def clustered_degrees(keys, clusters):
    """Factors that are nested in a way of clustering are not counted."""

    def is_nested(factor):
        return any(len({*zip(factor, way, strict=True)}) == len({*factor}) for way in clusters.T)

    return degrees(keys[:, [not is_nested(factor) for factor in keys.T]])


def regressions(keys, weights, columns):
    """That of each column on the dummies."""
    dummies = _dummies(keys).astype(int)
    ranks = [np.linalg.matrix_rank(dummies[:, : j + 1]) for j in range(dummies.shape[1])]
    basis = dummies[:, np.diff([0, *ranks]) > 0]
    return [exact_inference.regress(basis, y, weights, intercept=False) for y in columns]
