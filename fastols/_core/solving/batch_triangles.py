"""The triangle of a batch of rows: by Cholesky, which is quicker, where it is accurate enough."""

from typing import Any

import numpy as np

from fastols._core.linalg.cholesky import SMALLEST_PIVOT, cholesky
from fastols._core.linalg.factor import RFactor
from fastols._core.linalg.products import Products
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.error_estimates import solve_factor
from fastols._core.solving.problem import AUTO, UNIT_ROUNDOFF, Model, apply_model
from fastols._core.solving.refinement import NEVER
from fastols._core.solving.serial import SerialDesign, for_reflectors
from fastols._core.solving.solution import SOLVED
from fastols._core.solving.solve import check_rows, read_gram
from fastols._core.summaries.gram import Gram, measure_gram, merge_grams
from fastols._core.summaries.moments import is_finite, squares_about_shift
from fastols._core.summaries.settling import find_faults, settle
from fastols._core.summaries.triangle import Triangle, with_rows
from fastols._jit.decorators import brief_kernel, kernel, portable, routine
from fastols._jit.simd import (
    larger,
)
from fastols._jit.struct_types import duplicate
from fastols._jit.structs import Struct, Vector

# Cholesky may stand in for Householder steps while it loses under 3 digits in any direction of the
# features and targets together: no batch that comes later can make that loss larger.
MOST_LOSS = 1000.0
_PADDING = 8 * UNIT_ROUNDOFF  # of a diagonal; enough for rounding not to make a pivot negative
_DEPENDENT_PIVOT = 1e-10  # these two are squared, and relative to the column's sum of squares
_CLEAR_PIVOT = 1e-5
_MOST_BATCHES = 256  # in one running sum
_FEW_VALUES = 2**12  # up to here Householder steps cost less than testing Cholesky's accuracy


@routine
def is_short(rows: int, terms: int, columns: int) -> bool:
    return rows * columns <= _FEW_VALUES or rows < 2 * terms


class OpenGram(Struct):
    """A running Gram matrix, which takes more batches while Cholesky would factor it accurately.

    The *loss* is how much Cholesky magnifies rounding. More rows raise it by no more than the
    largest growth of a column's sum of squares, so most batches are added without any factoring.
    """

    batches: int
    loss: float  # when it was last measured
    squares: Vector  # each column's sum of squares about its shift, at that time
    gram: Gram


@kernel
def _as_triangle(gram: Gram, factor: RFactor) -> Triangle:
    return Triangle(scaling=gram.scaling, moments=gram.moments, factor=factor)


@portable
def _loss_of(gram: Gram, factor: RFactor) -> float:
    """By how much Cholesky has magnified the rounding, in the worst direction."""
    if check_rows(gram.moments) != SOLVED or factor.skipped:
        return np.inf
    problem = apply_model(gram.scaling, gram.moments, Model(True, 0.0, AUTO, False))
    estimates = solve_factor(problem, factor, False).estimates
    return max(estimates.rss_error / UNIT_ROUNDOFF, estimates.bound)


@portable
def triangle_from_gram(gram: Gram, design: Any) -> Triangle:
    """A design's triangle, by Householder steps only if Cholesky would lose digits."""
    factor = cholesky(gram.products, SMALLEST_PIVOT)
    return _as_triangle(gram, factor) if _loss_of(gram, factor) <= MOST_LOSS else design.triangle()


def accurate_triangle(gram: Gram) -> Triangle | None:
    """The triangle of cross-products; None if Cholesky would lose digits."""
    factor = cholesky(gram.products, SMALLEST_PIVOT)
    is_accurate = not gram.moments.nobs or _loss_of(gram, factor) <= MOST_LOSS
    return _as_triangle(gram, factor) if is_accurate else None


def padded_cholesky(products: Products) -> RFactor:
    """A factor whose R'R is the products to within their rounding, also if columns depend."""
    padded = products.copy()
    diagonal = range(products.terms)
    padded.matrix[diagonal, diagonal] *= 1 + _PADDING
    return cholesky(padded, _PADDING / 2)


