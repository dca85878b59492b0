"""More columns than rows: the steps from the rows to their duals."""

from typing import Any, NamedTuple

from fastols._kernels.linalg.cholesky import SMALLEST_PIVOT, cholesky
from fastols._kernels.linalg.factor import Factor
from fastols._kernels.linalg.products import Products
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import brief_kernel, kernel
from fastols._kernels.runtime.struct_types import duplicate
from fastols._kernels.solving.duals import Units
from fastols._kernels.solving.problem import Model, Problem, apply_model
from fastols._kernels.solving.solution import SOLVED
from fastols._kernels.solving.solve import check_rows
from fastols._kernels.summaries.moments import Moments, empty_moments
from fastols._kernels.summaries.row_factor import factor_rows
from fastols._kernels.summaries.settling import settle


class RowFactor(NamedTuple):
    """The summary that `factor_rows` makes."""

    scaling: Scaling
    moments: Moments
    factor: Factor


def _read_rows(design: Any, scaling: Scaling) -> RowFactor:
    rows = design.rows
    moments = empty_moments(rows.terms, rows.columns)
    return RowFactor(scaling, moments, factor_rows(rows, scaling, moments))


@kernel
def _multiply_column(factor: Factor, j: int, first: int, ratio: float) -> None:
    for i in range(first, factor.terms):
        factor.matrix[j, i] *= ratio


@kernel
def _restate(summary: RowFactor, problem: Problem) -> None:
    """Without an intercept the means become one more row. A huge ridge changes the scales."""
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


def read_problem(design: Any, model: Model) -> tuple[Problem, Factor]:
    """The problem's rows, without its penalty. With an intercept, the first has the means."""
    summary = settle(design, _read_rows)
    problem = apply_model(summary.scaling, summary.moments, model)
    _restate(summary, problem)
    return problem, summary.factor


@brief_kernel
def has_duals(problem: Problem, units: Units, rows: Factor) -> bool:
    """Without a ridge, the least norm is in the data's own units, so the scales must be equal."""
    return problem.ridge > 0 or (rows.terms > 1 and units.is_common and units.varying > 0)


@kernel
def _times_ratios(rows: Factor, units: Units) -> Factor:
    restated = duplicate(rows)
    for j in range(1, len(units.ratios)):
        _multiply_column(restated, j, 1, units.ratios[j])
    return restated


def in_common_units(rows: Factor, units: Units) -> Factor:
    return _times_ratios(rows, units) if units.needs_ratios else rows


@brief_kernel
def _penalise(products: Products, penalty: float) -> None:
    products.matrix[0, 0] = 1.0
    for i in range(1, products.terms):
        products.matrix[i, 0] = 0.0
        products.matrix[i, i] += penalty


def factor_row_products(products: Products, penalty: float) -> Factor:
    """That of A'A + penalty I, after an unused term 0."""
    _penalise(products, penalty)
    return cholesky(products, SMALLEST_PIVOT)
