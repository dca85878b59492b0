"""Predictions and residuals. `slopes[t]` is a target's level and slopes, in scaled values."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import typeof

from fastols._kernels.passes.sums import Check
from fastols._kernels.reading.blocks import new_block, read_rows
from fastols._kernels.reading.rows import Rows, piece_at
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import LANES, brief_kernel, inlined, kernel, routine
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.simd import (
    address_in,
    address_of,
    keep_first,
    lane,
    load,
    load_at,
    load_doubles,
    muladd,
    prefetch,
    smaller,
    splat,
    store,
    total,
)
from fastols._kernels.solving.solution import Solution

LONG_ROW = 12  # values; from here a sum across each row beats transposing
_STRIP = 4 * LANES  # four sums side by side hide the latency of a multiply-add


@routine
def combine(
    values: np.ndarray,
    count: int,
    slopes: np.ndarray,
    t: int,
    terms: int,
    out: np.ndarray,
    row: int,
) -> None:
    """`out[row, :count] = slopes[t, 0] + slopes[t, 1:terms] @ values[1:terms, :count]`."""
    for i in range(0, count, _STRIP):
        a = b = c = d = splat(slopes[t, 0])
        for j in range(1, terms):
            slope = splat(slopes[t, j])
            a = muladd(slope, load(values, j, i), a)
            b = muladd(slope, load(values, j, i + LANES), b)
            c = muladd(slope, load(values, j, i + 2 * LANES), c)
            d = muladd(slope, load(values, j, i + 3 * LANES), d)
        store(out, row, i, a)
        store(out, row, i + LANES, b)
        store(out, row, i + 2 * LANES, c)
        store(out, row, i + 3 * LANES, d)


@routine
def write_outputs(
    rows: Rows,
    values: np.ndarray,
    fitted: np.ndarray,
    scaling: Scaling,
    j: int,
    out: np.ndarray,
    t: int,
) -> float:
    """Unscale `fitted[0]` for column j into `out[t]`, or its residuals if the rows have targets.

    Returns NaN if any is not finite, else 0.
    """
    count = rows.stop - rows.start
    shift = splat(scaling.shifts[j])
    unscale = splat(1 / scaling.scales[j])
    poison = splat(0.0)
    for i in range(0, count, LANES):
        if rows.columns > rows.terms:
            value = (load(values, rows.terms + t, i) - load(fitted, 0, i)) * unscale
        else:
            value = (load(fitted, 0, i) + shift) * unscale
        if i + LANES <= count:
            store(out, t, rows.start + i, value)
        else:
            value = keep_first(value, count - i)
            for k in range(count - i):
                out[t, rows.start + i + k] = lane(value, k)
        poison = muladd(value, splat(0.0), poison)
    return total(poison)


@kernel
def predict_blocks(
    rows: Rows, check: Check, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[t]` with predictions, or with residuals if the rows have targets."""
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    values = block.values
    fitted = zero_matrix(1, values.shape[1])
    for start in range(rows.start, rows.stop, rows.block_rows):
        own = rows.between(start, smaller(start + rows.block_rows, rows.stop))
        read_rows(own, scaling, block, 0)
        for t in range(len(slopes)):
            combine(values, own.stop - start, slopes, t, rows.terms, fitted, 0)
            check.nan_if_bad += write_outputs(own, values, fitted, scaling, rows.terms + t, out, t)


@inlined
def _predict_row(address: int, ahead: int, scaling: Scaling, slopes: np.ndarray) -> float:
    """From a row of unscaled float64 at `address`, while prefetching as much at `ahead`."""
    terms = slopes.shape[1]
    shifts = scaling.shifts
    zero = even = odd = splat(0.0)  # two sums take turns, to hide an addition's latency
    last = 1 + (terms - 2 & -LANES)
    for j in range(1, last, LANES):
        prefetch(ahead + 8 * j)
        x = load_at(address + 8 * (j - 1)) - load_at(address_in(shifts, j))
        even, odd = odd, muladd(x, load(slopes, 0, j), even)
    prefetch(ahead + 8 * last)
    x = load_doubles(address + 8 * (last - 1), terms - last, load_at(address_in(shifts, last)))
    even = muladd(x, load_doubles(address_of(slopes, 0, last), terms - last, zero), even)
    return (total(even + odd) + slopes[0, 0] + shifts[terms]) / scaling.scales[terms]


@routine
def _predict_long_rows(rows: Rows, scaling: Scaling, slopes: np.ndarray, out: np.ndarray) -> float:
    piece = piece_at(rows.pieces)
    step = piece.row_step
    distance = (4096 // abs(step) + 1) * step if step else 0
    poison = 0.0
    for i in range(rows.start, rows.stop):
        address = piece.address + i * step
        value = out[0, i] = _predict_row(address, address + distance, scaling, slopes)
        poison += 0.0 * value
    return poison


@kernel
def predict_long_rows(
    rows: Rows, check: Check, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> None:
    """`predict_blocks` where `suits_long_rows`, for float64 rows that are read in place."""
    check.nan_if_bad += _predict_long_rows(rows, scaling, slopes, out)


@brief_kernel
def suits_long_rows(scaling: Scaling, slopes: np.ndarray) -> bool:
    suits = len(slopes) == 1 and slopes.shape[1] > LONG_ROW
    for j in range(1, slopes.shape[1] if suits else 0):
        suits &= scaling.scales[j] == 1
    return suits


@routine
def _predict_value(X: np.ndarray, i: int, scaling: Scaling, slopes: np.ndarray, t: int) -> float:
    terms = slopes.shape[1]
    scales = scaling.scales
    shifts = scaling.shifts
    fitted = slopes[t, 0]
    for j in range(1, terms):
        fitted = muladd(slopes[t, j], muladd(X[i, j - 1], scales[j], -shifts[j]), fitted)
    return (fitted + shifts[terms + t]) / scales[terms + t]


@brief_kernel
def predict_few(X: np.ndarray, solution: Solution, out: np.ndarray) -> bool:
    """The same bits as the passes above, for a few rows. Returns whether all are finite."""
    scaling = solution.scaling
    slopes = solution.slopes
    are_long = suits_long_rows(scaling, slopes)
    poison = 0.0
    for i in range(len(X)):
        for t in range(len(slopes)):
            if are_long:
                out[t, i] = _predict_row(address_of(X, i, 0), address_of(X, i, 0), scaling, slopes)
            else:
                out[t, i] = _predict_value(X, i, scaling, slopes, t)
            poison += out[t, i] * 0.0
    return poison == 0


@cache
def unchecked_predict_few() -> Callable[..., bool]:
    """For C-ordered float64 matrices. Checking their types would take a third of the time."""
    matrix = typeof(np.empty((1, 1)))
    signature = matrix, Solution._numba_type_, matrix  # type: ignore[attr-defined]
    return predict_few.compile(signature)  # type: ignore[attr-defined]
