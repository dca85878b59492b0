"""The policy: the cheapest route that keeps the promised accuracy."""

from dataclasses import dataclass

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels.blocks import ROUNDOFF
from fastols._kernels.summaries import CENTRED
from fastols._solvers import wide
from fastols._solvers.factored import (
    CHOLESKY_LIMIT,
    Factored,
    by_cholesky,
    by_rank_rule,
    by_triangle,
)
from fastols._solvers.model import Model, require_weight
from fastols._solvers.refine import refine
from fastols._solvers.solution import Solution, anchor_intercept, from_factored
from fastols._solvers.sparse import solve_sparse
from fastols._summaries.passes import is_sparse, summarise
from fastols._summaries.summary import Summary

# One pass is enough below these estimates, which random trials found at most 10 times too low.
COEF_TOLERANCE, RSS_TOLERANCE = 5e-14, 1e-10
SMALL = 2**12  # values; up to here the last digit costs under 10 µs, so it is always had


@dataclass(slots=True)
class Posed:
    """A summary with the model's intercept and ridge worked into it."""

    summary: Summary
    shifted: bool
    anchor: int = 0
    penalties: np.ndarray | None = None


def _trust_rare_values(summary: Summary, table: Table) -> None:
    """A few rows that really differ make a column vary, however little they add to its spread."""
    m, moments = summary.terms, summary.moments
    doubtful = summary.constants & (moments[CENTRED, :m] > 0)
    if doubtful.any():
        lowest, highest = (bound[:m] for bound in table.survey())
        roundoff = summary.units[ROUNDOFF, :m]
        varies = doubtful & (highest - lowest > 4 * roundoff * np.maximum(highest, -lowest))
        spread = np.sqrt(moments[CENTRED, :m] / moments[CENTRED, 0])
        roundoff[varies] = spread[varies] / np.abs(summary.means[:m][varies]) / 16


def _find_anchor(summary: Summary, model: Model) -> int:
    """The one constant column that can serve as the intercept, or 0."""
    if model.intercept or model.ridge or not model.anchors:
        return 0
    return summary.lone_constant


def pose(summary: Summary, model: Model) -> Posed:
    require_weight(summary)
    anchor = _find_anchor(summary, model)
    posed = Posed(summary, bool(model.intercept or anchor), anchor)
    if not posed.shifted:
        posed.summary = summary.through_origin()
    if model.ridge:
        posed.summary, posed.penalties = posed.summary.penalised(model.ridge)
        posed.summary.units[ROUNDOFF, : summary.terms] = 0  # a ridge makes the answer unique
    return posed


def _take_out_penalty(factored: Factored, penalties: np.ndarray) -> None:
    """Turn the triangle's penalised sum of squares into the rss."""
    f = factored
    total = f.triangle[f.terms : f.terms + f.targets, -1]
    rest = total - (f.coef[: f.targets] ** 2 * penalties[f.order[: f.terms]]).sum(axis=1)
    if (rest < total / 16).any():
        f.rss_error = np.inf
    total[:] = rest.clip(0)


def _polish(factored: Factored, table: Table | None, posed: Posed) -> bool:
    """Refine where that is needed or nearly free. Returns False if Cholesky was the wrong route."""
    f = factored
    if posed.penalties is not None:
        _take_out_penalty(f, posed.penalties)
    if table is None:
        return True
    small = table.rows * table.columns <= SMALL
    unconfirmed = f.solver == "cholesky" and f.dependents > 0 and not f.only_constants_depend
    # Each dependent term costs as much to refine as 8 columns cost to triangulate.
    few = small or f.dependents <= max(2, f.terms // 8) or is_sparse(table)
    if unconfirmed and not few:
        return False
    inexact = f.coef_error > COEF_TOLERANCE or f.rss_error > RSS_TOLERANCE
    if small or unconfirmed or inexact or is_sparse(table):  # sparse sums are long running ones
        refine(f, table, posed.shifted, posed.penalties, 1e-19 if small else 1e-15, few)
    return not unconfirmed or f.cut_noise()


def _conclude(factored: Factored, posed: Posed) -> Solution:
    solution = from_factored(factored, posed.summary, posed.shifted)
    if posed.anchor:
        anchor_intercept(solution, posed.anchor, posed.summary.means[posed.anchor])
    if posed.penalties is not None:
        solution.inverse, solution.dependent = None, ()
    return solution


def _solve_wide(table: Table, model: Model) -> Solution:
    """More columns than rows: work on the n x n side, or failing that on the n x p factor."""
    summary = wide.factor(table)
    require_weight(summary)
    _trust_rare_values(summary, table)
    anchor, rows = _find_anchor(summary, model), summary.nobs
    posed = Posed(summary, bool(model.intercept or anchor), anchor)
    if not posed.shifted:
        posed.summary, rows = wide.through_origin(summary, rows)
    solution = wide.by_rows(posed.summary, rows, posed.shifted, model.ridge, model.solver)
    if solution is None:
        if model.solver == "cholesky":
            raise _too_ill_conditioned()
        factored = by_rank_rule(posed.summary, "svd" if model.solver == "svd" else "qr", rows)
        _polish(factored, table, posed)
        return _conclude(factored, posed)
    if posed.anchor:
        anchor_intercept(solution, posed.anchor, summary.means[posed.anchor])
    return solution


def _too_ill_conditioned() -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        'X is too ill-conditioned for solver="cholesky", or its columns are dependent. '
        'Use solver="qr", or "auto"'
    )


def solve_table(table: Table, model: Model) -> Solution:
    """Fit rows in memory: cross-products first, then refinement or QR as the estimates demand."""
    table.require_rows()
    model.require_terms(table.terms)
    if solution := solve_sparse(table, model):
        return solution
    if table.terms > table.rows and table.terms > wide.NARROWEST:
        return _solve_wide(table, model)
    units = None
    if model.solver in ("auto", "cholesky"):
        summary = summarise(table, triangular=False)
        posed, units = pose(summary, model), summary.units
        factored = by_cholesky(posed.summary)
        if factored and (model.solver == "auto" or factored.only_constants_depend):  # noqa: SIM102
            if _polish(factored, table, posed):
                return _conclude(factored, posed)
        if model.solver == "cholesky":
            raise _too_ill_conditioned()
    summary = summarise(table, triangular=True, units=units)
    require_weight(summary)
    _trust_rare_values(summary, table)
    return solve_triangle(summary, model, table)


def solve_triangle(summary: Summary, model: Model, table: Table | None = None) -> Solution:
    """Fit from a triangle, refining on its rows if they are still at hand."""
    model.require_terms(summary.terms)
    posed = pose(summary, model)
    factored = by_triangle(posed.summary, "svd" if model.solver == "svd" else "qr")
    if model.solver == "cholesky":  # a stream, whose batches were factored as each one needed
        if factored.bound > CHOLESKY_LIMIT or not factored.only_constants_depend:
            raise _too_ill_conditioned()
        factored.solver = "cholesky"
    _polish(factored, table, posed)
    return _conclude(factored, posed)
