"""A problem reduced to a triangle on a basis of its columns, by Cholesky, QR or SVD."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fastols._kernels import rank, triangles
from fastols._kernels.cholesky import cholesky
from fastols._summaries.summary import Summary

# Past this bound on ‖C⁻¹‖, Cholesky's standard errors lose their eighth digit.
CHOLESKY_LIMIT = 1e-9 / triangles.UNIT_ROUNDOFF


@dataclass(slots=True)
class Factored:
    """A solved triangle. Its columns are the table's in `order`: basis, targets, dependent terms.

    `_kernels.triangles.solve` describes the fields from `inverse` on.
    """

    solver: str
    triangle: np.ndarray
    order: np.ndarray
    units: np.ndarray
    terms: int
    targets: int
    inverse: np.ndarray
    coef: np.ndarray
    norms: np.ndarray
    bound: float
    full_rank: bool
    coef_error: float
    rss_error: float

    @property
    def dependents(self) -> int:
        return len(self.order) - self.terms - self.targets

    @property
    def only_constants_depend(self) -> bool:
        return not self.norms[triangles.SIZE, self.terms + self.targets :].any()

    def cut_noise(self) -> bool:
        """Tidy the dependent terms' coefficients. Returns whether they really do depend."""
        return bool(
            rank.cut_noise(self.triangle, self.inverse, self.norms, self.coef, self.targets)
        )


@cache
def _in_order(columns: int) -> np.ndarray:
    return np.arange(columns)


def _solved(
    solver: str, summary: Summary, triangle: np.ndarray, order: np.ndarray | None, terms: int
) -> Factored:
    targets, units = summary.columns - summary.terms, summary.units
    if order is None:
        order = _in_order(summary.columns)
    else:
        units = units.take(order, axis=1)
    results = triangles.solve(triangle, units, terms, targets, len(order), solver != "cholesky")
    return Factored(solver, triangle, order, units, terms, targets, *results)


def by_cholesky(summary: Summary) -> Factored | None:
    """Factor cross-products, or return None if they are too ill-conditioned to trust.

    Cross-products cannot tell a dependent term from a nearly dependent one. Such terms are set
    aside, for a pass over the rows to confirm.
    """
    terms, order = summary.terms, None
    triangle, skipped = cholesky(summary.matrix, terms, summary.columns)
    if skipped:
        order, terms = rank.basis_order(triangle.diagonal()[:terms] > 0, summary.columns)
        triangle, _ = cholesky(summary.reordered(order, terms), terms, summary.columns)
    factored = _solved("cholesky", summary, triangle, order, terms)
    return factored if factored.full_rank and factored.bound <= CHOLESKY_LIMIT else None


def by_rank_rule(summary: Summary, solver: str, rows: int) -> Factored:
    """Pick a basis from a factor of `rows` rows. "svd" takes the rank from singular values."""
    work, known = rank.noise_scaled(summary.matrix, summary.units, summary.terms, rows), -1
    if solver == "svd":
        singular = np.linalg.svd(work[: summary.terms, :rows], compute_uv=False)
        known = int((singular > rank.NOISE_MARGIN).sum())
    order, terms = rank.basis_order(
        rank.pick_basis(work, summary.terms, rows, known), summary.columns
    )
    return _solved(
        solver, summary, rank.rearrange(summary.matrix, rows, order, terms), order, terms
    )


def by_triangle(summary: Summary, solver: str) -> Factored:
    """Solve a Householder triangle, by way of the rank rule unless it clearly has full rank."""
    if solver != "svd":
        factored = _solved(solver, summary, summary.matrix.copy(), None, summary.terms)
        if factored.full_rank:
            return factored
    return by_rank_rule(summary, solver, summary.terms)
