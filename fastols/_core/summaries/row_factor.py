"""With more columns than rows, the rows themselves are the smallest summary."""

import math

import numpy as np

from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.products import sum_of_squares
from fastols._core.reading.blocks import Block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.moments import Moments, load_weighed
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.memory import zero_indexes
from fastols._jit.simd import keep_first, load, muladd, smaller, splat, store, total


@routine
def _append_block(block: Block, factor: RFactor, places: np.ndarray) -> float:
    """Copy the rows of positive weight. Returns NaN if any other row is not finite, else 0."""
    values = block.values
    matrix = factor.matrix
    count = 0
    poison = 0.0
    for i in range(block.rows):
        if values[0, i] != 0:
            places[count] = i
            count += 1
        else:
            for j in range(len(factor.order)):
                poison += values[j, i]
    is_whole = count == block.rows and not factor.terms % LANES
    for j in range(len(factor.order)):
        if is_whole:
            for i in range(0, count, LANES):
                store(matrix, j, factor.terms + i, load(values, j, i))
        else:
            for i in range(count):
                matrix[j, factor.terms + i] = values[j, places[i]]
    factor.terms += count
    return poison


@routine
def _move_heaviest_first(matrix: np.ndarray, count: int) -> None:
    """Swap the heaviest row to the top: a reflection is stable if it starts from the largest."""
    heaviest = 0
    for i in range(count):
        if matrix[0, i] > matrix[0, heaviest]:
            heaviest = i
    for j in range(len(matrix) if heaviest else 0):
        matrix[j, 0], matrix[j, heaviest] = matrix[j, heaviest], matrix[j, 0]


@routine
def _reflect(factor: RFactor, moments: Moments) -> None:
    matrix = factor.matrix
    count = factor.terms
    moments.weight = sum_of_squares(matrix, 0, count)
    norm = math.sqrt(moments.weight)
    for j in range(1, len(factor.order) if count else 0):
        sums = splat(0.0)
        for i in range(0, count, LANES):
            sums = muladd(load(matrix, 0, i), load(matrix, j, i), sums)
        mean = total(sums) / norm
        multiple = splat(-(matrix[j, 0] + mean) / (matrix[0, 0] + norm))
        squares = splat(0.0)
        for i in range(0, count, LANES):
            centred = muladd(multiple, load(matrix, 0, i), load(matrix, j, i))
            store(matrix, j, i, centred)
            centred = centred if i else centred - keep_first(centred, 1)
            squares = muladd(centred, centred, squares)
        moments.squares[j] = total(squares)
        moments.offsets[j] = mean / norm
        matrix[j, 0] = mean
    for i in range(count):
        matrix[0, i] = 0.0 if i else norm


@kernel
def factor_rows(rows: Rows, scaling: Scaling, moments: Moments) -> RFactor:
    """The weighted rows, reflected so that the first holds the means and the others are centred.

    The result is not triangular: `terms` counts its rows, and it has room for one more.
    """
    rows = rows.in_blocks_of(32, 0)  # a block is then small beside the factor
    count = rows.stop - rows.start
    factor = empty_factor(count + 1, rows.columns)
    factor.terms = 0
    block = new_block(rows.columns, smaller(rows.block_rows, count))
    places = zero_indexes(rows.block_rows)
    poison = 0.0
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_weighed(rows, start, scaling, block, moments)
        poison += _append_block(block, factor, places)
    _move_heaviest_first(factor.matrix, factor.terms)
    _reflect(factor, moments)
    moments.squares[-1] += poison
    return factor
