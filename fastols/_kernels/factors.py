"""Dense steps for Python to string together: for more columns than rows, and for inference."""

import math

import numpy as np

from fastols._kernels.blocks import BLOCK_ROWS, COLUMNS, ROWS, aligned_zeros, new_block, round_up
from fastols._kernels.jit import LANES, kernel
from fastols._kernels.simd import load, muladd, splat, store, total
from fastols._kernels.summaries import load_weighted
from fastols._kernels.tiles import TILE, add_products
from fastols._kernels.triangles import back_substitute, forward_substitute, measure


@kernel
def centre_rows(table: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    """Copy the weighted rows that count into `out`, reflected so that column 0 becomes one entry.

    That leaves the means in the first row and the centred data in the others.
    """
    n, columns, step = table[0, ROWS], table[0, COLUMNS], table[0, BLOCK_ROWS]
    block, kept = new_block(columns, min(step, n)), 0
    places = np.empty(step, np.int64)
    for start in range(0, n, step):
        load_weighted(table, units, start, n, block, out)
        count, poison = 0, 0.0
        for i in range(min(step, n - start)):
            if block[0, i] != 0:
                places[count], count = i, count + 1
            else:
                for j in range(columns):
                    poison += block[j, i]
        for j in range(columns):
            for i in range(count):
                out[j, kept + i] = block[j, places[i]]
        kept += count
        out[columns - 1, 0] += poison
    weight = 0.0
    for i in range(kept):
        weight += out[0, i] * out[0, i]
    norm, head = math.sqrt(weight), out[0, 0]
    for j in range(1, columns if kept else 0):
        sums = splat(0.0)
        for i in range(0, kept, LANES):
            sums = muladd(load(out, 0, i), load(out, j, i), sums)
        mean = total(sums) / norm
        factor = splat(-(out[j, 0] + mean) / (head + norm))
        for i in range(0, kept, LANES):
            store(out, j, i, muladd(factor, load(out, 0, i), load(out, j, i)))
        out[j, 0] = mean
    for i in range(kept):
        out[0, i] = 0.0 if i else norm


@kernel
def measure_columns(factor: np.ndarray, units: np.ndarray, rows: int, norms: np.ndarray) -> None:
    measure(factor, units, rows, norms)


@kernel
def solve_gram(triangle: np.ndarray, terms: int, values: np.ndarray) -> None:
    """Solve `R'R x = v` in place for each row v of `values`."""
    for t in range(len(values)):
        forward_substitute(triangle, terms, values, t)
        back_substitute(triangle, terms, values, t)


@kernel
def _padded(matrix: np.ndarray) -> np.ndarray:
    block = new_block(matrix.shape[0], matrix.shape[1])
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            block[i, j] = matrix[i, j]
    return block


@kernel
def times_transposed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T`, with bits that do not depend on BLAS's thread count."""
    a, b, length = _padded(left), _padded(right), round_up(left.shape[1], LANES)
    out = aligned_zeros(len(a), len(b))
    for first in range(0, len(a), 32):
        for j in range(0, len(b), TILE):
            for i in range(first, min(first + 32, len(a)), TILE):
                add_products(out, i, j, a, i, b, j, 0, length, ())
    return out[: len(left), : len(right)]
