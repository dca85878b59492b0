"""A pass that adds up each weighted column by level, in double-double.

Rounded sums would disagree between the factors, and no effects could then match them all.

A copy of the sums for each thread could be as large as the data. So each thread reads all the rows,
and adds to the levels that it *owns*. How they are shared out changes no bit of the result.
"""

import numpy as np

from fastols._kernels.effects.cells import Codes
from fastols._kernels.reading.blocks import Block, load_block, new_block
from fastols._kernels.reading.remainders import read_remainders
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.addresses import int32s_at
from fastols._kernels.runtime.chunks import claimed
from fastols._kernels.runtime.jit import kernel, routine, tuned_kernel
from fastols._kernels.runtime.memory import zero_indexes, zero_matrix
from fastols._kernels.runtime.quads import QUAD, load_quad, quad_down, quad_of, store_quad
from fastols._kernels.runtime.simd import add_product, if_less, smaller, two_sum


@routine
def _pick_owned(codes: int, count: int, lowest: int, stop: int, picked: np.ndarray) -> int:
    """List the rows whose code is in a range, without a branch to mispredict."""
    found = 0
    for i in range(count if lowest < stop else 0):
        picked[found] = i
        code = int32s_at(codes)[i]
        found += (code >= lowest) & (code < stop)
    return found


@routine
def _weigh_by_row(block: Block, weighted: np.ndarray) -> None:
    values = block.values
    zero = quad_of(0.0)
    for j in range(0, weighted.shape[1], QUAD):
        for i in range(block.rows):
            weight = quad_of(values[0, i])
            store_quad(
                weighted, i, j, if_less(zero, weight, quad_down(values, 1 + j, i) * weight, zero)
            )


@routine
def _add_rows(
    weighted: np.ndarray, codes: int, first: int, picked: np.ndarray, count: int, sums: np.ndarray
) -> None:
    for j in range(0, weighted.shape[1], QUAD):
        for place in range(count):
            level = first + int32s_at(codes)[picked[place]]
            high, lost = two_sum(
                load_quad(sums, level, 2 * j), load_quad(weighted, picked[place], j)
            )
            low = load_quad(sums, level, 2 * j + QUAD) + lost
            store_quad(sums, level, 2 * j, high)
            store_quad(sums, level, 2 * j + QUAD, low)


@tuned_kernel
def add_to_level_sums(
    counters: np.ndarray,
    rows: Rows,
    scaling: Scaling,
    codes: Codes,
    owned: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums` has a row for each level: for each four columns, their high and then their low parts.

    Part p owns the codes from `owned[k, p]` to `owned[k, p + 1]` of factor k.
    """
    for part in claimed(counters):
        block = new_block(rows.columns + QUAD, rows.block_rows)
        weighted = zero_matrix(rows.block_rows, sums.shape[1] // 2)
        picked = zero_indexes(rows.block_rows)
        for start in range(rows.start, rows.stop, rows.block_rows):
            length = smaller(rows.block_rows, rows.stop - start)
            is_loaded = False
            for k in range(len(owned)):
                own = codes.addresses[k] + 4 * start
                count = _pick_owned(own, length, owned[k, part], owned[k, part + 1], picked)
                if count and not is_loaded:
                    load_block(rows, start, scaling, block)
                    _weigh_by_row(block, weighted)
                    is_loaded = True
                _add_rows(weighted, own, codes.firsts[k], picked, count, sums)


@kernel
def add_exactly_to_level_sums(rows: Rows, scaling: Scaling, codes: Codes, sums: np.ndarray) -> None:
    """Likewise, and far more slowly, with what reading and weighting each value round away."""
    block = new_block(rows.columns, rows.block_rows)
    values = block.values
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        remainders = read_remainders(rows.between(start, start + block.rows), scaling, block).values
        for i in range(block.rows):
            weight = values[0, i]
            for k in range(len(codes.firsts) if weight > 0 else 0):
                own = sums[codes.firsts[k] + int32s_at(codes.addresses[k])[start + i]]
                for j in range(1, rows.columns):
                    place = (j - 1) // QUAD * QUAD + j - 1
                    high, low = add_product(
                        own[place], own[place + QUAD], weight, values[j, i], remainders[j, i]
                    )
                    own[place], own[place + QUAD] = two_sum(high, low)


@kernel
def round_sums(sums: np.ndarray, group: int, out: np.ndarray) -> None:
    """The sums of the four columns from `4 * group` on, as (levels, 4)."""
    for level in range(len(sums)):
        high = load_quad(sums, level, 2 * QUAD * group)
        store_quad(out, level, 0, high + load_quad(sums, level, 2 * QUAD * group + QUAD))


@kernel
def merge_level_sums(whole: np.ndarray, part: np.ndarray) -> None:
    for level in range(len(whole)):
        for j in range(0, whole.shape[1], 2 * QUAD):
            high, lost = two_sum(load_quad(whole, level, j), load_quad(part, level, j))
            low = load_quad(whole, level, j + QUAD) + load_quad(part, level, j + QUAD)
            store_quad(whole, level, j, high)
            store_quad(whole, level, j + QUAD, low + lost)
