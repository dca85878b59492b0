"""Reading rows into cache-sized blocks.

A `table` is an int64 array: a header row, then the pieces (see `readers`). Its columns are
numbered 0 for the weights, which also serve as the intercept, 1 to TERMS - 1 for the features,
and TERMS to COLUMNS - 1 for the targets. EAGER has the readers prefetch, for kernels with too
little arithmetic to do it behind.

`units` has a column for each of them. A block holds `x * units[SCALE] - units[SHIFT]`: the scale
is a power of two, and the shift is near the mean. ROUNDOFF is that of the stored type.
"""

import math

import numpy as np

from fastols._kernels.jit import LANES, brief_kernel, kernel, routine
from fastols._kernels.readers import (
    ADDRESS,
    COLUMN,
    COLUMN_STEP,
    PRECISION,
    READER,
    ROW_BYTES,
    ROW_STEP,
    SERIES,
    START,
    STOP,
    WIDTH,
    call_reader,
)
from fastols._kernels.simd import (
    address_of,
    if_less,
    if_nan,
    keep_first,
    lane,
    load,
    root,
    splat,
    split_exponent,
    store,
    total,
)
from fastols._kernels.tiles import TILE

ROWS, TERMS, COLUMNS, WEIGHTED, DROPS, BLOCK_ROWS, EAGER = range(7)  # the header
SCALE, SHIFT, ROUNDOFF = range(3)

SPARE_UNITS = 8  # columns, for readers that load whole vectors; the same on every processor

_SAMPLE_ROWS = 16
_GOLDEN_RATIO = 0.6180339887498949
_TINY_WEIGHT = 2.0**-1022


@routine
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@kernel
def aligned_zeros(rows: int, pitch: int) -> np.ndarray:
    """A matrix that starts on a cache line; a vector across two lines loads at half speed."""
    spare = np.empty((1, rows * pitch + 8))
    for i in range(spare.shape[1]):
        spare[0, i] = 0.0
    skip = -address_of(spare, 0, 0) % 64 // 8
    return spare[0, skip : skip + rows * pitch].reshape((rows, pitch))


@kernel
def new_block(columns: int, rows: int) -> np.ndarray:
    """The spare vector takes readers' junk, and keeps columns out of one cache set."""
    return aligned_zeros(round_up(columns, TILE), round_up(rows, 16) + 8)


@routine
def _piece_holding(table: np.ndarray, series: int, row: int) -> int:
    low, high = series, series + table[series, SERIES] - 1
    while low < high:
        middle = (low + high) >> 1
        if table[middle, STOP] <= row:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def read_rows(
    table: np.ndarray, units: np.ndarray, start: int, count: int, block: np.ndarray, offset: int
) -> None:
    """Convert `count` rows into `block[:, offset:]`, with NaN for missing cells."""
    series = 1
    while series < table.shape[0]:
        piece, row = _piece_holding(table, series, start), start
        while row < start + count:
            stop, j = table[piece, STOP], table[piece, COLUMN]
            stop = stop if stop < start + count else start + count
            if table[piece, READER]:
                call_reader(
                    table[piece, READER],
                    address_of(table, piece, 0),
                    row - table[piece, START],
                    stop - row,
                    address_of(block, j, offset + row - start),
                    8 * block.shape[1],
                    address_of(units, SCALE, j),
                    address_of(units, SHIFT, j),
                    table[0, EAGER],
                )
            piece, row = piece + 1, stop
        series += table[series, SERIES]
    if not table[0, WEIGHTED]:
        for i in range(0, count, LANES):
            store(block, 0, offset + i, splat(1.0))


@routine
def _drop_missing(block: np.ndarray, columns: int, rows: int) -> int:
    """Give rows with a NaN the weight 0, and count them. Infinities stay, to be noticed."""
    zero, dropped = splat(0.0), 0.0
    for i in range(0, rows, LANES):
        missing = zero
        for j in range(columns):
            missing = if_nan(load(block, j, i), splat(1.0), missing)
        if total(missing):
            dropped += total(missing)
            for j in range(columns):
                store(block, j, i, if_nan(load(block, j, i), zero, load(block, j, i)))
            weights = load(block, 0, i)
            # A negative weight stays too.
            store(block, 0, i, if_less(weights, zero, weights, weights - weights * missing))
    return int(dropped)


@routine
def load_block(
    table: np.ndarray, units: np.ndarray, start: int, count: int, block: np.ndarray
) -> tuple[int, int]:
    """Read rows, and pad them with rows of weight 0. Returns the padded and the dropped count."""
    read_rows(table, units, start, count, block, np.int64(0))
    rows = round_up(count, LANES)
    if rows > count:
        last = rows - LANES
        for j in range(table[0, COLUMNS]):
            store(block, j, last, keep_first(load(block, j, last), count - last))
    return rows, _drop_missing(block, table[0, COLUMNS], rows) if table[0, DROPS] else 0


