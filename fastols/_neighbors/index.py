"""Rows prepared for neighbour searches, and the choice between the scan and the tree."""

import math

import numpy as np

from fastols._kernels.neighbors import Best
from fastols._neighbors.scan import scan, screening_cost
from fastols._neighbors.tree import Tree, building_cost

_SAMPLE = 63
_PROBES = 16
_FEW_COLUMNS = 7  # up to here a tree pays on any data; beyond, only if the rows cluster
_MANY_COLUMNS = 64
_GAMBLE = 12  # a tree that may prove useless must cost this many times less than the scans


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that kernels see as one type, whether or not the array is writable."""
    view = array.view()
    view.flags.writeable = False
    return view


def _centre_and_scale(X: np.ndarray) -> tuple[np.ndarray, float]:
    """A sample's medians, and a power of two that brings its typical deviation near 1."""
    sample = np.sort(X[:: max(1, len(X) // _SAMPLE)], axis=0)
    centre = sample[None, len(sample) // 2].copy()
    with np.errstate(over="ignore"):
        deviations = np.abs(sample - centre).max(axis=1)
    typical = deviations[len(sample) // 4] or deviations.max()
    return centre, 2.0 ** -min(max(math.frexp(typical)[1], -1000), 1000)


class Index:
    """Finite, C-ordered float32 or float64 rows, which are not copied unless a tree is built.

    `algorithm` is "brute", "kd_tree" or "auto". It changes the time taken, never the answer.
    """

    def __init__(self, X: np.ndarray, algorithm: str = "auto") -> None:
        self.X, self.algorithm = X, algorithm
        self.centre, self.scale = _centre_and_scale(X)
        self.tree: Tree | None = None
        self.scanned = 0.0  # ns of scanning asked for so far

    def __reduce__(self) -> tuple:
        return Index, (self.X, self.algorithm)  # a tree's padding suits only this processor

    def search(self, queries: np.ndarray, k: int, p: float) -> Best:
        """The distances and numbers of each query's k nearest rows, by distance and then number."""
        X, metric = read_only(self.X), (float(p), self.scale)
        queries = read_only(np.ascontiguousarray(queries, np.float64))
        scanning = screening_cost(X.shape, len(queries), p)
        if tree := self._tree_for(scanning):
            cost = 200.0 * k
            if len(queries) > 2 * _PROBES:
                probes = read_only(queries[:: len(queries) // _PROBES].copy())
                cost = tree.search(X, probes, metric, k, cost)[1]
            if self.algorithm == "kd_tree" or cost * len(queries) < scanning:
                return tree.search(X, queries, metric, k, cost)[0]
        return scan(X, queries, read_only(self.centre), metric, k)

    def _tree_for(self, scanning: float) -> Tree | None:
        """The tree, built once the scans so far and the one to come would have paid for it."""
        if self.tree is None and self.algorithm != "brute":
            self.scanned += scanning
            width = self.X.shape[1]
            odds = 1 if width <= _FEW_COLUMNS else _GAMBLE if width <= _MANY_COLUMNS else math.inf
            if self.algorithm == "kd_tree" or self.scanned > odds * building_cost(self.X.shape):
                self.tree = Tree(self.X)
        return self.tree
