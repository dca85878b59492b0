"""The pass `A'W A d` for sparse X. It keeps only a few numbers for each column."""

import numpy as np

from fastols._core.passes.sums import Sums
from fastols._core.reading.blocks import Block, load_block, new_block
from fastols._core.reading.rows import Csr, Rows
from fastols._core.reading.scaling import Scaling, side_scaling
from fastols._jit.decorators import inlined, kernel, routine
from fastols._jit.simd import muladd
from fastols._sparse.entries import Entries, new_entries, read_entries


@inlined
def _shifted(value: float, shifts: np.ndarray | None, j: int) -> float:
    return value if shifts is None else value - shifts[j]


@routine
def _add_stored_rows(
    csr: Csr,
    shifts: np.ndarray | None,
    start: int,
    block: Block,
    directions: np.ndarray,
    t: int,
    out: np.ndarray,
) -> None:
    """Add a block's `A'W A d` to `out[t]`. Two sums run side by side, to hide latency."""
    data, indices, indptr = csr
    weights = block.values
    height = 0.0
    for i in range(block.rows):
        first = indptr[start + i]
        last = indptr[start + i + 1] - 1
        is_odd = (last - first) & 1 == 0
        even = directions[t, 0]
        odd = 0.0
        for entry in range(first, last, 2):
            j = indices[entry] + 1
            k = indices[entry + 1] + 1
            even = muladd(_shifted(data[entry], shifts, j), directions[t, j], even)
            odd = muladd(_shifted(data[entry + 1], shifts, k), directions[t, k], odd)
        if is_odd:
            j = indices[last] + 1
            even = muladd(_shifted(data[last], shifts, j), directions[t, j], even)
        fitted = (even + odd) * weights[0, i]
        height += fitted
        for entry in range(first, last + 1):
            j = indices[entry] + 1
            out[t, j] = muladd(_shifted(data[entry], shifts, j), fitted, out[t, j])
    out[t, 0] += height


@kernel
def add_stored_curvature(
    side: Rows,
    sums: Sums,
    csr: Csr,
    of_side: Scaling,
    shifts: np.ndarray | None,
    directions: np.ndarray,
) -> None:
    """`add_curvature` where no feature is scaled, and shifted ones are stored in every row."""
    block = new_block(side.columns, side.block_rows)
    for start in range(side.start, side.stop, side.block_rows):
        load_block(side, start, of_side, block)
        for t in range(len(directions)):
            _add_stored_rows(csr, shifts, start, block, directions, t, sums.values)


@routine
def _add_scaled_rows(
    csr: Csr,
    start: int,
    block: Block,
    scaling: Scaling,
    entries: Entries,
    directions: np.ndarray,
    out: np.ndarray,
) -> None:
    columns = entries.columns
    values = entries.values
    for i in range(block.rows):
        count = read_entries(csr, start + i, scaling, entries)
        for t in range(len(directions)):
            fitted = 0.0
            for a in range(count):
                fitted = muladd(values[a], directions[t, columns[a]], fitted)
            fitted *= block.values[0, i]
            for a in range(count):
                out[t, columns[a]] += values[a] * fitted


@kernel
def add_entries_curvature(
    side: Rows, sums: Sums, csr: Csr, scaling: Scaling, terms: int, directions: np.ndarray
) -> None:
    """`add_curvature` for sparse rows in any scaling."""
    of_side = side_scaling(side, scaling, terms)
    block = new_block(side.columns, side.block_rows)
    entries = new_entries(scaling, terms, 0)
    for start in range(side.start, side.stop, side.block_rows):
        load_block(side, start, of_side, block)
        _add_scaled_rows(csr, start, block, scaling, entries, directions, sums.values)
