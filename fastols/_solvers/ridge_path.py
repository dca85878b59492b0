"""Many ridges from one factorisation: an eigenbasis, in which every ridge is diagonal.

It serves to compare ridges. Unless the path `is_final`, the chosen one is fitted as any other.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from fastols._errors import require_memory
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.leave_one_out import left_out_errors, sparse_left_out_errors
from fastols._kernels.summaries import CENTRED, OFFSET, add_up
from fastols._kernels.tiles import TILE
from fastols._solvers.objective import SparseRows, measure
from fastols._solvers.model import require_weight
from fastols._solvers.solution import Solution, from_slopes
from fastols._summaries.passes import is_sparse, summarise, without_features
from fastols._summaries.summary import Summary

# Cross-products round each eigenvalue by about 1e-16 of the largest. Past this ratio of that to
# the smallest penalised one, the scores would have fewer than 8 digits, and an SVD takes over.
_MOST_SPREAD = 1e8
_FINAL_SPREAD = 1e3  # up to here, coefficients have 12 digits


def _padded(matrix: np.ndarray) -> np.ndarray:
    out = np.zeros((-(-len(matrix) // TILE) * TILE, matrix.shape[1]))
    out[: len(matrix)] = matrix
    return out


def _eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a matrix given by its lower half."""
    values, vectors = np.linalg.eigh(gram)
    return values.clip(0), vectors


