"""More columns than rows: the steps from the rows to their duals, and all of them in one call."""

from typing import Any, NamedTuple

from fastols._kernels.linalg.cholesky import SMALLEST_PIVOT, cholesky, invert
from fastols._kernels.linalg.factor import Factor
from fastols._kernels.linalg.products import Products, add_block_products, empty_products
from fastols._kernels.reading.blocks import new_block
from fastols._kernels.reading.conversions import DOUBLES, transpose
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import LANES, brief_kernel, kernel, portable
from fastols._kernels.runtime.simd import (
    address_of,
    keep_first,
    load,
    round_up,
    smaller,
    splat,
    store,
)
from fastols._kernels.runtime.struct_types import duplicate
from fastols._kernels.solving.duals import Units, are_rows_independent, common_units, solve_duals
from fastols._kernels.solving.problem import CHOLESKY, Model, Problem, apply_model
from fastols._kernels.solving.refinement import NEVER
from fastols._kernels.solving.serial import SerialDesign
from fastols._kernels.solving.solution import SOLVED, Solution
from fastols._kernels.solving.solve import check_rows
from fastols._kernels.summaries.moments import Moments, empty_moments
from fastols._kernels.summaries.row_factor import factor_rows
from fastols._kernels.summaries.settling import settle

_BLOCK_FEATURES = 128


class RowFactor(NamedTuple):
    """The summary that `factor_rows` makes."""

    scaling: Scaling
    moments: Moments
    factor: Factor


@portable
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


@portable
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


@portable
def in_common_units(rows: Factor, units: Units) -> Factor:
    return _times_ratios(rows, units) if units.needs_ratios else rows


@brief_kernel
def _penalise(products: Products, penalty: float) -> None:
    products.matrix[0, 0] = 1.0
    for i in range(1, products.terms):
        products.matrix[i, 0] = 0.0
        products.matrix[i, i] += penalty


@portable
def factor_row_products(products: Products, penalty: float) -> Factor:
    """That of A'A + penalty I, after an unused term 0."""
    _penalise(products, penalty)
    return cholesky(products, SMALLEST_PIVOT)


@kernel
def _serial_row_products(rows: Factor, terms: int) -> Products:
    products = empty_products(rows.terms, rows.terms)
    block = new_block(rows.terms, _BLOCK_FEATURES)
    values = block.values
    step = 8 * rows.matrix.shape[1]
    pitch = 8 * values.shape[1]
    one = splat(1.0)
    zero = splat(0.0)
    for first in range(1, terms, _BLOCK_FEATURES):
        count = smaller(_BLOCK_FEATURES, terms - first)
        block.length = round_up(count, LANES)
        for j in range(0, count, LANES):
            for i in range(0, rows.terms, LANES):
                source = address_of(rows.matrix, first + j, i)
                target = address_of(values, i, j)
                transpose(
                    DOUBLES, source, step, count - j, rows.terms - i, one, zero, target, pitch
                )
        last = block.length - LANES
        for i in range(rows.terms):
            store(values, i, last, keep_first(load(values, i, last), count - last))
        add_block_products(products, block)
    return products


@kernel
def fit_wide_rows(rows: Rows, model: Model) -> Solution | None:
    """None unless the rows are clearly independent, and Cholesky fits them accurately."""
    problem, factor = read_problem(SerialDesign(rows, NEVER), model)
    units = common_units(problem)
    is_usual = check_rows(problem.moments) == SOLVED and not problem.has_fine_detail
    if not (is_usual and has_duals(problem, units, factor)):
        return None
    factor = in_common_units(factor, units)
    square = factor_row_products(_serial_row_products(factor, rows.terms), units.penalty)
    if square.skipped or not are_rows_independent(square, invert(square), units.noise):
        return None
    solution = solve_duals(problem, units, factor, square, CHOLESKY)
    return None if solution.is_inexact else solution
