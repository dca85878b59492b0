"""The triangle: the R of the weighted columns' QR, which loses no digits to squaring.

It adapts its own scaling to the rows that it is given, so it reads them once, in any order, and any
two can be merged.
"""

import math

import numpy as np

from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in, fold_in_factor
from fastols._core.reading.blocks import Block, load_block, new_block, plan_prefetch
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, is_safe_size, plain_scaling, scale_for
from fastols._core.summaries.moments import (
    Moments,
    add_moments,
    change_scale,
    change_weight_scale,
    count_rows,
    empty_moments,
    largest_size,
    move_shift,
    weigh,
)
from fastols._core.summaries.ranges import add_to_ranges, empty_ranges, largest_stored
from fastols._core.summaries.settling import MOST_READINGS, set_moments
from fastols._jit.decorators import LANES, inlined, kernel, portable_kernel, routine
from fastols._jit.simd import (
    if_less,
    larger,
    least,
    load,
    muladd,
    smaller,
    splat,
    total,
)
from fastols._jit.struct_types import assign, duplicate
from fastols._jit.structs import Struct


class Triangle(Struct):
    scaling: Scaling
    moments: Moments
    factor: RFactor


@kernel
def empty_triangle(rows: Rows) -> Triangle:
    moments = empty_moments(rows.terms, rows.columns)
    factor = empty_factor(rows.terms, rows.columns)
    return Triangle(scaling=plain_scaling(rows), moments=moments, factor=factor)


@routine
def multiply_column(factor: RFactor, j: int, ratio: float) -> None:
    for i in range(factor.terms):
        factor.matrix[j, i] *= ratio
    factor.unexplained[j] = factor.unexplained[j] * ratio * ratio


@routine
def _move_shift(triangle: Triangle, j: int, shift: float) -> None:
    """Give column j a new shift. Only R's first row, the intercept's, depends on the shifts."""
    matrix = triangle.factor.matrix
    matrix[j, 0] += matrix[0, 0] * move_shift(triangle.scaling, triangle.moments, j, shift)


@routine
def _largest_stored(triangle: Triangle, j: int) -> float:
    moments = triangle.moments
    size = largest_size(triangle.scaling, moments, j) if j else moments.heaviest
    return size / triangle.scaling.scales[j] if moments.nobs else 0.0


@kernel
def make_room(triangle: Triangle, j: int, size: float) -> bool:
    """Rescale column j to hold its values and new ones up to `size`. True if its scale changed."""
    scaling = triangle.scaling
    scale = scale_for(larger(size, _largest_stored(triangle, j)))
    if scale == scaling.scales[j]:
        return False
    if j:
        multiply_column(triangle.factor, j, scale / scaling.scales[j])
        change_scale(scaling, triangle.moments, j, scale)
    else:
        for k in range(len(triangle.factor.order)):
            multiply_column(triangle.factor, k, math.sqrt(scale) / math.sqrt(scaling.scales[0]))
        change_weight_scale(scaling, triangle.moments, scale)
    return True


@kernel
def _rescale_for(triangle: Triangle, rows: Rows) -> bool:
    ranges = empty_ranges(rows.columns)
    add_to_ranges(rows, ranges)
    changed = False
    for j in range(rows.columns if ranges.bad_block == np.inf else 0):
        changed |= make_room(triangle, j, largest_stored(ranges, j))
    return changed


@inlined
def _measure_column(
    values: np.ndarray, j: int, length: int, is_plain: bool, moments: Moments
) -> None:
    """Set column j's moments and range from a block. `is_plain` says that every weight is 1."""
    zero = sums = squares = other_squares = splat(0.0)
    low = splat(np.inf)
    high = splat(-np.inf)
    for i in range(0, length, LANES):
        x = weighted = counted = load(values, j, i)
        if not is_plain:
            weighted = load(values, 0, i) * x
            counted = if_less(zero, load(values, 0, i), x, splat(np.nan))
        sums += weighted
        squares, other_squares = other_squares, muladd(weighted, x, squares)  # hides the latency
        low = smaller(counted, low)
        high = larger(counted, high)
    set_moments(moments, j, total(sums), total(squares + other_squares))
    moments.lowest[j] = least(low)
    moments.highest[j] = -least(-high)


