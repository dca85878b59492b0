"""A k-d tree with tight boxes, built a level at a time.

`points` is X transposed, reordered so that each node owns a range of its columns, and padded with
LANES infinite points. `order` holds their row numbers. A node is a row of `nodes` (START, STOP,
CHILD) and of `lows` and `highs`. Its children are CHILD and CHILD + 1. Splits go by value and are
stable, so equal rows end in one leaf, in their original order.
"""

from typing import NamedTuple

import numpy as np

from fastols._jit.chunks import claimed
from fastols._jit.decorators import LANES, routine, tuned_kernel
from fastols._jit.simd import if_less, lane, load

START, STOP, CHILD = range(3)
LEAF = -1  # in place of a child
EQUAL_ROWS = -2
LEAF_ROWS = 64  # at most 64, since a search flags a leaf's rows in the bits of one word


class TreeArrays(NamedTuple):
    points: np.ndarray
    order: np.ndarray
    nodes: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


@routine
def _extent(points: np.ndarray, column: int, start: int, stop: int) -> tuple[float, float]:
    low = high = points[column, start]
    if stop - start < LANES:
        for place in range(start, stop):
            low = min(low, points[column, place])
            high = max(high, points[column, place])
        return low, high
    lows = highs = load(points, column, stop - LANES)
    for place in range(start, stop - LANES, LANES):
        values = load(points, column, place)
        lows = if_less(values, lows, values, lows)
        highs = if_less(highs, values, values, highs)
    for position in range(LANES):
        low = min(low, lane(lows, position))
        high = max(high, lane(highs, position))
    return low, high


@routine
def _threshold(values: np.ndarray, low: float, high: float) -> float:
    """A value in [low, high): the median of nine or, if they repeat, the middle of the range."""
    step = len(values) // 9
    sample = values[step // 2 :: step][:9]
    for candidate in sample:
        below = 0
        for other in sample:
            below += other < candidate
        if below == 4 and candidate < high:
            return candidate
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@routine
def _partition(values: np.ndarray, right: np.ndarray, spare: np.ndarray) -> int:
    """Move the values marked `right` to the end, in order and without branches."""
    moved = 0
    for place in range(len(values)):
        values[place - moved] = spare[moved] = values[place]
        moved += right[place]
    tail = values[len(values) - moved :]
    for index in range(len(tail)):
        tail[index] = spare[index]
    return len(values) - len(tail)


@routine
def _split(tree: TreeArrays, node: int, right: np.ndarray, spare: np.ndarray) -> int:
    """Find a node's box, and cut its longest side. Return the cut's place, LEAF or EQUAL_ROWS."""
    points, order, nodes, lows, highs = tree
    start = nodes[node, START]
    stop = nodes[node, STOP]
    longest = 0
    for column in range(len(points)):
        lows[node, column], highs[node, column] = _extent(points, column, start, stop)
        if highs[node, column] - lows[node, column] > highs[node, longest] - lows[node, longest]:
            longest = column
    low = lows[node, longest]
    high = highs[node, longest]
    if low == high:
        return EQUAL_ROWS
    if stop - start <= LEAF_ROWS:
        return LEAF
    values = points[longest][start:stop]
    marks = right[start:stop]
    room = spare[start:stop]
    threshold = _threshold(values, low, high)
    for place in range(len(values)):
        marks[place] = values[place] > threshold
    for column in range(len(points)):
        _partition(points[column][start:stop], marks, room)
    return start + _partition(order[start:stop], marks, room)


@tuned_kernel
def split_level(
    counters: np.ndarray, tree: TreeArrays, group: int, right: np.ndarray, spare: np.ndarray
) -> None:
    """Split the nodes of one level, `group` to a chunk, leaving the place of each cut in CHILD."""
    nodes = tree.nodes
    for chunk in claimed(counters):
        for node in range(chunk * group, min((chunk + 1) * group, len(nodes))):
            nodes[node, CHILD] = _split(tree, node, right, spare)
