"""Fits with more columns than rows: by the n x n products of the rows, or else by pivoted QR."""

from typing import Any, NamedTuple

import numpy as np

from fastols._core.checks import WIDEST_FACTOR
from fastols._core.design import Design
from fastols._core.linalg.cholesky import SMALLEST_PIVOT, cholesky, invert
from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in_diagonal, fold_in_factor
from fastols._core.linalg.products import Products
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.duals import Units, are_rows_independent, common_units, solve_duals
from fastols._core.solving.error_estimates import solve_factor
from fastols._core.solving.problem import (
    AUTO,
    CHOLESKY,
    QR,
    SVD,
    Model,
    Problem,
    apply_model,
)
from fastols._core.solving.rank import UNKNOWN_RANK, on_basis
from fastols._core.solving.solution import (
    ILL_CONDITIONED,
    SOLVED,
    Solution,
    failure,
)
from fastols._core.solving.solve import check_rows, finish_qr
from fastols._core.solving.svd import rank_by_svd
from fastols._core.summaries.moments import Moments, empty_moments
from fastols._core.summaries.row_factor import factor_rows
from fastols._core.summaries.settling import settle
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table
from fastols._errors import require_memory
from fastols._jit.decorators import brief_kernel, kernel
from fastols._jit.struct_types import duplicate

_NARROWEST = 48  # up to here a p x p factor costs less than this route's set-up


class RowFactor(NamedTuple):
    """The summary that `factor_rows` makes."""

    scaling: Scaling
    moments: Moments
    factor: RFactor


Summary = Triangle | RowFactor


def _read_rows(design: Any, scaling: Scaling) -> RowFactor:
    rows = design.rows
    moments = empty_moments(rows.terms, rows.columns)
    return RowFactor(scaling, moments, factor_rows(rows, scaling, moments))


@kernel
def _multiply_column(factor: RFactor, j: int, first: int, ratio: float) -> None:
    for i in range(first, factor.terms):
        factor.matrix[j, i] *= ratio


@kernel
def _restate(summary: RowFactor, problem: Problem) -> None:
    """Adapt the factor to the problem: no intercept adds a row of means; a huge ridge rescales."""
    scaling, moments, factor = summary
    matrix = factor.matrix
    columns = len(moments.offsets)
    if not problem.has_intercept and check_rows(moments) == SOLVED:
        for j in range(1, columns):
            matrix[j, factor.terms] = matrix[j, 0] + matrix[0, 0] * scaling.shifts[j]
            matrix[j, 0] = 0.0
        factor.terms += 1
    for j in range(columns):
        if problem.scaling.scales[j] != scaling.scales[j]:
            _multiply_column(factor, j, 0, problem.scaling.scales[j] / scaling.scales[j])


def row_factor_of(design: Design) -> RowFactor:
    """The rows as a summary, if there is the memory for it."""
    table = design.table
    what = f"a fit of {table.rows:,} rows and {table.terms - 1:,} columns"
    require_memory(3 * table.rows * table.columns, what, "fastols.gradient_descent needs no copy.")
    summary: RowFactor = settle(design, _read_rows)
    return summary


def factor_problem(design: Design, model: Model) -> tuple[Problem, RFactor]:
    """The problem's rows, without its penalty. With an intercept, the first has the means."""
    summary = row_factor_of(design)
    problem = apply_model(summary.scaling, summary.moments, model)
    _restate(summary, problem)
    return problem, summary.factor


@brief_kernel
def has_duals(problem: Problem, units: Units, rows: RFactor) -> bool:
    """Whether `solve_duals` applies. Without a ridge, the least norm needs equal scales."""
    return problem.ridge > 0 or (rows.terms > 1 and units.is_common and units.varying > 0)


@kernel
def _times_ratios(rows: RFactor, units: Units) -> RFactor:
    restated = duplicate(rows)
    for j in range(1, len(units.ratios)):
        _multiply_column(restated, j, 1, units.ratios[j])
    return restated


def in_common_units(rows: RFactor, units: Units) -> RFactor:
    return _times_ratios(rows, units) if units.needs_ratios else rows


