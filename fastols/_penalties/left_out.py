"""Leave-one-out errors of many ridge fits, in one pass over the rows.

`rotation` takes a row to its principal components z, where every ridge is diagonal. For ridge a,
a row of weight w has the leverage `h = w * gains[a] @ z²`, and target t has the fitted value
`f = loadings[a * targets + t] @ z`. Had the row been left out, its error would be
`(y - f) / (1 - h)`. Each matrix has zero rows added, up to a multiple of TILE.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.blocks import TILE, Block, load_block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, brief_kernel, kernel, portable, routine
from fastols._jit.simd import (
    keep_first,
    lane,
    load,
    muladd,
    round_up,
    smaller,
    splat,
    store,
    total,
)
from fastols._jit.structs import Matrix, Struct, Vector


class RidgeFits(NamedTuple):
    gains: np.ndarray
    loadings: np.ndarray
    errors: np.ndarray  # (fits, rows), to be filled in; empty if the errors are not kept


class LeftOutSums(Struct):
    squares: Matrix  # (ridges, targets): the weighted sums of squared errors
    odds: Vector  # each ridge's sum of `(h / (1 - h))⁴`, which shows how near 1 a leverage comes


class Scratch(Struct):
    """Workspace for a block's rows, laid out like the block."""

    weights: Matrix
    components: Matrix
    inflations: Matrix  # for each ridge, 1 / (1 - h)
    fitted: Matrix


@portable
def new_scratch(fits: RidgeFits, block: Block) -> Scratch:
    pitch = block.values.shape[1]
    return Scratch(
        weights=(1, pitch),
        components=(round_up(fits.gains.shape[1], TILE), pitch),
        inflations=(len(fits.gains), pitch),
        fitted=(len(fits.loadings), pitch),
    )


@kernel
def _multiply(matrix: np.ndarray, source: np.ndarray, rows: int, out: np.ndarray) -> None:
    """`out[:, :rows] = matrix @ source[:, :rows]`, eight sums at a time."""
    for k in range(0, len(matrix), TILE):
        for i in range(0, rows, 2 * LANES):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0.0)
            for j in range(matrix.shape[1]):
                x0 = load(source, j, i)
                x1 = load(source, j, i + LANES)
                a0 = muladd(splat(matrix[k, j]), x0, a0)
                a1 = muladd(splat(matrix[k, j]), x1, a1)
                b0 = muladd(splat(matrix[k + 1, j]), x0, b0)
                b1 = muladd(splat(matrix[k + 1, j]), x1, b1)
                c0 = muladd(splat(matrix[k + 2, j]), x0, c0)
                c1 = muladd(splat(matrix[k + 2, j]), x1, c1)
                d0 = muladd(splat(matrix[k + 3, j]), x0, d0)
                d1 = muladd(splat(matrix[k + 3, j]), x1, d1)
            store(out, k, i, a0)
            store(out, k, i + LANES, a1)
            store(out, k + 1, i, b0)
            store(out, k + 1, i + LANES, b1)
            store(out, k + 2, i, c0)
            store(out, k + 2, i + LANES, c1)
            store(out, k + 3, i, d0)
            store(out, k + 3, i + LANES, d1)


@routine
def take_weights(block: Block, scratch: Scratch) -> None:
    """Move the weights out of column 0, which becomes the intercept's."""
    for i in range(0, block.length, LANES):
        store(scratch.weights, 0, i, load(block.values, 0, i))
        store(block.values, 0, i, splat(1.0))


@routine
def _find_inflations(gains: np.ndarray, count: int, scratch: Scratch, sums: LeftOutSums) -> None:
    """Find each ridge's `1 / (1 - h)`, and add to `sums.odds`. The components are left squared."""
    components = scratch.components
    weights = scratch.weights
    inflations = scratch.inflations
    for k in range(gains.shape[1]):
        for i in range(0, count, LANES):
            z = load(components, k, i)
            store(components, k, i, z * z)
    _multiply(gains, components, count, inflations)
    for a in range(len(sums.odds)):
        powers = splat(0.0)
        for i in range(0, count, LANES):
            leverage = load(weights, 0, i) * load(inflations, a, i)
            inflation = splat(1.0) / (splat(1.0) - leverage)
            store(inflations, a, i, inflation)
            odds = keep_first(leverage * inflation, count - i)
            powers = muladd(odds * odds, odds * odds, powers)
        sums.odds[a] += total(powers)


@kernel
def add_block_errors(
    rows: Rows, start: int, block: Block, fits: RidgeFits, scratch: Scratch, sums: LeftOutSums
) -> None:
    """Add the errors of the block at `start`, whose weights and components are in `scratch`."""
    count = block.rows
    values = block.values
    weights = scratch.weights
    inflations = scratch.inflations
    fitted = scratch.fitted
    _multiply(fits.loadings, scratch.components, count, fitted)
    _find_inflations(fits.gains, count, scratch, sums)
    ridges, targets = sums.squares.shape
    for a in range(ridges):
        for t in range(targets):
            squares = splat(0.0)
            fit = a * targets + t
            for i in range(0, count, LANES):
                residual = load(values, rows.terms + t, i) - load(fitted, fit, i)
                error = keep_first(residual * load(inflations, a, i), count - i)
                squares = muladd(load(weights, 0, i) * error, error, squares)
                for k in range(smaller(LANES, count - i) if len(fits.errors) else 0):
                    fits.errors[fit, start + i + k] = lane(error, k)
            sums.squares[a, t] += total(squares)


@kernel
def add_left_out_errors(
    rows: Rows, sums: LeftOutSums, scaling: Scaling, rotation: np.ndarray, fits: RidgeFits
) -> None:
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    scratch = new_scratch(fits, block)
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        take_weights(block, scratch)
        _multiply(rotation, block.values, block.rows, scratch.components)
        add_block_errors(rows, start, block, fits, scratch, sums)


@brief_kernel
def merge_left_out_sums(whole: LeftOutSums, part: LeftOutSums) -> None:
    for a in range(len(whole.odds)):
        whole.odds[a] += part.odds[a]
        for t in range(whole.squares.shape[1]):
            whole.squares[a, t] += part.squares[a, t]
