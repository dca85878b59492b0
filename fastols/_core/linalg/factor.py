"""The R of A = QR, however it was found, and solving with it."""

import numpy as np

from fastols._core.linalg.products import matrix_shape
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import get, put, smaller, splat
from fastols._jit.structs import Indexes, Matrix, Struct, Vector


class RFactor(Struct):
    """`matrix[j, :terms]` is column j of R. Stored like a block, it can be folded into another R.

    The first `terms` columns form a triangle whose diagonal is never negative. The others are
    regressed on them: `unexplained[j]` is the sum of squares that is left of such a column.
    """

    terms: int
    skipped: int  # terms that Cholesky found no pivot for
    order: Indexes  # for each column here, its number in the table
    unexplained: Vector
    matrix: Matrix


@kernel
def empty_factor(terms: int, columns: int) -> RFactor:
    factor = RFactor(order=columns, unexplained=columns, matrix=matrix_shape(terms, columns))
    factor.terms = terms
    for j in range(columns):
        factor.order[j] = j
    return factor


@routine
def back_substitute(matrix: np.ndarray, terms: int, values: np.ndarray, row: int) -> None:
    """Solve `R x = values[row]` in place."""
    for j in range(terms - 1, -1, -1):
        x = values[row, j] = values[row, j] / matrix[j, j]
        for i in range(j):
            values[row, i] -= x * matrix[j, i]


@routine
def forward_substitute(matrix: np.ndarray, terms: int, values: np.ndarray, row: int) -> None:
    """Solve `R' x = values[row]` in place."""
    for j in range(terms):
        rest = values[row, j]
        for i in range(j):
            rest -= values[row, i] * matrix[j, i]
        values[row, j] = rest / matrix[j, j]


@routine
def _solve_lanes(matrix: np.ndarray, work: np.ndarray) -> None:
    """Solve `R'R x = v` in place, for the v in each lane."""
    for j in range(len(work)):
        rest = get(work, j)
        for i in range(j):
            rest -= get(work, i) * splat(matrix[j, i])
        put(work, j, rest / splat(matrix[j, j]))
    for j in range(len(work) - 1, -1, -1):
        x = get(work, j) / splat(matrix[j, j])
        put(work, j, x)
        for i in range(j):
            put(work, i, get(work, i) - x * splat(matrix[j, i]))


@kernel
def solve_normal_equations(factor: RFactor, values: np.ndarray) -> None:
    """Solve `R'R x = v` in place, for each row v of `values`."""
    for first in range(0, len(values), LANES):
        count = smaller(LANES, len(values) - first)
        work = zero_matrix(factor.terms, LANES)
        for row in range(count):
            for j in range(factor.terms):
                work[j, row] = values[first + row, j]
        _solve_lanes(factor.matrix, work)
        for row in range(count):
            for j in range(factor.terms):
                values[first + row, j] = work[j, row]
