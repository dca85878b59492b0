"""The Cholesky factor and the inverse of a triangle, a strip of rows at a time.

Large matrices share their strips between threads. The result is bit for bit the same.
"""

import math
from collections.abc import Callable

import numpy as np

from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.products import Products
from fastols._core.linalg.tiles import add_products, clear_tile
from fastols._core.reading.blocks import TILE
from fastols._jit.chunks import claimed, share, wait_for
from fastols._jit.decorators import LANES, compiled_as, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import larger, round_up, smaller
from fastols._threads import get_num_threads

SHARED_TERMS = 200  # from this size on, the work outlasts waking a helper thread
SMALLEST_PIVOT = 1e-9  # relative to a column's sum of squares; rounding alone leaves about 1e-15
_STRIP = 24  # rows that stay in the L2 cache while all earlier ones stream past
_WAVE_WORK = 2**31  # multiplications for a thread between returns to Python


@routine
def _earlier_products(
    left: np.ndarray, i: int, right: np.ndarray, j: int, start: int, tile: np.ndarray
) -> None:
    """A tile of `left[i:, start:j] @ right[j:, start:j].T`, given that `left[i:, j:]` is zero."""
    clear_tile(tile)
    add_products(tile, 0, 0, left, i, right, j, start & -LANES, round_up(j, LANES), ())


@routine
def _factor_tiles(
    products: Products, factor: RFactor, first: int, j: int, smallest: float, tile: np.ndarray
) -> None:
    """Compute the factor's columns j to j + TILE, in the strip that starts at row `first`."""
    gram = products.matrix
    out = factor.matrix
    for i in range(larger(first, j), smaller(first + _STRIP, len(out)), TILE):
        _earlier_products(out, i, out, j, 0, tile)
        for b in range(j, smaller(j + TILE, factor.terms)):
            for a in range(larger(i, b), i + TILE):
                rest = gram[a, b] - tile[a - i, b - j]
                for c in range(j, b):
                    rest -= out[a, c] * out[b, c]
                if a > b:
                    out[a, b] = rest / out[b, b] if out[b, b] else 0.0
                elif rest > smallest * gram[b, b]:
                    out[b, b] = math.sqrt(rest)


@routine
def _note_what_is_left(products: Products, factor: RFactor) -> None:
    out = factor.matrix
    for j in range(factor.terms):
        factor.skipped += out[j, j] == 0
    for j in range(factor.terms, len(factor.order)):
        rest = products.squares[j]
        for i in range(factor.terms):
            rest -= out[j, i] * out[j, i]
        factor.unexplained[j] = larger(rest, 0.0)


@kernel
def _serial_cholesky(products: Products, smallest: float) -> RFactor:
    factor = empty_factor(products.terms, len(products.squares))
    tile = zero_matrix(TILE, TILE)
    for first in range(0, len(factor.matrix), _STRIP):
        for j in range(0, smaller(first + _STRIP, factor.terms), TILE):
            _factor_tiles(products, factor, first, j, smallest, tile)
    _note_what_is_left(products, factor)
    return factor


@kernel
def _factor_strips(
    counters: np.ndarray, products: Products, factor: RFactor, smallest: float
) -> None:
    """Factor strips on threads. They end in order, as each one's last columns need the previous."""
    tile = zero_matrix(TILE, TILE)
    for strip in claimed(counters):
        first = strip * _STRIP
        for j in range(0, smaller(first + _STRIP, factor.terms), TILE):
            wait_for(counters, smaller(j // _STRIP + 1, strip))
            _factor_tiles(products, factor, first, j, smallest, tile)
        if first + _STRIP >= len(factor.matrix):
            wait_for(counters, strip)
            _note_what_is_left(products, factor)


def _share_strips(shared: Callable, rows: int, terms: int, arguments: tuple) -> None:
    threads = get_num_threads()
    wave = threads * max(1, _WAVE_WORK // (_STRIP * terms**2))
    share(shared, range(-(-rows // _STRIP)), threads, arguments, wave=wave)


@compiled_as(_serial_cholesky)
def cholesky(products: Products, smallest: float) -> RFactor:
    """The Cholesky factor R of the cross-products, with R'R = A'A for the terms.

    A term is skipped, and its diagonal left 0, if the earlier terms explain all but a fraction
    `smallest` of its sum of squares.
    """
    if products.terms < SHARED_TERMS:
        return _serial_cholesky(products, smallest)
    factor = empty_factor(products.terms, len(products.squares))
    _share_strips(_factor_strips, len(factor.matrix), factor.terms, (products, factor, smallest))
    return factor


@routine
def _invert_strip(factor: RFactor, first: int, inverse: np.ndarray, tile: np.ndarray) -> None:
    triangle = factor.matrix
    for j in range(first, factor.terms, TILE):
        for i in range(first, smaller(first + _STRIP, j + 1), TILE):
            _earlier_products(inverse, i, triangle, j, i, tile)
            for b in range(j, smaller(j + TILE, factor.terms)):
                per_diagonal = 1.0 / triangle[b, b]
                for a in range(i, smaller(i + TILE, b + 1)):
                    rest = (a == b) - tile[a - i, b - j]
                    for c in range(j, b):
                        rest -= inverse[a, c] * triangle[b, c]
                    inverse[a, b] = rest * per_diagonal


@kernel
def _serial_inverse(factor: RFactor) -> RFactor:
    inverse = empty_factor(factor.terms, factor.terms)
    tile = zero_matrix(TILE, TILE)
    for first in range(0, factor.terms, _STRIP):
        _invert_strip(factor, first, inverse.matrix, tile)
    return inverse


@kernel
def _invert_strips(counters: np.ndarray, factor: RFactor, inverse: RFactor) -> None:
    tile = zero_matrix(TILE, TILE)
    for strip in claimed(counters):
        _invert_strip(factor, strip * _STRIP, inverse.matrix, tile)


@compiled_as(_serial_inverse)
def invert(factor: RFactor) -> RFactor:
    """Invert R. The result's `matrix` is R⁻¹ row by row, so `matrix @ matrix.T` is (A'A)⁻¹."""
    if factor.terms < SHARED_TERMS:
        return _serial_inverse(factor)
    inverse = empty_factor(factor.terms, factor.terms)
    _share_strips(_invert_strips, factor.terms, factor.terms, (factor, inverse))
    return inverse
