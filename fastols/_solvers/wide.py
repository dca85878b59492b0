"""More columns than rows, where the rows themselves are the smallest summary.

They are kept as a factor: a `Summary` whose matrix has one row of R for each row of data, is not
triangular, and like a triangle has the means in its first row.
"""

import numpy as np

from fastols._errors import require_memory
from fastols._inputs.arrays import from_array
from fastols._inputs.table import Table
from fastols._kernels import triangles
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT, aligned_zeros, plain_units
from fastols._kernels.cholesky import cholesky
from fastols._kernels.factors import centre_rows, measure_columns, solve_gram
from fastols._kernels.householder import absorb_rows, new_large_summary, new_summary
from fastols._kernels.merging import add_penalty, new_workspace
from fastols._kernels.summaries import OFFSET
from fastols._solvers.solution import Solution, from_slopes
from fastols._summaries.passes import one_pass, settle_units
from fastols._summaries.summary import Summary

NARROWEST = 48  # up to here a p x p factor costs less than this route's set-up


def _centred_rows(table: Table, units: np.ndarray, triangular: bool) -> np.ndarray:
    matrix = new_large_summary(table.rows + 1, table.columns)  # one for `through_origin`
    centre_rows(table.array, units, matrix)
    return matrix


def factor(table: Table) -> Summary:
    """The weighted rows, reflected so that the first holds the means."""
    what = f"a fit of {table.rows:,} rows and {table.terms - 1:,} columns"
    require_memory(3 * table.rows * table.columns, what, "fastols.gradient_descent needs no copy.")
    return settle_units(table, _centred_rows, triangular=True)


def through_origin(summary: Summary, rows: int) -> tuple[Summary, int]:
    """Undo the shifts, moving the row of means to the end so that the intercept solves to 0."""
    matrix, q = summary.matrix, summary.columns
    matrix[1:q, rows] = matrix[1:q, 0] + matrix[0, 0] * summary.units[SHIFT, 1:q]
    matrix[1:, 0] = 0
    summary.moments[OFFSET], summary.units[SHIFT] = summary.means, 0
    return summary, rows + 1


def by_rows(
    summary: Summary, rows: int, shifted: bool, ridge: float, solver: str
) -> Solution | None:
    """The minimum-norm or ridge answer A'(A A' + ridge I)⁻¹ y for the centred rows A.

    Without a ridge, returns None unless the rows are clearly independent.
    """
    matrix, m, q, scales = summary.matrix, summary.terms, summary.columns, summary.units[SCALE]
    norms = aligned_zeros(3, m)
    measure_columns(matrix, summary.units, rows, norms)
    varying = np.isfinite(norms[triangles.NOISE])
    if not ridge and (rows < 2 or (scales[1:m] != scales[1]).any()):
        return None
    if not ridge and not varying.any():
        return None
    common = (
        scales[1:m].min()
        if not ridge
        else min(scales[1:m].min(), 2.0**160 / np.sqrt(ridge * scales[0]))
    )
    common = 2.0 ** np.floor(np.log2(common))
    ratios = np.where(varying | bool(ridge), common / scales[:m], 0.0)[1:]
    A = matrix[1:m, 1:rows] if (ratios == 1).all() else matrix[1:m, 1:rows] * ratios[:, None]
    penalty = ridge * scales[0] * common * common
    noise = 0.0 if ridge else float(norms[triangles.NOISE][varying].max())
    found = _row_factor(A, penalty, noise, solver)
    if found is None:
        return None
    triangle, name = found
    targets, duals = matrix[m:q, 1:rows], np.zeros((q - m, rows))
    slopes, residuals = np.zeros((q - m, m)), np.zeros((q - m, rows))
    for _ in range(3):  # two steps of refinement undo the squared condition number
        residuals[:, 1:] = (
            targets - np.einsum("tj,ji->ti", slopes[:, 1:], A) - penalty * duals[:, 1:]
        )
        solve_gram(triangle, rows, residuals)
        duals += residuals
        slopes[:, 1:] += np.einsum("ti,ji->tj", residuals[:, 1:], A)
    slopes[:, 1:] *= ratios
    slopes[:, 0] = (matrix[m:q, 0] - np.einsum("tj,j->t", slopes[:, 1:], matrix[1:m, 0])) / matrix[
        0, 0
    ]
    rss = ((penalty * duals) ** 2).sum(axis=1)
    solution = from_slopes(
        name, summary, slopes, rss, (m if ridge else rows) - (not shifted), shifted
    )
    if not ridge:
        solution.dependent, solution.confounded = tuple(range(1, m)), shifted
    return solution


def _row_factor(
    A: np.ndarray, penalty: float, noise: float, solver: str
) -> tuple[np.ndarray, str] | None:
    """The triangle of A'A + penalty I, after an unused term 0, and the solver that made it."""
    table, size = Table(from_array(A, "X"), None), A.shape[1] + 1
    units, diagonal = plain_units(table.array), np.arange(1, size)
    units[ROUNDOFF] = 0

    def is_trusted(triangle: np.ndarray) -> bool:
        if solver == "svd":
            singular = np.linalg.svd(triangle[1:size, 1:size], compute_uv=False)
            return bool(singular[-1] > max(4 * noise, 3e-4 * singular[0]))
        inverse, _, _, bound, *_ = triangles.solve(triangle, units, size, 0, size, False)
        return bool(
            bound < 1e7 and 4 * noise * np.sqrt(np.einsum("ij,ij", inverse[1:], inverse[1:])) < 1
        )

    if solver in ("auto", "cholesky"):
        gram = one_pass(table, units, triangular=False)
        gram[1:, 0] = 0
        gram[diagonal, diagonal] += penalty
        triangle, skipped = cholesky(gram, size, size)
        if not skipped and is_trusted(triangle):
            return triangle, "cholesky"
        if not penalty:
            return None
    triangle, block = new_summary(size, size), np.zeros((size, len(A)))
    block[1:], triangle[0, 0] = A.T, 1.0
    absorb_rows(triangle, block, np.arange(size), size, len(A))
    if penalty:
        add_penalty(triangle, np.full(size, np.sqrt(penalty)), new_workspace(size, size))
    return (
        (triangle, "svd" if solver == "svd" else "qr") if penalty or is_trusted(triangle) else None
    )
