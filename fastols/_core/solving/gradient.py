"""The gradient of the loss, in double-double: a value is the unevaluated sum `high + low`."""

import numpy as np

from fastols._core.linalg.rows_of_matrices import add_scaled
from fastols._core.reading.blocks import Block, load_block, new_block, plan_prefetch
from fastols._core.reading.remainders import read_remainders
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, brief_kernel, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import (
    add_product,
    keep_first,
    lane,
    load,
    muladd,
    prefetch,
    smaller,
    splat,
    store,
    total,
    two_sum,
)
from fastols._jit.structs import Indexes, Matrix, Struct, Vector


class Candidate(Struct):
    """Coefficients to judge: a height and slopes for each target, on the first columns of `order`.

    `scaling` keeps only the shifts that can be subtracted exactly. The others are in `carried`, by
    place in `order`, and are applied to the sums. With `needs_remainders`, all shifts are instead
    in `subtracted`, and are taken from each value in double-double, which is slower.
    """

    needs_remainders: bool
    scaling: Scaling
    order: Indexes
    carried: Vector
    subtracted: Vector
    high: Matrix
    low: Matrix


class Gradient(Struct):
    """For each target, with residuals r: A'W r over the terms as they were read, and r'W r."""

    rss: Vector
    high: Matrix
    low: Matrix


@brief_kernel
def empty_gradient(candidate: Candidate) -> Gradient:
    shape = candidate.high.shape
    return Gradient(rss=shape[0], high=shape, low=shape)


@routine
def constant_part(candidate: Candidate, t: int) -> tuple[float, float]:
    """A target's fitted value where all features read 0: height + its shift - shifts @ slopes."""
    terms = candidate.high.shape[1]
    high, low = two_sum(candidate.high[t, 0], candidate.carried[terms + t])
    low += candidate.low[t, 0]
    for j in range(1, terms):
        high, low = add_product(
            high, low, -candidate.carried[j], candidate.high[t, j], candidate.low[t, j]
        )
    return two_sum(high, low)


@kernel
def fill_constant_parts(candidate: Candidate, parts: np.ndarray) -> None:
    """Set `parts[t]` to the high and low parts of each target's `constant_part`."""
    for t in range(len(parts)):
        parts[t, 0], parts[t, 1] = constant_part(candidate, t)


@routine
def _half_run(block: Block, sweep: int) -> int:
    """The address to prefetch in a sweep: each column is swept twice, so each takes half a run."""
    return block.ahead[smaller(sweep >> 1, block.runs)] + (sweep & 1) * 4 * block.length


@routine
def add_multiple(
    block: Block, column: int, high: float, low: float, residuals: np.ndarray, sweep: int
) -> None:
    """Add a column times `high + low` to the residuals."""
    values = block.values
    run = _half_run(block, sweep)
    for i in range(0, block.length, LANES):
        prefetch(run + 4 * i)
        x = load(values, column, i)
        sum_high, sum_low = add_product(
            load(residuals, 0, i), load(residuals, 1, i), x, splat(high), splat(low)
        )
        store(residuals, 0, i, sum_high)
        store(residuals, 1, i, sum_low)


@routine
def find_residuals(block: Block, candidate: Candidate, t: int, residuals: np.ndarray) -> None:
    """Put a target's residuals into `residuals`: a row of high parts, and one of low parts."""
    values = block.values
    length = block.length
    terms = candidate.high.shape[1]
    constant_high, constant_low = constant_part(candidate, t)
    target = candidate.order[terms + t]
    for i in range(0, length, LANES):
        high, low = two_sum(load(values, target, i), splat(-constant_high))
        store(residuals, 0, i, high)
        store(residuals, 1, i, low - splat(constant_low))
    for j in range(1, terms):
        slope_high = -candidate.high[t, j]
        slope_low = -candidate.low[t, j]
        add_multiple(
            block, candidate.order[j], slope_high, slope_low, residuals, 2 * t * terms + j - 1
        )


@routine
def weigh_residuals(block: Block, residuals: np.ndarray) -> float:
    """Multiply the residuals r by the weights, in place. Returns r'W r."""
    zero = squares = splat(0.0)
    for i in range(0, block.length, LANES):
        plain, low = two_sum(load(residuals, 0, i), load(residuals, 1, i))
        high, low = add_product(zero, zero, load(block.values, 0, i), plain, low)
        squares = muladd(high, plain, squares)
        store(residuals, 0, i, high)
        store(residuals, 1, i, low)
    return total(squares)


