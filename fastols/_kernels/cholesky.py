"""The Cholesky factor and the inverse of a triangle, a strip of rows at a time.

Neither calls LAPACK, whose bits change with its thread count. Large ones share their strips
between threads, to the same bits.
"""

import math

import numpy as np

from fastols._kernels.blocks import aligned_zeros, round_up
from fastols._kernels.chunks import claim, claim_next, share, wait_for
from fastols._kernels.householder import SQUARES, TALLY, clear_tile, new_large_summary, new_summary
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.tiles import TILE, add_products
from fastols._threads import get_num_threads

STRIP = 24  # rows that stay in the L2 cache while all earlier ones stream past
SHARED_TERMS = 200  # from here the work outlasts waking a helper
_SMALLEST_PIVOT = 1e-9  # of a column's squares; rounding alone leaves about 1e-15


@routine
def _earlier_products(
    left: np.ndarray, i: int, right: np.ndarray, j: int, start: int, scratch: np.ndarray
) -> None:
    """A tile of `left[i:, start:j] @ right[j:, start:j].T`, given that `left[i:, j:]` is zero."""
    clear_tile(scratch)
    first, stop = start // LANES * LANES, round_up(j, LANES)
    add_products(scratch, 0, 0, left, i, right, j, first, stop, ())


@routine
def _factor_tiles(
    gram: np.ndarray, triangle: np.ndarray, terms: int, first: int, j: int, scratch: np.ndarray
) -> None:
    """Columns j to j + TILE of the strip that starts at row `first`."""
    last = first + STRIP if first + STRIP < len(triangle) else len(triangle)
    for i in range(first if first > j else j, last, TILE):
        _earlier_products(triangle, i, triangle, j, np.int64(0), scratch)
        for b in range(j, j + TILE if j + TILE < terms else terms):
            for a in range(i if i > b else b, i + TILE):
                rest = gram[a, b] - scratch[a - i, b - j]
                for c in range(j, b):
                    rest -= triangle[a, c] * triangle[b, c]
                if a > b:
                    triangle[a, b] = rest / triangle[b, b] if triangle[b, b] else 0.0
                elif rest > _SMALLEST_PIVOT * gram[b, b]:
                    triangle[b, b] = math.sqrt(rest)


@kernel
def _finish(gram: np.ndarray, triangle: np.ndarray, terms: int, columns: int) -> int:
    skipped = 0
    for j in range(len(triangle)):
        triangle[j, TALLY] = gram[j, TALLY]
        skipped += j < terms and triangle[j, j] == 0
    for j in range(terms, columns):
        rest = gram[j, SQUARES]
        for i in range(terms):
            rest -= triangle[j, i] * triangle[j, i]
        triangle[j, SQUARES] = rest if rest > 0 else 0.0
    return skipped


@kernel
def serial_cholesky(gram: np.ndarray, terms: int, columns: int) -> tuple[np.ndarray, int]:
    triangle, scratch = new_summary(terms, columns), aligned_zeros(np.int64(TILE), np.int64(TILE))
    for first in range(0, len(triangle), STRIP):
        for j in range(0, first + STRIP if first + STRIP < terms else terms, TILE):
            _factor_tiles(gram, triangle, terms, first, j, scratch)
    return triangle, _finish(gram, triangle, terms, columns)


@kernel
def _factor_strips(tickets: np.ndarray, gram: np.ndarray, triangle: np.ndarray, terms: int) -> None:
    """A strip needs the one before it only for its last columns: they overlap, but end in order."""
    scratch = aligned_zeros(np.int64(TILE), np.int64(TILE))
    strip = claim(tickets)
    while strip >= 0:
        for j in range(0, min((strip + 1) * STRIP, terms), TILE):
            wait_for(tickets, min(j // STRIP + 1, strip))
            _factor_tiles(gram, triangle, terms, strip * STRIP, j, scratch)
        strip = claim_next(tickets)


def cholesky(gram: np.ndarray, terms: int, columns: int) -> tuple[np.ndarray, int]:
    """The triangle of some cross-products, and how many terms it skipped.

    A term that the earlier ones all but explain is skipped: its diagonal stays 0.
    """
    if terms < SHARED_TERMS:
        return serial_cholesky(gram, terms, columns)
    triangle = new_large_summary(terms, columns)
    share(_factor_strips, 0, -(-len(triangle) // STRIP), get_num_threads(), (gram, triangle, terms))
    return triangle, _finish(gram, triangle, terms, columns)


@routine
def invert_strip(
    triangle: np.ndarray, terms: int, first: int, inverse: np.ndarray, scratch: np.ndarray
) -> None:
    """Write a strip of R⁻¹ into the zeroed `inverse`; `inverse @ inverse.T` is (A'A)⁻¹."""
    for j in range(first, terms, TILE):
        for i in range(first, first + STRIP if first + STRIP <= j else j + 1, TILE):
            _earlier_products(inverse, i, triangle, j, i, scratch)
            for b in range(j, j + TILE if j + TILE < terms else terms):
                per_diagonal = 1.0 / triangle[b, b]
                for a in range(i, i + TILE if i + TILE <= b else b + 1):
                    rest = (1.0 if a == b else 0.0) - scratch[a - i, b - j]
                    for c in range(j, b):
                        rest -= inverse[a, c] * triangle[b, c]
                    inverse[a, b] = rest * per_diagonal


@kernel
def _invert_strips(
    tickets: np.ndarray, triangle: np.ndarray, terms: int, inverse: np.ndarray
) -> None:
    scratch = aligned_zeros(np.int64(TILE), np.int64(TILE))
    strip = claim(tickets)
    while strip >= 0:
        invert_strip(triangle, terms, strip * STRIP, inverse, scratch)
        strip = claim_next(tickets)


def shared_inverse(triangle: np.ndarray, terms: int) -> np.ndarray:
    inverse = new_large_summary(terms, terms)
    share(_invert_strips, 0, -(-terms // STRIP), get_num_threads(), (triangle, terms, inverse))
    return inverse
