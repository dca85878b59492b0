"""The k-d tree, for rows that have few columns or that cluster."""

import math

import numpy as np

from fastols._kernels import neighbors_tree
from fastols._kernels.jit import LANES
from fastols._kernels.neighbors import Best, Metric
from fastols._kernels.neighbors_tree import CHILD, LEAF_ROWS, QUERY_CHUNK, START, STOP
from fastols._neighbors.waves import run

_LEVEL_CHUNKS = 64


def _level_cost(shape: tuple[int, ...]) -> float:
    return 0.6 * shape[0] * (shape[1] + 2)


def building_cost(shape: tuple[int, ...]) -> float:
    """About how many nanoseconds one thread needs to build a tree."""
    return (_level_cost(shape) + 30_000) * math.log2(2 + 8 * shape[0] / LEAF_ROWS)


class Tree:
    """A reordered copy of X, and the nodes that divide it, laid out as the kernels describe."""

    def __init__(self, X: np.ndarray) -> None:
        rows, width = X.shape
        points, order = np.zeros((width, rows + LANES)), np.arange(rows)
        points[:, :rows] = X.T
        scratch = np.empty(rows, np.uint8), np.empty(rows)
        nodes, levels, count = np.array([[0, rows, 0]]), [], 0
        while len(nodes):
            level = nodes, np.empty((len(nodes), width)), np.empty((len(nodes), width))
            group = math.ceil(len(nodes) / _LEVEL_CHUNKS)
            cost = _level_cost((int((nodes[:, STOP] - nodes[:, START]).sum()), width))
            arguments = (points, order, *level), group, *scratch
            run(neighbors_tree.split_level, math.ceil(len(nodes) / group), cost, arguments)
            levels.append(level)
            count += len(nodes)
            nodes = _children(nodes, count)
        self.arrays = points, order, *map(np.concatenate, zip(*levels, strict=True))
        self.depth = len(levels)

    def search(
        self, X: np.ndarray, queries: np.ndarray, metric: Metric, k: int, cost: float
    ) -> tuple[Best, float]:
        """Each query's k nearest rows, and the ns a query took by count; `cost` guesses that."""
        count = len(queries)
        best = np.empty((count, k)), np.empty((count, k), np.int64)
        visits = np.empty(count, np.int64)
        arguments = self.arrays, self.depth, X, queries, metric, best, visits
        run(neighbors_tree.search, math.ceil(count / QUERY_CHUNK), cost * count, arguments)
        return best, visits.sum() / count * (25 + 3 * X.shape[1])


def _children(nodes: np.ndarray, first: int) -> np.ndarray:
    """The halves of the nodes that were cut. Each cut is replaced by its first half's number."""
    parents = np.flatnonzero(nodes[:, CHILD] > 0)
    children = np.repeat(nodes[parents], 2, axis=0)
    children[::2, STOP] = children[1::2, START] = nodes[parents, CHILD]
    nodes[parents, CHILD] = np.arange(first, first + len(children), 2)
    return children
