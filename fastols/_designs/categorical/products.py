"""The Gram matrix, put together from sums by level."""

import numpy as np

from fastols._designs.categorical.layout import Layout, Side
from fastols._kernels.categorical.products import LevelSums, add_level_sums, merge_level_sums
from fastols._kernels.runtime.jit import LANES
from fastols._kernels.summaries.gram import Gram, empty_gram


def sum_products(layout: Layout, side: Side, empty: Gram) -> Gram:
    sizes = np.diff(layout.sets.starts)
    nothing = LevelSums(
        side=empty_gram(side.scaling_within(empty.scaling), len(side.terms), len(side.columns)),
        sums=(layout.slots, -(-len(side.columns) // LANES) * LANES),
        squares=layout.slots,
        pairs=int(sizes @ layout.sets.starts[:-1]),
    )
    found = layout.run(side, add_level_sums, nothing, merge_level_sums)
    _enter_dummy_products(layout, found, empty.products.matrix)
    _enter_side_products(layout, found, side, empty)
    return empty


def _enter_dummy_products(layout: Layout, found: LevelSums, matrix: np.ndarray) -> None:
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


def _enter_side_products(layout: Layout, found: LevelSums, side: Side, gram: Gram) -> None:
    """They come last, to replace what the slots say of a dummy that the side has shifted."""
    matrix = gram.products.matrix
    terms = len(side.terms)
    sums = found.sums[layout.dummy_slots, : len(side.columns)]
    matrix[side.columns[:, None], layout.dummy_terms] = sums.T
    matrix[layout.dummy_terms[:, None], side.terms] = sums[:, :terms]
    own = np.tril(found.side.products.matrix[: len(side.columns), :terms])
    own[:terms] += np.tril(own[:terms], -1).T
    matrix[side.columns[:, None], side.terms] = own
    gram.products.squares[layout.table.terms :] = found.side.products.squares[terms:]
    for count in ("nobs", "dropped", "log_weights", "heaviest", "lighter"):
        setattr(gram.moments, count, getattr(found.side.moments, count))
