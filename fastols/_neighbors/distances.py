"""What every neighbour search shares: the one definition of distance, and the k best so far.

A search may skip a row only when it can prove that the row is too far. Every other row goes
through `consider`, so all searches return the same bits, in whatever order they meet the rows.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastols._jit.decorators import LANES, inlined, routine, tuned_kernel
from fastols._jit.simd import if_less, lane, magnitude, muladd, splat, total
from fastols._jit.vectors import (
    DOUBLE,
    INT32,
    INT64,
    VECTOR,
    call,
    first_lanes,
    instruction,
    masked_cell,
    spread,
    vector,
)

NO_ROW = 2**62
_MULTIPLIED = 32  # whole powers up to this are cheaper as products than through `pow`
_SORTED = 400  # up to this k, shifting a sorted list by whole vectors beats sifting a heap


class Metric(NamedTuple):
    p: float  # the Minkowski power
    scale: float  # a power of two that brings typical differences near 1


class Best(NamedTuple):
    """The k nearest rows found for each query, and their distances: arrays of (queries, k).

    During a search the worst comes first, and the rest are in descending order or, for a very
    large k, a heap.
    """

    distances: np.ndarray
    rows: np.ndarray


@instruction(vector)
def load_row(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]` as float64, with zeros past the end of the row."""
    element = array.data.type.pointee
    kind = ir.VectorType(element, LANES)
    mask = first_lanes(builder, builder.sub(builder.extract_value(array.shape, 1), column))
    name = f"llvm.masked.load.v{LANES}f{64 if element == DOUBLE else 32}.p0"
    pointer = masked_cell(builder, array, row, column, kind)
    values = call(builder, name, kind, pointer, INT32(1), mask, kind(None))
    return values if element == DOUBLE else builder.fpext(values, VECTOR)


def as_bits(builder: Any, flags: Any) -> Any:
    """Emit a word with one bit for each lane of a comparison."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), INT64)


def _emit_bit_count(builder: Any, word: Any) -> Any:
    return call(builder, "llvm.ctpop.i64", INT64, word)


bit_count = instruction(types.int64)(_emit_bit_count)


@instruction(types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""
    return call(builder, "llvm.cttz.i64", INT64, word, ir.IntType(1)(1))


@inlined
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


@inlined
def combine_sums(sums: Any, p: float) -> float:
    """Reduce the lanes of `accumulate` to one number: their sum, or maximum if p is infinite."""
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


@inlined
def distance(X: np.ndarray, row: int, queries: np.ndarray, query: int, metric: Metric) -> float:
    """`sum(|X[row] - queries[query]| ** p) ** (1 / p)`, by direct subtraction in float64."""
    p, scale = metric
    if p == np.inf or (p <= _MULTIPLIED and p == int(p)):
        sums = splat(0.0)
        for column in range(0, X.shape[1], LANES):
            gaps = load_row(X, row, column) - load_row(queries, query, column)
            sums = accumulate(sums, gaps * splat(scale), p)
        powers = combine_sums(sums, p)
    else:
        powers = 0.0
        for column in range(X.shape[1]):
            powers += abs((X[row, column] - queries[query, column]) * scale) ** p
    if not 1e-280 < powers < np.inf:
        return _rescaled_distance(X, row, queries, query, p)
    if p == 2:
        return np.sqrt(powers) * (1 / scale)
    return (powers if p == 1 or p == np.inf else powers ** (1 / p)) * (1 / scale)


@inlined
def _precedes(length: float, row: int, other_length: float, other_row: int) -> bool:
    return (length < other_length) | ((length == other_length) & (row < other_row))


@routine
def _replace_worst(best: Best, slot: int, size: int, length: float, row: int) -> None:
    """Replace the worst of the heap that a query's first `size` entries form, and sift down."""
    distances = best.distances[slot]
    rows = best.rows[slot]
    parent = 0
    child = 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _precedes(distances[child], rows[child], distances[other], rows[other])
        if not _precedes(length, row, distances[child], rows[child]):
            break
        distances[parent] = distances[child]
        rows[parent] = rows[child]
        parent = child
        child = 2 * child + 1
    distances[parent] = length
    rows[parent] = row


@instruction(types.int64)
def _shift_worse(builder: Any, distances: Any, rows: Any, slot: Any, place: Any, *new: Any) -> Any:
    """Of LANES entries from `place` on, move those worse than `new` one to the left; count them."""
    present = first_lanes(builder, builder.sub(builder.extract_value(rows.shape, 1), place))
    lists = (distances, VECTOR, "f64"), (rows, ir.VectorType(INT64, LANES), "i64")
    loaded = []
    for array, kind, name in lists:
        source = masked_cell(builder, array, slot, place, kind)
        name = f"llvm.masked.load.v{LANES}{name}.p0"
        loaded.append(call(builder, name, kind, source, INT32(8), present, kind(None)))
    length, row = (spread(builder, each) for each in new)
    tied = builder.fcmp_ordered("==", length, loaded[0])
    later = builder.and_(tied, builder.icmp_signed("<", row, loaded[1]))
    worse = builder.or_(builder.fcmp_ordered("<", length, loaded[0]), later)  # never the padding
    for (array, kind, name), values in zip(lists, loaded, strict=True):
        target = masked_cell(builder, array, slot, builder.sub(place, INT64(1)), kind)
        name = f"llvm.masked.store.v{LANES}{name}.p0"
        call(builder, name, ir.VoidType(), values, target, INT32(8), worse)
    return _emit_bit_count(builder, as_bits(builder, worse))


@routine
def reset(best: Best, slot: int, radius: float) -> None:
    """Start a search that will keep only rows within `radius`."""
    distances, rows = best
    for place in range(rows.shape[1]):
        distances[slot, place] = radius
        rows[slot, place] = NO_ROW


@inlined
def consider(best: Best, slot: int, length: float, row: int) -> bool:
    """Keep a row if it is among the best so far. Of rows equally far, the lowest index wins."""
    distances, rows = best
    if not _precedes(length, row, distances[slot, 0], rows[slot, 0]):
        return False
    if rows.shape[1] > _SORTED:
        _replace_worst(best, slot, rows.shape[1], length, row)
        return True
    for place in range(0, rows.shape[1], LANES):
        moved = _shift_worse(distances, rows, slot, place + 1, length, row)
        if moved < LANES:
            distances[slot, place + moved] = length
            rows[slot, place + moved] = row
            break
    return True


@routine
def finish(best: Best, slot: int) -> None:
    """Put a query's best in order, nearest first."""
    distances, rows = best
    if rows.shape[1] <= _SORTED:
        for place in range(rows.shape[1] // 2):
            last = rows.shape[1] - 1 - place
            distances[slot, place], distances[slot, last] = (
                distances[slot, last],
                distances[slot, place],
            )
            rows[slot, place], rows[slot, last] = rows[slot, last], rows[slot, place]
        return
    for last in range(rows.shape[1] - 1, 0, -1):
        length = distances[slot, last]
        row = rows[slot, last]
        distances[slot, last] = distances[slot, 0]
        rows[slot, last] = rows[slot, 0]
        _replace_worst(best, slot, last, length, row)


@tuned_kernel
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
