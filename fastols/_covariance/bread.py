"""The bread (A'WA)⁻¹ of a sandwich, and how much rounding it lets into what is made from it.

A holds the rows' terms and W their weights. With √W A = QR, the *coordinates* Q'√W y are R times
the estimates. Their classical covariance is σ² I, and a robust one is a *meat* of the same size.
Nothing in these coordinates is ill-conditioned. To *whiten* is to map into them.

Everything is in scaled values, and uses only what a saved fit keeps, so that a loaded fit decides
as the original did.
"""

from functools import cached_property

import numpy as np

from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.solving.solution import Solution
from fastols._covariance.matrix_products import product, to_estimates
from fastols._covariance.rounding import MOST_ROUNDING, STREAM_LOSS, Rounding, measure_rounding

_STRIP = 256  # rows of R⁻¹ to a product, which skips the zeros to their left


class Bread:
    """The matrices that inference derives from a solution's R⁻¹, most of them on first use."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._fitted = slice(0 if solution.has_intercept else 1, None)
        self.terms = solution.moments.terms
        self.basis = solution.basis[self._fitted]  # the terms that were solved for
        self.size = len(self.basis)  # the number of coordinates
        self.is_from_cross_products = solution.is_from_cross_products

    @property
    def slope_terms(self) -> np.ndarray:
        return self._solution.basis[1:]

    @property
    def coordinates(self) -> np.ndarray:
        """(targets, coordinates): Q'y, less the intercept's entry if none was fitted."""
        return self._solution.coordinates[:, self._fitted]

    @property
    def constant_value(self) -> float:
        """The value of the constant column that stands in for the intercept."""
        j = self._solution.constant_term
        return float(self._solution.scaling.shifts[j] + self._solution.moments.offsets[j])

    @cached_property
    def rounding(self) -> Rounding:
        return measure_rounding(self._solution)

    @property
    def least_slack(self) -> float:
        """The smallest 1 - h, for a leverage h, that a float64 subtraction gives accurately."""
        condition = self.rounding.condition
        loss = condition * (
            condition if self.is_from_cross_products else min(condition, STREAM_LOSS)
        )
        return min(max(4 * UNIT_ROUNDOFF * loss / MOST_ROUNDING, 1e-3), 0.4)

    @cached_property
    def whitening(self) -> np.ndarray:
        """(coordinates, terms): maps a fitted row's terms to its row of Q."""
        out = np.zeros((self.size, self.terms))
        out[:, self._solution.basis] = self._solution.inverse.T[self._fitted]
        return out

    @cached_property
    def whitening_of_new_rows(self) -> np.ndarray:
        """Like `whitening`, but uses a new row's own value in an intercept's stand-in column."""
        if not (j := self._solution.constant_term):
            return self.whitening
        out = self.whitening.copy()
        out[:, j] = self.from_coordinates[j]
        out[:, 0] -= out[:, j] * self._solution.moments.offsets[j]
        return out

    @cached_property
    def matrix(self) -> np.ndarray:
        """(terms, terms): (A'WA)⁻¹ on the basis, and 0 elsewhere."""
        if self.terms <= _STRIP:
            return np.ascontiguousarray(product(self.whitening.T, self.whitening))
        inverse = self._solution.inverse[self._fitted, self._fitted]
        basis = self.basis
        out = np.zeros((self.terms, self.terms))
        for start in range(0, self.size, _STRIP):
            stop = start + _STRIP
            strip = product(inverse[start:stop, start:], inverse[:stop, start:].T)
            out[basis[start:stop, None], basis[:stop]] = strip
            out[basis[:start, None], basis[start:stop]] = strip[:, :start].T
        return out

    def whitened(self, meat: np.ndarray) -> np.ndarray:
        """`whitening @ meat @ whitening.T` for each target, skipping the triangle's zeros."""
        lower = self.whitening[:, self.basis]
        meat = meat[:, self.basis[:, None], self.basis]
        out = np.empty_like(meat)
        for start in range(0, self.size, 2 * _STRIP):
            stop = start + 2 * _STRIP
            rows = product(lower[start:stop, :stop], meat[:, :stop, :stop].mT)  # meat.mT == meat
            out[:, start:stop, :stop] = product(rows, lower[:stop, :stop].T)
            out[:, :start, start:stop] = out[:, start:stop, :start].mT
        return out

    def as_estimates(self, matrix: np.ndarray) -> np.ndarray:
        """A copy of the matrix, converted by `to_estimates`."""
        out = matrix.copy()
        to_estimates(self._solution, out)
        return out

    def onto_basis(self, matrix: np.ndarray) -> np.ndarray:
        """Restate columns of (level, slopes), from a fit that solved for other dependent terms."""
        null = self._solution.null
        outside = np.setdiff1d(np.arange(self.terms), self._solution.basis)
        if not len(outside):
            return matrix
        return np.asarray(matrix - product(product(null.T, null[:, outside]), matrix[outside]))

    def as_coordinates(self, matrix: np.ndarray) -> np.ndarray:
        """Convert columns of (level, slopes), which are 0 outside the basis, to coordinates."""
        from scipy.linalg import solve_triangular

        inverse = self.whitening[:, self.basis].T
        return np.asarray(solve_triangular(inverse, matrix[self.basis], check_finite=False))

    @cached_property
    def from_coordinates(self) -> np.ndarray:
        """(terms, coordinates): maps the coordinates to the estimates."""
        return self.as_estimates(self.whitening.T)

    @cached_property
    def from_scores(self) -> np.ndarray:
        """(terms, terms): maps a row's score to its *pull*, its contribution to the estimates."""
        return self.as_estimates(self.matrix)

    @cached_property
    def constant_direction(self) -> np.ndarray | None:
        """The unit vector of coordinates along which the model fits a constant, if it can."""
        solution = self._solution
        if solution.has_intercept:
            return np.eye(1, self.size)[0]
        if not solution.is_centred:
            return None
        means = solution.moments.offsets[self.basis]
        direction = np.einsum("j,ji->i", means, solution.inverse[1:, 1:])
        return np.asarray(direction / np.linalg.norm(direction))
