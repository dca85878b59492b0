"""The k-d tree, for rows that have few columns or that cluster."""

import math

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._jit.decorators import LANES
from fastols._neighbors.distances import Best, Metric
from fastols._neighbors.kd_tree import CHILD, LEAF_ROWS, START, STOP, TreeArrays, split_level
from fastols._neighbors.walk import QUERY_CHUNK, search
from fastols._neighbors.waves import run_in_waves

TYPICAL_VISITS = 16  # in a few dimensions
_PROBES = 16
_LEVEL_CHUNKS = 64
_CACHED_VALUES = 2**16
_SORTED_QUERIES = 2000


def _level_cost(shape: tuple[int, ...]) -> float:
    return 0.6 * shape[0] * (shape[1] + 2)


def building_cost(shape: tuple[int, ...]) -> float:
    """About how many nanoseconds one thread needs to build a tree."""
    return (_level_cost(shape) + 30_000) * math.log2(2 + 8 * shape[0] / LEAF_ROWS)


def query_cost(visits: float, width: int, k: int) -> float:
    """About how many nanoseconds one thread needs for a query that visits `visits` nodes."""
    return visits * (22 + 2.5 * width) + k * (40 + 8 * width)


class KdTree:
    """X, a reordered copy, and the nodes that divide it, laid out as `kd_tree.py` describes."""

    def __init__(self, X: np.ndarray) -> None:
        rows, width = X.shape
        points = np.empty((width, rows + LANES))
        order = np.arange(rows)
        points[:, :rows] = X.T
        points[:, rows:] = np.inf
        scratch = np.empty(rows, np.uint8), np.empty(rows)
        nodes = np.array([[0, rows, 0]])
        levels = []
        count = 0
        while len(nodes):
            level = nodes, np.empty((len(nodes), width)), np.empty((len(nodes), width))
            group = math.ceil(len(nodes) / _LEVEL_CHUNKS)
            cost = _level_cost((int((nodes[:, STOP] - nodes[:, START]).sum()), width))
            arguments = TreeArrays(points, order, *level), group, *scratch
            run_in_waves(split_level, math.ceil(len(nodes) / group), cost, arguments)
            levels.append(level)
            count += len(nodes)
            nodes = _children(nodes, count)
        self.arrays = TreeArrays(points, order, *map(np.concatenate, zip(*levels, strict=True)))
        self.X = read_only(X)
        self.order = order
        self.size = count
        self.depth = len(levels)

    def visits(self, queries: np.ndarray, metric: Metric, k: int) -> float:
        """How many nodes a query visits, on average over a few of them."""
        probes = read_only(queries[:: math.ceil(len(queries) / _PROBES)].copy())
        return float(self._search(probes, metric, k, TYPICAL_VISITS)[1].mean())

    def search(self, queries: np.ndarray, metric: Metric, k: int, visits: float) -> Best:
        """Each query's k nearest rows. The expected `visits` decide only how work is shared."""
        return self._search(queries, metric, k, visits)[0]

    def _search(
        self, queries: np.ndarray, metric: Metric, k: int, expected: float
    ) -> tuple[Best, np.ndarray]:
        count, width = queries.shape
        best = Best(np.empty((count, k)), np.empty((count, k), np.int64))
        visits = np.empty(count, np.int64)
        # Queries that are close find each other's nodes in the cache; their own tree sorts them.
        sort = count >= _SORTED_QUERIES and self.X.size >= _CACHED_VALUES
        turns = KdTree(queries).order if sort else np.arange(count)
        arguments = self.arrays, self.depth, self.X, queries, turns, metric, best, visits
        cost = count * query_cost(expected, width, k)
        run_in_waves(search, math.ceil(count / QUERY_CHUNK), cost, arguments)
        return best, visits


def _children(nodes: np.ndarray, first: int) -> np.ndarray:
    """The halves of the nodes that were cut. Each cut is replaced by its first half's number."""
    parents = np.flatnonzero(nodes[:, CHILD] > 0)
    children = np.repeat(nodes[parents], 2, axis=0)
    children[::2, STOP] = children[1::2, START] = nodes[parents, CHILD]
    nodes[parents, CHILD] = np.arange(first, first + len(children), 2)
    return children
