"""A k-d tree with tight boxes, built a level at a time, and its search.

`points` is X transposed and reordered so that each node owns a range of its columns, and `order`
holds their row numbers. A node is a row of `nodes` (START, STOP, CHILD) and of `lows` and `highs`.
Its children are CHILD and CHILD + 1. Splits go by value and are stable, so equal rows end in one
leaf, in their original order.
"""

from typing import Any

import numpy as np
from numba import types

from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.neighbors import (
    Best,
    Metric,
    accumulate,
    as_bits,
    combine,
    consider,
    distance,
    finish,
    inlined,
    load_row,
    lowest_bit,
    reset,
)
from fastols._kernels.simd import (
    first_lanes,
    if_less,
    instruction,
    lane,
    load,
    splat,
)

START, STOP, CHILD = range(3)
LEAF, EQUAL_ROWS = -1, -2  # in place of a child
LEAF_ROWS = 64  # at most the bits of a word
QUERY_CHUNK = 32


@instruction(types.int64)
def _lanes_within(builder: Any, sums: Any, limits: Any, count: Any) -> Any:
    """A bit for each of the first `count` lanes that does not exceed its limit."""
    flags = builder.and_(builder.fcmp_ordered("<=", sums, limits), first_lanes(builder, count))
    return as_bits(builder, flags)


@routine
def _extent(points: np.ndarray, column: int, start: int, stop: int) -> tuple[float, float]:
    low = high = points[column, start]
    if stop - start < LANES:
        for place in range(start, stop):
            low, high = min(low, points[column, place]), max(high, points[column, place])
        return low, high
    lows = highs = load(points, column, stop - LANES)
    for place in range(start, stop - LANES, LANES):
        values = load(points, column, place)
        lows, highs = if_less(values, lows, values, lows), if_less(highs, values, values, highs)
    for position in range(LANES):
        low, high = min(low, lane(lows, position)), max(high, lane(highs, position))
    return low, high


