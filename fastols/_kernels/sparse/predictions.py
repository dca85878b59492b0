"""Predictions and residuals."""

import numpy as np

from fastols._kernels.passes.predictions import write_outputs
from fastols._kernels.passes.sums import Check
from fastols._kernels.reading.blocks import new_block, read_rows
from fastols._kernels.reading.rows import Csr, Rows
from fastols._kernels.reading.scaling import Scaling, side_scaling
from fastols._kernels.runtime.jit import kernel, routine
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.simd import muladd, smaller
from fastols._kernels.sparse.entries import Entries, new_entries, read_entries


@routine
def _combine(
    csr: Csr,
    rows: Rows,
    scaling: Scaling,
    entries: Entries,
    slopes: np.ndarray,
    t: int,
    out: np.ndarray,
) -> None:
    for i in range(rows.start, rows.stop):
        fitted = 0.0
        for a in range(read_entries(csr, i, scaling, entries)):
            fitted = muladd(slopes[t, entries.columns[a]], entries.values[a], fitted)
        out[0, i - rows.start] = fitted


@kernel
def predict_entries(
    side: Rows, check: Check, csr: Csr, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[t]` with predictions, or with residuals if the side has targets."""
    terms = slopes.shape[1]
    of_side = side_scaling(side, scaling, terms)
    entries = new_entries(scaling, terms, 0)
    block = new_block(side.columns, side.block_rows)
    fitted = zero_matrix(1, block.values.shape[1])
    for start in range(side.start, side.stop, side.block_rows):
        own = side.between(start, smaller(start + side.block_rows, side.stop))
        read_rows(own, of_side, block, 0)
        for t in range(len(slopes)):
            _combine(csr, own, scaling, entries, slopes, t, fitted)
            check.nan_if_bad += write_outputs(own, block.values, fitted, scaling, terms + t, out, t)
