"""The passes and products that comparing many ridges needs, for a dense and for a sparse X."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastols._core.design import Design
from fastols._core.reading.blocks import TILE, load_block, new_block
from fastols._core.reading.rows import Csr, Rows
from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling, side_scaling
from fastols._errors import require_memory
from fastols._jit.decorators import LANES, inlined, kernel
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import load, muladd, splat, store
from fastols._penalties.left_out import (
    LeftOutSums,
    RidgeFits,
    add_block_errors,
    add_left_out_errors,
    merge_left_out_sums,
    new_scratch,
    take_weights,
)
from fastols._sparse.entries import Entries, new_entries, read_entries
from fastols._sparse.sparse_design import SparseDesign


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
    """`add_left_out_errors` for sparse X. `images` is the rotation, transposed and padded."""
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


def in_whole_tiles(matrix: np.ndarray) -> np.ndarray:
    """A copy with rows of zeros added, up to a multiple of TILE."""
    padded = np.zeros((len(matrix) + -len(matrix) % TILE, matrix.shape[1]))
    padded[: len(matrix)] = matrix
    return padded


@singledispatch
def sum_left_out_errors(
    design: Design, empty: LeftOutSums, scaling: Scaling, rotation: np.ndarray, fits: RidgeFits
) -> LeftOutSums:
    """Add up the fits' leave-one-out errors in one pass, as `left_out.py` describes."""
    inputs = scaling, in_whole_tiles(rotation), fits
    return design.run(add_left_out_errors, empty, merge_left_out_sums, *inputs)


@sum_left_out_errors.register
def _(
    design: SparseDesign,
    empty: LeftOutSums,
    scaling: Scaling,
    rotation: np.ndarray,
    fits: RidgeFits,
) -> LeftOutSums:
    images = np.ascontiguousarray(np.pad(rotation.T, ((0, 0), (0, -len(rotation) % SPARE_COLUMNS))))
    inputs = scaling, images, fits
    return design.run_on_entries(add_entries_left_out_errors, empty, merge_left_out_sums, *inputs)


class Weighting(NamedTuple):
    """How to make the features of a ridge fit: centred, in one unit, and weighted."""

    scaling: Scaling
    offsets: np.ndarray  # to take from each scaled feature
    common_scale: float
    roots: np.ndarray  # of the rows' weights


class RowProducts(NamedTuple):
    """Features A and `A A'`. They may be uncentred, so use only vectors orthogonal to `roots`."""

    features: Any  # (rows, features); it supports `@`
    products: np.ndarray


def centred_features(design: Design, weighting: Weighting) -> np.ndarray:
    """A dense (rows, features) copy of X, centred, in one unit and weighted."""
    table = design.table
    require_memory(
        3 * table.rows * table.terms, "comparing such small ridges", "Raise the smallest."
    )
    features = table.values(weighting.scaling)[1 : table.terms].T
    features -= weighting.offsets
    ratios = weighting.common_scale / weighting.scaling.scales[1 : table.terms]
    if (ratios != 1).any():
        features *= ratios
    if (weighting.roots != 1).any():
        features *= weighting.roots[:, None]
    return features


@singledispatch
def row_products(design: Design, weighting: Weighting) -> RowProducts:
    features = centred_features(design, weighting)
    return RowProducts(features, features @ features.T)


@row_products.register
def _(design: SparseDesign, weighting: Weighting) -> RowProducts:
    data, indices, indptr = design.csr
    weighted = np.repeat(weighting.roots * weighting.common_scale, np.diff(indptr)) * data
    shape = design.table.rows, design.table.terms - 1
    features = csr_array((weighted, indices, indptr), shape=shape)
    return RowProducts(features, (features @ features.T).toarray())
