"""Searching the k-d tree of `kd_tree.py`.

Boxes and leaves are judged in a cheap norm (1, 2 or ∞) near the p-norm. A *sum* is a scaled
distance in that norm, squared for the 2-norm. A query and its `best` are row 0 of their arrays.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastols._jit.chunks import claimed
from fastols._jit.decorators import LANES, inlined, routine, tuned_kernel
from fastols._jit.simd import if_less, lane, load, splat
from fastols._jit.vectors import first_lanes, instruction
from fastols._neighbors.distances import (
    NO_ROW,
    Best,
    Metric,
    accumulate,
    as_bits,
    bit_count,
    combine_sums,
    consider,
    distance,
    finish,
    load_row,
    lowest_bit,
    reset,
)
from fastols._neighbors.kd_tree import (
    CHILD,
    EQUAL_ROWS,
    LEAF,
    LEAF_ROWS,
    START,
    STOP,
    TreeArrays,
)

QUERY_CHUNK = 32


class _Bound(NamedTuple):
    norm: float  # the power of the cheap norm
    to_norm: float  # the largest ratio of the cheap norm to the p-norm
    to_distance: float  # the largest ratio of the p-norm to the cheap norm


@instruction(types.int64)
def _lanes_within(builder: Any, sums: Any, limits: Any, count: Any) -> Any:
    """A bit for each of the first `count` lanes that does not exceed its limit."""
    flags = builder.and_(builder.fcmp_ordered("<=", sums, limits), first_lanes(builder, count))
    return as_bits(builder, flags)


@routine
def _bound(metric: Metric, width: int) -> _Bound:
    """The cheap norm for a metric. Its ratios include the scale, and a margin for rounding."""
    p, scale = metric
    norm = 1.0 if p < 1.3 else 2.0 if p < 4 else np.inf
    ratio = width ** (1 / norm - 1 / p)
    margin = 1 + 1e-9
    return _Bound(norm, max(ratio, 1.0) * margin * scale, max(1 / ratio, 1.0) * margin / scale)


@inlined
def _limit(radius: float, bound: _Bound) -> float:
    """The largest sum of a row within `radius`. The small terms cover underflow."""
    reach = (radius + 1e-320) * bound.to_norm
    return (reach * reach if bound.norm == 2 else reach) + 1e-300


@inlined
def _radius(limit: float, bound: _Bound) -> float:
    """The largest distance of a row whose sum is within `limit`."""
    limit += 1e-300
    return (np.sqrt(limit) if bound.norm == 2 else limit) * bound.to_distance + 1e-320


@inlined
def _box_sum(tree: TreeArrays, node: int, query: np.ndarray, norm: float, scale: float) -> float:
    """The least sum of any point in a node's box."""
    sums = splat(0.0)
    for column in range(0, query.shape[1], LANES):
        point = load_row(query, 0, column)
        low = load_row(tree.lows, node, column)
        high = load_row(tree.highs, node, column)
        nearest = if_less(point, low, low, if_less(high, point, high, point))
        sums = accumulate(sums, (nearest - point) * splat(scale), norm)
    return combine_sums(sums, norm)


@inlined
def _point_sums(
    points: np.ndarray, first: int, query: np.ndarray, norm: float, scale: float
) -> Any:
    sums = splat(0.0)
    for column in range(len(points)):
        gaps = load(points, column, first) - splat(query[0, column])
        sums = accumulate(sums, gaps * splat(scale), norm)
    return sums


@inlined
def _enclosing_sum(
    tree: TreeArrays, node: int, query: np.ndarray, norm: float, scale: float, k: int
) -> float:
    """A sum that k rows are within: the k-th least of the minima of 2 LANES groups in a leaf."""
    even = odd = splat(np.inf)
    for first in range(tree.nodes[node, START], tree.nodes[node, STOP], LANES):
        sums = _point_sums(tree.points, first, query, norm, scale)
        even, odd = odd, if_less(sums, even, sums, even)
    least = np.inf
    for position in range(LANES):
        for each in lane(even, position), lane(odd, position):
            below = bit_count(_lanes_within(even, splat(each), LANES))
            below += bit_count(_lanes_within(odd, splat(each), LANES))
            least = min(least, each if below >= k else np.inf)
    return least


