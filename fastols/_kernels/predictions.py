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
    round_up,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, brief_kernel, inlined, kernel, routine
from fastols._kernels.readers import ADDRESS, ROW_STEP
from fastols._kernels.simd import (
    address_of,
    keep_first,
    lane,
    load,
    load_at,
    load_doubles,
    muladd,
    prefetch,
    splat,
    store,
    total,
)

LONG_ROW = 12  # values; from here a sum across each row beats transposing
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
    room = step if step < n else round_up(n, STRIP)
    block, fitted = new_block(table[0, COLUMNS], room), new_block(np.int64(1), room)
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


@inlined
def _predict_row(address: int, ahead: int, units: np.ndarray, slopes: np.ndarray, t: int) -> float:
    """From a row of unscaled float64 at `address`, while prefetching as much at `ahead`."""
    terms, zero, even, odd = slopes.shape[1], splat(0.0), splat(0.0), splat(0.0)
    last = 1 + (terms - 2) // LANES * LANES
    for j in range(1, last, LANES):
        prefetch(ahead + 8 * j)
        x = load_at(address + 8 * (j - 1)) - load(units, SHIFT, j)
        even, odd = odd, muladd(x, load(slopes, t, j), even)
    prefetch(ahead + 8 * last)
    x = load_doubles(address + 8 * (last - 1), terms - last, load(units, SHIFT, last))
    even = muladd(x, load_doubles(address_of(slopes, t, last), terms - last, zero), even)
    return (total(even + odd) + slopes[t, 0] + units[SHIFT, terms + t]) / units[SCALE, terms + t]


@kernel
def row_predictions(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    slopes: np.ndarray,
    out: np.ndarray,
) -> None:
    """`predictions` of one target from LONG_ROW or more adjacent float64 values, read in place."""
    n, step = table[0, ROWS], table[1, ROW_STEP]
    distance = (4096 // abs(step) + 1) * step if step else 0
    chunk = claim(tickets)
    while chunk >= 0:
        poison = 0.0
        for i in range(chunk * chunk_rows, min(n, (chunk + 1) * chunk_rows)):
            address = table[1, ADDRESS] + i * step
            out[0, i] = _predict_row(address, address + distance, units, slopes, np.int64(0))
            poison += 0.0 * out[0, i]
        partials[chunk % len(partials), 0, 0] = poison
        chunk = claim_next(tickets)


@brief_kernel
def predict_few(X: np.ndarray, units: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> bool:
    """The same bits as the kernels above, for few rows. Returns whether all are finite."""
    terms, poison, long_rows = slopes.shape[1], 0.0, suits_row_predictions(units, slopes)
    for i in range(len(X)):
        for t in range(len(slopes)):
            if long_rows:
                out[t, i] = _predict_row(address_of(X, i, 0), address_of(X, i, 0), units, slopes, t)
            else:
                fitted = slopes[t, 0]
                for j in range(1, terms):
                    x = muladd(X[i, j - 1], units[SCALE, j], -units[SHIFT, j])
                    fitted = muladd(slopes[t, j], x, fitted)
                out[t, i] = (fitted + units[SHIFT, terms + t]) / units[SCALE, terms + t]
            poison += out[t, i] * 0.0
    return poison == 0


@brief_kernel
def suits_row_predictions(units: np.ndarray, slopes: np.ndarray) -> bool:
    suits = len(slopes) == 1 and slopes.shape[1] > LONG_ROW
    for j in range(1, slopes.shape[1] if suits else 0):
        suits &= units[SCALE, j] == 1
    return suits
