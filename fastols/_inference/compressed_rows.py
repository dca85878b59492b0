"""A table's rows in CSR form, so that work on dummies follows their ones."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.combinations import Csr, compress
from fastols._solvers.solution import Solution
from fastols._summaries.passes import is_sparse, without_features

_CHUNK_VALUES = 2**19
_FEWEST_SPARSE_TERMS = 100  # below this, filling blocks is as quick


class Rows(NamedTuple):
    """Column 0 is ones, and the features and targets follow. A dropped row has weight 0."""

    matrix: Any  # a SciPy CSR array
    weights: np.ndarray

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(self.matrix[which], self.weights[which])

    def followed_by(self, other: "Rows") -> "Rows":
        from scipy.sparse import vstack

        matrix = vstack([self.matrix, other.matrix], format="csr")
        return Rows(matrix, np.concatenate([self.weights, other.weights]))


def for_kernels(matrix: Any) -> Csr:
    indices = matrix.indices.astype(np.int64, copy=False)
    return Csr(matrix.data, indices, matrix.indptr.astype(np.int64, copy=False))


def follows_entries(table: Table, solution: Solution) -> bool:
    """Whether to use the stored entries and (A'WA)⁻¹, which is as accurate as Cholesky."""
    wide = table.terms >= _FEWEST_SPARSE_TERMS
    return wide and solution.solver == "cholesky" and is_sparse(table)


def _from_block(block: np.ndarray) -> Rows:
    from scipy.sparse import csr_array

    weights = np.where(np.isnan(block).any(axis=0), 0.0, block[0])
    block[0] = 1
    return Rows(csr_array(tuple(compress(block, weights)), shape=block.T.shape), weights)


def _from_entries(table: Table, units: np.ndarray, start: int, count: int) -> Rows:
    from scipy.sparse import csr_array, hstack

    assert table.X is not None
    data, indices, indptr = table.X.sparse
    bounds = indptr[start : start + count + 1]
    columns = indices[bounds[0] : bounds[-1]].copy()
    values = data[bounds[0] : bounds[-1]] * units[SCALE, 1 + columns]
    features = csr_array((values, columns, bounds - bounds[0]), shape=(count, table.terms - 1))
    shifts = csr_array(units[SHIFT, None, 1 : table.terms])
    features = features - shifts[np.zeros(count, np.int64)]
    others = Table(None, table.y, table.weights, table.drops)
    side = _from_block(others.copy(without_features(units, table.terms), start, count))
    matrix = hstack([side.matrix[:, :1], features, side.matrix[:, 1:]], format="csr")
    return Rows(matrix, side.weights)


def all_rows(table: Table, units: np.ndarray) -> Rows:
    """The rows of a sparse table."""
    return _from_entries(table, units, 0, table.rows)


def chunks(table: Table, units: np.ndarray, width: int = 1) -> Iterator[tuple[slice, Rows]]:
    """The rows and their places, few enough at a time that each can have `width` results."""
    sparse = is_sparse(table)
    step = max(_CHUNK_VALUES // max(width, 8 if sparse else table.columns), 64)
    for start in range(0, table.rows, step):
        count = min(step, table.rows - start)
        if sparse:
            rows = _from_entries(table, units, start, count)
        else:
            rows = _from_block(table.copy(units, start, count))
        yield slice(start, start + count), rows
