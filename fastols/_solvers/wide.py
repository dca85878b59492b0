"""More columns than rows: work on the n x n side, or failing that on the n x p factor."""

from typing import NamedTuple

import numpy as np

from fastols._designs.dense import Design
from fastols._errors import require_memory
from fastols._inputs.arrays import from_array
from fastols._inputs.plain import PlainRows
from fastols._inputs.table import Table
from fastols._kernels.linalg.cholesky import SMALLEST_PIVOT, cholesky, invert
from fastols._kernels.linalg.factor import Factor, empty_factor, solve_normal_equations
from fastols._kernels.linalg.householder import absorb_diagonal, absorb_factor
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.solving.estimates import solve_factor
from fastols._kernels.solving.problem import (
    AUTO,
    CHOLESKY,
    QR,
    SVD,
    UNIT_ROUNDOFF,
    Model,
    Problem,
    apply_model,
)
from fastols._kernels.solving.rank import UNKNOWN_RANK, on_basis
from fastols._kernels.solving.solution import (
    ILL_CONDITIONED,
    SOLVED,
    SOLVER_NAMES,
    Solution,
    failure,
)
from fastols._kernels.solving.solve import PROMISED_ERROR, check_rows, finish_qr
from fastols._kernels.summaries.moments import Moments, empty_moments
from fastols._kernels.summaries.row_factor import factor_rows
from fastols._kernels.summaries.settling import settle
from fastols._solvers.solution import from_slopes
from fastols._solvers.svd import rank_by_svd

_NARROWEST = 48  # up to here a p x p factor costs less than this route's set-up
_WIDEST_SQUARE = 4097  # terms; the factor and its inverse then take 270 MB and a second
_MOST_BOUND = 1e7  # on κ² of the rows, whose effect two steps of refinement undo


class RowFactor(NamedTuple):
    """The summary that `factor_rows` makes."""

    scaling: Scaling
    moments: Moments
    factor: Factor


def is_wide(table: Table | PlainRows) -> bool:
    return table.terms > table.rows and table.terms > _NARROWEST


def _read_rows(design: Design, scaling: Scaling) -> RowFactor:
    moments = empty_moments(design.table.terms, design.table.columns)
    return RowFactor(scaling, moments, factor_rows(design.table.view, scaling, moments))


def factor_problem(design: Design, model: Model) -> tuple[Problem, Factor]:
    """The problem's rows, without its penalty. With an intercept, the first has the means."""
    table = design.table
    what = f"a fit of {table.rows:,} rows and {table.terms - 1:,} columns"
    require_memory(3 * table.rows * table.columns, what, "fastols.gradient_descent needs no copy.")
    scaling, moments, factor = settle(design, _read_rows)
    problem = apply_model(scaling, moments, model)
    matrix = factor.matrix[: table.columns]
    if check_rows(moments) == SOLVED and not problem.has_intercept:
        matrix[1:, factor.terms] = matrix[1:, 0] + matrix[0, 0] * scaling.shifts[1 : table.columns]
        matrix[1:, 0] = 0
        factor.terms += 1
    ratios = problem.scaling.scales[: table.columns] / scaling.scales[: table.columns]
    if (ratios != 1).any():
        matrix *= ratios[:, None]
    return problem, factor


def _is_clearly_regular(factor: Factor, noise: float, solver: int) -> bool:
    size = factor.terms
    triangle = factor.matrix[1:size, 1:size]
    if solver == SVD:
        singular = np.linalg.svd(triangle, compute_uv=False)
        return bool(singular[-1] > max(4 * noise, 3e-4 * singular[0]))
    with np.errstate(all="ignore"):
        inverse = invert(factor).matrix[1:size, 1:size]
        squares = np.einsum("ij,ij->i", inverse, inverse)
        sizes = np.sqrt(np.einsum("ij,ij->i", triangle, triangle))
        scaled = np.abs(inverse)
        row_sums = sizes * np.einsum("ij,j->i", scaled, np.einsum("ij,i->j", scaled, sizes))
        bound = min((squares * sizes**2).sum(), row_sums.max(initial=1))
    return bool(bound < _MOST_BOUND and 4 * noise * np.sqrt(squares.sum()) < 1)


