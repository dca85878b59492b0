"""Least squares with no negative coefficient, solved on a factor of the rows."""

import numpy as np
from scipy.optimize import nnls

from fastols._inputs.table import Table
from fastols._kernels.householder import SQUARES
from fastols._solvers import wide
from fastols._solvers.auto import pose
from fastols._solvers.model import Model, require_weight
from fastols._solvers.solution import Solution, from_slopes
from fastols._summaries.passes import summarise
from fastols._summaries.summary import Summary


def _solve_factor(summary: Summary, rows: int, shifted: bool, penalties: np.ndarray) -> Solution:
    """Row 0 of the factor holds the means, and the others the centred problem."""
    matrix, m, q = summary.matrix, summary.terms, summary.columns
    slopes, rss = np.zeros((q - m, m)), matrix[m:q, SQUARES].copy()
    features = np.ascontiguousarray(matrix[1:m, 1:rows].T)
    for t in range(q - m if features.size else 0):
        slopes[t, 1:], distance = nnls(features, matrix[m + t, 1:rows], maxiter=30 * m)
        rss[t] += distance**2
    slopes[:, 0] = (matrix[m:q, 0] - slopes[:, 1:] @ matrix[1:m, 0]) / matrix[0, 0]
    rank = int(slopes[:, 1:].any(axis=0).sum()) + shifted
    return from_slopes(
        "nnls", summary, slopes, (rss - slopes**2 @ penalties).clip(0), rank, shifted
    )


def solve_nonnegative_triangle(summary: Summary, model: Model) -> Solution:
    posed, m = pose(summary, model), summary.terms
    penalties = np.zeros(m) if posed.penalties is None else posed.penalties
    return _solve_factor(posed.summary, m, posed.shifted, penalties)


def solve_nonnegative(table: Table, model: Model) -> Solution:
    """The intercept stays free. `rank` counts the terms that are not 0."""
    if model.ridge or table.terms <= table.rows:
        return solve_nonnegative_triangle(summarise(table, triangular=True), model)
    summary = wide.factor(table)
    require_weight(summary)
    rows = summary.nobs
    if not model.intercept:
        summary, rows = wide.through_origin(summary, rows)
    return _solve_factor(summary, rows, model.intercept, np.zeros(table.terms))
