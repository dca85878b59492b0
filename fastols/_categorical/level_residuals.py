"""Predictions for an X that has dummies, and the gradient that refinement needs."""

import numpy as np

from fastols._categorical.dummy_layout import DummyLayout, Side
from fastols._categorical.slots import DummySets, codes_from, load_multipliers, multiplier
from fastols._core.design import Design
from fastols._core.passes.sums import Check, merge_checks
from fastols._core.reading.blocks import Block, load_block, new_block, plan_prefetch
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.gradient import (
    Candidate,
    Gradient,
    add_lanes,
    add_multiple,
    add_to_sums,
    empty_gradient,
    fill_constant_parts,
    merge_gradients,
    weigh_residuals,
)
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import add_product, load, splat, store, two_sum
from fastols._jit.structs import Matrix, Struct


class Coefficients(Struct):
    """Residual t is `(high + low)[t]` dotted with (1, the side's columns, the slots)."""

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
    """Add set s, whose coefficients start at `first`, to `residuals[:2]`. The rest is scratch."""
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


def _with_targets(of_side: Scaling, terms: int, whole: Scaling, targets: slice) -> Scaling:
    """The side's scaling with the targets' appended, which predictions need even without a y."""
    spare = slice(targets.start, None)
    return Scaling(
        scales=np.append(of_side.scales[:terms], whole.scales[spare]),
        shifts=np.append(of_side.shifts[:terms], whole.shifts[spare]),
        roundoff=terms + len(whole.scales[spare]),
    )


def predict_levels(
    layout: DummyLayout, side: Side, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> Check:
    of_side = side.scaling_within(scaling)
    targets = slice(layout.table.terms, layout.table.terms + len(slopes))
    of_side = _with_targets(of_side, len(side.terms), scaling, targets)
    check = Design(side.table).predict_into(of_side, slopes[:, side.terms].copy(), out)
    sign = -1 if layout.table.y else 1
    effects = sign * layout.by_slot(side, slopes) / scaling.scales[targets, None]
    layout.run(side, add_level_effects, Check(), merge_checks, effects, out)
    return check


def _zero_gradient(count: int, terms: int) -> Gradient:
    return Gradient(rss=count, high=(count, terms), low=(count, terms))


def _residual_coefficients(candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
    """(high, low): the coefficients on all the table's columns that give each residual."""
    count, terms = candidate.high.shape
    order = candidate.order
    high, low = parts = np.zeros((2, count, len(order)))
    high[:, order[:terms]] = -candidate.high
    low[:, order[:terms]] = -candidate.low
    high[np.arange(count), order[terms : terms + count]] = 1
    constants = np.empty((count, 2))
    fill_constant_parts(candidate, constants)
    parts[:, :, 0] = -constants.T
    return high, low


def level_gradient(layout: DummyLayout, side: Side, candidate: Candidate) -> Gradient:
    high, low = _residual_coefficients(candidate)
    needed = np.arange(len(high))
    if len(high) > layout.table.columns - layout.table.terms:  # an empty column has no residuals
        needed = np.flatnonzero(high[:, ~layout.is_empty].any(axis=1))
    high, low = (
        np.hstack([part[needed[:, None], side.columns], layout.by_slot(side, part[needed])])
        for part in (high, low)
    )
    of_side = side.scaling_within(candidate.scaling)
    coefficients = Coefficients(scaling=of_side, high=high, low=low)
    nothing = LevelGradient(
        side=_zero_gradient(len(needed), len(side.terms)),
        slots=_zero_gradient(len(needed), layout.slots),
    )
    found = layout.run(side, add_level_gradient, nothing, merge_level_gradients, coefficients)
    gradient = empty_gradient(candidate)
    basis = candidate.order[: candidate.high.shape[1]]
    gradient.rss[needed] = found.side.rss
    gradient.high[needed] = layout.by_term(side, found.side.high, found.slots.high)[:, basis]
    gradient.low[needed] = layout.by_term(side, found.side.low, found.slots.low)[:, basis]
    return gradient