def _factor_row_products(
    A: np.ndarray, penalty: float, noise: float, solver: int
) -> tuple[Factor, int] | None:
    """The factor of A'A + penalty I, after an unused term 0, and the solver that made it."""
    size = A.shape[1] + 1
    if solver in (AUTO, CHOLESKY):
        design = Design(Table(from_array(A, "X"), None))
        products = design.gram(design.plain_scaling()).products
        products.matrix[1:, 0] = 0
        products.matrix[range(1, size), range(1, size)] += penalty
        factor = cholesky(products, SMALLEST_PIVOT)
        if not factor.skipped and _is_clearly_regular(factor, noise, solver):
            return factor, CHOLESKY
        if not penalty:
            return None
    rows = empty_factor(len(A), size)
    rows.matrix[1:size, : len(A)] = A.T
    factor = empty_factor(size, size)
    factor.matrix[0, 0] = 1.0
    absorb_factor(factor, rows)
    if penalty:
        absorb_diagonal(factor, np.full(size, np.sqrt(penalty)))
    is_trusted = penalty or _is_clearly_regular(factor, noise, solver)
    return (factor, SVD if solver == SVD else QR) if is_trusted else None


def _solve_duals(
    A: np.ndarray, targets: np.ndarray, penalty: float, factor: Factor
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slopes A (A'A + penalty I)⁻¹ y, an estimate of their errors, and the residuals."""
    slopes = np.zeros((len(targets), len(A)))
    duals = np.zeros_like(targets)
    steps = np.zeros((len(targets), factor.terms))
    for _ in range(3):
        steps[:, 1:] = targets - np.einsum("tj,ji->ti", slopes, A) - penalty * duals
        solve_normal_equations(factor, steps)
        duals += steps[:, 1:]
        correction = np.einsum("ti,ji->tj", steps[:, 1:], A)
        slopes += correction
    # Dependent rows and a tiny penalty give huge duals, which magnify the rounding of A itself.
    magnified = np.outer(np.hypot.reduce(duals, axis=1), np.sqrt(np.einsum("ji,ji->j", A, A)))
    from_rounding = UNIT_ROUNDOFF * magnified / np.sqrt(max(A.shape[1], 1))
    return slopes, np.abs(correction) + from_rounding, penalty * duals


def _solve_by_rows(problem: Problem, factor: Factor, model: Model) -> Solution | None:
    """The minimum-norm or ridge answer. Without a ridge, None unless the rows are independent."""
    terms = problem.moments.terms
    columns = len(factor.order)
    scales = problem.scaling.scales[1:terms]
    varies = np.isfinite(problem.noise[1:terms])
    if not model.ridge and (factor.terms < 2 or (scales != scales[0]).any() or not varies.any()):
        return None
    ratios = np.where(varies, scales.min() / scales, 0.0)  # one unit, so that one penalty serves
    A = factor.matrix[1:terms, 1 : factor.terms]
    A = A if (ratios == 1).all() else A * ratios[:, None]
    penalty = float(problem.roots[1:terms].min()) ** 2
    noise = 0.0 if model.ridge else float(problem.noise[1:terms][varies].max())
    if (found := _factor_row_products(A, penalty, noise, model.solver)) is None:
        return None
    row_factor, solver = found
    targets = factor.matrix[terms:columns, 1 : factor.terms]
    slopes, doubts, residuals = _solve_duals(A, targets, penalty, row_factor)
    slopes *= ratios
    means = factor.matrix[:columns, 0] / factor.matrix[0, 0]
    levels = means[terms:] - np.einsum("tj,j->t", slopes, means[1:terms])
    independent = terms if model.ridge else factor.terms
    solution = from_slopes(
        SOLVER_NAMES[solver],
        problem,
        np.column_stack([levels, slopes]),
        rss=(residuals**2).sum(axis=1),
        rank=independent - (not problem.has_intercept),
        dependent=range(not problem.has_intercept, terms) if independent < terms else (),
    )
    sizes = problem.sizes[1:terms]
    largest = np.maximum(np.abs(slopes * sizes).max(axis=1), problem.sizes[terms:])
    errors = (doubts * ratios * sizes).max(axis=1)[largest > 0] / largest[largest > 0]
    solution.error = errors.max(initial=0)
    solution.is_inexact = solution.error > PROMISED_ERROR
    return solution


def solve_wide(design: Design, model: Model) -> Solution | None:
    """None for a square X, or for a ridge that only the p x p side can fit accurately."""
    if not model.intercept and design.table.terms - 1 == design.table.rows:
        return None
    problem, factor = factor_problem(design, model)
    if (status := check_rows(problem.moments)) != SOLVED:
        return failure(problem, status)
    solution = _solve_by_rows(problem, factor, model)
    is_doubtful = solution is None or solution.is_inexact or problem.has_fine_detail
    if not is_doubtful or (model.ridge and design.table.terms > _WIDEST_SQUARE):
        return solution
    if model.ridge:
        return None
    if model.solver == CHOLESKY:
        return failure(problem, ILL_CONDITIONED)
    rank = rank_by_svd(problem, factor) if model.solver == SVD else UNKNOWN_RANK
    solved = solve_factor(problem, on_basis(problem, factor, rank), True)
    return finish_qr(solved, design, SVD if model.solver == SVD else QR)
