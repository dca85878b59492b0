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


def _cube(rng, n):
    """Three keys of two levels, in which each pair of any two occurs at least twice."""
    cells = rng.permutation(n) % 8
    return cells % 2, cells // 2 % 2, cells // 4


def _with_their_parts(rng, n):
    """Two keys, their combination and a key that is unrelated, in any order."""
    a, b, c = _cube(rng, n)
    return rng.permutation([a, b, 2 * a + b, c]).T


def _triangle(rng, n):
    a, b, c = _cube(rng, n)
    return np.column_stack([2 * a + b, 2 * a + c, 2 * b + c])


def _around_clusters(rng, n):
    """The second is nested in the first way of clustering, and contains the first."""
    firms = np.arange(n) % 5
    return np.column_stack([firms // 2, firms])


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
    "with their parts": Factors(_with_their_parts),
    "triangle": Factors(_triangle),
    "around clusters": Factors(_around_clusters),
}
WITH_LEVERAGE = ("none", "one factor", "one with singletons")


def _dummies(keys):
    return np.column_stack([column[:, None] == np.unique(column) for column in keys.T])


def regressions(keys, weights, columns):
    """That of each column on the dummies."""
    dummies = _dummies(keys).astype(int)
    ranks = [np.linalg.matrix_rank(dummies[:, : j + 1]) for j in range(dummies.shape[1])]
    basis = dummies[:, np.diff([0, *ranks]) > 0]
    return [exact_inference.regress(basis, y, weights, intercept=False) for y in columns]
