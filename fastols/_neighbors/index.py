"""Searching for neighbours by a scan or a tree, and predicting from them."""

import math
from collections.abc import Callable

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._neighbors.distances import Best, Metric, average
from fastols._neighbors.scan_search import scan, scanning_cost
from fastols._neighbors.tree_search import TYPICAL_VISITS, KdTree, building_cost, query_cost

_SAMPLE = 63
_FEW_QUERIES = 32  # a tree that prunes nothing is about as quick for these as a scan
_FEW_COLUMNS = 5  # up to here a tree prunes any data; beyond, only rows that are many or cluster
_MANY_COLUMNS = 128
_PILOT_ROWS = 4096
_PILOT_SHARE = 0.4  # of the pilot tree's nodes; a query of normal data in 6 columns visits this
_GAMBLE = 12  # a tree that may prove useless must cost this many times less than the scans

Weights = str | Callable[[np.ndarray], np.ndarray] | None


def _centre_and_scale(X: np.ndarray) -> tuple[np.ndarray, float]:
    """A sample's medians, and a power of two that brings its typical deviation near 1."""
    sample = np.sort(X[:: max(1, len(X) // _SAMPLE)].T.copy()).T  # by rows, which is quicker
    centre = sample[None, len(sample) // 2].copy()
    with np.errstate(over="ignore"):
        deviations = np.abs(sample - centre).max(axis=1)
    typical = deviations[len(sample) // 4] or deviations.max()
    return centre, 2.0 ** -min(max(math.frexp(typical)[1], -1000), 1000)


class Index:
    """Searches finite, C-ordered float32 or float64 rows, which are copied only to build a tree.

    `algorithm` is "brute", "kd_tree" or "auto". It changes the time taken, never the answer.
    """

    def __init__(self, X: np.ndarray, algorithm: str = "auto") -> None:
        self.X = X
        self.algorithm = algorithm
        self.centre, self.scale = _centre_and_scale(X)
        self.tree: KdTree | None = None
        self.forgone = 0.0  # ns that a good tree would have saved so far
        self.prunes: bool | None = None  # whether a tree of a sample pruned well; None until tried

    def search(self, queries: np.ndarray, k: int, p: float) -> Best:
        """The distances and numbers of each query's k nearest rows, by distance and then number."""
        X = read_only(self.X)
        metric = Metric(float(p), self.scale)
        queries = read_only(np.ascontiguousarray(queries, np.float64))
        count, width = queries.shape
        scanning = scanning_cost(X.shape, count, k, p)
        if self.tree is None and self.algorithm != "brute":
            self.forgone += max(scanning - count * query_cost(TYPICAL_VISITS, width, k), 0)
            if self.algorithm == "kd_tree" or self._tree_pays(queries, metric):
                self.tree = KdTree(X)
        if tree := self.tree:
            visits = tree.visits(queries, metric, k) if count > _FEW_QUERIES else TYPICAL_VISITS
            if self.algorithm == "kd_tree" or count * query_cost(visits, width, k) < scanning:
                return tree.search(queries, metric, k, visits)
        return scan(X, queries, read_only(self.centre), metric, k)

    def _tree_pays(self, queries: np.ndarray, metric: Metric) -> bool:
        """Whether a tree would have saved its own cost on the searches so far and this one."""
        rows, width = self.X.shape
        returns = self.forgone / building_cost(self.X.shape)
        if returns < 1 or width > _MANY_COLUMNS:
            return False
        if width <= _FEW_COLUMNS or returns > _GAMBLE:
            return True
        if self.prunes is None:
            pilot = KdTree(self.X[:: max(rows // _PILOT_ROWS, 4)].copy())
            self.prunes = pilot.visits(queries, metric, 1) < _PILOT_SHARE * pilot.size
        return self.prunes


def neighbor_means(best: Best, k: int, weights: Weights, y: np.ndarray) -> np.ndarray:
    """The weighted mean of `y`, (n,) or (n, t), over each query's first k neighbours."""
    distances, rows = best
    if callable(weights):
        shares = np.asarray(weights(distances[:, :k].copy()), np.float64)
        if shares.shape != (len(rows), k):
            raise ValueError(f"weights must return shape {(len(rows), k)}, not {shares.shape}")
        return np.einsum("qk,qk...->q...", shares / shares.sum(1, keepdims=True), y[rows[:, :k]])
    means = np.empty((len(rows), *y.shape[1:]))
    targets = read_only(y.reshape(len(y), -1))
    average(best, k, weights == "distance", targets, means.reshape(len(rows), -1))
    return means
