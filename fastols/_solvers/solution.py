"""The numbers that a fit keeps, and how they come out of a factored problem."""

from dataclasses import dataclass

import numpy as np

from fastols._kernels import rank
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.refinement import original_units
from fastols._solvers.factored import Factored
from fastols._summaries.summary import Summary


@dataclass(slots=True)
class Solution:
    """Term 0 is the intercept, whether fitted or not. Only `params` is in the data's own units.

    The rest is in the units of a block (`_kernels.blocks`), where nothing overflows or cancels.
    """

    solver: str
    params: np.ndarray  # (targets, terms): the intercept, then the coefficients
    slopes: np.ndarray  # (targets, terms): the level, then the slopes
    rss: np.ndarray  # (targets,)
    units: np.ndarray
    moments: np.ndarray  # as `_kernels.summaries.moments` gives them
    nobs: int
    dropped: int
    log_weights: float
    rank: int
    shifted: bool  # whether term 0 was fitted, as the intercept or for the `anchor`
    basis: np.ndarray | None = None  # the terms that `inverse` has rows for
    inverse: np.ndarray | None = None  # R⁻¹, where standard errors exist
    effects: np.ndarray | None = None  # (targets, basis): Q'y
    null: np.ndarray | None = None  # (dependents, terms): each gives 0 on every fitted row
    dependent: tuple[int, ...] = ()  # the terms that take part in a dependence
    confounded: bool = False  # whether the intercept does
    anchor: int = 0  # the constant term that stands in for an intercept
    error: float = 0.0  # an estimate, relative to the largest scaled coefficient
    losses: tuple[float, ...] = ()

    @property
    def is_direct(self) -> bool:
        """Whether this is the unconstrained minimum from a factorisation, which inference needs."""
        return self.solver in ("cholesky", "qr", "svd")

    @property
    def target_scales(self) -> np.ndarray:
        targets, terms = self.params.shape
        return self.units[SCALE, terms : terms + targets]


def from_slopes(
    solver: str, summary: Summary, slopes: np.ndarray, rss: np.ndarray, rank: int, shifted: bool
) -> Solution:
    """A solution that has no factor, from a level and slopes in the summary's units."""
    coef, empty = np.vstack([slopes, np.zeros_like(slopes)]), np.zeros((summary.columns, 1))
    params, _ = original_units(coef, summary.units, empty, len(slopes))
    counts = summary.nobs, summary.dropped, summary.log_weights
    return Solution(
        solver, params, slopes, rss, summary.units, summary.moments, *counts, rank, shifted
    )


def from_factored(factored: Factored, summary: Summary, shifted: bool) -> Solution:
    """The minimum-norm solution, in the table's order of columns."""
    f = factored
    params, rss = original_units(f.coef, f.units, f.triangle, f.targets)
    solution = Solution(
        f.solver, params, f.coef[: f.targets], rss, summary.units, summary.moments,
        summary.nobs, summary.dropped, summary.log_weights, f.terms - (not shifted), shifted,
        f.order[: f.terms], f.inverse[: f.terms, : f.terms],
        f.triangle[f.terms : f.terms + f.targets, : f.terms].copy(), error=f.coef_error,
    )  # fmt: skip
    if f.dependents:
        _share_with_dependents(solution, f)
    return solution


def _share_with_dependents(solution: Solution, f: Factored) -> None:
    f.cut_noise()
    shared = rank.share_out(f.coef, solution.params, f.units, f.norms, f.order)
    solution.slopes, solution.params, involved = shared
    solution.dependent = tuple(int(j) for j in np.flatnonzero(involved) if j)
    solution.confounded = bool(involved[0])
    if solution.nobs > solution.rank:
        solution.null = np.zeros((f.dependents, len(involved)))
        solution.null[:, f.order[: f.terms]] = f.coef[f.targets : len(f.coef) // 2]
        solution.null[range(f.dependents), f.order[f.terms + f.targets :]] = -1


def anchor_intercept(solution: Solution, anchor: int, value: float) -> None:
    """Hand the intercept to a constant term, whose `value` is in the units of a block."""
    scales, slope = solution.units[SCALE], solution.params[:, 0] * solution.target_scales / value
    solution.slopes[:, anchor] = slope
    solution.slopes[:, 0] -= slope * (value - solution.units[SHIFT, anchor])
    solution.params[:, anchor] = solution.params[:, 0] / (value / scales[anchor])
    solution.params[:, 0], solution.anchor = 0.0, anchor
    solution.dependent = tuple(j for j in solution.dependent if j != anchor)
