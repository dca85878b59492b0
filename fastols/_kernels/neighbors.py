"""What every neighbour search shares: the one definition of distance, and the k best so far.

A search may skip a row only when it can prove that the row is too far. Every other row goes
through `consider`, so all searches return the same bits, in whatever order they meet the rows.

`metric` is `(p, scale)`: the Minkowski power, and a power of two that brings typical differences
near 1. `best` is `(distances, rows)`, with one row of k for each query.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.simd import (
    DOUBLE,
    INT32,
    INT64,
    VECTOR,
    call,
    cell,
    first_lanes,
    if_less,
    instruction,
    lane,
    magnitude,
    muladd,
    splat,
    total,
    vector,
)

Metric = tuple[float, float]
Best = tuple[np.ndarray, np.ndarray]

NO_ROW = 2**62
_MULTIPLIED = 32  # whole powers up to this are cheaper as products than through `pow`


@instruction(vector)
def load_row(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]` as float64, with zeros past the end of the row."""
    element = array.data.type.pointee
    kind = ir.VectorType(element, LANES)
    mask = first_lanes(builder, builder.sub(builder.extract_value(array.shape, 1), column))
    name = f"llvm.masked.load.v{LANES}f{64 if element == DOUBLE else 32}.p0"
    pointer = cell(builder, array, row, column, kind)
    values = call(builder, name, kind, pointer, INT32(1), mask, kind(None))
    return values if element == DOUBLE else builder.fpext(values, VECTOR)


@instruction(types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""
    return call(builder, "llvm.cttz.i64", INT64, word, ir.IntType(1)(1))


@routine
def accumulate(sums: Any, gaps: Any, p: float) -> Any:
    """Add `|gaps| ** p` to each lane for a whole `p`, or keep the larger if `p` is infinite."""
    if p == 2:
        return muladd(gaps, gaps, sums)
    term = gaps = magnitude(gaps)
    if p == np.inf:
        return if_less(sums, gaps, gaps, sums)
    for _ in range(int(p) - 1):
        term *= gaps
    return sums + term


@routine
def combine(sums: Any, p: float) -> float:
    """Finish across the lanes what `accumulate` began."""
    if p != np.inf:
        return total(sums)
    largest = 0.0
    for position in range(LANES):
        largest = max(largest, lane(sums, position))
    return largest


@routine
def _rescaled_distance(X: np.ndarray, row: int, queries: np.ndarray, query: int, p: float) -> float:
    """The distance where the powers of the differences would leave the range of float64."""
    largest = powers = 0.0
    for column in range(X.shape[1]):
        largest = max(largest, abs(X[row, column] - queries[query, column]))
    if largest == 0 or largest == np.inf or p == np.inf:
        return largest
    for column in range(X.shape[1]):
        powers += (abs(X[row, column] - queries[query, column]) / largest) ** p
    return largest * powers ** (1 / p)


@routine
def distance(X: np.ndarray, row: int, queries: np.ndarray, query: int, metric: Metric) -> float:
    """`sum(|X[row] - queries[query]| ** p) ** (1 / p)`, by direct subtraction in float64."""
    p, scale = metric
    if p == np.inf or (p <= _MULTIPLIED and p == int(p)):
        sums = splat(0.0)
        for column in range(0, X.shape[1], LANES):
            gaps = load_row(X, row, column) - load_row(queries, query, column)
            sums = accumulate(sums, gaps * splat(scale), p)
        powers = combine(sums, p)
    else:
        powers = 0.0
        for column in range(X.shape[1]):
            powers += abs((X[row, column] - queries[query, column]) * scale) ** p
    if not 1e-280 < powers < np.inf:
        return _rescaled_distance(X, row, queries, query, p)
    if p == 2:
        return np.sqrt(powers) * (1 / scale)
    return (powers if p == 1 or p == np.inf else powers ** (1 / p)) * (1 / scale)


@routine
def _precedes(length: float, row: int, other_length: float, other_row: int) -> bool:
    return (length < other_length) | ((length == other_length) & (row < other_row))


@routine
def _replace_worst(best: Best, slot: int, size: int, length: float, row: int) -> None:
    """The first `size` of a query's best form a heap, with the worst in front."""
    distances, rows = best[0][slot], best[1][slot]
    parent, child = np.uint64(0), np.uint64(1)  # unsigned indices skip the test for negatives
    while child < np.uint64(size):
        other = min(child + np.uint64(1), np.uint64(size - 1))
        child += np.uint64(_precedes(distances[child], rows[child], distances[other], rows[other]))
        if not _precedes(length, row, distances[child], rows[child]):
            break
        distances[parent], rows[parent] = distances[child], rows[child]
        parent, child = child, child + child + np.uint64(1)
    distances[parent], rows[parent] = length, row


@routine
def reset(best: Best, slot: int) -> None:
    distances, rows = best
    for place in range(rows.shape[1]):
        distances[slot, place], rows[slot, place] = np.inf, NO_ROW


@routine
def consider(best: Best, slot: int, length: float, row: int) -> bool:
    """Keep a row if it is among the best so far. Of rows equally far, the lowest index wins."""
    distances, rows = best
    if not _precedes(length, row, distances[slot, 0], rows[slot, 0]):
        return False
    _replace_worst(best, slot, rows.shape[1], length, row)
    return True


@routine
def finish(best: Best, slot: int) -> None:
    """Sort a query's heap, nearest first."""
    distances, rows = best
    for last in range(rows.shape[1] - 1, 0, -1):
        length, row = distances[slot, last], rows[slot, last]
        distances[slot, last], rows[slot, last] = distances[slot, 0], rows[slot, 0]
        _replace_worst(best, slot, last, length, row)


@kernel
def average(best: Best, k: int, by_distance: bool, y: np.ndarray, means: np.ndarray) -> None:
    """Fill `means` (queries, targets) from the rows of `y` at each query's first k neighbours.

    Weights are `nearest / distance`, which cannot overflow. If the nearest is at distance 0, the
    rows at distance 0 count equally, and the others not at all.
    """
    distances, rows = best
    for query in range(len(means)):
        nearest = distances[query, 0]
        for target in range(y.shape[1]):
            weighted = weights = 0.0
            for place in range(k):
                length = distances[query, place]
                weight = nearest / length if by_distance and length != nearest else 1.0
                weighted += weight * y[rows[query, place], target]
                weights += weight
            means[query, target] = weighted / weights
