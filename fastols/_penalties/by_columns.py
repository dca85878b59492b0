"""The ridge path of a table with more rows than columns."""

import numpy as np

from fastols._core.design import Design
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.solving.restating import restated_factor, restated_products
from fastols._core.solving.solve import read_gram
from fastols._core.summaries.settling import settle
from fastols._penalties.eigenbasis import (
    MARGIN,
    MOST_SPREAD,
    LeftOut,
    RidgePath,
    eigen,
    graded_svd,
)
from fastols._penalties.left_out import LeftOutSums, RidgeFits
from fastols._penalties.path_passes import in_whole_tiles, sum_left_out_errors

_ROUGH_ENOUGH = 1e-13  # an estimate of a basis's error that needs no closer look


class ByColumns(RidgePath):
    """The eigenbasis of A'A, for the centred and weighted features A."""

    _decomposed: np.ndarray  # A'A, or if `_is_svd` the R of A = QR

    def __init__(self, design: Design, intercept: bool, ridges: np.ndarray) -> None:
        super().__init__(design, intercept, ridges)
        self._decompose_products()
        if self._spread(self.values.max()) > MOST_SPREAD:
            self._decompose_triangle()

    def _decompose_products(self) -> None:
        terms = self.table.terms
        gram = settle(self.design, read_gram)
        self._adopt_scaling(gram.scaling, gram.moments)
        matrix = restated_products(gram, self.problem).matrix[: self.table.columns]
        means = matrix[1:terms, 0] / matrix[0, 0]
        centred = (matrix[1:, 1:terms] - np.outer(matrix[1:, 0], means)) * self.ratios
        self._decomposed = centred[: terms - 1] * self.ratios[:, None]
        self._is_svd = False
        self.values, self.vectors = eigen(self._decomposed)
        self.projections = centred[terms - 1 :] @ self.vectors

    def _decompose_triangle(self) -> None:
        terms = self.table.terms
        triangle = self.design.triangle()
        self._adopt_scaling(triangle.scaling, triangle.moments)
        matrix = restated_factor(triangle, self.problem).matrix[: self.table.columns]
        self._decomposed = matrix[1:terms, 1:terms].T * self.ratios
        self._is_svd = True
        left, singular, self.vectors = graded_svd(self._decomposed, axis=1)
        self.values = singular**2
        self.projections = matrix[terms:, 1:terms] @ left * singular

    def sharpen(self) -> bool:
        if self._is_svd or not self.design.reads_every_cell:
            return False
        self._decompose_triangle()
        return True

    def _basis_errors(self, penalties: np.ndarray) -> np.ndarray:
        """For each penalty, the relative error that the basis leaves in leverages and fits.

        The eigenvalues' spread bounds it. That is far too high for columns in different units, so
        the rounding of the summary, which units do not affect, and of its basis are then measured.
        """
        gains = 1 / (self.values + penalties[:, None])
        power = 0.5 if self._is_svd else 1.0
        bounds = UNIT_ROUNDOFF * (1 + (self.values.max() * gains.max(axis=1)) ** power)
        if bounds.max() <= _ROUGH_ENOUGH:
            return np.asarray(bounds)
        if self._is_svd:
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

    def _doubts(self, penalties: np.ndarray, sums: LeftOutSums) -> np.ndarray:
        """Each ridge's relative rounding error. It grows with a close fit, and with h / (1 - h)."""
        terms = self.table.terms
        moments = self.problem.moments
        uncentred = moments.offsets[terms:] - self.target_offsets
        totals = moments.squares[terms:] + moments.weight * uncentred**2
        closeness = np.sqrt(np.where(totals > 0, totals / sums.squares, 0).max(axis=1).clip(1))
        odds = sums.odds**0.25
        of_basis = self._basis_errors(penalties) * (MARGIN + odds)
        return np.asarray((of_basis + MARGIN * UNIT_ROUNDOFF * odds) * closeness)

    def _slopes(self, penalty: float) -> np.ndarray:
        return np.asarray(self.projections / (self.values + penalty) @ self.vectors.T)

    def _rotation(self) -> np.ndarray:
        """The matrix from a row's scaled terms to its components. The first is the intercept."""
        rotation = np.eye(self.table.terms)
        rotation[1:, 1:] = self.vectors.T * self.ratios
        rotation[1:, 0] = -rotation[1:, 1:] @ self.offsets
        return rotation

    def _fits(self, penalties: np.ndarray, keep: bool) -> RidgeFits:
        gains = 1 / (np.append(1.0, self.values) + penalties[:, None])
        loadings = gains[:, None] * np.column_stack([self.target_offsets, self.projections])
        gains[:, 0] = self.intercept / self.problem.moments.weight
        loadings[:, :, 0] = self.target_offsets
        loadings = loadings.reshape(-1, self.table.terms)
        errors = np.empty((len(loadings) * keep, self.table.rows))
        return RidgeFits(in_whole_tiles(gains), in_whole_tiles(loadings), errors)

    def _left_out(self, penalties: np.ndarray, keep: bool) -> LeftOut:
        shape = len(penalties), len(self.target_scales)
        empty = LeftOutSums(squares=shape, odds=len(penalties))
        fits = self._fits(penalties, keep)
        sums = sum_left_out_errors(self.design, empty, self.problem.scaling, self._rotation(), fits)
        return LeftOut(sums.squares, fits.errors.reshape(*shape, -1), self._doubts(penalties, sums))