@routine
def weigh_block(block: np.ndarray, columns: int, rows: int) -> tuple[float, float]:
    """Multiply rows by the roots of their weights.

    Returns the number of positive weights, and the sum of their logarithms for the likelihood.
    """
    zero, one = splat(0.0), splat(1.0)
    kept, exponents, fractions = zero, zero, one
    for i in range(0, rows, LANES):
        weights = load(block, 0, i)
        kept += if_less(zero, weights, one, zero)
        fraction, exponent = split_exponent(if_less(splat(_TINY_WEIGHT), weights, weights, one))
        fractions, exponents = fractions * fraction, exponents + exponent
        roots = root(weights)
        store(block, 0, i, roots)
        for j in range(1, columns):
            store(block, j, i, load(block, j, i) * roots)
    product = 1.0
    for k in range(LANES):
        product *= lane(fractions, k)
    return total(kept), math.log(product) + math.log(2.0) * total(exponents)


@routine
def plan_prefetch(table: np.ndarray, start: int, count: int, runs: np.ndarray) -> int:
    """List where the rows from `start` lie, as runs of `8 * count` bytes; returns their number.

    Kernels prefetch these runs between their multiplications, so that memory and arithmetic
    overlap. The last entry of `runs` is harmless to prefetch, and ends the list.
    """
    series, found = 1, 0
    while series < table.shape[0] and start < table[0, ROWS]:
        piece = _piece_holding(table, series, start)
        size, step = table[piece, ROW_BYTES], table[piece, COLUMN_STEP]
        first = table[piece, ADDRESS] + (start - table[piece, START]) * table[piece, ROW_STEP]
        for j in range(table[piece, WIDTH] if size < 0 else 1):
            for offset in range(0, abs(size) * count, 8 * count):
                if found < runs.shape[1] - 2:
                    runs[0, found] = first + j * step + offset
                    found += 1
        series += table[series, SERIES]
    runs[0, found] = runs[0, found + 1] = address_of(runs, 0, 0)
    return found


@brief_kernel
def plain_units(table: np.ndarray) -> np.ndarray:
    """Units that neither scale nor shift."""
    units = aligned_zeros(np.int64(3), table[0, COLUMNS] + SPARE_UNITS)
    for j in range(units.shape[1]):
        units[SCALE, j] = 1.0
    for piece in range(1, table.shape[0]):
        if table[piece, PRECISION]:
            for j in range(table[piece, COLUMN], table[piece, COLUMN] + table[piece, WIDTH]):
                units[ROUNDOFF, j] = 1.0 / (1 << table[piece, PRECISION])
    return units


@routine
def choose_shifts(block: np.ndarray, columns: int, rows: int, units: np.ndarray) -> None:
    """Shift each column by its value in `block` that is nearest to the weighted mean.

    A value from the data keeps constant columns at exactly 0, and dummies and counts exact.
    """
    for j in range(1, columns):
        weight, weighted = 0.0, 0.0
        for i in range(rows):
            if block[0, i] > 0 and abs(block[j, i]) < np.inf:
                weight += block[0, i]
                weighted += block[0, i] * block[j, i]
        mean, nearest = weighted / weight, np.inf
        for i in range(rows):
            if block[0, i] > 0 and abs(block[j, i] - mean) < nearest:
                nearest, units[SHIFT, j] = abs(block[j, i] - mean), block[j, i]


@brief_kernel
def sample_shifts(table: np.ndarray, units: np.ndarray) -> None:
    """Fill in the shifts from a few rows, spread unevenly so that no period in the data matters."""
    n, columns = table[0, ROWS], table[0, COLUMNS]
    count = n if n < _SAMPLE_ROWS else _SAMPLE_ROWS
    block = new_block(columns, count)
    for i in range(count):
        jitter = i * _GOLDEN_RATIO - int(i * _GOLDEN_RATIO)
        read_rows(table, units, int((i + jitter) * n / count), np.int64(1), block, i)
    choose_shifts(block, columns, count, units)


@kernel
def copy_rows(table: np.ndarray, units: np.ndarray, start: int, count: int) -> np.ndarray:
    """Rows as a float64 block, with NaN for missing cells."""
    block, step = new_block(table[0, COLUMNS], count), table[0, BLOCK_ROWS]
    for i in range(0, count, step):
        read_rows(table, units, start + i, step if step < count - i else count - i, block, i)
    return block[: table[0, COLUMNS], :count]
