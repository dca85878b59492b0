"""Predictions and residuals. `slopes[t]` is a target's level and slopes, in block units."""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    SCALE,
    SHIFT,
    TERMS,
    new_block,
    read_rows,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, brief_kernel, kernel, routine
from fastols._kernels.simd import (
    keep_first,
    lane,
    load,
    muladd,
    splat,
    store,
    total,
)

STRIP = 4 * LANES  # four sums side by side hide the latency of a multiply-add


@routine
def combine(
    block: np.ndarray,
    rows: int,
    slopes: np.ndarray,
    t: int,
    terms: int,
    out: np.ndarray,
    row: int,
) -> None:
    """`out[row, :rows] = slopes[t, 0] + slopes[t, 1:terms] @ block[1:terms, :rows]`, in strips."""
    for i in range(0, rows, STRIP):
        a = b = c = d = splat(slopes[t, 0])
        for j in range(1, terms):
            slope = splat(slopes[t, j])
            a, b = muladd(slope, load(block, j, i), a), muladd(slope, load(block, j, i + LANES), b)
            c = muladd(slope, load(block, j, i + 2 * LANES), c)
            d = muladd(slope, load(block, j, i + 3 * LANES), d)
        store(out, row, i, a)
        store(out, row, i + LANES, b)
        store(out, row, i + 2 * LANES, c)
        store(out, row, i + 3 * LANES, d)


@kernel
def predictions(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[t]` with predictions, or with residuals if the table has targets.

    A chunk's partial result is 0, or NaN if any output is not finite.
    """
    n, terms, step = table[0, ROWS], table[0, TERMS], table[0, BLOCK_ROWS]
    block, fitted = new_block(table[0, COLUMNS], step), new_block(np.int64(1), step)
    chunk = claim(tickets)
    while chunk >= 0:
        poison = splat(0.0)
        stop = (chunk + 1) * chunk_rows if (chunk + 1) * chunk_rows < n else n
        for start in range(chunk * chunk_rows, stop, step):
            count = step if step < stop - start else stop - start
            read_rows(table, units, start, count, block, np.int64(0))
            for t in range(len(slopes)):
                combine(block, count, slopes, t, terms, fitted, np.int64(0))
                shift, unscale = splat(units[SHIFT, terms + t]), splat(1 / units[SCALE, terms + t])
                for i in range(0, count, LANES):
                    if table[0, COLUMNS] > terms:
                        value = (load(block, terms + t, i) - load(fitted, 0, i)) * unscale
                    else:
                        value = (load(fitted, 0, i) + shift) * unscale
                    if i + LANES <= count:
                        store(out, t, start + i, value)
                    else:
                        value = keep_first(value, count - i)
                        for k in range(count - i):
                            out[t, start + i + k] = lane(value, k)
                    poison = muladd(value, splat(0.0), poison)
        partials[chunk % len(partials), 0, 0] = total(poison)
        chunk = claim_next(tickets)


@brief_kernel
def predict_few(X: np.ndarray, units: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> bool:
    """`predictions` for a handful of rows, to the same bits. Returns whether all are finite."""
    terms, poison = slopes.shape[1], 0.0
    for i in range(len(X)):
        for t in range(len(slopes)):
            fitted = slopes[t, 0]
            for j in range(1, terms):
                x = muladd(X[i, j - 1], units[SCALE, j], -units[SHIFT, j])
                fitted = muladd(slopes[t, j], x, fitted)
            out[t, i] = (fitted + units[SHIFT, terms + t]) / units[SCALE, terms + t]
            poison += out[t, i] * 0.0
    return poison == 0
