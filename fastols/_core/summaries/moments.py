"""What every summary knows about the weights and about each column on its own."""

import math

from fastols._core.reading.blocks import Block, load_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, brief_kernel, kernel, routine
from fastols._jit.simd import (
    if_less,
    lane,
    larger,
    load,
    root,
    smaller,
    splat,
    split_exponent,
    store,
    total,
)
from fastols._jit.structs import Struct, Vector

_TINY_WEIGHT = 2.0**-1022


class Moments(Struct):
    """Statistics of the scaled values in rows of positive weight. Entry 0 of vectors is unused."""

    terms: int
    nobs: int
    dropped: int
    log_weights: float  # the sum of the weights' logarithms, for the likelihood
    weight: float  # the total
    heaviest: float  # the largest weight
    lighter: float  # the sum of all the others, which a subtraction could lose
    offsets: Vector  # from each column's shift to its mean
    squares: Vector  # the weighted sum of squares about that mean
    # A column's values span at least this range, and exactly this one if it may be constant.
    lowest: Vector
    highest: Vector


@brief_kernel
def empty_moments(terms: int, columns: int) -> Moments:
    moments = Moments(offsets=columns, squares=columns, lowest=columns, highest=columns)
    moments.terms = terms
    return moments


@routine
def squares_about_shift(moments: Moments, j: int) -> float:
    """Column j's weighted sum of squares about its shift. Column 0 counts as all ones."""
    offset = moments.offsets[j]
    return moments.squares[j] + moments.weight * offset * offset if j else moments.weight


@routine
def mean_log_weight(moments: Moments) -> float:
    return moments.log_weights / moments.nobs


@routine
def _add_weights(moments: Moments, heaviest: float, lighter: float) -> None:
    moments.lighter += lighter + smaller(heaviest, moments.heaviest)
    moments.heaviest = larger(heaviest, moments.heaviest)


@routine
def add_counts(whole: Moments, part: Moments) -> None:
    whole.nobs += part.nobs
    whole.dropped += part.dropped
    whole.log_weights += part.log_weights
    _add_weights(whole, part.heaviest, part.lighter)


def copy_counts(source: Moments, target: Moments) -> None:
    """Copy what is known of the rows and their weights, between moments of other columns."""
    for count in ("nobs", "dropped", "log_weights", "heaviest", "lighter"):
        setattr(target, count, getattr(source, count))


@routine
def count_plain_rows(moments: Moments, count: int) -> None:
    """Count rows of weight 1."""
    moments.nobs += count
    _add_weights(moments, 1.0, count - 1.0)


@kernel
def _count_weighted_rows(moments: Moments, block: Block) -> None:
    zero = splat(0.0)
    one = splat(1.0)
    kept = exponents = heaviest = lighter = zero
    fractions = one
    for i in range(0, block.length, LANES):
        weights = load(block.values, 0, i)
        kept += if_less(zero, weights, one, zero)
        fraction, exponent = split_exponent(if_less(splat(_TINY_WEIGHT), weights, weights, one))
        fractions *= fraction
        exponents += exponent
        lighter += smaller(weights, heaviest)
        heaviest = larger(weights, heaviest)
    product = 1.0
    for k in range(LANES):
        product *= lane(fractions, k)
        _add_weights(moments, lane(heaviest, k), lane(lighter, k))
    moments.nobs += total(kept)
    moments.dropped += block.dropped
    moments.log_weights += math.log(product) + math.log(2.0) * total(exponents)


@routine
def count_rows(moments: Moments, rows: Rows, block: Block) -> None:
    """Count a block's rows and weights."""
    if rows.weighted or block.dropped:
        _count_weighted_rows(moments, block)
    else:
        count_plain_rows(moments, block.rows)


@kernel
def _multiply_by_roots(block: Block, columns: int) -> None:
    values = block.values
    for i in range(0, block.length, LANES):
        roots = root(load(values, 0, i))
        store(values, 0, i, roots)
        for j in range(1, columns):
            store(values, j, i, load(values, j, i) * roots)


@routine
def weigh(rows: Rows, block: Block) -> None:
    """Multiply a block's rows by the roots of their weights, which column 0 then holds."""
    if rows.weighted or block.dropped:
        _multiply_by_roots(block, rows.columns)


