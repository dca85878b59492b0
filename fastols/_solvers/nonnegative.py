"""Least squares with no negative coefficient: on a factor of the rows, or by descent."""

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels.householder import SQUARES
from fastols._solvers import wide
from fastols._solvers.active_set import is_inexact, refine_nonnegative, solve_on_factor
from fastols._solvers.auto import pose
from fastols._solvers.model import Model, require_weight
from fastols._solvers.projected import descend_nonnegative
from fastols._solvers.solution import Solution, from_slopes
from fastols._solvers.sparse import PROMISED, WIDEST_FACTOR
from fastols._summaries.passes import is_sparse, summarise
from fastols._summaries.summary import Summary

_QUICK_FACTOR = 256  # terms; up to here a factor and its solution take some milliseconds


def _solve_factor(summary: Summary, rows: int, shifted: bool, penalties: np.ndarray) -> Solution:
    """Row 0 of the factor holds the means, and the others the centred problem."""
    matrix, m, q = summary.matrix, summary.terms, summary.columns
    slopes, rss = np.zeros((q - m, m)), matrix[m:q, SQUARES].copy()
    features = np.ascontiguousarray(matrix[1:m, 1:rows].T)
    for t in range(q - m if features.size else 0):
        target = matrix[m + t, 1:rows]
        slopes[t, 1:] = solve_on_factor(features, target)
        rss[t] += ((target - features @ slopes[t, 1:]) ** 2).sum()
    slopes[:, 0] = (matrix[m:q, 0] - slopes[:, 1:] @ matrix[1:m, 0]) / matrix[0, 0]
    rank = int(slopes[:, 1:].any(axis=0).sum()) + shifted
    return from_slopes(
        "nnls", summary, slopes, (rss - slopes**2 @ penalties).clip(0), rank, shifted
    )


def solve_nonnegative_triangle(
    summary: Summary, model: Model, table: Table | None = None
) -> Solution:
    """Fit from a triangle, refining on its rows if they are at hand and it needs that."""
    posed, m = pose(summary, model), summary.terms
    penalties = np.zeros(m) if posed.penalties is None else posed.penalties
    solution = _solve_factor(posed.summary, m, posed.shifted, penalties)
    triangle = posed.summary.matrix[1:m, 1:m].T
    if table and is_inexact(triangle):
        return refine_nonnegative(table, model, triangle, solution)
    return solution


def _solve_wide(table: Table, model: Model) -> Solution:
    summary = wide.factor(table)
    require_weight(summary)
    rows = summary.nobs
    if not model.intercept:
        summary, rows = wide.through_origin(summary, rows)
    return _solve_factor(summary, rows, model.intercept, np.zeros(table.terms))


def solve_nonnegative(table: Table, model: Model) -> Solution:
    """The intercept stays free. `rank` counts the terms that are not 0."""
    is_wide = table.terms > table.rows
    if table.terms > _QUICK_FACTOR and (is_sparse(table) or (is_wide and model.ridge)):
        solution = descend_nonnegative(table, model)
        if solution.error <= PROMISED or table.terms > WIDEST_FACTOR:
            return solution
    if is_wide and not model.ridge:
        return _solve_wide(table, model)
    return solve_nonnegative_triangle(summarise(table, triangular=True), model, table)