@routine
def add_to_sums(
    block: Block, column: int, residuals: np.ndarray, sums: np.ndarray, row: int, sweep: int
) -> None:
    """Add a term times the residuals to a row of `sums`: high lanes, then low."""
    values = block.values
    run = _half_run(block, sweep)
    high = load(sums, row, 0)
    low = load(sums, row, LANES)
    for i in range(0, block.length, LANES):
        prefetch(run + 4 * i)
        x = load(values, column, i) if column else splat(1.0)
        high, low = add_product(high, low, x, load(residuals, 0, i), load(residuals, 1, i))
    high, low = two_sum(high, low)
    store(sums, row, 0, high)
    store(sums, row, LANES, low)


@routine
def _add_products(
    block: Block, candidate: Candidate, t: int, first: int, residuals: np.ndarray, sums: np.ndarray
) -> None:
    """Call `add_to_sums` for target t and each term from `first` on."""
    terms = candidate.high.shape[1]
    for j in range(first, terms):
        sweep = (2 * t + 1) * terms + j - 1
        add_to_sums(block, candidate.order[j], residuals, sums, t * terms + j, sweep)


@routine
def add_lanes(sums: np.ndarray, gradient: Gradient) -> None:
    targets, terms = gradient.high.shape
    for t in range(targets):
        for j in range(terms):
            high = gradient.high[t, j]
            low = gradient.low[t, j] + total(load(sums, t * terms + j, LANES))
            for k in range(LANES):
                high, lost = two_sum(high, lane(load(sums, t * terms + j, 0), k))
                low += lost
            gradient.high[t, j] = high
            gradient.low[t, j] = low


@kernel
def subtract_exactly(rows: Rows, block: Block, candidate: Candidate) -> Block:
    """Take the `subtracted` shifts from a block. Returns what rounding took from each value."""
    remainders = read_remainders(rows, candidate.scaling, block)
    remainders.length = block.length
    values = block.values
    lost = remainders.values
    for place in range(1, len(candidate.order)):
        j = candidate.order[place]
        shift = splat(candidate.subtracted[place])
        for i in range(0, block.length, LANES):
            high, low = two_sum(load(values, j, i), -keep_first(shift, block.rows - i))
            high, low = two_sum(high, low + load(lost, j, i))
            store(values, j, i, high)
            store(lost, j, i, low)
    return remainders


@kernel
def _add_block_with_remainders(
    rows: Rows, block: Block, candidate: Candidate, gradient: Gradient, sums: np.ndarray
) -> None:
    remainders = subtract_exactly(rows, block, candidate)
    lost = remainders.values
    terms = candidate.high.shape[1]
    residuals = zero_matrix(2, block.length)
    for t in range(len(gradient.rss)):
        find_residuals(block, candidate, t, residuals)
        add_scaled(residuals, 1, 1.0, lost, candidate.order[terms + t], block.length)
        for j in range(1, terms):
            add_scaled(residuals, 1, -candidate.high[t, j], lost, candidate.order[j], block.length)
        gradient.rss[t] += weigh_residuals(block, residuals)
        _add_products(block, candidate, t, 0, residuals, sums)
        _add_products(remainders, candidate, t, 1, residuals, sums)


@kernel
def add_to_gradient(rows: Rows, gradient: Gradient, candidate: Candidate) -> None:
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    residuals = zero_matrix(2, block.values.shape[1])
    sums = zero_matrix(candidate.high.size, 2 * LANES)
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, candidate.scaling, block)
        plan_prefetch(rows, start, block)
        if candidate.needs_remainders:
            own = rows.between(start, start + block.rows)
            _add_block_with_remainders(own, block, candidate, gradient, sums)
            continue
        for t in range(len(gradient.rss)):
            find_residuals(block, candidate, t, residuals)
            gradient.rss[t] += weigh_residuals(block, residuals)
            _add_products(block, candidate, t, 0, residuals, sums)
    add_lanes(sums, gradient)


@kernel
def merge_gradients(whole: Gradient, part: Gradient) -> None:
    high = whole.high
    low = whole.low
    for t in range(len(high)):
        whole.rss[t] += part.rss[t]
        for j in range(high.shape[1]):
            high[t, j], lost = two_sum(high[t, j], part.high[t, j])
            low[t, j] += lost + part.low[t, j]
