"""The bread (A'WA)⁻¹ of a sandwich, and how much rounding it lets into what is made from it.

Everything is in block units. The errors are first-order estimates, and use only what a saved fit
keeps, so that a loaded fit decides as the original did.
"""

from functools import cached_property

import numpy as np

from fastols._inference.coordinates import basis_whitener, product
from fastols._kernels.blocks import SHIFT
from fastols._kernels.rounding import STREAM_LOSS, TOLERANCE, measure_columns, measure_inverse
from fastols._kernels.summaries import OFFSET
from fastols._kernels.triangles import UNIT_ROUNDOFF
from fastols._solvers.solution import Solution

_STRIP = 256  # rows of R⁻¹ to a product, which skips the zeros to their left


def row_norms(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))


class Bread:
    """Views of a solution's R⁻¹. `_kernels.rounding` defines the measures taken of it."""

    def __init__(self, solution: Solution) -> None:
        s = self.solution = solution
        assert s.inverse is not None
        assert s.basis is not None
        first = 1 - s.shifted
        self.terms = s.params.shape[1]
        self.basis = s.basis[first:]  # the terms that were solved for
        self.slope_terms = s.basis[1:]
        self.inverse = s.inverse[first:, first:]
        self.sizes, self.residual_rounding = measure_columns(s.moments, np.array(s.slopes))
        self.unit_errors, self.most_inflation, self.condition = measure_inverse(
            self.inverse.copy(), self.basis.copy(), s.units[SHIFT, : self.terms], self.sizes
        )
        if s.anchor:
            self.unit_errors[s.anchor] = self.unit_errors[0] / abs(self.anchor_value)
            self.unit_errors[0] = 0

    @property
    def anchor_value(self) -> float:
        s = self.solution
        return float(s.units[SHIFT, s.anchor] + s.moments[OFFSET, s.anchor])

    def _to_estimates(self, matrix: np.ndarray) -> np.ndarray:
        """From a row for the level and each slope, to one for each estimate."""
        s, out = self.solution, matrix.copy()
        out[0] -= np.einsum("j,jk->k", s.units[SHIFT, 1 : self.terms], matrix[1:])
        if s.anchor:
            out[s.anchor] = out[0] / self.anchor_value
            out[0] = 0
        return out

    @cached_property
    def whitening(self) -> np.ndarray:
        return basis_whitener(self.solution)

    @cached_property
    def matrix(self) -> np.ndarray:
        """(terms, terms): (A'WA)⁻¹ on the basis, and 0 elsewhere."""
        inverse, basis = self.inverse, self.basis
        out = np.zeros((self.terms, self.terms))
        for start in range(0, len(basis), _STRIP):
            stop = start + _STRIP
            strip = product(inverse[start:stop, start:], inverse[:stop, start:].T)
            out[basis[start:stop, None], basis[:stop]] = strip
            if start:
                out[basis[:start, None], basis[start:stop]] = strip[:, :start].T
        return out

    @cached_property
    def from_effects(self) -> np.ndarray:
        """(terms, effects): maps the effects to the estimates."""
        return self._to_estimates(self.whitening.T)

    @cached_property
    def from_scores(self) -> np.ndarray:
        """(terms, terms): maps a row's score to its pull on the estimates."""
        return self._to_estimates(self.matrix)

    @property
    def fit_rounding(self) -> np.ndarray:
        """For each target, a bound on the rounding errors in its effects.

        The margin is for Cholesky, which is left unrefined up to a condition number of about 20.
        """
        leaked = UNIT_ROUNDOFF * self.condition * np.sqrt(self.solution.rss)
        return np.asarray(16 * (self.residual_rounding + leaked))

    @property
    def is_stable(self) -> bool:
        """Whether R is from Householder steps."""
        return self.solution.solver != "cholesky"

    @property
    def least_slack(self) -> float:
        """Below this, 1 - h from a subtraction is in doubt."""
        loss = self.condition**2
        if self.is_stable:
            loss = min(loss, STREAM_LOSS * self.condition)
        return min(max(4 * UNIT_ROUNDOFF * loss / TOLERANCE, 1e-3), 0.4)
