"""The sums of each weighted column by level, in double-double, from which its effects are solved.

Rounded sums would disagree between the factors, and no effects could then match them all.

A copy of the sums for each thread could be as large as the data. So each thread reads all the rows,
and adds to the levels that it *owns*. How they are shared out changes no bit of the result.
"""

from functools import lru_cache, partial

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.running import ONE_THREAD
from fastols._core.reading.blocks import Block, load_block, new_block
from fastols._core.reading.remainders import read_remainders
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._effects.cells import Codes
from fastols._effects.panel import Numbering
from fastols._jit.addresses import int32s_at
from fastols._jit.chunks import claimed, share
from fastols._jit.decorators import kernel, routine, tuned_kernel
from fastols._jit.memory import aligned_matrix, zero_indexes, zero_matrix
from fastols._jit.quads import QUAD, load_quad, quad_down, quad_of, store_quad
from fastols._jit.simd import add_product, if_less, smaller, two_sum
from fastols._progress import show_progress
from fastols._solvers.fitted_rows import FittedRows
from fastols._threads import get_num_threads

_CALL_VALUES = 2**25  # between returns to Python, where Ctrl-C works
_EXACT_CALL_VALUES = 2**21
_MOST_PARTS = 8  # each reads all the rows, so more would only compete for the memory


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
    for place in range(count):
        i = picked[place]
        level = first + int32s_at(codes)[i]
        for j in range(0, weighted.shape[1], QUAD):
            high, lost = two_sum(load_quad(sums, level, 2 * j), load_quad(weighted, i, j))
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
    """Add the weighted rows to their levels' sums, in double-double.

    `sums` has a row for each level: for each four columns, their high and then their low parts.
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
    """A far slower `add_to_level_sums` that keeps what reading and weighting round away."""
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


def padded_width(columns: int) -> int:
    """The number of features and targets (all columns but the weights), rounded up to fours."""
    return -(-(columns - 1) // QUAD) * QUAD


@lru_cache(maxsize=16)
def _owned(sizes: tuple[int, ...], parts: int) -> np.ndarray:
    """Each part's first level in each factor. Few factors are split, since that costs a search."""
    owned = []
    for k, size in enumerate(sizes):
        progress = [part * len(sizes) - k * parts for part in range(parts + 1)]
        owned.append([min(max(each, 0), parts) * size // parts for each in progress])
    return np.array(owned)


def _add(numbering: Numbering, scaling: Scaling, sums: np.ndarray, design: Design) -> None:
    table = design.table
    is_large = table.rows * table.columns >= ONE_THREAD
    parts = min(get_num_threads(), _MOST_PARTS) if is_large else 1
    owned = _owned(numbering.sizes, parts)
    codes = numbering.codes(table.factors, range(len(table.factors)))
    step = max(_CALL_VALUES // (table.columns * len(table.factors)), 1)
    for start in range(0, table.rows, step):
        rows = table.eager_view.between(start, min(start + step, table.rows))
        arguments = rows, scaling, codes, owned, sums
        share(add_to_level_sums, range(parts), parts, arguments, owner=table)
        if rows.stop < table.rows:
            show_progress(rows.stop, table.rows)


def _add_exactly(numbering: Numbering, scaling: Scaling, sums: np.ndarray, design: Design) -> None:
    table = design.table
    codes = numbering.codes(table.factors, range(len(table.factors)))
    step = max(_EXACT_CALL_VALUES // table.columns, 1)
    for start in range(0, table.rows, step):
        rows = table.eager_view.between(start, min(start + step, table.rows))
        add_exactly_to_level_sums(rows, scaling, codes, sums)
        if rows.stop < table.rows:
            show_progress(rows.stop, table.rows)


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = first.copy()
    merge_level_sums(both, np.require(second, requirements="W"))
    return both


def read_level_sums(
    rows: FittedRows, numbering: Numbering, scaling: Scaling, columns: int, exactly: bool = False
) -> np.ndarray:
    """Sum each weighted column by level, in the layout of `add_to_level_sums`."""
    empty = partial(aligned_matrix, numbering.levels, 2 * padded_width(columns))
    add = partial(_add_exactly if exactly else _add, numbering, scaling)
    sums: np.ndarray = rows.total(empty, add, _merged)
    return sums