@brief_kernel
def _penalise(products: Products, penalty: float) -> None:
    products.matrix[0, 0] = 1.0
    for i in range(1, products.terms):
        products.matrix[i, 0] = 0.0
        products.matrix[i, i] += penalty


def factor_row_products(products: Products, penalty: float) -> RFactor:
    """The Cholesky factor of A'A + penalty I, after an unused term 0. It alters `products`."""
    _penalise(products, penalty)
    return cholesky(products, SMALLEST_PIVOT)


def is_wide(table: Table) -> bool:
    return table.terms > table.rows and table.terms > _NARROWEST


def has_few_rows(table: Table) -> bool:
    """Whether triangles of some of the rows would cost more to make and merge than they save."""
    return 2 * table.terms > table.rows and table.terms > _NARROWEST


def _is_clearly_regular(factor: RFactor, noise: float, solver: int) -> bool:
    """Whether the rows are independent beyond doubt, given the factor of their products A'A."""
    is_regular = are_rows_independent(factor, invert(factor), noise)
    if is_regular or solver != SVD:
        return is_regular
    singular = np.linalg.svd(factor.matrix[1 : factor.terms, 1 : factor.terms], compute_uv=False)
    return bool(singular[-1] > max(4 * noise, 3e-4 * singular[0]))


def _trusted_row_factor(
    A: np.ndarray, penalty: float, noise: float, solver: int
) -> tuple[RFactor, int] | None:
    """The factor of A'A + penalty I, after an unused term 0, and the solver that made it."""
    size = A.shape[1] + 1
    if solver in (AUTO, CHOLESKY):
        design = Design(Table(from_array(A, "X"), None))
        factor = factor_row_products(design.gram(design.plain_scaling()).products, penalty)
        if not factor.skipped and _is_clearly_regular(factor, noise, solver):
            return factor, CHOLESKY
        if not penalty:
            return None
    rows = empty_factor(len(A), size)
    rows.matrix[1:size, : len(A)] = A.T
    factor = empty_factor(size, size)
    factor.matrix[0, 0] = 1.0
    fold_in_factor(factor, rows)
    if penalty:
        fold_in_diagonal(factor, np.full(size, np.sqrt(penalty)))
    is_trusted = penalty or _is_clearly_regular(factor, noise, solver)
    return (factor, SVD if solver == SVD else QR) if is_trusted else None


def _solve_by_rows(problem: Problem, rows: RFactor, model: Model) -> Solution | None:
    """The minimum-norm or ridge answer. Without a ridge, None unless the rows are independent."""
    units = common_units(problem)
    if not has_duals(problem, units, rows):
        return None
    rows = in_common_units(rows, units)
    A = rows.matrix[1 : problem.moments.terms, 1 : rows.terms]
    if (found := _trusted_row_factor(A, units.penalty, units.noise, model.solver)) is None:
        return None
    return solve_duals(problem, units, rows, *found)


def _is_square(table: Table, model: Model) -> bool:
    return not model.intercept and table.terms - 1 == table.rows


def solve_wide(design: Design, model: Model) -> Solution | None:
    """Fit a wide table. None for a square X, or a ridge that only a p x p factor fits well."""
    if _is_square(design.table, model):
        return None
    problem, factor = factor_problem(design, model)
    if (status := check_rows(problem.moments)) != SOLVED:
        return failure(problem, status)
    solution = _solve_by_rows(problem, factor, model)
    is_doubtful = solution is None or solution.is_inexact or problem.has_fine_detail
    if not is_doubtful or (model.ridge and design.table.terms > WIDEST_FACTOR):
        return solution
    if model.ridge:
        return None
    if model.solver == CHOLESKY:
        return failure(problem, ILL_CONDITIONED)
    rank = rank_by_svd(problem, factor) if model.solver == SVD else UNKNOWN_RANK
    solved = solve_factor(problem, on_basis(problem, factor, rank), True)
    return finish_qr(solved, design, SVD if model.solver == SVD else QR)
