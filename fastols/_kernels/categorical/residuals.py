"""The dummies' share of predictions, and of the gradient in double-double."""

import numpy as np

from fastols._kernels.categorical.slots import DummySets, codes_from, load_multipliers, multiplier
from fastols._kernels.passes.sums import Check
from fastols._kernels.reading.blocks import Block, load_block, new_block, plan_prefetch
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import LANES, kernel, routine
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.simd import add_product, load, splat, store, two_sum
from fastols._kernels.runtime.structs import Matrix, Struct
from fastols._kernels.solving.gradient import (
    Gradient,
    add_lanes,
    add_multiple,
    add_to_sums,
    merge_gradients,
    weigh_residuals,
)


class Coefficients(Struct):
    """Residual t is `(high + low)[t]` times 1, the side's other columns, and then the slots."""

    scaling: Scaling  # of the side
    high: Matrix
    low: Matrix


class LevelGradient(Struct):
    side: Gradient
    slots: Gradient  # it has no rss


@routine
def _side_residuals(
    block: Block, columns: int, coefficients: Coefficients, t: int, residuals: np.ndarray
) -> None:
    high = coefficients.high
    low = coefficients.low
    for i in range(0, block.length, LANES):
        store(residuals, 0, i, splat(high[t, 0]))
        store(residuals, 1, i, splat(low[t, 0]))
    for j in range(1, columns):
        add_multiple(block, j, high[t, j], low[t, j], residuals, 2 * t * columns + j - 1)


@routine
def _add_set(
    block: Block,
    codes: np.ndarray,
    multipliers: np.ndarray,
    s: int,
    coefficients: Coefficients,
    t: int,
    first: int,
    residuals: np.ndarray,
) -> None:
    """The set's coefficients start at `first`. They are gathered in `residuals[2:]`."""
    high = coefficients.high
    low = coefficients.low
    for i in range(block.rows):
        residuals[2, i] = high[t, first + codes[i]]
        residuals[3, i] = low[t, first + codes[i]]
    for i in range(0, block.length, LANES):
        sum_high, sum_low = add_product(
            load(residuals, 0, i),
            load(residuals, 1, i),
            load(multipliers, s, i),
            load(residuals, 2, i),
            load(residuals, 3, i),
        )
        store(residuals, 0, i, sum_high)
        store(residuals, 1, i, sum_low)


@routine
def _add_to_slots(
    sets: DummySets, s: int, start: int, count: int, residuals: np.ndarray, out: Gradient, t: int
) -> None:
    codes = codes_from(sets, s, start)
    first = sets.starts[s]
    high = out.high
    low = out.low
    if sets.multipliers[s]:
        for i in range(count):
            slot = first + codes[i]
            x = multiplier(sets, s, start + i)
            added = add_product(high[t, slot], low[t, slot], x, residuals[0, i], residuals[1, i])
            high[t, slot], low[t, slot] = added
    else:
        for i in range(count):
            slot = first + codes[i]
            high[t, slot], lost = two_sum(high[t, slot], residuals[0, i])
            low[t, slot] += lost + residuals[1, i]


@kernel
def add_level_gradient(
    side: Rows, out: LevelGradient, sets: DummySets, coefficients: Coefficients
) -> None:
    block = new_block(side.columns, side.block_rows)
    residuals = zero_matrix(4, block.values.shape[1])
    multipliers = zero_matrix(len(sets.codes), block.values.shape[1])
    sums = zero_matrix(out.side.high.size, 2 * LANES)
    for start in range(side.start, side.stop, side.block_rows):
        load_block(side, start, coefficients.scaling, block)
        plan_prefetch(side, start, block)
        for s in range(len(sets.codes)):
            load_multipliers(sets, s, start, block.rows, multipliers)
        for t in range(len(coefficients.high)):
            _side_residuals(block, side.columns, coefficients, t, residuals)
            for s in range(len(sets.codes)):
                codes = codes_from(sets, s, start)
                first = side.columns + sets.starts[s]
                _add_set(block, codes, multipliers, s, coefficients, t, first, residuals)
            out.side.rss[t] += weigh_residuals(block, residuals)
            for j in range(side.terms):
                sweep = (2 * t + 1) * side.columns + j - 1
                add_to_sums(block, j, residuals, sums, t * side.terms + j, sweep)
            for s in range(len(sets.codes)):
                _add_to_slots(sets, s, start, block.rows, residuals, out.slots, t)
    add_lanes(sums, out.side)


@kernel
def merge_level_gradients(whole: LevelGradient, part: LevelGradient) -> None:
    merge_gradients(whole.side, part.side)
    merge_gradients(whole.slots, part.slots)


@kernel
def add_level_effects(
    side: Rows, check: Check, sets: DummySets, effects: np.ndarray, out: np.ndarray
) -> None:
    """Add `effects[t]` of each row's slots, times its multipliers, to `out[t]`."""
    for t in range(len(out)):
        for s in range(len(sets.codes)):
            codes = codes_from(sets, s, 0)
            first = sets.starts[s]
            for i in range(side.start, side.stop):
                out[t, i] += effects[t, first + codes[i]] * multiplier(sets, s, i)
