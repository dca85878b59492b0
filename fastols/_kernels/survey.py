"""The checking pass. Single fits run it only after their own pass has met something odd."""

import numpy as np

from fastols._kernels.blocks import BLOCK_ROWS, COLUMNS, ROWS, load_block, new_block
from fastols._kernels.chunks import claim, claim_next
from fastols._kernels.jit import LANES, kernel
from fastols._kernels.simd import if_less, lane, load, muladd, splat, total

LOWEST, HIGHEST, BAD_BLOCK = range(3)


@kernel
def extremes(
    tickets: np.ndarray, table: np.ndarray, units: np.ndarray, chunk_rows: int, partials: np.ndarray
) -> None:
    """Each column's LOWEST value and negated HIGHEST over rows of positive weight.

    BAD_BLOCK is the first row of its first block with a non-finite value or a negative weight.
    So the results of chunks combine by `minimum`.
    """
    n, step, zero = table[0, ROWS], table[0, BLOCK_ROWS], splat(0.0)
    block = new_block(table[0, COLUMNS], step)
    chunk = claim(tickets)
    while chunk >= 0:
        out, stop = partials[chunk % len(partials)], min(n, (chunk + 1) * chunk_rows)
        out[:] = np.inf
        for start in range(chunk * chunk_rows, stop, step):
            rows, _ = load_block(table, units, start, min(step, stop - start), block)
            for j in range(table[0, COLUMNS]):
                low, high, poison = splat(np.inf), splat(-np.inf), zero
                for i in range(0, rows, LANES):
                    x, weights = load(block, j, i), load(block, 0, i)
                    low = if_less(zero, weights, if_less(x, low, x, low), low)
                    high = if_less(zero, weights, if_less(high, x, x, high), high)
                    poison = muladd(x, zero, if_less(weights, zero, splat(np.nan), poison))
                for k in range(LANES):
                    out[LOWEST, j] = min(out[LOWEST, j], lane(low, k))
                    out[HIGHEST, j] = min(out[HIGHEST, j], -lane(high, k))
                if total(poison) != 0:
                    out[BAD_BLOCK, j] = min(out[BAD_BLOCK, j], start)
        chunk = claim_next(tickets)
