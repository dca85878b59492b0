"""Many ridges from one factorisation: an eigenbasis, in which every ridge is diagonal.

It serves to compare ridges. Unless the path `is_final`, the chosen one is fitted as any other.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from fastols._errors import require_memory
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.leave_one_out import left_out_errors, sparse_left_out_errors
from fastols._kernels.summaries import CENTRED, OFFSET, add_up
from fastols._kernels.tiles import TILE
from fastols._kernels.triangles import UNIT_ROUNDOFF
from fastols._solvers.model import require_weight
from fastols._solvers.objective import SparseRows, measure
from fastols._solvers.solution import Solution, from_slopes
from fastols._summaries.passes import is_sparse, summarise, without_features
from fastols._summaries.summary import Summary

# Cross-products round each eigenvalue by about 1e-16 of the largest. Past this ratio of that to
# the smallest penalised one, half the digits would be lost, and an SVD takes over.
_MOST_SPREAD = 1e8
_FINAL_SPREAD = 1e3  # up to here, coefficients have 12 digits
_ROUGH_ENOUGH = 1e-13  # an estimate of a basis's error that needs no closer look
_MARGIN = 10  # for the rounding of long sums, as measured against exact refits
_LEAST_PENALTY = 1e-200


class LeftOut(NamedTuple):
    """The leave-one-out errors of some ridges, in the units of a block."""

    sums: np.ndarray  # (ridges, targets): their weighted sums of squares
    errors: np.ndarray  # (ridges, targets, rows), where they were asked for
    doubts: np.ndarray  # (ridges,): an estimate of their own rounding, relative to their size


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
        self.penalties = penalties.clip(_LEAST_PENALTY, 1e200)

    def _spread(self, values: np.ndarray, largest: float) -> float:
        return float(largest) / float(values.min(initial=np.inf) + self.penalties.min())

    def _rss(self, penalty: float) -> np.ndarray:
        return np.full(len(self.target_scales), np.nan)

    @abstractmethod
    def _slopes(self, penalty: float) -> np.ndarray:
        """(targets, features), in the common unit."""

    @abstractmethod
    def _left_out(self, penalties: np.ndarray, keep: bool) -> LeftOut: ...

    def left_out(self, which: slice, keep: bool) -> LeftOut:
        """Some of the ridges' errors in float64, which are garbage where their doubt is large."""
        penalties = self.penalties[which]
        with np.errstate(all="ignore"):
            found = self._left_out(penalties, keep)
        found.doubts[np.isnan(found.doubts) | (penalties == _LEAST_PENALTY)] = np.inf
        return found

    def sharpen(self) -> bool:
        """Change to a more accurate basis, if there is one at a fair price."""
        return False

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
        self._decomposed = centred[: m - 1] * self.ratios[:, None]  # A'A, and later R in A = QR
        self.values, self.vectors = _eigen(self._decomposed)
        self.projections = centred[m - 1 :] @ self.vectors
        if self._spread(self.values, self.values.max()) > _MOST_SPREAD:
            self._decompose_triangle()

    def _decompose_triangle(self) -> None:
        m, q = self.table.terms, self.table.columns
        matrix = self._summarise(triangular=True)
        self._decomposed = matrix[1:m, 1:m].T * self.ratios
        U, s, self.vectors = _graded_svd(self._decomposed, axis=1)
        self.values = s * s
        self.projections = matrix[m:q, 1:m] @ U * s

    def sharpen(self) -> bool:
        if self.summary.triangular or is_sparse(self.table):  # a triangle would fill its zeros
            return False
        self._decompose_triangle()
        return True

    def _basis_errors(self, penalties: np.ndarray) -> np.ndarray:
        """For each penalty, the relative error that the basis leaves in leverages and fits.

        The eigenvalues' spread bounds it. That is far too high for columns in different units, so
        the rounding of the summary, which units do not affect, and of its basis are then measured.
        """
        gains = 1 / (self.values + penalties[:, None])
        power = 0.5 if self.summary.triangular else 1.0
        bounds = UNIT_ROUNDOFF * (1 + (self.values.max() * gains.max(axis=1)) ** power)
        if bounds.max() <= _ROUGH_ENOUGH:
            return np.asarray(bounds)
        if self.summary.triangular:
            images = self._decomposed @ self.vectors
            rotated = images.T @ images
            squares = (self._decomposed**2).sum(axis=0)
        else:
            gram = np.tril(self._decomposed) + np.tril(self._decomposed, -1).T
            rotated = self.vectors.T @ gram @ self.vectors
            squares = gram.diagonal()
        defects = np.abs(rotated - np.diag(self.values))
        sizes = squares @ self.vectors**2  # of each direction, before its columns cancel
        # A direction matters as far as the rows reach into it, which is little for a dependence.
        reach = self.values + defects.diagonal() + UNIT_ROUNDOFF * sizes
        exposures = gains * np.sqrt(reach)
        of_basis = [(defects * each * each[:, None]).max() for each in exposures]
        inflations = (exposures**2 * sizes).max(axis=1)
        return np.asarray(of_basis + UNIT_ROUNDOFF * (1 + inflations**power))

    def _doubts(self, penalties: np.ndarray, sums: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """Residuals lose digits on a close fit, and 1 - h at the largest `odds`, h / (1 - h)."""
        m, moments = self.table.terms, self.summary.moments
        uncentred = moments[CENTRED, 0] * moments[OFFSET, m:] ** 2 * (not self.intercept)
        totals = moments[CENTRED, m:] + uncentred
        closeness = np.sqrt(np.where(totals > 0, totals / sums, 0).max(axis=1).clip(1))
        of_basis = self._basis_errors(penalties) * (_MARGIN + odds)
        return np.asarray((of_basis + _MARGIN * UNIT_ROUNDOFF * odds) * closeness)

    def _summarise(self, triangular: bool) -> np.ndarray:
        summary = summarise(self.table, triangular)
        require_weight(summary)
        self._settle_units(summary if self.intercept else summary.through_origin())
        return self.summary.matrix

    def _slopes(self, penalty: float) -> np.ndarray:
        return np.asarray(self.projections / (self.values + penalty) @ self.vectors.T)

    def _left_out(self, penalties: np.ndarray, keep: bool) -> LeftOut:
        table, m, units = self.table, self.table.terms, self.summary.units
        rotation = np.eye(m)  # component 0 is the intercept
        rotation[1:, 1:] = self.vectors.T * self.ratios
        rotation[1:, 0] = -rotation[1:, 1:] @ self.offsets[1:m]
        gains = 1 / (np.append(1.0, self.values) + penalties[:, None])
        loadings = gains[:, None] * np.column_stack([self.offsets[m:], self.projections])
        gains[:, 0] = self.intercept / self.summary.moments[CENTRED, 0]
        loadings[:, :, 0] = self.offsets[m:]
        ridges, targets, _ = loadings.shape
        shape = ridges, targets + 1
        errors = np.empty((ridges * targets * keep, table.rows))
        path = _padded(gains), _padded(loadings.reshape(-1, m)), errors
        if is_sparse(table):
            rotation[:, 0] -= rotation[:, 1:] @ units[SHIFT, 1:m]
            rotation[:, 1:] *= units[SCALE, 1:m]
            images = np.ascontiguousarray(np.pad(rotation.T, ((0, 0), (0, -m % 8))))
            sums = SparseRows(table).run(sparse_left_out_errors, units, shape, images, path)
        else:
            sums = table.run(left_out_errors, units, shape, add_up, _padded(rotation), path)
        doubts = self._doubts(penalties, sums[:, :-1], odds=sums[:, -1] ** 0.25)
        return LeftOut(sums[:, :-1], errors.reshape(ridges, targets, -1), doubts)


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
        self._rounding = UNIT_ROUNDOFF * (largest + values.max())  # of the products
        self._is_svd = False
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
        self.values = s * s
        self.vectors = basis @ V
        self._rounding = UNIT_ROUNDOFF * np.linalg.norm(self.features)  # of the features
        self._is_svd = True

    def _slopes(self, penalty: float) -> np.ndarray:
        duals = self.projections / (self.values + penalty) @ self.vectors.T
        return np.asarray(duals @ self.features)

    def _dual_errors(self, gains: np.ndarray) -> np.ndarray:
        """(ridges, targets, rows): how far rounding may move `K⁻¹ y`, for K = A A' + penalty."""
        squares = self.vectors.T**2
        loads = (gains[:, None] * self.projections) ** 2
        row_norms = np.sqrt(gains**2 @ squares)[:, None]  # of K⁻¹
        dual_norms = np.sqrt(loads.sum(axis=2))[..., None]
        from_vectors = UNIT_ROUNDOFF * dual_norms
        if not self._is_svd:
            return np.asarray(from_vectors + self._rounding * row_norms * dual_norms)
        image_norms = np.sqrt(gains**2 * self.values @ squares)[:, None]  # of the rows of K⁻¹ A
        slope_norms = np.sqrt(loads @ self.values)[..., None]
        moved = row_norms * slope_norms + image_norms * dual_norms
        return np.asarray(from_vectors + self._rounding * moved)

    def _left_out(self, penalties: np.ndarray, keep: bool) -> LeftOut:
        # The residuals are `penalty * duals`, and 1 - leverage is `penalty * diagonals`.
        gains = 1 / (self.values + penalties[:, None])
        diagonals = gains @ (self.vectors**2).T
        duals = (gains[:, None] * self.projections).reshape(-1, gains.shape[1]) @ self.vectors.T
        weighted = duals.reshape(len(gains), -1, len(self.roots)) / diagonals[:, None]
        errors = weighted / np.where(self.roots > 0, self.roots, np.inf)
        sums = (weighted**2).sum(axis=2)
        roundings = (self._dual_errors(gains) / diagonals[:, None]).max(axis=2)
        doubts = np.where(roundings == 0, 0, _MARGIN * roundings / np.sqrt(sums)).max(axis=1)
        return LeftOut(sums, errors, doubts)


def ridge_path(table: Table, intercept: bool, ridges: np.ndarray) -> RidgePath:
    """Factor the smaller side of a table that has features."""
    table.require_rows()
    return (_ByRows if table.terms > table.rows else _ByColumns)(table, intercept, ridges)
