"""What a fit in memory keeps, so that more rows can be added to it later at full accuracy.

Most fits never get more rows, so the work of making a triangle is left until one does.
"""

from dataclasses import dataclass

import numpy as np

from fastols._core.checks import WIDEST_FACTOR
from fastols._core.design import Design
from fastols._core.linalg.cholesky import SMALLEST_PIVOT, cholesky
from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in_factor
from fastols._core.solving.batch_triangles import padded_cholesky
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.solving.solution import Solution
from fastols._core.solving.solve import PROMISED_ERROR, Solved
from fastols._core.summaries.gram import Gram
from fastols._core.summaries.triangle import Triangle
from fastols._solvers.accumulated import triangle_of
from fastols._solvers.copies import Copy, compact_copy

MOST_FEATURES = WIDEST_FACTOR - 1


@dataclass(frozen=True)
class SolvedGram:
    """Cross-products, and a refined solution that says what their rounding has hidden."""

    gram: Gram
    solution: Solution
    ridges: list[float]  # one for all targets, or for each

    def _feature_rows(self) -> RFactor:
        factor = cholesky(self.gram.products, SMALLEST_PIVOT)
        if not (factor.skipped and any(self.ridges)):
            return factor
        # Under a ridge, a term that is skipped is not known to depend, and its row still counts.
        return padded_cholesky(self.gram.products)

    def _downhill(self, slopes: np.ndarray) -> np.ndarray:
        """A'W r for the Gram matrix's columns A, from the conditions that the solution meets."""
        terms = slopes.shape[1]
        moments = self.gram.moments
        scales = self.gram.scaling.scales
        penalties = np.array(self.ridges)[:, None] * scales[0] * scales[:terms]
        downhill = penalties * (scales[:terms] * slopes)
        downhill[:, 0] = 0
        if not self.solution.has_intercept:
            means = moments.offsets[terms:] - slopes[:, 0] - slopes @ moments.offsets[:terms]
            downhill -= np.outer(moments.weight * means, self.gram.scaling.shifts[:terms])
            downhill[:, 0] = moments.weight * means
        return np.asarray(downhill)

    def triangle(self) -> Triangle:
        from scipy.linalg import solve_triangular

        solution = self.solution
        targets, terms = solution.slopes.shape
        columns = terms + targets
        scaling = self.gram.scaling
        ratios = solution.scaling.scales[:columns] / scaling.scales[:columns]
        moved = scaling.shifts[:columns] - solution.scaling.shifts[:columns] / ratios
        slopes = solution.slopes * ratios[:terms]
        slopes[:, 0] += slopes @ moved[:terms] - moved[terms:]
        rows = self._feature_rows()
        lower = rows.matrix[:terms, :terms]
        live = np.flatnonzero(lower.diagonal())
        misfit = np.zeros_like(slopes)
        downhill = self._downhill(slopes)[:, live]
        misfit[:, live] = solve_triangular(lower[np.ix_(live, live)], downhill.T, lower=True).T
        null = solution.null.copy()
        null[:, 0] += null @ moved[:terms]
        if len(null):
            lower[np.setdiff1d(range(terms), solution.basis)] += null @ lower
        rows.matrix[terms:columns, :terms] = slopes @ lower + misfit
        rows.unexplained[terms:] = (solution.rss - (misfit**2).sum(axis=1)).clip(0)
        factor = rows
        if len(null):
            factor = empty_factor(terms, columns)
            fold_in_factor(factor, rows)
        return Triangle(scaling=scaling, moments=self.gram.moments, factor=factor)


Kept = Triangle | SolvedGram | Copy


def keep_for_later(design: Design, solved: Solved, ridges: list[float]) -> Kept | None:
    """The smaller of a p x p summary and the rows themselves; None if X is too wide."""
    solution, gram, triangle = solved
    table = design.table
    if triangle is not None:
        return triangle
    if gram is None or design.stored_values <= table.terms * table.columns:
        return compact_copy(table) if table.terms <= WIDEST_FACTOR else None
    # Later rows move the answer, and the Gram matrix's rounding spoils this share of that move.
    is_lossy = UNIT_ROUNDOFF * solution.bound > PROMISED_ERROR
    if (is_lossy or not solution.has_intercept) and design.reads_every_cell:
        return design.triangle_from(gram)
    return SolvedGram(gram, solution, ridges)


def triangle_from(kept: Kept) -> Triangle:
    if isinstance(kept, Triangle):
        return kept
    return kept.triangle() if isinstance(kept, SolvedGram) else triangle_of(kept.table())