@routine
def _threshold(values: np.ndarray, high: float) -> float:
    """A value near the median that is not `high`, if there is one: the middle of nine."""
    step = len(values) // 9
    for candidate in values[step // 2 :: step][:9]:
        below = 0
        for other in values[step // 2 :: step][:9]:
            below += other < candidate
        if below == 4 and candidate < high:
            return candidate
    return np.nan


@routine
def _partition(values: np.ndarray, right: np.ndarray, spare: np.ndarray) -> int:
    """Move the values marked `right` to the end, in order and without branches."""
    moved = np.uint64(0)
    for place in range(np.uint64(len(values))):
        values[np.uint64(place) - moved] = spare[moved] = values[place]
        moved += right[place]
    tail = values[len(values) - np.int64(moved) :]
    for index in range(len(tail)):
        tail[index] = spare[index]
    return len(values) - len(tail)


@routine
def _split(tree: tuple, node: int, right: np.ndarray, spare: np.ndarray) -> int:
    """Find a node's box, and divide its rows along the longest side. Return where, or its kind."""
    points, order, nodes, lows, highs = tree
    start, stop, longest = nodes[node, START], nodes[node, STOP], 0
    for column in range(len(points)):
        lows[node, column], highs[node, column] = _extent(points, column, start, stop)
        if highs[node, column] - lows[node, column] > highs[node, longest] - lows[node, longest]:
            longest = column
    low, high = lows[node, longest], highs[node, longest]
    if low == high:
        return EQUAL_ROWS
    if stop - start <= LEAF_ROWS:
        return LEAF
    values, marks, room = points[longest][start:stop], right[start:stop], spare[start:stop]
    threshold = _threshold(values, high)
    if not threshold < high:
        threshold = low / 2 + high / 2
    if not low <= threshold < high:
        threshold = low
    for place in range(len(values)):
        marks[place] = values[place] > threshold
    for column in range(len(points)):
        _partition(points[column][start:stop], marks, room)
    return start + _partition(order[start:stop], marks, room)


@kernel
def split_level(
    tickets: np.ndarray, tree: tuple, group: int, right: np.ndarray, spare: np.ndarray
) -> None:
    """Split the nodes of one level, `group` to a chunk, leaving the place of each cut in CHILD."""
    nodes = tree[2]
    chunk = claim(tickets)
    while chunk >= 0:
        for node in range(chunk * group, min((chunk + 1) * group, len(nodes))):
            nodes[node, CHILD] = _split(tree, node, right, spare)
        chunk = claim_next(tickets)


@routine
def _bounding_norm(p: float, width: int) -> tuple[float, float]:
    """A cheap norm (1, 2 or infinity), and the most by which it can exceed the p-norm."""
    norm = 1.0 if p < 1.3 else 2.0 if p < 4 else np.inf
    return norm, width ** max(1 / norm - 1 / p, 0.0) * (1 + 1e-9)


@inlined
def _box_gap(tree: tuple, node: int, query: np.ndarray, norm: float, scale: float) -> float:
    """The least sum that `_search_leaf` can find inside a node's box."""
    sums = splat(0.0)
    for column in range(0, query.shape[1], LANES):
        point = load_row(query, 0, column)
        low, high = load_row(tree[3], node, column), load_row(tree[4], node, column)
        nearest = if_less(point, low, low, if_less(high, point, high, point))
        sums = accumulate(sums, (nearest - point) * splat(scale), norm)
    return combine(sums, norm)


@inlined
def _limit(radius: float, norm: float, stretch: float) -> float:
    reach = (radius + 1e-320) * stretch  # the small terms cover underflow
    return (reach * reach if norm == 2 else reach) + 1e-300


@inlined
def _search_leaf(
    tree: tuple,
    node: int,
    X: np.ndarray,
    query: np.ndarray,
    metric: Metric,
    bound: tuple,
    best: Best,
    near: Best,
) -> None:
    points, order, nodes = tree[:3]
    (norm, stretch), stop = bound, nodes[node, STOP]
    start, limit = nodes[node, START], splat(_limit(best[0][0, 0], norm, stretch))
    bits = 0
    for first in range(start, stop, LANES):
        sums = splat(0.0)
        for column in range(len(points)):
            gaps = load(points, column, first) - splat(query[0, column])
            sums = accumulate(sums, gaps * splat(metric[1]), norm)
        bits |= _lanes_within(sums, limit, stop - first) << (first - start)
    # Measuring all before keeping any lets the processor overlap the reads from X.
    lengths, rows = near
    count = 0
    while bits:
        row = rows[count] = order[start + lowest_bit(bits)]
        lengths[count] = distance(X, row, query, 0, metric)
        bits, count = bits & (bits - 1), count + 1
    for place in range(count):
        consider(best, 0, lengths[place], rows[place])


@inlined
def _search(
    tree: tuple,
    X: np.ndarray,
    query: np.ndarray,
    metric: Metric,
    bound: tuple,
    best: Best,
    stack: tuple,
) -> int:
    """Search depth first, the nearer child first, and return the number of nodes visited."""
    order, nodes = tree[1:3]
    (norm, stretch), (pending, gaps, near) = bound, stack
    pending[0], gaps[0], size, visits = 0, 0.0, 1, 0
    while size:
        size -= 1
        node = pending[size]
        if gaps[size] > _limit(best[0][0, 0], norm, stretch):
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
            left = _box_gap(tree, child, query, norm, metric[1])
            right = _box_gap(tree, child + 1, query, norm, metric[1])
            pending[size], gaps[size] = child + (left <= right), max(left, right)
            pending[size + 1], gaps[size + 1] = child + (left > right), min(left, right)
            size += 2
    return visits


@kernel
def search(
    tickets: np.ndarray,
    tree: tuple,
    depth: int,
    X: np.ndarray,
    queries: np.ndarray,
    turns: np.ndarray,
    metric: Metric,
    best: Best,
    visits: np.ndarray,
) -> None:
    """Fill `best` and `visits` for the queries in the order of `turns`, QUERY_CHUNK to a chunk."""
    near = np.empty(LEAF_ROWS), np.empty(LEAF_ROWS, np.int64)
    stack = np.empty(depth + 1, np.int64), np.empty(depth + 1), near
    norm, stretch = _bounding_norm(metric[0], X.shape[1])
    bound = norm, stretch * metric[1]
    chunk = claim(tickets)
    while chunk >= 0:
        for query in turns[chunk * QUERY_CHUNK : (chunk + 1) * QUERY_CHUNK]:
            found = best[0][query:], best[1][query:]
            reset(best, query, np.inf)
            visits[query] = _search(tree, X, queries[query:], metric, bound, found, stack)
            finish(best, query)
        chunk = claim_next(tickets)
