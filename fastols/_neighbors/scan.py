"""The exhaustive search: dividing it into chunks, and merging their answers."""

import math

import numpy as np

from fastols._kernels import neighbors_scan
from fastols._kernels.neighbors import Best, Metric
from fastols._kernels.neighbors_screen import PANEL
from fastols._neighbors.waves import run, threads_for

_GROUP = 512  # queries that share the conversion of a block of rows
_GROUP_VALUES = 2**17  # unless their columns and neighbours would overflow the second-level cache
_LONGEST_CHUNK = 1e9  # ns


def screening_cost(shape: tuple[int, ...], queries: int, p: float) -> float:
    """About how many nanoseconds one thread needs to convert and screen the rows."""
    per_term = (0.3 if p == 2 else 0.45 if p == 1 or p > 16 else 3.0) / PANEL
    lanes = math.ceil(queries / PANEL) * PANEL
    return shape[0] * (shape[1] + 2) * (lanes * per_term + 0.15)


def scan(X: np.ndarray, queries: np.ndarray, centre: np.ndarray, metric: Metric, k: int) -> Best:
    """Each query's k nearest rows of X."""
    (rows, width), count = X.shape, len(queries)
    measured = count * k * (1 + math.log(rows / k))
    cost = screening_cost(X.shape, count, metric[0]) + measured * (30 + width / 4)
    threads = threads_for(cost)
    largest = max(PANEL, min(_GROUP, _GROUP_VALUES // (width + 4 * k)))
    groups = math.ceil(count / largest / threads) * threads
    group = math.ceil(count / groups / PANEL) * PANEL
    groups = math.ceil(count / group)
    slices = max(threads // groups, math.ceil(cost / groups / _LONGEST_CHUNK))
    slices = max(1, min(slices, rows // (16 * k)))
    best = np.empty((slices, count, k)), np.empty((slices, count, k), np.int64)
    run(neighbors_scan.scan, groups * slices, cost, (X, queries, centre, metric, group, best))
    if slices == 1:
        return best[0][0], best[1][0]
    distances, found = (np.concatenate(each, axis=1) for each in best)
    nearest = np.arange(count)[:, None], np.argsort(distances, kind="stable")[:, :k]
    return distances[nearest], found[nearest]
