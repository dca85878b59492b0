"""A design's rows in CSR form, so that work on dummies follows their ones."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from fastols._designs.categorical.design import CategoricalDesign
from fastols._designs.dense import Design, LevelLeverage
from fastols._designs.sparse import SparseDesign
from fastols._kernels.inference.combinations import compress
from fastols._kernels.reading.rows import Csr
from fastols._kernels.reading.scaling import Scaling, side_scaling

_CHUNK_VALUES = 2**19
_USUAL_ENTRIES = 8  # in a sparse row


class CompressedRows(NamedTuple):
    """Column 0 is ones, and the features and targets follow. A dropped row has weight 0."""

    matrix: Any  # a SciPy CSR array
    weights: np.ndarray
    level_leverage: LevelLeverage | None = None  # only where the hat matrix needs it

    def take(self, which: np.ndarray) -> "CompressedRows":
        absorbed = self.level_leverage and self.level_leverage.take(which)
        return CompressedRows(self.matrix[which], self.weights[which], absorbed)

    def followed_by(self, other: "CompressedRows") -> "CompressedRows":
        from scipy.sparse import vstack

        matrix = vstack([self.matrix, other.matrix], format="csr")
        absorbed = self.level_leverage
        if absorbed and other.level_leverage:
            absorbed = LevelLeverage(*map(np.append, absorbed, other.level_leverage))
        return CompressedRows(matrix, np.concatenate([self.weights, other.weights]), absorbed)


def for_kernels(matrix: Any) -> Csr:
    indices = matrix.indices.astype(np.int64, copy=False)
    return Csr(matrix.data, indices, matrix.indptr.astype(np.int64, copy=False))


@singledispatch
def compressed_rows(design: Design, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    from scipy.sparse import csr_array

    block = np.ascontiguousarray(design.table.between(start, stop).values(scaling))
    weights = np.where(np.isnan(block).any(axis=0), 0.0, block[0])
    block[0] = 1
    return CompressedRows(csr_array(tuple(compress(block, weights)), shape=block.T.shape), weights)


@compressed_rows.register
def _(design: SparseDesign, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    from scipy.sparse import csr_array, hstack

    terms = design.table.terms
    data, indices, indptr = design.csr
    bounds = indptr[start : stop + 1]
    entries = slice(bounds[0], bounds[-1])
    columns = indices[entries].copy()
    values = data[entries] * scaling.scales[1 + columns]
    features = csr_array((values, columns, bounds - bounds[0]), shape=(stop - start, terms - 1))
    shifts = csr_array(scaling.shifts[None, 1:terms])
    features = features - shifts[np.zeros(stop - start, np.int64)]
    of_side = side_scaling(design.side.view, scaling, terms)
    side = compressed_rows(Design(design.side), of_side, start, stop)
    matrix = hstack([side.matrix[:, :1], features, side.matrix[:, 1:]], format="csr")
    return CompressedRows(matrix, side.weights)


@compressed_rows.register
def _(design: CategoricalDesign, scaling: Scaling, start: int, stop: int) -> CompressedRows:
    from scipy.sparse import csr_array

    if (side := design.layout.side_for(scaling)) is None:
        return compressed_rows(Design(design.table), scaling, start, stop)
    block = side.table.between(start, stop).values(side.scaling_within(scaling))
    weights = np.where(np.isnan(block).any(axis=0), 0.0, block[0])
    block[0] = 1
    entries = list(block)
    columns = [np.full(stop - start, column) for column in side.columns]
    is_in_side = np.zeros(design.table.columns, bool)
    is_in_side[side.columns] = True
    for first, each in design.layout.dummies.items():
        codes, multipliers, *_ = each.taken(slice(start, stop))
        columns.append(np.where(codes > 0, first - 1 + codes, 0))
        entries.append(
            np.where(is_in_side[columns[-1]], 0, 1 if multipliers is None else multipliers)
        )
    values = np.column_stack(entries)
    is_stored = (values != 0) & (weights > 0)[:, None]
    indptr = np.append(0, is_stored.sum(axis=1).cumsum())
    arrays = values[is_stored], np.column_stack(columns)[is_stored], indptr
    return CompressedRows(csr_array(arrays, shape=(stop - start, design.table.columns)), weights)


def chunks(
    design: Design, scaling: Scaling, width: int = 1
) -> Iterator[tuple[slice, CompressedRows]]:
    """The rows and their places, few enough at a time that each can have `width` results."""
    table = design.table
    entries = table.columns if design.reads_every_cell else _USUAL_ENTRIES
    step = max(_CHUNK_VALUES // max(width, entries), 64)
    for start in range(0, table.rows, step):
        stop = min(start + step, table.rows)
        yield slice(start, stop), compressed_rows(design, scaling, start, stop)
