"""Predictions and residuals where each row has its own fit: its group's or its window's."""

import numpy as np

from fastols._core.passes.sums import Check
from fastols._core.reading.blocks import Block, new_block, read_rows
from fastols._core.reading.remainders import LARGEST_EXACT, read_remainders
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._groups.lacking_levels import is_estimable
from fastols._groups.many_results import Results
from fastols._jit.decorators import kernel, routine
from fastols._jit.simd import (
    add_product,
    smaller,
)


@routine
def _apply_block(
    rows: Rows, block: Block, results: Results, fits: np.ndarray, out: np.ndarray
) -> None:
    values = block.values
    params = results.params
    for i in range(rows.stop - rows.start):
        f = fits[rows.start + i]
        is_known = f >= 0 and is_estimable(results.unknown, f, values, i)
        for t in range(results.targets):
            high = 0.0 if is_known else np.nan
            low = results.remainders[t, f] if is_known else 0.0
            for j in range(rows.terms if is_known else 0):
                high, low = add_product(high, low, params[t * rows.terms + j, f], values[j, i], 0.0)
            if rows.columns > rows.terms:
                out[rows.start + i, t] = values[rows.terms + t, i] - high - low
            else:
                out[rows.start + i, t] = high + low


@routine
def _inspect(rows: Rows, block: Block, scaling: Scaling, check: Check) -> bool:
    """Note NaN or infinity in `check`. Returns whether an integer may have been rounded."""
    values = block.values
    poison = 0.0
    has_rounded = False
    for j in range(1, rows.columns):
        limit = np.inf if scaling.roundoff[j] else LARGEST_EXACT
        for i in range(rows.stop - rows.start):
            poison += 0.0 * values[j, i]
            has_rounded |= abs(values[j, i]) >= limit
    check.nan_if_bad += poison
    return has_rounded


@kernel
def _add_remainders(
    rows: Rows, block: Block, results: Results, fits: np.ndarray, out: np.ndarray
) -> None:
    """Correct `out` for the digits that large integers lost when they were read as float64."""
    lost = read_remainders(rows, plain_scaling(rows), block).values
    for i in range(rows.stop - rows.start):
        f = fits[rows.start + i]
        for t in range(0 if f < 0 else results.targets):
            missed = 0.0
            for j in range(1, rows.terms):
                missed += results.params[t * rows.terms + j, f] * lost[j, i]
            is_residual = rows.columns > rows.terms
            out[rows.start + i, t] += lost[rows.terms + t, i] - missed if is_residual else missed


@kernel
def apply_fits(
    rows: Rows, check: Check, results: Results, fits: np.ndarray, out: np.ndarray
) -> None:
    """Predict row i by fit `fits[i]`, or NaN if that is -1; if the rows have targets, the residual.

    The sums are in double-double, so that offsets cancel.
    """
    scaling = plain_scaling(rows)
    block = new_block(rows.columns, rows.block_rows)
    for start in range(rows.start, rows.stop, rows.block_rows):
        own = rows.between(start, smaller(start + rows.block_rows, rows.stop))
        read_rows(own, scaling, block, 0)
        _apply_block(own, block, results, fits, out)
        if _inspect(own, block, scaling, check):
            _add_remainders(own, block, results, fits, out)