def _graded_svd(matrix: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of a matrix that is not wide, by Jacobi's method if scales are far apart.

    `axis` is that of the features. Other methods lose the small ones' digits beside the large.
    """
    sizes = np.abs(matrix).max(axis=1 - axis)
    if sizes.max() > 1e7 * sizes[sizes > 0].min(initial=np.inf):
        s, U, V, work, _, failed = scipy.linalg.lapack.dgejsv(matrix, joba=2)
        if not failed:
            return U, s * (work[0] / work[1]), V
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    return U, s, Vt.T


class RidgePath(ABC):
    """Features are in one `common` unit, so that one penalty serves them all."""

    summary: Summary
    is_final = False  # whether its solutions are as accurate as a fit promises

    def __init__(self, table: Table, intercept: bool, ridges: np.ndarray) -> None:
        self.table, self.intercept, self.ridges = table, bool(intercept), ridges

    def _settle_units(self, summary: Summary) -> None:
        self.summary, m, scales = summary, summary.terms, summary.units[SCALE]
        self.common = scales[1:m].min()
        self.ratios, self.target_scales = self.common / scales[1:m], scales[m : summary.columns]
        self.offsets = summary.moments[OFFSET] * self.intercept
        with np.errstate(over="ignore"):
            penalties = self.ridges * scales[0] * self.common * self.common
        self.penalties = penalties.clip(1e-200, 1e200)

    def _spread(self, values: np.ndarray, largest: float) -> float:
        return float(largest) / float(values.min(initial=np.inf) + self.penalties.min())

    def _rss(self, penalty: float) -> np.ndarray:
        return np.full(len(self.target_scales), np.nan)

    @abstractmethod
    def _slopes(self, penalty: float) -> np.ndarray:
        """(targets, features), in the common unit."""

    @abstractmethod
    def left_out(self, which: slice, keep: bool) -> tuple[np.ndarray, np.ndarray]:
        """Leave-one-out errors of some of the ridges, in the units of a block.

        Returns their weighted sums of squares, (ridges, targets), and if `keep` the errors
        themselves, (ridges, targets, rows).
        """

    def solution(self, ridge: float) -> Solution:
        """The fit for one of the ridges. Its rss may be NaN unless the path `is_final`."""
        penalty = self.penalties[self.ridges == ridge][0]
        m, slopes = self.summary.terms, self._slopes(penalty) * self.ratios
        levels = self.offsets[m:] - slopes @ self.offsets[1:m]
        slopes, rss = np.column_stack([levels, slopes]), self._rss(penalty)
        rank = m - (not self.intercept)
        return from_slopes("eigen", self.summary, slopes, rss, rank, self.intercept)


class _ByColumns(RidgePath):
    """The eigenbasis of A'A, for the centred and weighted features A."""

    def __init__(self, table: Table, intercept: bool, ridges: np.ndarray) -> None:
        super().__init__(table, intercept, ridges)
        m, q = table.terms, table.columns
        matrix = self._summarise(triangular=False)
        centred = matrix[1:q, 1:m] - np.outer(matrix[1:q, 0], matrix[1:m, 0] / matrix[0, 0])
        centred *= self.ratios
        self.values, self.vectors = _eigen(centred[: m - 1] * self.ratios[:, None])
        self.projections = centred[m - 1 :] @ self.vectors
        if self._spread(self.values, self.values.max()) > _MOST_SPREAD:
            matrix = self._summarise(triangular=True)
            U, s, self.vectors = _graded_svd(matrix[1:m, 1:m].T * self.ratios, axis=1)
            self.values, self.projections = s * s, matrix[m:q, 1:m] @ U * s

    def _summarise(self, triangular: bool) -> np.ndarray:
        summary = summarise(self.table, triangular)
        require_weight(summary)
        self._settle_units(summary if self.intercept else summary.through_origin())
        return self.summary.matrix

    def _slopes(self, penalty: float) -> np.ndarray:
        return np.asarray(self.projections / (self.values + penalty) @ self.vectors.T)

    def left_out(self, which: slice, keep: bool) -> tuple[np.ndarray, np.ndarray]:
        table, m, units = self.table, self.table.terms, self.summary.units
        rotation = np.eye(m)  # component 0 is the intercept
        rotation[1:, 1:] = self.vectors.T * self.ratios
        rotation[1:, 0] = -rotation[1:, 1:] @ self.offsets[1:m]
        gains = 1 / (np.append(1.0, self.values) + self.penalties[which, None])
        loadings = gains[:, None] * np.column_stack([self.offsets[m:], self.projections])
        gains[:, 0] = self.intercept / self.summary.moments[CENTRED, 0]
        loadings[:, :, 0] = self.offsets[m:]
        shape = loadings.shape[0], loadings.shape[1]
        errors = np.empty((shape[0] * shape[1] * keep, table.rows))
        path = _padded(gains), _padded(loadings.reshape(-1, m)), errors
        if is_sparse(table):
            rotation[:, 0] -= rotation[:, 1:] @ units[SHIFT, 1:m]
            rotation[:, 1:] *= units[SCALE, 1:m]
            images = np.ascontiguousarray(np.pad(rotation.T, ((0, 0), (0, -m % 8))))
            sums = SparseRows(table).run(sparse_left_out_errors, units, shape, images, path)
        else:
            sums = table.run(left_out_errors, units, shape, add_up, _padded(rotation), path)
        return sums, errors.reshape(*shape, -1)


class _ByRows(RidgePath):
    """The eigenbasis of A A', without the direction that the intercept takes."""

    def __init__(self, table: Table, intercept: bool, ridges: np.ndarray) -> None:
        super().__init__(table, intercept, ridges)
        what, remedy = f"comparing ridges on {table.rows:,} rows", "Use GridSearchCV with Ridge."
        require_memory(5 * table.rows**2, what, remedy)
        sparse = SparseRows(table) if is_sparse(table) else None
        summary = measure(table, sparse)
        if not intercept:
            summary.moments[OFFSET], summary.units[SHIFT] = summary.means, 0
        self._settle_units(summary)
        m, side = table.terms, Table(None, table.y, table.weights)
        rows = side.copy(without_features(summary.units, m))
        self.roots = np.sqrt(rows[0])
        self.features: Any = self._sparse_features(sparse) if sparse else self._dense_features()
        if not self._decompose_products():
            self.features = self._dense_features() if sparse else self.features
            self._decompose_features()
        self.projections = (rows[1:] - self.offsets[m:, None]) * self.roots @ self.vectors

    def _sparse_features(self, sparse: SparseRows) -> Any:
        """Left uncentred, which is the same to vectors that are orthogonal to the intercept."""
        data, indices, indptr = sparse.csr
        weighted = np.repeat(self.roots * self.common, np.diff(indptr)) * data
        shape = self.table.rows, self.table.terms - 1
        return scipy.sparse.csr_array((weighted, indices, indptr), shape=shape)

    def _dense_features(self) -> np.ndarray:
        table, m = self.table, self.table.terms
        require_memory(3 * table.rows * m, "comparing such small ridges", "Raise the smallest.")
        features = table.copy(self.summary.units)[1:m].T
        features -= self.offsets[1:m]
        if table.weights or self.roots[0] != 1 or (self.ratios != 1).any():
            features *= self.ratios
            features *= self.roots[:, None]
        return features

    def _decompose_products(self) -> bool:
        gram, largest = self.features @ self.features.T, 0.0
        gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
        if self.intercept:
            # Centre, and give the intercept's direction a negative eigenvalue, which sorts first.
            unit = self.roots / np.linalg.norm(self.roots)
            along, typical = gram @ unit, gram.diagonal().mean() or 1.0
            largest = unit @ along
            update = np.outer(along - (largest - typical) / 2 * unit, unit)
            gram -= update + update.T
        values, vectors = _eigen(gram)
        self.values, self.vectors = values[self.intercept :], vectors[:, self.intercept :]
        spread = self._spread(self.values, largest + values.max())
        self.is_final = spread <= _FINAL_SPREAD and self.common == 1 == self.ratios.min()
        return spread <= _MOST_SPREAD

    def _rss(self, penalty: float) -> np.ndarray:
        return np.asarray(((penalty / (self.values + penalty) * self.projections) ** 2).sum(axis=1))

    def _decompose_features(self) -> None:
        basis = np.eye(len(self.roots))
        if self.intercept:
            basis = scipy.linalg.null_space(self.roots[None])
        _, s, V = _graded_svd(self.features.T @ basis, axis=0)
        self.values, self.vectors = s * s, basis @ V

    def _slopes(self, penalty: float) -> np.ndarray:
        duals = self.projections / (self.values + penalty) @ self.vectors.T
        return np.asarray(duals @ self.features)

    def left_out(self, which: slice, keep: bool) -> tuple[np.ndarray, np.ndarray]:
        # The residuals are `penalty * duals`, and 1 - leverage is `penalty * diagonals`.
        gains = 1 / (self.values + self.penalties[which, None])
        diagonals = gains @ (self.vectors**2).T
        duals = (gains[:, None] * self.projections).reshape(-1, gains.shape[1]) @ self.vectors.T
        weighted = duals.reshape(len(gains), -1, len(self.roots)) / diagonals[:, None]
        errors = weighted / np.where(self.roots > 0, self.roots, np.inf)
        return (weighted**2).sum(axis=2), errors


def ridge_path(table: Table, intercept: bool, ridges: np.ndarray) -> RidgePath:
    """Factor the smaller side of a table that has features."""
    table.require_rows()
    return (_ByRows if table.terms > table.rows else _ByColumns)(table, intercept, ridges)
