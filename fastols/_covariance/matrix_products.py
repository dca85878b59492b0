"""Matrix products whose bits, unlike those of BLAS, do not depend on the threads."""

import math
from typing import Any

import numpy as np

from fastols._core.design import Design
from fastols._core.linalg.products import times_transposed
from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._core.solving.quality import is_unique
from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table
from fastols._jit.decorators import brief_kernel, kernel
from fastols._jit.memory import zero_matrix
from fastols._threads import map_on_threads

_FEW = 2**13  # multiplications; up to here einsum is about as quick, and compiles nothing
_DENSE_FILL = 1 / 16  # above this density, a dense product is quicker than SciPy's sparse one
_PIECE_VALUES = 2**20  # of a sparse matrix that are made dense at a time
_PIECES_AT_ONCE = 8


@brief_kernel
def estimate_factors(solution: Solution) -> np.ndarray:
    """(targets, terms): the factors that unscale estimates and errors; NaN where not unique."""
    targets, terms = solution.params.shape
    scales = solution.scaling.scales
    factors = zero_matrix(targets, terms)
    for j in range(terms):
        scale = scales[j] if j else 1.0
        factor = scale if is_unique(solution, j) else math.nan
        for t in range(targets):
            factors[t, j] = factor / scales[terms + t]
    return factors


@kernel
def to_estimates(solution: Solution, matrix: np.ndarray) -> None:
    """In place, convert a matrix's rows from (level, slopes) to (intercept, slopes).

    The *level* is the intercept of the shifted columns. If a constant column stands in for the
    intercept, its row gets the result, divided by its value.
    """
    shifts = solution.scaling.shifts
    moved = zero_matrix(1, matrix.shape[1])
    for j in range(1, len(matrix)):
        for k in range(matrix.shape[1]):
            moved[0, k] += shifts[j] * matrix[j, k]
    j = solution.constant_term
    value = shifts[j] + solution.moments.offsets[j] if j else 1.0
    for k in range(matrix.shape[1]):
        intercept = matrix[0, k] - moved[0, k]
        matrix[0, k] = 0.0
        matrix[j, k] = intercept / value


def _plain(matrix: np.ndarray) -> np.ndarray:
    """Make C-contiguous and writeable, so that Numba sees one type and einsum sums in one order."""
    return matrix if matrix.flags.carray else matrix.copy()


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, either of which may be a stack of matrices."""
    if left.shape[-2] * left.shape[-1] * right.shape[-1] <= _FEW:
        return np.asarray(np.einsum("...ij,...kj->...ik", _plain(left), _plain(right.mT)))
    if right.ndim == 3:
        lefts = left if left.ndim == 3 else [left] * len(right)
        return np.array(list(map(product, lefts, right)))
    if left.ndim == 3:
        return product(left.reshape(-1, left.shape[2]), right).reshape(*left.shape[:2], -1)
    return np.asarray(times_transposed(_plain(left), _plain(right.T)))


def long_product(rows: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """`rows @ transform.T`, on threads."""
    design = Design(Table(from_array(rows, "scores"), None))
    columns = design.table.columns + len(transform) + SPARE_COLUMNS
    scaling = Scaling(scales=np.ones(columns), shifts=columns, roundoff=columns)
    return design.apply(scaling, np.pad(transform, ((0, 0), (1, 0)))).T


def symmetric(lower: np.ndarray, size: int) -> np.ndarray:
    """The symmetric (size, size) matrices that have these lower triangles."""
    square = lower[..., :size, :size]
    places = np.arange(size)
    return np.where(places[:, None] >= places, square, square.mT)


def own_products(rows: np.ndarray) -> np.ndarray:
    """`rows.T @ rows`."""
    size = rows.shape[1]
    if rows.size * size <= _FEW:
        return product(rows.T, rows)
    design = Design(Table(from_array(rows, "scores"), None))
    return symmetric(design.gram(design.plain_scaling()).products.matrix[1:, 1:], size)


def add_sparse_products(
    out: np.ndarray, factor: float, rows: Any, transform: np.ndarray | None = None
) -> None:
    """Add `factor * A.T @ A`, where A is the CSR array `rows`, or else `rows @ transform`."""
    count, width = rows.shape
    if transform is None and rows.nnz <= _DENSE_FILL * count * width:
        products = (rows.T @ rows).tocoo()
        out[products.row, products.col] += factor * products.data
        return
    step = max(_PIECE_VALUES // len(out), 4 * len(out))

    def of_piece(start: int) -> np.ndarray:
        piece = rows[start : start + step]
        return own_products(piece.toarray() if transform is None else piece @ transform)

    starts = range(0, count, step)
    for first in range(0, len(starts), _PIECES_AT_ONCE):
        for products in map_on_threads(of_piece, starts[first : first + _PIECES_AT_ONCE], rows.nnz):
            out += factor * products


def row_norms(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))


def diagonals(stack: np.ndarray) -> np.ndarray:
    return stack.diagonal(axis1=1, axis2=2)
