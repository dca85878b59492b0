"""A summary of rows, and the ways to restate one without the rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT
from fastols._kernels.cholesky import cholesky
from fastols._kernels.householder import SQUARES, TALLY, new_summary
from fastols._kernels.merging import add_penalty, new_workspace, untie_intercept
from fastols._kernels.rank import rearrange
from fastols._kernels.summaries import CENTRED, DROPPED, KEPT, LOG_WEIGHTS, OFFSET


def scales_for_ridge(scales: np.ndarray, terms: int, ridge: float) -> np.ndarray:
    """Scale a column that the ridge dwarfs down, until its penalty cannot overflow."""
    exponent = np.floor(80 - (np.log2(ridge) + np.log2(scales[0])) / 4).clip(-500, 500)
    return np.concatenate([scales[:1], scales[1:terms].clip(max=4.0**exponent), scales[terms:]])


@dataclass(slots=True)
class Summary:
    """Cross-products or a triangle, laid out as `_kernels.summaries` says.

    `moments` always describes the columns about their means, whatever is done to the matrix.
    """

    matrix: np.ndarray
    units: np.ndarray
    terms: int
    columns: int
    triangular: bool
    moments: np.ndarray

    @property
    def nobs(self) -> int:
        return int(self.matrix.item(KEPT, TALLY))

    @property
    def dropped(self) -> int:
        return int(self.matrix.item(DROPPED, TALLY))

    @property
    def log_weights(self) -> float:
        """The sum of the weights' logarithms, in the summary's units."""
        return float(self.matrix.item(LOG_WEIGHTS, TALLY))

    @property
    def means(self) -> np.ndarray:
        return self.units[SHIFT, : self.columns] + self.moments[OFFSET]

    @property
    def constants(self) -> np.ndarray:
        """Flags the terms that are not 0, and whose spread is within their type's rounding."""
        m, squares = self.terms, self.moments[CENTRED]
        spreads, means = np.sqrt(squares[:m] / squares[0]), np.abs(self.means[:m])
        return np.asarray((spreads <= 2 * self.units[ROUNDOFF, :m] * means) & (means > 0))

    @property
    def lone_constant(self) -> int:
        """The one constant term, which can serve as an intercept; 0 if there are none or more."""
        (found,) = np.nonzero(self.constants)
        return int(found[0]) if len(found) == 1 else 0

    def copy(self) -> Self:
        return replace(
            self, matrix=self.matrix.copy(), units=self.units.copy(), moments=self.moments.copy()
        )

    def as_triangle(self) -> Self:
        if self.triangular:
            return self
        triangle, _ = cholesky(self.matrix, self.terms, self.columns)
        return replace(self, matrix=triangle, triangular=True)

    def through_origin(self) -> Self:
        """Undo the shifts, and cut the intercept's ties to the rest so that it solves to 0."""
        out, m, q = self.copy(), self.terms, self.columns
        matrix, shifts, means = out.matrix, self.units[SHIFT, 1:q], self.means[1:]
        if self.triangular:
            untie_intercept(matrix, self.units, m, q, new_workspace(m, q))
        else:
            sums, weight = matrix[1:q, 0].copy(), matrix[0, 0]
            matrix[1:q, 1:m] += np.outer(sums, shifts[: m - 1])
            matrix[1:q, 1:m] += np.outer(weight * shifts, means[: m - 1])
            matrix[m:q, SQUARES] += (shifts * (sums + weight * means))[m - 1 :]
            matrix[1:, 0] = 0
        out.moments[OFFSET, 1:], out.units[SHIFT] = means, 0
        return out

    def rescaled(self, scales: np.ndarray) -> Self:
        """The same summary under other scales, which are powers of 4."""
        out, m, q = self.copy(), self.terms, self.columns
        ratios = scales / self.units[SCALE, :q]
        if (ratios == 1).all():
            return out
        root, ratios[0] = np.sqrt(scales[0]) / np.sqrt(self.units[SCALE, 0]), 1
        factors = ratios * root
        out.matrix[:q, :m] *= factors[:, None]
        if not self.triangular:
            out.matrix[:q, :m] *= factors[:m]
        for squares in (out.matrix[:q, SQUARES], out.moments[CENTRED]):
            squares *= factors
            squares *= factors
        out.matrix[LOG_WEIGHTS, TALLY] += self.nobs * (
            np.log(scales[0]) - np.log(self.units[SCALE, 0])
        )
        out.moments[OFFSET] *= ratios
        out.units[SHIFT, :q] *= ratios
        out.units[SCALE, :q] = scales
        return out

    def penalised(self, ridge: float) -> tuple[Self, np.ndarray]:
        """Add a ridge in the original units. Also returns each term's penalty in the summary's."""
        m, scales = (
            self.terms,
            scales_for_ridge(self.units[SCALE, : self.columns], self.terms, ridge),
        )
        root = np.sqrt(ridge) * np.sqrt(scales[0])
        out, roots = self.rescaled(scales), root * scales[:m]
        roots[0] = 0
        if self.triangular:
            add_penalty(out.matrix, roots, new_workspace(m, self.columns))
        else:
            out.matrix[range(m), range(m)] += roots**2
        return out, roots**2

    def reordered(self, order: np.ndarray, terms: int) -> np.ndarray:
        """The matrix with its columns in `order`, where only the first `terms` stay terms."""
        m, q = self.terms, self.columns
        if self.triangular:
            return np.asarray(rearrange(self.matrix, m, order, terms))
        out: np.ndarray = new_summary(terms, q)
        basis = order[:terms]
        out[:q, :terms] = self.matrix[
            np.maximum.outer(order, basis), np.minimum.outer(order, basis)
        ]
        squares = np.concatenate([self.matrix.diagonal()[:m], self.matrix[m:q, SQUARES]])
        out[terms:q, SQUARES], out[:, TALLY] = squares[order[terms:]], self.matrix[:, TALLY]
        return out