def triangle_for_penalty(gram: Gram) -> Triangle | None:
    """A triangle that is as good as the cross-products, which decide any penalised fit.

    It cannot tell the rank. None if a column is nearly dependent, or the fit nearly perfect.
    """
    if check_rows(gram.moments) != SOLVED:
        return None
    factor = padded_cholesky(gram.products)
    terms = factor.terms
    pivots = factor.matrix.diagonal()[:terms] ** 2
    sizes = gram.products.matrix.diagonal()[:terms]
    is_near = (pivots > _DEPENDENT_PIVOT * sizes) & (pivots < _CLEAR_PIVOT * sizes)
    is_close = factor.unexplained[terms:] < _CLEAR_PIVOT * gram.products.squares[terms:]
    return None if is_near.any() or is_close.any() else _as_triangle(gram, factor)


@kernel
def serial_triangle(rows: Rows, by_qr: bool) -> Triangle:
    design = SerialDesign(rows, NEVER)
    return design.triangle() if by_qr else triangle_from_gram(settle(design, read_gram), design)


@kernel
def _opened(gram: Gram, loss: float, batches: int) -> OpenGram:
    opened = OpenGram(squares=len(gram.moments.offsets), gram=gram)
    opened.batches = batches
    opened.loss = loss
    for j in range(len(opened.squares)):
        opened.squares[j] = squares_about_shift(gram.moments, j)
    return opened


@portable
def _measured(gram: Gram, batches: int) -> OpenGram:
    return _opened(gram, _loss_of(gram, cholesky(gram.products, SMALLEST_PIVOT)), batches)


@portable
def open_gram(design: Any) -> OpenGram:
    """Start an `OpenGram` from one batch. The result is usable only if it `is_good`."""
    return _measured(settle(design, read_gram), 1)


@brief_kernel
def is_good(opened: OpenGram) -> bool:
    """Whether the loss is sure to be within `MOST_LOSS`, given the growth since measuring it."""
    growth = 1.0
    for j in range(len(opened.squares)):
        growth = larger(squares_about_shift(opened.gram.moments, j) / opened.squares[j], growth)
    return opened.loss * growth <= MOST_LOSS


@kernel
def _joined(opened: OpenGram, batch: Gram, own: Scaling) -> OpenGram:
    """A copy of `opened` with `batch` added.

    Its loss is infinite if the sum is unsound, or `own`, the batch's scaling, shows other dtypes.
    """
    whole = duplicate(opened)
    whole.batches += 1
    gram = whole.gram
    merge_grams(gram, batch)
    measure_gram(gram)
    is_sound = whole.batches <= _MOST_BATCHES and not find_faults(gram.scaling, gram.moments)
    for j in range(len(whole.squares)):
        is_sound &= own.roundoff[j] == gram.scaling.roundoff[j]
    if not (is_sound and is_finite(gram.moments)):
        whole.loss = np.inf
    return whole


@portable
def with_more_rows(opened: OpenGram, design: Any) -> OpenGram:
    """A copy of `opened` with a design's rows added. It is usable only if it `is_good`."""
    whole = _joined(opened, design.gram(opened.gram.scaling), design.plain_scaling())
    is_in_doubt = whole.loss < np.inf and not is_good(whole)
    return _measured(whole.gram, whole.batches) if is_in_doubt else whole


@kernel
def serial_open_gram(rows: Rows) -> OpenGram:
    return open_gram(SerialDesign(rows, NEVER))


@kernel
def with_serial_rows(opened: OpenGram, rows: Rows) -> OpenGram:
    return with_more_rows(opened, SerialDesign(rows, NEVER))


def closed(opened: OpenGram) -> Triangle:
    return _as_triangle(opened.gram, cholesky(opened.gram.products, SMALLEST_PIVOT))


@kernel
def with_batch(triangle: Triangle, rows: Rows) -> Triangle | None:
    """A new triangle that has these rows too, or None if they hold a bad value."""
    whole = with_rows(triangle, for_reflectors(rows))
    return whole if is_finite(whole.moments) else None
