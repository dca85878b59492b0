"""Adding up each cluster's cross-products, and solving without them.

A row of the data is z: its residuals, and then its terms. A cluster's products are packed in one
row of a matrix: for each term, its weighted products with z up to itself, in whole SIMD vectors.
The last number is the cluster's weight.
"""

import numpy as np

from fastols._core.passes.predictions import combine
from fastols._core.passes.sums import Sums
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._covariance.sandwich.score_pass import ScoreModel, Workspace, load_terms, new_workspace
from fastols._jit.chunks import claimed
from fastols._jit.decorators import LANES, inlined, kernel, routine
from fastols._jit.memory import CACHE_LINE, zero_indexes, zero_matrix
from fastols._jit.simd import (
    address_of,
    get,
    larger,
    load,
    muladd,
    prefetch,
    put,
    root,
    round_up,
    smaller,
    splat,
    store,
)

_ROWS_AHEAD = 6  # from a row to the one whose cluster is prefetched
_MOST_PREFETCHED = 1024  # bytes of a cluster; the processor follows a longer run by itself
_LEAST_SHARE = 1e-30  # of a pivot; it keeps the arithmetic finite for a cluster that is refitted


def packed_starts(size: int, targets: int) -> np.ndarray:
    """Where each term's products start, and then the length of a packed row."""
    lengths = -(-(targets + 1 + np.arange(size)) // LANES) * LANES
    return np.append(np.cumsum(lengths) - lengths, lengths.sum() + LANES)


@routine
def _transpose(model: ScoreModel, work: Workspace, size: int, z: np.ndarray) -> None:
    targets, terms = model.slopes.shape
    values = work.block.values
    fitted = work.scratch.values
    for t in range(targets):
        combine(values, work.block.length, model.slopes, t, terms, fitted, 0)
        for i in range(work.block.rows):
            z[i, t] = values[terms + t, i] - fitted[0, i]
    is_transformed = len(model.transform) > 0
    source = work.transformed.values if is_transformed else values
    for j in range(size):
        for i in range(work.block.rows):
            z[i, targets + j] = source[j, i] if j or is_transformed else 1.0


@inlined
def _add_row(
    z: np.ndarray, i: int, weight: float, first: int, stop: int, sums: np.ndarray, g: int
) -> None:
    at = 0
    for j in range(first, stop):
        if z[i, j]:  # dummies are mostly 0
            factor = splat(weight * z[i, j])
            for k in range(0, j + 1, LANES):
                store(sums, g, at + k, muladd(factor, load(z, i, k), load(sums, g, at + k)))
        at += round_up(j + 1, LANES)
    sums[g, sums.shape[1] - 1] += weight


@kernel
def add_cluster_products(
    rows: Rows, out: Sums, scaling: Scaling, model: ScoreModel, codes: np.ndarray
) -> None:
    """Add each row's products to those of its code. A row whose code is -1 is left out."""
    sums = out.values
    targets = len(model.slopes)
    size = len(model.transform) if len(model.transform) else rows.terms
    work = new_workspace(rows, size, targets)
    weights = work.block.values
    z = zero_matrix(rows.block_rows, round_up(targets + size, LANES))
    taken = zero_indexes(rows.block_rows)
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_terms(rows, start, scaling, model.transform, work)
        _transpose(model, work, size, z)
        count = 0
        for i in range(work.block.rows):
            taken[count] = i
            count += (weights[0, i] > 0) & (codes[start + i] >= 0)
        for k in range(count):
            later = address_of(sums, codes[start + taken[smaller(k + _ROWS_AHEAD, count - 1)]], 0)
            for offset in range(0, smaller(8 * sums.shape[1], _MOST_PREFETCHED), CACHE_LINE):
                prefetch(later + offset)
            i = taken[k]
            _add_row(z, i, weights[0, i], targets, targets + size, sums, codes[start + i])


@routine
def _factor(lower: np.ndarray, size: int, whole_pivots: np.ndarray, slack: np.ndarray) -> None:
    """Cholesky in each lane, in place, with inverted pivots. Rows past `size` are right sides."""
    put(slack, 0, splat(1.0))
    for i in range(len(lower) // size):
        for k in range(smaller(i + 1, size)):
            value = get(lower, i * size + k)
            for m in range(k):
                value = muladd(-get(lower, i * size + m), get(lower, k * size + m), value)
            if k < i:
                put(lower, i * size + k, value * get(lower, k * size + k))
            else:
                share = larger(value / splat(whole_pivots[k]), splat(_LEAST_SHARE))
                put(slack, 0, get(slack, 0) * smaller(share, splat(1.0)))
                put(lower, i * size + k, splat(1.0) / root(share * splat(whole_pivots[k])))


@routine
def _substitute_back(lower: np.ndarray, size: int, row: int) -> None:
    for k in range(size - 1, -1, -1):
        value = get(lower, row * size + k) * get(lower, k * size + k)
        put(lower, row * size + k, value)
        for m in range(k):
            rest = muladd(-value, get(lower, k * size + m), get(lower, row * size + m))
            put(lower, row * size + m, rest)


@kernel
def solve_without_each(
    counters: np.ndarray,
    chunk_clusters: int,
    sums: np.ndarray,
    places: np.ndarray,
    whole: np.ndarray,
    whole_pivots: np.ndarray,
    moves: np.ndarray,
    slacks: np.ndarray,
) -> None:
    """Solve the normal equations `whole - sums[g, places]` into `moves[:, g]`, for each cluster g.

    Both matrices have a row for each term and then for each target. `slacks[g]` is the determinant
    of those equations over that of the whole, so no direction keeps a smaller share of its weight.
    """
    height, size = places.shape
    for chunk in claimed(counters):
        lower = zero_matrix(height * size, LANES)
        slack = zero_matrix(1, LANES)
        stop = smaller((chunk + 1) * chunk_clusters, len(sums))
        for first in range(chunk * chunk_clusters, stop, LANES):
            count = smaller(LANES, stop - first)
            for c in range(LANES):
                g = first + smaller(c, count - 1)
                for i in range(height):
                    for k in range(smaller(i + 1, size)):
                        lower[i * size + k, c] = whole[i, k] - sums[g, places[i, k]]
            _factor(lower, size, whole_pivots, slack)
            for row in range(size, height):
                _substitute_back(lower, size, row)
                for c in range(count):
                    for k in range(size):
                        moves[row - size, first + c, k] = lower[row * size + k, c]
            for c in range(count):
                slacks[first + c] = slack[0, c]
