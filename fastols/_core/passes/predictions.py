"""Predictions and residuals. `slopes[t]` is target t's height (scaled intercept) and slopes."""

import numpy as np

from fastols._core.passes.sums import Check
from fastols._core.reading.blocks import new_block, read_rows
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import (
    keep_first,
    lane,
    load,
    muladd,
    smaller,
    splat,
    store,
    total,
)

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
        a = b = c = d = splat(0.0)
        for j in range(1, terms):
            slope = splat(slopes[t, j])
            a = muladd(slope, load(values, j, i), a)
            b = muladd(slope, load(values, j, i + LANES), b)
            c = muladd(slope, load(values, j, i + 2 * LANES), c)
            d = muladd(slope, load(values, j, i + 3 * LANES), d)
        height = splat(slopes[t, 0])  # last, as in `in_place.py`, so that both give the same bits
        store(out, row, i, a + height)
        store(out, row, i + LANES, b + height)
        store(out, row, i + 2 * LANES, c + height)
        store(out, row, i + 3 * LANES, d + height)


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
