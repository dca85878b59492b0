"""Whether a lane is *sound*: clearly well scaled, of full rank and accurate."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import (
    NOISE_FLOOR,
    UNIT_ROUNDOFF,
    Model,
    penalty_root,
)
from fastols._core.solving.quality import FIT_ROUNDING
from fastols._core.solving.solve import ONE_PASS_ERROR
from fastols._core.summaries.settling import LARGEST, SMALLEST
from fastols._jit.decorators import inlined, kernel
from fastols._jit.simd import (
    Simd,
    get,
    if_less,
    larger,
    load,
    magnitude,
    muladd,
    put,
    splat,
)
from fastols._windows.joining import (
    Lanes,
)
from fastols._windows.states import DIAGONAL, EMPTY_DIAGONAL, WEIGHT, StateLayout

_TINY = 2.0**-1022  # added to a limit, so that an exact 0 is below a limit of 0
_MOST_ROUNDOFFS = ONE_PASS_ERROR / UNIT_ROUNDOFF
_LEAST_RSS = 1e-5  # as a share of the penalised sum of squares, from which rss is subtracted out
_NOISE_FLOOR = 16 * NOISE_FLOOR  # a triangle's shift may be some way from its mean
_LEAST_NOISE = 2.0**120 * EMPTY_DIAGONAL  # squared; EMPTY_DIAGONAL is below rounding beside it
_HARMLESS_CANCELLATION = 256.0  # more must leave the slopes, and sigma, within so many roundoffs:
_SLOPE_ROUNDOFFS = 4e-12 / UNIT_ROUNDOFF
_SIGMA_ROUNDOFFS = 1e-9 / UNIT_ROUNDOFF


class Setting(NamedTuple):
    """What the windows of a chunk share."""

    model: Model
    constant_term: int  # the feature that stands in for the intercept throughout, or 0
    scaling: Scaling
    growth: np.ndarray  # (1, windows): each window's weights as read, over its true decayed ones


@inlined
def require_less(lanes: Lanes, small: Simd, large: Simd) -> None:
    """Mark as unsound each lane in which `small < large` fails, as it does for NaN."""
    put(lanes.is_sound, 0, if_less(small, large, get(lanes.is_sound, 0), splat(0.0)))


@inlined
def _note_rounded_integers(lanes: Lanes, k: int, offset: Simd) -> None:
    """Add to column k's noise the rounding of integers that are far from the chunk's shift."""
    zero = splat(0.0)
    rounded = get(lanes.state, WEIGHT) * offset * offset
    rounded = if_less(magnitude(offset), splat(LARGEST_EXACT / 4), zero, rounded)
    put(lanes.noise, k, muladd(splat(UNIT_ROUNDOFF**2), rounded, get(lanes.noise, k)))
    squares = get(lanes.squares, k)
    own = if_less(splat(_HARMLESS_CANCELLATION) * squares, rounded, rounded / squares, zero)
    put(lanes.cancellation, 0, larger(own, get(lanes.cancellation, 0)))


@inlined
def measure(lanes: Lanes, setting: Setting, has_intercept: bool, layout: StateLayout) -> None:
    """Fill in each column's `squares` and `noise`, and mark badly scaled lanes as unsound."""
    state = lanes.state
    scaling = setting.scaling
    weight = get(state, WEIGHT)
    require_less(lanes, splat(SMALLEST), weight)
    require_less(lanes, weight, splat(LARGEST))
    put(lanes.cancellation, 0, splat(0.0))
    for k in range(layout.columns()):
        centred = get(state, DIAGONAL + k)
        for j in range(min(k, layout.features())):
            entry = get(state, layout.row(j) + k)
            centred = muladd(entry * get(state, DIAGONAL + j), entry, centred)
        offset = get(state, layout.high() + k) + get(state, layout.low() + k)
        mean = offset + splat(scaling.shifts[1 + k])
        uncentred = muladd(weight * mean, mean, centred)
        squares = centred if has_intercept else uncentred
        require_less(lanes, splat(SMALLEST), uncentred)
        require_less(lanes, uncentred, splat(LARGEST))
        roundoff = 0.0 if 1 + k == setting.constant_term else scaling.roundoff[1 + k]
        floor = muladd(splat(_NOISE_FLOOR * _NOISE_FLOOR), squares, splat(_LEAST_NOISE))
        put(lanes.noise, k, muladd(splat(roundoff * roundoff), uncentred, floor))
        put(lanes.squares, k, squares)
        if not scaling.roundoff[1 + k]:
            _note_rounded_integers(lanes, k, offset)


@kernel
def set_constant_aside(lanes: Lanes, k: int, layout: StateLayout) -> None:
    """Require feature k to be constant, and set its D to 1 so that it affects no other term."""
    require_less(lanes, get(lanes.squares, k), splat(4 * EMPTY_DIAGONAL))
    put(lanes.state, DIAGONAL + k, splat(1.0))


@inlined
def penalty(setting: Setting, j: int, w: int) -> Simd:
    own = penalty_root(setting.model.ridge, setting.scaling, 1 + j)
    return splat(own * own) * load(setting.growth, 0, w)


@inlined
def judge(
    lanes: Lanes, setting: Setting, k: int, w: int, bound: Simd, layout: StateLayout
) -> tuple[Simd, Simd]:
    """Mark lanes as unsound where target column k's errors, as in `Estimates`, are too large.

    Returns the residual sum of squares, and a bound on the fitted values' squared rounding error.
    """
    tiny = splat(_TINY)
    rss = penalised = get(lanes.state, DIAGONAL + k)
    parts = largest = get(lanes.squares, k)
    for j in range(layout.features()):
        square = get(lanes.vector, j) * get(lanes.vector, j)
        parts += square * get(lanes.squares, j)
        largest = larger(square * get(lanes.squares, j), largest)
        if setting.model.ridge:
            rss -= square * penalty(setting, j, w)
    if setting.model.ridge:
        require_less(lanes, splat(_LEAST_RSS) * penalised, rss + tiny)
    error = splat(2.0) * bound * muladd(bound, penalised, parts)  # squared, in roundoffs
    require_less(lanes, error, muladd(splat(_MOST_ROUNDOFFS**2), largest, tiny))
    cancelled = get(lanes.cancellation, 0)
    require_less(lanes, cancelled * error, muladd(splat(_SLOPE_ROUNDOFFS**2), largest, tiny))
    require_less(lanes, cancelled * parts, muladd(splat(_SIGMA_ROUNDOFFS**2), rss, tiny))
    return rss, splat(FIT_ROUNDING**2) * parts
