"""Blocked Householder steps that fold rows into a triangle: [R; block] -> R.

A triangle is stored like a block, column by column, so one triangle can absorb another. Its
diagonal is never negative. See `summaries` for the SQUARES and TALLY columns, `merging` for CENTRE.
"""

import math

import numpy as np

from fastols._kernels.blocks import aligned_zeros, round_up
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.simd import address_of, load, muladd, splat, store, total
from fastols._kernels.tiles import TILE, add_own_products, add_products, subtract_multiples

SQUARES, TALLY, CENTRE = -1, -2, -3
SPARE = 8  # columns after the terms' whole vectors; the three above are the last of them

# `reflectors` starts with a tile of scratch. Then, for each term, comes a row with its products
# with the earlier reflectors of its panel, and these three:
_COSINE, _PER_NORM, _PER_HEAD = TILE, TILE + 1, TILE + 2
_NEGLIGIBLE = 1e-280  # squares this small have lost bits to underflow, and would skew a reflector


def summary_shape(terms: int, columns: int) -> tuple[int, int]:
    return -(-columns // TILE) * TILE, -(-terms // 8) * 8 + SPARE


@kernel
def new_summary(terms: int, columns: int) -> np.ndarray:
    return aligned_zeros(round_up(columns, TILE), round_up(terms, 8) + SPARE)


def new_large_summary(terms: int, columns: int) -> np.ndarray:
    """`new_summary` from NumPy, which asks for huge pages: they fault in far sooner."""
    rows, pitch = summary_shape(terms, columns)
    spare = np.zeros(rows * pitch + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: rows * pitch].reshape(rows, pitch)


@kernel
def new_reflectors(terms: int) -> np.ndarray:
    return aligned_zeros(round_up(terms, TILE) + TILE, np.int64(8))


@routine
def sum_of_squares(block: np.ndarray, j: int, rows: int) -> float:
    sums = splat(0.0)
    for i in range(0, rows, LANES):
        sums = muladd(load(block, j, i), load(block, j, i), sums)
    return total(sums)


@routine
def clear_tile(scratch: np.ndarray) -> None:
    for a in range(TILE):
        for b in range(TILE):
            scratch[a, b] = 0.0


@routine
def _reflect(
    triangle: np.ndarray, column: int, j: int, product: float, reflectors: np.ndarray
) -> float:
    """Apply reflector j to a column's head. Returns the multiple of it that the rest must lose."""
    head = triangle[column, j]
    reflected = reflectors[TILE + j, _COSINE] * head + reflectors[TILE + j, _PER_NORM] * product
    triangle[column, j] = reflected
    return (head + reflected) * reflectors[TILE + j, _PER_HEAD]


@routine
def _factor_panel(
    triangle: np.ndarray, block: np.ndarray, i: int, terms: int, rows: int, reflectors: np.ndarray
) -> None:
    """Turn the terms among columns i to i + TILE into reflectors, one after another."""
    for c in range(TILE):
        j = i + c
        reflectors[TILE + j, _COSINE] = 1.0
        reflectors[TILE + j, _PER_NORM] = reflectors[TILE + j, _PER_HEAD] = 0.0
        if j >= terms:
            continue
        clear_tile(reflectors)
        add_own_products(reflectors, 0, 0, block, i, rows, ())
        if reflectors[c, c] < _NEGLIGIBLE:
            continue
        head = triangle[j, j]
        norm = triangle[j, j] = math.sqrt(head * head + reflectors[c, c])
        reflectors[TILE + j, _COSINE] = head / norm
        reflectors[TILE + j, _PER_NORM] = 1.0 / norm
        reflectors[TILE + j, _PER_HEAD] = 1.0 / (head + norm)
        for b in range(c):
            reflectors[TILE + j, b] = reflectors[c, b]
        for b in range(c + 1, TILE):
            factor = splat(-_reflect(triangle, i + b, j, reflectors[c, b], reflectors))
            for r in range(0, rows, LANES):
                store(block, i + b, r, muladd(factor, load(block, j, r), load(block, i + b, r)))


@routine
def absorb(
    triangle: np.ndarray,
    block: np.ndarray,
    terms: int,
    rows: int,
    reflectors: np.ndarray,
    runs: np.ndarray,
    found: int,
) -> None:
    """Fold the first `rows` rows of `block`, which is destroyed, into `triangle`.

    Left-looking: a tile of columns stays in the L1 cache while the finished panels stream past.
    The `found` addresses in `runs` are prefetched on the way.
    """
    run = 0
    for i in range(0, block.shape[0], TILE):
        for j in range(0, i if i < terms else terms, TILE):
            ahead = runs[0, run], runs[0, run + 1]
            run = run + 2 if run + 2 < found else found
            clear_tile(reflectors)
            add_products(reflectors, 0, 0, block, i, block, j, 0, rows, ahead)
            for b in range(TILE):
                for a in range(TILE):
                    product = reflectors[a, b]
                    for earlier in range(b):
                        product -= reflectors[a, earlier] * reflectors[TILE + j + b, earlier]
                    reflectors[a, b] = _reflect(triangle, i + a, j + b, product, reflectors)
            subtract_multiples(block, i, j, rows, reflectors)
        if i < terms:
            _factor_panel(triangle, block, i, terms, rows, reflectors)
    for j in range(terms, block.shape[0]):
        triangle[j, SQUARES] += sum_of_squares(block, j, rows)


@kernel
def absorb_rows(
    triangle: np.ndarray, source: np.ndarray, order: np.ndarray, terms: int, count: int
) -> None:
    """Fold `source[order, :count]`, which is stored like a block, into `triangle`."""
    step = 128 if count > 128 else count
    block = aligned_zeros(len(triangle), round_up(step, 16) + 8)
    reflectors, runs = new_reflectors(terms), np.empty((1, 2), np.int64)
    runs[0, 0] = runs[0, 1] = address_of(block, 0, 0)
    for start in range(0, count, 128):
        rows = round_up(step if step < count - start else count - start, LANES)
        for j in range(len(order)):
            for i in range(rows):
                block[j, i] = source[order[j], start + i] if start + i < count else 0.0
        absorb(triangle, block, terms, rows, reflectors, runs, np.int64(0))


@kernel
def merge_triangles(
    whole: np.ndarray, parts: np.ndarray, first: int, stop: int, terms: int
) -> None:
    """Fold `parts[first:stop]`, which share the units of `whole`, into it in order."""
    order = np.arange(len(whole))
    for c in range(first, stop):
        absorb_rows(whole, parts[c], order, terms, terms)
        for j in range(len(whole)):
            whole[j, SQUARES] += parts[c, j, SQUARES]
            whole[j, TALLY] += parts[c, j, TALLY]