@routine
def _measure_block(rows: Rows, block: Block, moments: Moments) -> None:
    values = block.values
    zero = weight = splat(0.0)
    for i in range(0, block.length, LANES):
        weights = load(values, 0, i)
        weight += if_less(weights, zero, splat(np.nan), weights)
    moments.weight = total(weight)
    count_rows(moments, rows, block)
    for j in range(1, rows.columns):
        if rows.weighted or moments.nobs < block.length:
            _measure_column(values, j, block.length, False, moments)
        else:
            _measure_column(values, j, block.length, True, moments)


@routine
def _is_in_range(scaling: Scaling, moments: Moments) -> bool:
    safe = is_safe_size(moments.heaviest)
    for j in range(1, len(moments.offsets)):
        safe &= is_safe_size(largest_size(scaling, moments, j))
    return safe or not moments.nobs


@routine
def _recentre_for(triangle: Triangle, moments: Moments) -> bool:
    """Move each shift that is over a standard deviation from the mean. True if any moved."""
    moved = False
    for j in range(1, len(moments.offsets)):
        offset = moments.offsets[j]
        mean = triangle.scaling.shifts[j] + offset
        is_far = moments.weight * offset * offset > moments.squares[j]
        if is_far and mean != triangle.scaling.shifts[j]:
            _move_shift(triangle, j, mean)
            moved = True
    return moved


@kernel
def load_to_suit(triangle: Triangle, rows: Rows, start: int, block: Block) -> Moments:
    """Load a block, adapting the triangle's scaling to it. Returns their combined moments."""
    readings = 0
    while True:
        load_block(rows, start, triangle.scaling, block)
        both = empty_moments(rows.terms, rows.columns)
        _measure_block(rows, block, both)
        add_moments(both, triangle.moments)
        readings += 1
        if _is_in_range(triangle.scaling, both):
            is_changed = readings < MOST_READINGS and _recentre_for(triangle, both)
        else:
            is_changed = _rescale_for(triangle, rows.between(start, start + block.rows))
        if not is_changed:
            return both


@kernel
def add_to_triangle(rows: Rows, triangle: Triangle) -> None:
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    for start in range(rows.start, rows.stop, rows.block_rows):
        assign(triangle.moments, load_to_suit(triangle, rows, start, block))
        weigh(rows, block)
        plan_prefetch(rows, start, block)
        fold_in(triangle.factor, block)


@routine
def _share_shift(first: Triangle, second: Triangle, j: int) -> None:
    """Move both shifts to the weighted mean of the two, starting from the heavier one's."""
    own = first.scaling.shifts[j]
    other = second.scaling.shifts[j]
    weight = first.moments.weight + second.moments.weight
    if first.moments.weight >= second.moments.weight:
        shift = own + second.moments.weight / weight * (other - own)
    else:
        shift = other + first.moments.weight / weight * (own - other)
    _move_shift(first, j, shift)
    _move_shift(second, j, shift)


@kernel
def _add_all_but_rows(whole: Triangle, part: Triangle) -> Triangle:
    """Bring `whole` and a copy of `part` to one scaling, add the moments, and return the copy."""
    part = duplicate(part)
    scaling = whole.scaling
    if not part.moments.nobs:
        assign(part.scaling, scaling)
    elif not whole.moments.nobs:
        assign(scaling, part.scaling)
    for j in range(len(whole.factor.order)):
        if scaling.scales[j] != part.scaling.scales[j]:
            size = larger(_largest_stored(whole, j), _largest_stored(part, j))
            make_room(whole, j, size)
            make_room(part, j, size)
        if scaling.shifts[j] != part.scaling.shifts[j]:
            _share_shift(whole, part, j)
        scaling.roundoff[j] = larger(scaling.roundoff[j], part.scaling.roundoff[j])
    add_moments(whole.moments, part.moments)
    return part


@portable_kernel
def merge_triangles(whole: Triangle, part: Triangle) -> None:
    fold_in_factor(whole.factor, _add_all_but_rows(whole, part).factor)


@kernel
def with_rows(triangle: Triangle, rows: Rows) -> Triangle:
    """A copy of the triangle with these rows added. Their dtypes may differ from earlier rows'."""
    triangle = duplicate(triangle)
    own = triangle.scaling.roundoff
    other = plain_scaling(rows).roundoff
    for j in range(rows.columns):
        own[j] = larger(own[j], other[j])
    add_to_triangle(rows, triangle)
    return triangle
