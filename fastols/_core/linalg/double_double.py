"""Double-double matrices (32 digits), for the few results that float64 cannot give to 8 digits.

Every row is padded with zeros to a multiple of LANES. Matrix products skip multipliers of 0.
"""

from typing import NamedTuple

import numpy as np

from fastols._jit.decorators import LANES, inlined, kernel, portable, routine
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import (
    add_product,
    lane,
    larger,
    load,
    magnitude,
    muladd,
    splat,
    store,
    two_sum,
)


class Extended(NamedTuple):
    """The matrix `high + low`."""

    high: np.ndarray
    low: np.ndarray


@inlined
def _add_row(out: Extended, i: int, high: float, low: float, source: Extended, k: int) -> None:
    """`out[i] += (high + low) * source[k]`."""
    for j in range(0, out.high.shape[1], LANES):
        value = load(source.high, k, j)
        head = load(out.high, i, j)
        tail = load(out.low, i, j)
        head, tail = add_product(head, tail, splat(high), value, load(source.low, k, j))
        head, tail = two_sum(head, muladd(splat(low), value, tail))
        store(out.high, i, j, head)
        store(out.low, i, j, tail)


@inlined
def _take_row(source: Extended, i: int, out: Extended) -> None:
    """Move `source[i]` to `out[0]`, and leave zeros."""
    for j in range(0, source.high.shape[1], LANES):
        store(out.high, 0, j, load(source.high, i, j))
        store(out.low, 0, j, load(source.low, i, j))
        store(source.high, i, j, splat(0.0))
        store(source.low, i, j, splat(0.0))


@portable
def _new_row(width: int) -> Extended:
    return Extended(zero_matrix(1, width), zero_matrix(1, width))


@kernel
def add_extended_multiple(out: Extended, factor: float, source: Extended) -> None:
    """`out += factor * source`."""
    for i in range(len(out.high)):
        _add_row(out, i, factor, 0.0, source, i)


@kernel
def add_gram(out: Extended, rows: np.ndarray, weights: np.ndarray) -> None:
    """`out += (rows' diag(weights) rows)[: len(out.high)]`."""
    row = _new_row(rows.shape[1])
    for i in range(len(rows)):
        for j in range(0, rows.shape[1], LANES):
            store(row.high, 0, j, load(rows, i, j))
        for j in range(len(out.high)):
            high, low = add_product(0.0, 0.0, weights[i], rows[i, j], 0.0)
            if high:
                _add_row(out, j, high, low, row, 0)


@routine
def _largest(matrix: np.ndarray, row_scales: np.ndarray, scales: np.ndarray) -> tuple[int, int]:
    """The place of the largest scaled entry, or -1 if all are 0. `scales` is one padded row."""
    best = 0.0
    row = column = -1
    for i in range(len(matrix)):
        largest = splat(0.0)
        for j in range(0, matrix.shape[1] if row_scales[i] else 0, LANES):
            size = magnitude(load(matrix, i, j)) * load(scales, 0, j)
            largest = larger(size, largest)
        for k in range(LANES):
            if lane(largest, k) * row_scales[i] > best:
                best = lane(largest, k) * row_scales[i]
                row = i
    best = 0.0
    for j in range(len(matrix) if row >= 0 else 0):
        if abs(matrix[row, j]) * scales[0, j] > best:
            best = abs(matrix[row, j]) * scales[0, j]
            column = j
    return row, column


@kernel
def eliminate(matrix: Extended, row_scales: np.ndarray, scales: np.ndarray) -> tuple[int, int]:
    """One Gauss-Jordan step in place, on the largest scaled entry, whose scales become 0.

    Returns the pivot's row and column, which are -1 if none is left.
    """
    row, column = _largest(matrix.high, row_scales, scales)
    if row < 0:
        return row, column
    row_scales[row] = scales[0, column] = 0.0
    reciprocal = 1 / matrix.high[row, column]
    head, tail = add_product(
        1.0, 0.0, -reciprocal, matrix.high[row, column], matrix.low[row, column]
    )
    matrix.high[row, column] = 1.0
    matrix.low[row, column] = 0.0
    spare = _new_row(matrix.high.shape[1])
    _take_row(matrix, row, spare)
    _add_row(matrix, row, reciprocal, reciprocal * (head + tail), spare, 0)
    for i in range(len(matrix.high)):
        high = matrix.high[i, column]
        low = matrix.low[i, column]
        if i != row and high:
            matrix.high[i, column] = matrix.low[i, column] = 0.0
            _add_row(matrix, i, -high, -low, matrix, row)
    return row, column


@kernel
def apply_inverse(
    solved: Extended, rows: np.ndarray, weights: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return 1 - leverage for each row, and fill in `residuals`, which is (targets, rows).

    `solved` is `[H⁻¹, coefficients]`, with a row for each term, and `rows` is `[terms, targets]`.
    The leverage of a row x with weight w is `w x'H⁻¹x`.
    """
    terms = len(solved.high)
    running = _new_row(rows.shape[1])
    image = _new_row(rows.shape[1])
    slack = zero_vector(len(rows))
    for i in range(len(rows)):
        for j in range(terms):
            if rows[i, j]:
                _add_row(running, 0, rows[i, j], 0.0, solved, j)
        _take_row(running, 0, image)
        high = low = 0.0
        for j in range(terms):
            high, low = add_product(high, low, rows[i, j], image.high[0, j], image.low[0, j])
        high, low = add_product(1.0, 0.0, -weights[i], high, low)
        slack[i] = high + low
        for t in range(len(residuals)):
            j = terms + t
            residuals[t, i] = (rows[i, j] - image.high[0, j]) - image.low[0, j]
    return slack
