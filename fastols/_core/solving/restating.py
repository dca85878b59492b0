"""A summary's matrix, restated for a problem that has no intercept or has a ridge.

Without an intercept, term 0 stays but is cut off from the other columns, so that it solves to 0.
"""

from fastols._core.linalg.factor import RFactor
from fastols._core.linalg.householder import fold_in
from fastols._core.linalg.products import Products
from fastols._core.reading.blocks import new_block
from fastols._core.solving.problem import Problem
from fastols._core.summaries.gram import Gram
from fastols._core.summaries.triangle import Triangle, multiply_column
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.struct_types import duplicate


@routine
def _uncentre_products(gram: Gram, products: Products) -> None:
    matrix = products.matrix
    shifts = gram.scaling.shifts
    weight = matrix[0, 0]
    for j in range(1, len(products.squares)):
        for i in range(1, products.terms if j >= products.terms else j + 1):
            matrix[j, i] += matrix[j, 0] * shifts[i] + shifts[j] * (
                matrix[i, 0] + weight * shifts[i]
            )
        products.squares[j] += shifts[j] * (2 * matrix[j, 0] + weight * shifts[j])
    for j in range(1, len(products.squares)):
        matrix[j, 0] = 0.0


@routine
def _penalise_products(gram: Gram, problem: Problem, products: Products) -> None:
    matrix = products.matrix
    for j in range(1, products.terms):
        ratio = problem.scaling.scales[j] / gram.scaling.scales[j]
        if ratio != 1:
            for i in range(j + 1):
                matrix[j, i] *= ratio
            for i in range(j, len(products.squares)):
                matrix[i, j] *= ratio
    for j in range(1, products.terms):
        matrix[j, j] += problem.roots[j] * problem.roots[j]


@kernel
def restated_products(gram: Gram, problem: Problem) -> Products:
    """The products whose normal equations are the problem's."""
    products = duplicate(gram.products)
    if not problem.has_intercept:
        _uncentre_products(gram, products)
    if problem.ridge:
        _penalise_products(gram, problem, products)
    return products


@kernel
def restated_factor(triangle: Triangle, problem: Problem) -> RFactor:
    """The triangle's factor, restated for the problem. The penalty is not yet folded in."""
    factor = duplicate(triangle.factor)
    matrix = factor.matrix
    columns = len(factor.order)
    if not problem.has_intercept:
        means = new_block(columns, 1)
        means.length = LANES
        for j in range(1, columns):
            means.values[j, 0] = matrix[j, 0] + matrix[0, 0] * triangle.scaling.shifts[j]
            matrix[j, 0] = 0.0
        fold_in(factor, means)
    for j in range(1, factor.terms if problem.ridge else 0):
        multiply_column(factor, j, problem.scaling.scales[j] / triangle.scaling.scales[j])
    return factor
