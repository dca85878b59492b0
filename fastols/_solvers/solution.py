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
    dependent: tuple[int, ...] = ()  # the terms that take part in a dependence
    confounded: bool = False  # whether the intercept does
    anchor: int = 0  # the constant term that stands in for an intercept
    error: float = 0.0  # an estimate, relative to the largest scaled coefficient
    losses: tuple[float, ...] = ()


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
        f.order[: f.terms], f.inverse[: f.terms, : f.terms], error=f.coef_error,
    )  # fmt: skip
    if f.dependents:
        _share_with_dependents(solution, f, summary.terms)
    return solution


def _share_with_dependents(solution: Solution, f: Factored, terms: int) -> None:
    f.cut_noise()
    links, scales, shifts = f.coef[f.targets : len(f.coef) // 2], f.units[SCALE], f.units[SHIFT]
    spread = rank.minimum_norm(f.coef, f.targets, f.units)
    moved = spread.copy()
    moved[:, : f.terms] -= solution.slopes
    target_scales = scales[f.terms : f.terms + f.targets]
    intercepts = (
        solution.params[:, 0] + (moved[:, 0] - (moved * shifts).sum(axis=1)) / target_scales
    )
    places = np.argsort(f.order)[:terms]
    solution.slopes = spread.take(places, axis=1)
    solution.params = solution.slopes * scales[places] / target_scales[:, None]
    solution.params[:, 0] = intercepts

    linked = links[:, 1:] != 0
    involved = [*f.order[1 : f.terms][linked.any(axis=0)], *f.order[f.terms + f.targets :]]
    solution.dependent = tuple(sorted(map(int, involved)))
    # A dependence involves the intercept unless its own constant term cancels to noise.
    parts = np.column_stack(
        [links[:, 0], shifts[f.terms + f.targets :], -links * shifts[: f.terms]]
    )
    spreads = f.norms[0, f.terms + f.targets :] / f.triangle[0, 0]
    noise = 1e-6 * spreads + 1e-12 * np.abs(parts).sum(axis=1)
    solution.confounded = bool(((np.abs(parts.sum(axis=1)) > noise) & linked.any(axis=1)).any())


def anchor_intercept(solution: Solution, anchor: int, value: float) -> None:
    """Hand the intercept to a constant term, whose `value` is in the units of a block."""
    scales, terms = solution.units[SCALE], solution.params.shape[1]
    slope = solution.params[:, 0] * scales[terms : terms + len(solution.params)] / value
    solution.slopes[:, anchor] = slope
    solution.slopes[:, 0] -= slope * (value - solution.units[SHIFT, anchor])
    solution.params[:, anchor] = solution.params[:, 0] / (value / scales[anchor])
    solution.params[:, 0], solution.anchor = 0.0, anchor
    solution.dependent = tuple(j for j in solution.dependent if j != anchor)
