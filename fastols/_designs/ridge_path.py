"""The passes and products that comparing many ridges needs."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastols._designs.dense import Design
from fastols._designs.sparse import SparseDesign
from fastols._errors import require_memory
from fastols._kernels.passes.left_out import (
    LeftOutSums,
    RidgeFits,
    add_left_out_errors,
    merge_error_sums,
)
from fastols._kernels.reading.blocks import TILE
from fastols._kernels.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._kernels.sparse.left_out import add_entries_left_out_errors


def in_whole_tiles(matrix: np.ndarray) -> np.ndarray:
    """A copy with rows of zeros added."""
    padded = np.zeros((len(matrix) + -len(matrix) % TILE, matrix.shape[1]))
    padded[: len(matrix)] = matrix
    return padded


@singledispatch
def sum_left_out_errors(
    design: Design, empty: LeftOutSums, scaling: Scaling, rotation: np.ndarray, fits: RidgeFits
) -> LeftOutSums:
    """See `_kernels.passes.left_out`."""
    inputs = scaling, in_whole_tiles(rotation), fits
    return design.run(add_left_out_errors, empty, merge_error_sums, *inputs)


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
    return design.run_on_entries(add_entries_left_out_errors, empty, merge_error_sums, *inputs)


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
    """A (rows, features) copy."""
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
