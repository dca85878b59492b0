"""Joining LANES heads with their tails at once, so that the fits' chains of divisions overlap."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.conversions import DOUBLES, transpose
from fastols._core.reading.scaling import Scaling
from fastols._jit.decorators import LANES, inlined, portable
from fastols._jit.memory import zero_matrix
from fastols._jit.quads import QUAD
from fastols._jit.simd import (
    Simd,
    address_of,
    get,
    if_less,
    muladd,
    put,
    root,
    splat,
    two_sum,
)
from fastols._windows.states import DIAGONAL, NOBS, WEIGHT, StateLayout

Four = tuple[Simd, Simd, Simd, Simd]

MEANS = -1  # the row of a tail's U that comes to hold the gaps between the means


@inlined
def get_four(matrix: np.ndarray, k: int) -> Four:
    return get(matrix, k), get(matrix, k + 1), get(matrix, k + 2), get(matrix, k + 3)


@inlined
def put_four(matrix: np.ndarray, k: int, values: Four) -> None:
    put(matrix, k, values[0])
    put(matrix, k + 1, values[1])
    put(matrix, k + 2, values[2])
    put(matrix, k + 3, values[3])


@inlined
def times(factor: Simd, x: Four) -> Four:
    return factor * x[0], factor * x[1], factor * x[2], factor * x[3]


@inlined
def plus_times(start: Four, factor: Simd, x: Four) -> Four:
    return (
        muladd(factor, x[0], start[0]),
        muladd(factor, x[1], start[1]),
        muladd(factor, x[2], start[2]),
        muladd(factor, x[3], start[3]),
    )


@inlined
def squared(x: Four) -> Four:
    return x[0] * x[0], x[1] * x[1], x[2] * x[2], x[3] * x[3]


class Lanes(NamedTuple):
    """Workspace for LANES windows. Each row of a matrix holds one quantity for all of them."""

    state: np.ndarray  # the heads, and then the whole windows
    tails: np.ndarray
    vector: np.ndarray  # scratch, with an entry for each column; so are the next three
    squares: np.ndarray  # about the mean, or without an intercept about 0
    noise: np.ndarray  # a bound on each column's squared rounding noise
    per_diagonal: np.ndarray  # 1 / D
    solved: np.ndarray  # scratch, with four entries for each feature
    unit_variances: np.ndarray  # for each term, where the scaled sigma is 1; padded to fours
    cancellation: np.ndarray  # the worst ratio of rounded integers' squares to `squares`, or 0
    is_sound: np.ndarray


@portable
def new_lanes(layout: StateLayout) -> Lanes:
    return Lanes(
        state=zero_matrix(layout.words(), LANES),
        tails=zero_matrix(layout.words(), LANES),
        vector=zero_matrix(layout.width(), LANES),
        squares=zero_matrix(layout.width(), LANES),
        noise=zero_matrix(layout.width(), LANES),
        per_diagonal=zero_matrix(layout.width(), LANES),
        solved=zero_matrix(4 * layout.features(), LANES),
        unit_variances=zero_matrix(4 + layout.features(), LANES),
        cancellation=zero_matrix(1, LANES),
        is_sound=zero_matrix(1, LANES),
    )


@inlined
def load_states(states: np.ndarray, first: int, out: np.ndarray, layout: StateLayout) -> None:
    """Transpose the LANES states from `first` on into `out`, one state to a lane."""
    step = 8 * layout.words()
    for k in range(0, layout.words(), LANES):
        source = address_of(states, first, k)
        target = address_of(out, k, 0)
        transpose(DOUBLES, source, step, LANES, LANES, splat(1.0), splat(0.0), target, 8 * LANES)


@inlined
def _reflect(lanes: Lanes, j: int, layout: StateLayout) -> None:
    """A Householder step that takes column j out of the tails' rows up to j.

    The rows' weights stay in D, so the only square root is that of the old D[j] over the new.
    """
    state = lanes.state
    tails = lanes.tails
    pivots = lanes.vector
    weighted = lanes.per_diagonal
    one = splat(1.0)
    old = new = get(state, DIAGONAL + j)
    for r in range(MEANS, j + 1):
        pivot = get(tails, layout.row(r) + j) if r < j else one
        put(pivots, 1 + r, pivot)
        put(weighted, 1 + r, pivot * get(tails, DIAGONAL + r))
        new = muladd(get(weighted, 1 + r), pivot, new)
    put(state, DIAGONAL + j, new)
    per_new = one / new
    cosine = root(old * per_new)
    of_old = cosine / (one + cosine)
    for k in range((j + 1) & -QUAD, layout.width(), QUAD):
        own = layout.row(j) + k
        sums = times(old, get_four(state, own))
        row = layout.row(MEANS) + k
        for r in range(MEANS, j + 1):
            sums = plus_times(sums, get(weighted, 1 + r), get_four(tails, row))
            row += layout.to_next_row(r)
        entries = times(per_new, sums)
        mixed = plus_times(times(of_old - one, entries), -of_old, get_four(state, own))
        put_four(state, own, entries)
        row = layout.row(MEANS) + k
        for r in range(MEANS, j + 1):
            put_four(tails, row, plus_times(get_four(tails, row), get(pivots, 1 + r), mixed))
            row += layout.to_next_row(r)


@inlined
def fold_in_tails(lanes: Lanes, layout: StateLayout) -> None:
    """Fold the tails' weighted rows of U, including row MEANS, into `lanes.state`."""
    state = lanes.state
    tails = lanes.tails
    for j in range(layout.features()):
        _reflect(lanes, j, layout)
    for k in range(layout.features(), layout.columns()):
        squares = get(state, DIAGONAL + k) + get(tails, DIAGONAL + k)
        for r in range(MEANS, layout.features()):
            rest = get(tails, layout.row(r) + k)
            squares = muladd(get(tails, DIAGONAL + r) * rest, rest, squares)
        put(state, DIAGONAL + k, squares)


@inlined
def merge_means(lanes: Lanes, layout: StateLayout) -> None:
    """Merge the tails' weights, counts and means into `lanes.state`.

    The gaps between the means become the tails' row MEANS, with weight w₁w₂ / (w₁ + w₂). This
    overwrites the low parts of the tails' means, and their count of rows.
    """
    state = lanes.state
    tails = lanes.tails
    of_head = get(state, WEIGHT)
    of_tail = get(tails, WEIGHT)
    per_total = splat(1.0) / (of_head + of_tail)
    put(state, WEIGHT, of_head + of_tail)
    put(state, NOBS, get(state, NOBS) + get(tails, NOBS))
    share = if_less(of_head, of_tail, -of_head, of_tail) * per_total  # from the heavier one's mean
    for k in range(layout.columns()):
        high = layout.high() + k
        low = layout.low() + k
        gap = (get(tails, high) - get(state, high)) + (get(tails, low) - get(state, low))
        put(state, high, if_less(of_head, of_tail, get(tails, high), get(state, high)))
        heavier = if_less(of_head, of_tail, get(tails, low), get(state, low))
        put(state, low, muladd(gap, share, heavier))
        put(tails, layout.row(MEANS) + k, gap)
    put(tails, DIAGONAL + MEANS, of_head * (of_tail * per_total))


@inlined
def unshifted_mean(
    lanes: Lanes, scaling: Scaling, k: int, layout: StateLayout
) -> tuple[Simd, Simd]:
    """The mean of scaled column k with its shift added back, as a high and a low part."""
    high, lost = two_sum(get(lanes.state, layout.high() + k), splat(scaling.shifts[1 + k]))
    return two_sum(high, lost + get(lanes.state, layout.low() + k))
