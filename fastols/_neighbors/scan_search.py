"""The exhaustive search: dividing it into chunks, and merging their answers."""

import math

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._neighbors.distances import NO_ROW, Best, Metric
from fastols._neighbors.scan import scan_chunks
from fastols._neighbors.screen import PANEL
from fastols._neighbors.waves import run_in_waves, threads_for

_GROUP = 512  # queries that share the conversion of a block of rows
_GROUP_VALUES = 2**17  # unless their columns and neighbours would overflow the second-level cache
_LONGEST_CHUNK = 1e9  # ns
_LARGE_K = 32
_SAMPLE_STEP = 17  # a prime, which few seasonal patterns share


def _screening_cost(shape: tuple[int, ...], queries: int, p: float) -> float:
    """About how many nanoseconds one thread needs to convert and screen the rows."""
    per_term = (0.35 if p == 2 else 0.5 if p == 1 or p > 16 else 3.6) / PANEL
    lanes = math.ceil(queries / PANEL) * PANEL
    return shape[0] * (shape[1] + 2) * (lanes * per_term + 0.15)


def _measuring_cost(shape: tuple[int, ...], queries: int, k: int) -> float:
    """Nanoseconds to measure the rows that pass the screen: each that is among the best so far."""
    return queries * k * (1 + math.log(shape[0] / k)) * (30 + shape[1] / 4)


def scanning_cost(shape: tuple[int, ...], queries: int, k: int, p: float) -> float:
    """About how many nanoseconds one thread needs for a whole scan."""
    return _screening_cost(shape, queries, p) + _measuring_cost(shape, queries, k)


def scan(X: np.ndarray, queries: np.ndarray, centre: np.ndarray, metric: Metric, k: int) -> Best:
    """Each query's k nearest rows of X.

    For a large k, a sample of the rows first suggests a radius that holds a few more than k. That
    spares most of the measuring, and the rare query for which it was too small is searched again.
    """
    count = len(queries)
    radii = np.full(len(queries), np.inf)
    worthwhile = 3 * _measuring_cost(X.shape, count, k) > _screening_cost(X.shape, count, metric.p)
    if not (worthwhile and _LARGE_K <= k <= len(X) // 8):
        return _scan_within(X, queries, radii, centre, metric, k)
    sample = read_only(X[::_SAMPLE_STEP].copy())
    expected = k / _SAMPLE_STEP
    guesses = scan(sample, queries, centre, metric, int(expected + 3 * math.sqrt(expected)) + 1)[0]
    distances, rows = _scan_within(X, queries, guesses[:, -1].copy(), centre, metric, k)
    if (short := rows[:, -1] == NO_ROW).any():
        again = _scan_within(X, read_only(queries[short]), radii[short], centre, metric, k)
        distances[short], rows[short] = again
    return Best(distances, rows)


def _scan_within(
    X: np.ndarray,
    queries: np.ndarray,
    radii: np.ndarray,
    centre: np.ndarray,
    metric: Metric,
    k: int,
) -> Best:
    rows, width = X.shape
    count = len(queries)
    cost = scanning_cost(X.shape, count, k, metric.p)
    threads = threads_for(cost)
    largest = max(PANEL, min(_GROUP, _GROUP_VALUES // (width + 4 * k)))
    groups = math.ceil(count / largest / threads) * threads
    group = math.ceil(count / groups / PANEL) * PANEL
    groups = math.ceil(count / group)
    slices = max(threads // groups, math.ceil(cost / groups / _LONGEST_CHUNK))
    slices = max(1, min(slices, rows // (16 * k)))
    best = Best(np.empty((slices, count, k)), np.empty((slices, count, k), np.int64))
    arguments = X, queries, radii, centre, metric, group, best
    run_in_waves(scan_chunks, groups * slices, cost, arguments)
    if slices == 1:
        return Best(best.distances[0], best.rows[0])
    distances, found = (np.concatenate(each, axis=1) for each in best)
    nearest = np.arange(count)[:, None], np.lexsort((found, distances))[:, :k]
    return Best(distances[nearest], found[nearest])
