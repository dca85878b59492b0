"""Blocked Householder steps that fold rows into a factor: [R; block] -> R."""

import math

import numpy as np

from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.products import sum_of_squares
from fastols._core.linalg.tiles import (
    add_own_products,
    add_products,
    clear_tile,
    subtract_multiples,
)
from fastols._core.reading.blocks import TILE, Block, new_block
from fastols._jit.decorators import LANES, kernel, portable, routine, tuned_kernel
from fastols._jit.simd import load, muladd, round_up, smaller, splat, store
from fastols._jit.structs import Matrix, Struct, Vector

SLAB_ROWS = 128  # how many rows of one factor are folded into another at a time
_NEGLIGIBLE = 1e-280  # squares this small have lost bits to underflow, and would skew a reflector


class _Reflectors(Struct):
    """Householder reflectors, in *panels* of TILE. Reflector j zeroes column j of the block.

    A column's *head* is its entry in row j of R. Column j's changes from h to `norm`: `cosines[j]`
    is h / norm, `per_norm[j]` is 1 / norm, and `per_head[j]` is 1 / (h + norm).
    """

    cosines: Vector
    per_norm: Vector
    per_head: Vector
    overlaps: Matrix  # each one's products with the earlier ones of its panel
    tile: Matrix  # scratch


@routine
def _reflect(
    triangle: np.ndarray, column: int, j: int, product: float, reflectors: _Reflectors
) -> float:
    """Apply reflector j to a column's head. Returns how much of block column j to subtract."""
    head = triangle[column, j]
    reflected = reflectors.cosines[j] * head + reflectors.per_norm[j] * product
    triangle[column, j] = reflected
    return (head + reflected) * reflectors.per_head[j]


@routine
def _make_panel(factor: RFactor, block: Block, i: int, reflectors: _Reflectors) -> None:
    """Turn the terms among columns i to i + TILE into reflectors, one after another."""
    triangle = factor.matrix
    values = block.values
    length = block.length
    tile = reflectors.tile
    for c in range(TILE):
        j = i + c
        reflectors.cosines[j] = 1.0
        if j >= factor.terms:
            continue
        clear_tile(tile)
        add_own_products(tile, 0, 0, values, i, length, ())
        if tile[c, c] < _NEGLIGIBLE:
            continue
        head = triangle[j, j]
        norm = triangle[j, j] = math.sqrt(head * head + tile[c, c])
        reflectors.cosines[j] = head / norm
        reflectors.per_norm[j] = 1.0 / norm
        reflectors.per_head[j] = 1.0 / (head + norm)
        for b in range(c):
            reflectors.overlaps[j, b] = tile[c, b]
        for b in range(c + 1, TILE):
            multiple = splat(-_reflect(triangle, i + b, j, tile[c, b], reflectors))
            for r in range(0, length, LANES):
                store(
                    values, i + b, r, muladd(multiple, load(values, j, r), load(values, i + b, r))
                )


@routine
def _fold_in(factor: RFactor, block: Block, first: int, reflectors: _Reflectors) -> None:
    """Left-looking QR: a tile of columns stays in L1 cache while finished panels stream past."""
    triangle = factor.matrix
    values = block.values
    tile = reflectors.tile
    overlaps = reflectors.overlaps
    run = 0
    for i in range(first, len(triangle), TILE):
        for j in range(first, smaller(i, factor.terms), TILE):
            wanted = block.ahead[run], block.ahead[run + 1]
            run = smaller(run + 2, block.runs)
            clear_tile(tile)
            add_products(tile, 0, 0, values, i, values, j, 0, block.length, wanted)
            for b in range(TILE):
                for a in range(TILE):
                    product = tile[a, b]
                    for earlier in range(b):
                        product -= tile[a, earlier] * overlaps[j + b, earlier]
                    tile[a, b] = _reflect(triangle, i + a, j + b, product, reflectors)
            subtract_multiples(values, i, tile, values, j, block.length)
        if i < factor.terms:
            _make_panel(factor, block, i, reflectors)
    for j in range(factor.terms, len(factor.order)):
        factor.unexplained[j] += sum_of_squares(values, j, block.length)


@routine
def _leading_zeros(block: Block, terms: int) -> int:
    """The number of leading all-zero columns, such as a triangle's later rows have."""
    for j in range(terms):
        for i in range(block.length):
            if block.values[j, i] != 0:
                return j
    return terms


@tuned_kernel
def fold_in(factor: RFactor, block: Block) -> None:
    """Fold a block, which is destroyed, into a factor, and prefetch the runs that it lists."""
    count = round_up(factor.terms, TILE)
    reflectors = _Reflectors(
        cosines=count, per_norm=count, per_head=count, overlaps=(count, TILE), tile=(TILE, TILE)
    )
    _fold_in(factor, block, _leading_zeros(block, factor.terms) & -TILE, reflectors)


@kernel
def _fold_in_slab(factor: RFactor, source: RFactor, start: int) -> None:
    count = smaller(SLAB_ROWS, source.terms - start)
    block = new_block(len(factor.order), count)
    block.length = round_up(count, LANES)
    _copy_slab(source.matrix, factor.order, start, block)
    fold_in(factor, block)
    if not start:
        for j in range(len(factor.order)):
            factor.unexplained[j] += source.unexplained[factor.order[j]]


@routine
def _copy_slab(source: np.ndarray, order: np.ndarray, start: int, block: Block) -> None:
    values = block.values
    for j in range(len(order)):
        for i in range(0, block.length, LANES):
            store(values, j, i, load(source, order[j], start + i))


@portable
def fold_in_factor(factor: RFactor, source: RFactor) -> None:
    """Fold in the rows of another factor, whose columns are in the table's order."""
    for start in range(0, source.terms, SLAB_ROWS):
        _fold_in_slab(factor, source, start)


@kernel
def _fold_in_diagonal_slab(factor: RFactor, diagonal: np.ndarray, start: int) -> None:
    count = smaller(SLAB_ROWS, factor.terms - start)
    block = new_block(len(factor.order), count)
    block.length = round_up(count, LANES)
    for i in range(count):
        block.values[start + i, i] = diagonal[start + i]
    fold_in(factor, block)


@portable
def fold_in_diagonal(factor: RFactor, diagonal: np.ndarray) -> None:
    """Fold in a row for each term, with `diagonal[j]` for that term and 0 for all else."""
    for start in range(0, factor.terms, SLAB_ROWS):
        _fold_in_diagonal_slab(factor, diagonal, start)


@kernel
def factor_on_basis(chosen: np.ndarray, columns: int) -> RFactor:
    """An empty factor whose columns are the `chosen` terms, the targets, and the other terms."""
    terms = 0
    for j in range(len(chosen)):
        terms += chosen[j]
    factor = empty_factor(terms, columns)
    early = 0
    late = terms + columns - len(chosen)
    for j in range(columns):
        if j >= len(chosen) or chosen[j]:
            factor.order[early] = j
            early += 1
        else:
            factor.order[late] = j
            late += 1
    return factor
