"""Summarising a few interleaved keys without sorting their rows.

Each row is dealt to its key's *hand*, a block that joins that key's summary whenever it is full.
"""

import numpy as np

from fastols._core.design import Design
from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in, fold_in_factor
from fastols._core.linalg.products import add_block_products
from fastols._core.reading.blocks import TILE, Block, load_block, new_block, plan_prefetch
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.batch_triangles import accurate_triangle, triangle_for_penalty
from fastols._core.solving.serial import for_reflectors
from fastols._core.summaries.gram import Gram, empty_gram, measure_gram, merge_grams
from fastols._core.summaries.moments import count_rows, is_finite, weigh
from fastols._core.summaries.settling import OUT_OF_RANGE, find_faults, settle
from fastols._core.summaries.triangle import Triangle
from fastols._jit.decorators import LANES, inlined, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import larger, round_up
from fastols._jit.struct_types import assign, stacked
from fastols._jit.structs import Matrix, Struct

_MERGE_ROWS = 32  # for each term and key: reading these takes as long as merging the summaries


class _Dealt(Struct):
    """Row k of `grams` holds key k's `Gram`, or row k of `factors` its R. The other is empty."""

    nan_if_bad: float  # of the rows that go to no key
    a_gram: Gram  # these two have no columns, and only tell kernels the rows' types
    a_factor: RFactor
    grams: Matrix
    factors: Matrix


@kernel
def _play(hand: Block, rows: Rows, start: int, dealt: _Dealt, key: int) -> None:
    """Add a hand to its key's summary and empty it, prefetching the block after `start`."""
    values = hand.values
    hand.length = round_up(hand.rows, LANES)
    for j in range(rows.columns):
        for i in range(hand.rows, hand.length):
            values[j, i] = 0.0
    plan_prefetch(rows, start, hand)
    if len(dealt.factors):
        weigh(rows, hand)
        fold_in(stacked(dealt.factors, key, dealt.a_factor), hand)
    else:
        gram = stacked(dealt.grams, key, dealt.a_gram)
        count_rows(gram.moments, rows, hand)
        weigh(rows, hand)
        add_block_products(gram.products, hand)
    hand.rows = 0


@inlined
def _deal_row(block: Block, i: int, hand: Block, columns: int) -> None:
    source = block.values
    target = hand.values
    place = hand.rows
    for j in range(0, columns, TILE):  # a block has whole tiles
        target[j, place] = source[j, i]
        target[j + 1, place] = source[j + 1, i]
        target[j + 2, place] = source[j + 2, i]
        target[j + 3, place] = source[j + 3, i]
    hand.rows = place + 1


@routine
def _nan_if_bad(block: Block, i: int, columns: int) -> float:
    flag = np.nan if block.values[0, i] < 0 else 0.0
    for j in range(columns):
        flag += 0.0 * block.values[j, i]
    return flag


@kernel
def _deal(rows: Rows, dealt: _Dealt, scaling: Scaling, codes: np.ndarray, words: int) -> None:
    """Add each row of positive weight to the summary of its code. A hand's size is `words`."""
    block = new_block(rows.columns, rows.block_rows)
    hands = zero_matrix(len(dealt.grams) + len(dealt.factors), words)
    for key in range(len(hands)):
        assign(stacked(hands, key, block), block)
    ahead = 0  # hands fill up at about the same time, so each prefetches a block further on
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for i in range(block.rows):
            key = codes[start + i]
            if key < 0 or block.values[0, i] == 0:
                dealt.nan_if_bad += _nan_if_bad(block, i, rows.columns)
                continue
            hand = stacked(hands, key, block)
            _deal_row(block, i, hand, rows.columns)
            if hand.rows == rows.block_rows:
                ahead = larger(ahead, start)
                _play(hand, rows, ahead, dealt, key)
                ahead += rows.block_rows
    for key in range(len(hands)):
        _play(stacked(hands, key, block), rows, rows.stop, dealt, key)


@kernel
def _merge_dealt(whole: _Dealt, part: _Dealt) -> None:
    whole.nan_if_bad += part.nan_if_bad
    for key in range(len(whole.grams)):
        merge_grams(stacked(whole.grams, key, whole.a_gram), stacked(part.grams, key, whole.a_gram))
    for key in range(len(whole.factors)):
        own = stacked(whole.factors, key, whole.a_factor)
        fold_in_factor(own, stacked(part.factors, key, whole.a_factor))


def _in_cache_lines(struct: Struct) -> int:
    """A struct's words, rounded up so that each of a stack is aligned."""
    return -(-len(struct.words) // 8) * 8


class _Dealer:
    """The two passes that summarise each key of a table."""

    def __init__(self, design: Design, codes: np.ndarray, count: int) -> None:
        self._design = design
        self._codes = codes
        self._count = count
        self.grams: list[Gram] = []

    def _run(self, rows: Rows, scaling: Scaling, field: str, empty: Struct) -> list:
        """Deal the rows, and return each key's summary. They start `empty`, in that `field`."""
        size = len(empty.words)
        shape = {field: (self._count, _in_cache_lines(empty))}
        dealt = _Dealt(a_gram=Gram(), a_factor=RFactor(), **shape)
        getattr(dealt, field).view(np.int64)[:, :size] = empty.words
        words = _in_cache_lines(new_block(rows.columns, rows.block_rows))
        least = _MERGE_ROWS * max(rows.terms, 32) * self._count
        inputs = scaling, self._codes, words
        dealt = self._design.run(_deal, dealt, _merge_dealt, *inputs, rows=rows, least=least)
        if dealt.nan_if_bad != 0:
            self._design.survey()
        return [empty.over(each[:size]) for each in getattr(dealt, field).view(np.int64)]

    def read_grams(self, design: Design, scaling: Scaling) -> Gram:
        """Set each key's `grams`, and return the Gram matrix of them all."""
        whole = empty_gram(scaling, design.rows.terms, design.rows.columns)
        self.grams = self._run(design.rows, scaling, "grams", whole)
        for gram in self.grams:
            merge_grams(whole, gram)
            measure_gram(gram)
        measure_gram(whole)
        return whole

    def read_factors(self, scaling: Scaling) -> list[RFactor]:
        rows = for_reflectors(self._design.rows)
        return self._run(rows, scaling, "factors", empty_factor(rows.terms, rows.columns))


def dealt_grams(design: Design, codes: np.ndarray, count: int, scaling: Scaling) -> list[Gram]:
    """Each key's Gram matrix, in a scaling that is known to suit the rows."""
    dealer = _Dealer(design, codes, count)
    dealer.read_grams(design, scaling)
    return dealer.grams


def dealt_triangles(
    design: Design, codes: np.ndarray, count: int, for_penalty: bool
) -> list[Triangle] | None:
    """Each key's triangle. None if the keys' rows differ too much to share one scaling."""
    dealer = _Dealer(design, codes, count)
    whole = settle(design, dealer.read_grams)
    if not is_finite(whole.moments):
        design.refuse_bad_value()
    grams = dealer.grams
    if any(find_faults(gram.scaling, gram.moments) & ~OUT_OF_RANGE for gram in grams):
        return None
    triangles = [(for_penalty and triangle_for_penalty(g)) or accurate_triangle(g) for g in grams]
    if all(triangles):
        return triangles  # type: ignore[return-value]
    factors = dealer.read_factors(whole.scaling)
    return [
        Triangle(scaling=gram.scaling, moments=gram.moments, factor=factor)
        for gram, factor in zip(grams, factors, strict=True)
    ]