@inlined
def _search_leaf(
    tree: TreeArrays,
    node: int,
    X: np.ndarray,
    query: np.ndarray,
    metric: Metric,
    bound: _Bound,
    best: Best,
    near: Best,
) -> None:
    points = tree.points
    order = tree.order
    nodes = tree.nodes
    start = nodes[node, START]
    stop = nodes[node, STOP]
    k = best.rows.shape[1]
    if k <= 2 * LANES and best.distances[0, 0] == np.inf and best.rows[0, k - 1] == NO_ROW:
        # With nothing found yet, the whole leaf would be measured.
        reset(
            best, 0, _radius(_enclosing_sum(tree, node, query, bound.norm, metric.scale, k), bound)
        )
    bits = 0
    limit = splat(_limit(best.distances[0, 0], bound))
    for first in range(start, stop, LANES):
        sums = _point_sums(points, first, query, bound.norm, metric.scale)
        bits |= _lanes_within(sums, limit, stop - first) << (first - start)
    # Measuring all before keeping any lets the processor overlap the reads from X.
    lengths, rows = near
    count = 0
    while bits:
        row = rows[count] = order[start + lowest_bit(bits)]
        lengths[count] = distance(X, row, query, 0, metric)
        bits = bits & (bits - 1)
        count = count + 1
    for place in range(count):
        consider(best, 0, lengths[place], rows[place])


@inlined
def _search(
    tree: TreeArrays,
    X: np.ndarray,
    query: np.ndarray,
    metric: Metric,
    bound: _Bound,
    best: Best,
    stack: tuple,
) -> int:
    """Search depth first, the nearer child first, and return the number of nodes visited."""
    order = tree.order
    nodes = tree.nodes
    pending, gaps, near = stack
    pending[0] = 0
    gaps[0] = 0.0
    size = 1
    visits = 0
    while size:
        size -= 1
        node = pending[size]
        if gaps[size] > _limit(best.distances[0, 0], bound):
            continue
        visits += 1
        child = nodes[node, CHILD]
        if child == LEAF:
            _search_leaf(tree, node, X, query, metric, bound, best, near)
        elif child == EQUAL_ROWS:
            length = distance(X, order[nodes[node, START]], query, 0, metric)
            for place in range(nodes[node, START], nodes[node, STOP]):
                if not consider(best, 0, length, order[place]):
                    break
        else:
            left = _box_sum(tree, child, query, bound.norm, metric.scale)
            right = _box_sum(tree, child + 1, query, bound.norm, metric.scale)
            pending[size] = child + (left <= right)
            gaps[size] = max(left, right)
            pending[size + 1] = child + (left > right)
            gaps[size + 1] = min(left, right)
            size += 2
    return visits


@tuned_kernel
def search(
    counters: np.ndarray,
    tree: TreeArrays,
    depth: int,
    X: np.ndarray,
    queries: np.ndarray,
    turns: np.ndarray,
    metric: Metric,
    best: Best,
    visits: np.ndarray,
) -> None:
    """Fill `best` and `visits` for the queries in the order of `turns`, QUERY_CHUNK to a chunk."""
    near = Best(np.empty(LEAF_ROWS), np.empty(LEAF_ROWS, np.int64))
    stack = np.empty(depth + 1, np.int64), np.empty(depth + 1), near
    bound = _bound(metric, X.shape[1])
    for chunk in claimed(counters):
        for query in turns[chunk * QUERY_CHUNK : (chunk + 1) * QUERY_CHUNK]:
            found = Best(best.distances[query:], best.rows[query:])
            reset(best, query, np.inf)
            visits[query] = _search(tree, X, queries[query:], metric, bound, found, stack)
            finish(best, query)
