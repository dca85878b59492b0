"""The Gram matrix of an X that has dummies, from sums by level and by pair of levels."""

import numpy as np

from fastols._categorical.dummy_layout import DummyLayout, Side
from fastols._categorical.slots import DummySets, codes_from, load_multipliers
from fastols._core.linalg.products import add_block_products, add_matrix
from fastols._core.reading.blocks import Block, new_block, plan_prefetch
from fastols._core.reading.conversions import DOUBLES, transpose
from fastols._core.reading.rows import Rows
from fastols._core.summaries.gram import Gram, empty_gram, merge_grams
from fastols._core.summaries.moments import copy_counts, load_weighed
from fastols._jit.decorators import LANES, kernel, routine, tuned_kernel
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import address_of, load, muladd, splat, store
from fastols._jit.structs import Matrix, Struct, Vector


class LevelSums(Struct):
    """The weighted cross-products of the side's columns and the dummies' slots."""

    side: Gram
    sums: Matrix  # each slot times each of the side's columns, in whole vectors
    squares: Vector  # each slot times itself, if it has multipliers
    pairs: Vector  # for each set and each one before it in turn, a matrix of their slots' products


@routine
def _transpose(block: Block, columns: int, by_row: np.ndarray) -> None:
    step = 8 * block.values.shape[1]
    pitch = 8 * by_row.shape[1]
    one = splat(1.0)
    zero = splat(0.0)
    for j in range(0, columns, LANES):
        for i in range(0, block.length, LANES):
            source = address_of(block.values, j, i)
            target = address_of(by_row, i, j)
            transpose(DOUBLES, source, step, columns - j, LANES, one, zero, target, pitch)


@routine
def _add_rows(
    sets: DummySets,
    s: int,
    start: int,
    count: int,
    entries: np.ndarray,
    by_row: np.ndarray,
    out: LevelSums,
) -> None:
    codes = codes_from(sets, s, start)
    first = sets.starts[s]
    sums = out.sums
    for j in range(0, by_row.shape[1], LANES):
        for i in range(count):
            slot = first + codes[i]
            added = muladd(splat(entries[s, i]), load(by_row, i, j), load(sums, slot, j))
            store(sums, slot, j, added)
    squares = out.squares
    for i in range(count if sets.multipliers[s] else 0):
        squares[first + codes[i]] += entries[s, i] * entries[s, i]


@routine
def _add_pairs(
    sets: DummySets, start: int, count: int, entries: np.ndarray, pairs: np.ndarray
) -> None:
    first = 0
    for s in range(len(sets.codes)):
        codes = codes_from(sets, s, start)
        for earlier in range(s):
            others = codes_from(sets, earlier, start)
            pitch = sets.starts[earlier + 1] - sets.starts[earlier]
            for i in range(count):
                pairs[first + codes[i] * pitch + others[i]] += entries[s, i] * entries[earlier, i]
            first += pitch * (sets.starts[s + 1] - sets.starts[s])


@kernel
def add_level_sums(side: Rows, out: LevelSums, sets: DummySets) -> None:
    gram = out.side
    block = new_block(side.columns, side.block_rows)
    values = block.values
    by_row = zero_matrix(values.shape[1], out.sums.shape[1])
    entries = zero_matrix(len(sets.codes), values.shape[1])  # multipliers times roots of weights
    for start in range(side.start, side.stop, side.block_rows):
        load_weighed(side, start, gram.scaling, block, gram.moments)
        plan_prefetch(side, start, block)
        add_block_products(gram.products, block)
        _transpose(block, side.columns, by_row)
        for s in range(len(sets.codes)):
            load_multipliers(sets, s, start, block.rows, entries)
            for i in range(0, block.length, LANES):
                store(entries, s, i, load(entries, s, i) * load(values, 0, i))
            _add_rows(sets, s, start, block.rows, entries, by_row, out)
        _add_pairs(sets, start, block.rows, entries, out.pairs)


@routine
def _add_vector(whole: np.ndarray, part: np.ndarray) -> None:
    for i in range(len(whole)):
        whole[i] += part[i]


@tuned_kernel
def merge_dummy_sums(whole: LevelSums, part: LevelSums) -> None:
    merge_grams(whole.side, part.side)
    add_matrix(whole.sums, part.sums)
    _add_vector(whole.squares, part.squares)
    _add_vector(whole.pairs, part.pairs)


def sum_products(layout: DummyLayout, side: Side, empty: Gram) -> Gram:
    sizes = np.diff(layout.sets.starts)
    nothing = LevelSums(
        side=empty_gram(side.scaling_within(empty.scaling), len(side.terms), len(side.columns)),
        sums=(layout.slots, -(-len(side.columns) // LANES) * LANES),
        squares=layout.slots,
        pairs=int(sizes @ layout.sets.starts[:-1]),
    )
    found = layout.run(side, add_level_sums, nothing, merge_dummy_sums)
    _enter_dummy_products(layout, found, empty.products.matrix)
    _enter_side_products(layout, found, side, empty)
    return empty


def _enter_dummy_products(layout: DummyLayout, found: LevelSums, matrix: np.ndarray) -> None:
    has_multipliers = np.repeat(layout.sets.multipliers != 0, np.diff(layout.sets.starts))
    squares = np.where(has_multipliers, found.squares, found.sums[:, 0])
    matrix[layout.dummy_terms, layout.dummy_terms] = squares[layout.dummy_slots]
    spans = [(first, each.width) for first, each in layout.dummies.items()]
    start = 0
    for s, (row, height) in enumerate(spans):
        for column, width in spans[:s]:
            stop = start + (height + 1) * (width + 1)
            pairs = found.pairs[start:stop].reshape(height + 1, width + 1)
            matrix[row : row + height, column : column + width] = pairs[1:, 1:]
            start = stop


def _enter_side_products(layout: DummyLayout, found: LevelSums, side: Side, gram: Gram) -> None:
    """Write the side's products into `gram`. Call it last, to replace those of shifted dummies."""
    matrix = gram.products.matrix
    terms = len(side.terms)
    sums = found.sums[layout.dummy_slots, : len(side.columns)]
    matrix[side.columns[:, None], layout.dummy_terms] = sums.T
    matrix[layout.dummy_terms[:, None], side.terms] = sums[:, :terms]
    own = np.tril(found.side.products.matrix[: len(side.columns), :terms])
    own[:terms] += np.tril(own[:terms], -1).T
    matrix[side.columns[:, None], side.terms] = own
    gram.products.squares[layout.table.terms :] = found.side.products.squares[terms:]
    copy_counts(found.side.moments, gram.moments)
