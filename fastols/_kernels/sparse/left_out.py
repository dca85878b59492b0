"""Leave-one-out errors of many ridge fits: see `passes.left_out`."""

import numpy as np

from fastols._kernels.passes.left_out import (
    LeftOutSums,
    RidgeFits,
    add_block_errors,
    new_scratch,
    take_weights,
)
from fastols._kernels.reading.blocks import load_block, new_block
from fastols._kernels.reading.rows import Csr, Rows
from fastols._kernels.reading.scaling import Scaling, side_scaling
from fastols._kernels.runtime.jit import LANES, inlined, kernel
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.simd import load, muladd, splat, store
from fastols._kernels.sparse.entries import Entries, new_entries, read_entries


@inlined
def _rotate(entries: Entries, count: int, images: np.ndarray, out: np.ndarray) -> None:
    """Put a row's components into `out[0]`."""
    columns = entries.columns
    values = entries.values
    for k in range(0, images.shape[1], LANES):
        z = load(images, 0, k)
        for a in range(1, count):
            z = muladd(splat(values[a]), load(images, columns[a], k), z)
        store(out, 0, k, z)


@kernel
def add_entries_left_out_errors(
    side: Rows, sums: LeftOutSums, csr: Csr, scaling: Scaling, images: np.ndarray, fits: RidgeFits
) -> None:
    """`images` is the transposed rotation, padded to whole vectors."""
    terms = len(images)
    of_side = side_scaling(side, scaling, terms)
    block = new_block(side.columns, side.block_rows)
    entries = new_entries(scaling, terms, 0)
    scratch = new_scratch(fits, block)
    components = scratch.components
    row = zero_matrix(1, images.shape[1])
    for start in range(side.start, side.stop, side.block_rows):
        load_block(side, start, of_side, block)
        take_weights(block, scratch)
        for i in range(block.rows):
            _rotate(entries, read_entries(csr, start + i, scaling, entries), images, row)
            for k in range(terms):
                components[k, i] = row[0, k]
        add_block_errors(side, start, block, fits, scratch, sums)
