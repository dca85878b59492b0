"""The ridge path of a table with more columns than rows."""

import numpy as np
import scipy.linalg

from fastols._core.checks import measure_columns
from fastols._core.design import Design
from fastols._core.reading.scaling import side_scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._errors import require_memory
from fastols._penalties.eigenbasis import (
    MARGIN,
    MOST_SPREAD,
    LeftOut,
    RidgePath,
    eigen,
    graded_svd,
)
from fastols._penalties.path_passes import Weighting, centred_features, row_products

_FINAL_SPREAD = 1e3  # up to here, coefficients have 12 digits


class ByRows(RidgePath):
    """The eigenbasis of A A', without the direction that the intercept takes."""

    _rounding: float  # of A A', or if `_is_svd` of A

    def __init__(self, design: Design, intercept: bool, ridges: np.ndarray) -> None:
        super().__init__(design, intercept, ridges)
        table = design.table
        what = f"comparing ridges on {table.rows:,} rows"
        require_memory(5 * table.rows**2, what, "Use GridSearchCV with Ridge.")
        sums = measure_columns(design)
        self._adopt_scaling(sums.scaling, sums.moments)
        scaling = self.problem.scaling
        side = table.without_features()
        weights, *targets = side.values(side_scaling(side.view, scaling, table.terms))
        self.roots = np.sqrt(weights)
        weighting = Weighting(scaling, self.offsets, self.common_scale, self.roots)
        spread = self._decompose_products(weighting)
        if not spread <= MOST_SPREAD:
            self._decompose_features(weighting)
        is_unscaled = self.common_scale == 1 == self.ratios.min()
        self.is_final = spread <= _FINAL_SPREAD and is_unscaled
        self.projections = (targets - self.target_offsets[:, None]) * self.roots @ self.vectors

    def _decompose_products(self, weighting: Weighting) -> float:
        """Find the eigenbasis from A A', and return the eigenvalues' spread."""
        self.features, products = row_products(self.design, weighting)
        of_intercept = 0.0
        if self.intercept:
            # Centre, and give the intercept's direction a negative eigenvalue, which sorts first.
            unit = self.roots / np.linalg.norm(self.roots)
            along = products @ unit
            of_intercept = unit @ along
            typical = products.diagonal().mean() or 1.0
            update = np.outer(along - (of_intercept - typical) / 2 * unit, unit)
            products -= update + update.T
        values, vectors = eigen(products)
        self.values = values[self.intercept :]
        self.vectors = vectors[:, self.intercept :]
        largest = of_intercept + values.max()
        self._rounding = UNIT_ROUNDOFF * largest
        self._is_svd = False
        return self._spread(largest)

    def _decompose_features(self, weighting: Weighting) -> None:
        del self.features  # so that only one copy is held
        self.features = centred_features(self.design, weighting)
        basis = np.eye(len(self.roots))
        if self.intercept:
            basis = scipy.linalg.null_space(self.roots[None])
        _, singular, right = graded_svd(self.features.T @ basis, axis=0)
        self.values = singular**2
        self.vectors = basis @ right
        self._rounding = UNIT_ROUNDOFF * float(np.linalg.norm(self.features))
        self._is_svd = True

    def _rss(self, penalty: float) -> np.ndarray:
        return np.asarray(((penalty / (self.values + penalty) * self.projections) ** 2).sum(axis=1))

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
        doubts = np.where(roundings == 0, 0, MARGIN * roundings / np.sqrt(sums)).max(axis=1)
        return LeftOut(sums, errors, doubts)