@routine
def load_weighed(rows: Rows, start: int, scaling: Scaling, block: Block, moments: Moments) -> None:
    """Load the block that begins at row `start`, count its rows in `moments`, and weigh them."""
    load_block(rows, start, scaling, block)
    count_rows(moments, rows, block)
    weigh(rows, block)


@routine
def add_moments(whole: Moments, part: Moments) -> None:
    """Add the moments of other rows, which have the same scaling."""
    weight = whole.weight + part.weight
    own_share = whole.weight / weight if weight else 0.0
    other_share = part.weight / weight if weight else 1.0
    for j in range(1, len(whole.offsets)):
        gap = part.offsets[j] - whole.offsets[j]
        whole.offsets[j] = own_share * whole.offsets[j] + other_share * part.offsets[j]
        whole.squares[j] += part.squares[j] + whole.weight * other_share * gap * gap
        if not whole.nobs or (part.nobs and part.lowest[j] < whole.lowest[j]):
            whole.lowest[j] = part.lowest[j]
        if not whole.nobs or (part.nobs and part.highest[j] > whole.highest[j]):
            whole.highest[j] = part.highest[j]
    whole.weight = weight
    add_counts(whole, part)


@routine
def move_shift(scaling: Scaling, moments: Moments, j: int, shift: float) -> float:
    """Restate column j's moments about a new shift. Returns the old shift minus the new."""
    gain = scaling.shifts[j] - shift
    scaling.shifts[j] = shift
    moments.offsets[j] += gain
    moments.lowest[j] += gain
    moments.highest[j] += gain
    return gain


@routine
def change_scale(scaling: Scaling, moments: Moments, j: int, scale: float) -> None:
    """Restate a feature's or a target's moments under another scale."""
    ratio = scale / scaling.scales[j]
    scaling.scales[j] = scale
    scaling.shifts[j] *= ratio
    moments.offsets[j] *= ratio
    moments.squares[j] = moments.squares[j] * ratio * ratio
    moments.lowest[j] *= ratio
    moments.highest[j] *= ratio


@routine
def change_weight_scale(scaling: Scaling, moments: Moments, scale: float) -> None:
    ratio = scale / scaling.scales[0]
    moments.log_weights += moments.nobs * (math.log(scale) - math.log(scaling.scales[0]))
    scaling.scales[0] = scale
    moments.weight *= ratio
    moments.heaviest *= ratio
    moments.lighter *= ratio
    for j in range(1, len(moments.squares)):
        moments.squares[j] *= ratio


@routine
def largest_size(scaling: Scaling, moments: Moments, j: int) -> float:
    """The largest magnitude in column j's recorded range, scaled but not shifted."""
    shift = scaling.shifts[j]
    return larger(abs(shift + moments.lowest[j]), abs(shift + moments.highest[j]))


@routine
def reach(moments: Moments, j: int) -> float:
    """How far from its shift a column's scaled values may lie, unless their row is very light."""
    typical_weight = math.exp(mean_log_weight(moments)) if moments.log_weights else 1.0
    bound = math.sqrt(squares_about_shift(moments, j) / typical_weight)
    return larger(bound, larger(abs(moments.lowest[j]), abs(moments.highest[j])))


@routine
def dwarfs_spread(moments: Moments, j: int, shift: float) -> bool:
    """Whether column j is within a factor of 2 of `shift`, so that subtracting it is exact.

    With weights, the margin covers rows that are 1e12 times lighter than is typical.
    """
    return abs(shift) > (2e6 if moments.log_weights else 2.0) * reach(moments, j)


@routine
def is_constant(scaling: Scaling, moments: Moments, j: int) -> bool:
    """Whether column j counts as constant: its range is within 4 roundoffs of its magnitude."""
    width = moments.highest[j] - moments.lowest[j]
    return width <= 4 * scaling.roundoff[j] * largest_size(scaling, moments, j)


@routine
def is_finite(moments: Moments) -> bool:
    """Whether the rows were free of NaN, infinity and negative weights, which poison the sums."""
    poison = 0.0 * moments.weight
    for j in range(1, len(moments.squares)):
        poison += 0.0 * moments.squares[j]
    return poison == 0
