"""Leave-one-out errors of many ridge fits, in one pass over the rows.

`rotation` takes a row to its principal components z, where every ridge is diagonal. For ridge a,
a row of weight w has the leverage `h = w * gains[a] @ z²`, and target t has the fitted value
`f = loadings[a * targets + t] @ z`. Had the row been left out, its error would be
`(y - f) / (1 - h)`. Each matrix has zero rows added, up to a multiple of TILE.
"""

import numpy as np

from fastols._kernels.blocks import (
    BLOCK_ROWS,
    COLUMNS,
    ROWS,
    TERMS,
    aligned_zeros,
    load_block,
    new_block,
    round_up,
)
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.simd import keep_first, lane, load, muladd, splat, store, total
from fastols._kernels.sparse import Csr
from fastols._kernels.summaries import clear
from fastols._kernels.tiles import TILE


@routine
def _multiply(matrix: np.ndarray, source: np.ndarray, rows: int, out: np.ndarray) -> None:
    """`out[:, :rows] = matrix @ source[:, :rows]`, eight sums at a time."""
    for k in range(0, len(matrix), TILE):
        for i in range(0, rows, 2 * LANES):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0.0)
            for j in range(matrix.shape[1]):
                x0, x1 = load(source, j, i), load(source, j, i + LANES)
                a, b = splat(matrix[k, j]), splat(matrix[k + 1, j])
                c, d = splat(matrix[k + 2, j]), splat(matrix[k + 3, j])
                a0, a1 = muladd(a, x0, a0), muladd(a, x1, a1)
                b0, b1 = muladd(b, x0, b0), muladd(b, x1, b1)
                c0, c1 = muladd(c, x0, c0), muladd(c, x1, c1)
                d0, d1 = muladd(d, x0, d0), muladd(d, x1, d1)
            for r, (first, second) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(out, k + r, i, first)
                store(out, k + r, i + LANES, second)


@kernel
def _new_scratch(gains: np.ndarray, loadings: np.ndarray, step: int) -> tuple:
    """Blocks for the weights, the components, the leverages and the fitted values."""
    sizes = np.int64(1), gains.shape[1], len(gains), len(loadings)
    return (
        new_block(sizes[0], step),
        new_block(sizes[1], step),
        new_block(sizes[2], step),
        new_block(sizes[3], step),
    )


@routine
def _add_errors(
    block: np.ndarray,
    first_target: int,
    start: int,
    count: int,
    path: tuple,
    scratch: tuple,
    out: np.ndarray,
) -> None:
    """From a block's components, add each fit's weighted squared errors to `out[a, t]`.

    `out[a, -1]` gets the sum of `(h / (1 - h))⁴`, which shows how near 1 a leverage comes.
    """
    (gains, loadings, errors), (weights, components, leverages, fitted) = path, scratch
    _multiply(loadings, components, count, fitted)
    for k in range(gains.shape[1]):
        for i in range(0, count, LANES):
            z = load(components, k, i)
            store(components, k, i, z * z)
    _multiply(gains, components, count, leverages)
    targets = out.shape[1] - 1
    for a in range(out.shape[0]):
        powers = splat(0.0)
        for i in range(0, count, LANES):
            leverage = load(weights, 0, i) * load(leverages, a, i)
            inflation = splat(1.0) / (splat(1.0) - leverage)
            store(leverages, a, i, inflation)
            odds = keep_first(leverage * inflation, count - i)
            powers = muladd(odds * odds, odds * odds, powers)
        out[a, targets] += total(powers)
        for t in range(targets):
            squares = splat(0.0)
            fit = a * targets + t
            for i in range(0, count, LANES):
                w = load(weights, 0, i)
                residual = load(block, first_target + t, i) - load(fitted, fit, i)
                error = keep_first(residual * load(leverages, a, i), count - i)
                squares = muladd(w * error, error, squares)
                for k in range(min(LANES, count - i) if len(errors) else 0):
                    errors[fit, start + i + k] = lane(error, k)
            out[a, t] += total(squares)


@routine
def _take_weights(block: np.ndarray, count: int, weights: np.ndarray) -> None:
    """Move the weights out of column 0, which becomes the intercept's."""
    for i in range(0, count, LANES):
        store(weights, 0, i, load(block, 0, i))
        store(block, 0, i, splat(1.0))


@kernel
def left_out_errors(
    tickets: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    rotation: np.ndarray,
    path: tuple,
) -> None:
    """`path` is `gains`, `loadings` and room for the errors, which may have no rows."""
    n, step = table[0, ROWS], table[0, BLOCK_ROWS]
    block, scratch = new_block(table[0, COLUMNS], step), _new_scratch(path[0], path[1], step)
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            load_block(table, units, start, count, block)
            _take_weights(block, count, scratch[0])
            _multiply(rotation, block, count, scratch[1])
            _add_errors(block, table[0, TERMS], start, count, path, scratch, out)
        chunk = claim_next(tickets)


@kernel
def sparse_left_out_errors(
    tickets: np.ndarray,
    table: np.ndarray,
    side_units: np.ndarray,
    chunk_rows: int,
    partials: np.ndarray,
    csr: Csr,
    images: np.ndarray,
    path: tuple,
) -> None:
    """`images` is the transposed rotation of X as it is stored, padded to whole vectors."""
    (data, indices, indptr), n, step = csr, table[0, ROWS], table[0, BLOCK_ROWS]
    block, scratch = new_block(table[0, COLUMNS], step), _new_scratch(path[0], path[1], step)
    width, components = path[0].shape[1], scratch[1]
    row = aligned_zeros(np.int64(1), round_up(width, LANES))
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        clear(out)
        for start in range(chunk * chunk_rows, stop, step):
            count = min(step, stop - start)
            load_block(table, side_units, start, count, block)
            _take_weights(block, count, scratch[0])
            for i in range(count):
                for k in range(0, width, LANES):
                    z = load(images, 0, k)
                    for entry in range(indptr[start + i], indptr[start + i + 1]):
                        x = splat(np.float64(data[entry]))
                        z = muladd(x, load(images, indices[entry] + 1, k), z)
                    store(row, 0, k, z)
                for k in range(width):
                    components[k, i] = row[0, k]
            _add_errors(block, np.int64(1), start, count, path, scratch, out)
        chunk = claim_next(tickets)
