"""Each lane's estimates and errors, from its triangle."""

import numpy as np

from fastols._kernels.many.lanes.factoring import (
    absorb_loose,
    drop_intercept,
    load_windows,
    measure_lanes,
    set_constant_aside,
    with_penalty,
)
from fastols._kernels.many.lanes.state import TINY, Lanes, require_less
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import routine, tuned_kernel
from fastols._kernels.runtime.simd import (
    add_product,
    get,
    if_less,
    larger,
    muladd,
    put,
    root,
    splat,
    two_sum,
)
from fastols._kernels.solving.problem import (
    CLEARLY_FULL_RANK,
    UNIT_ROUNDOFF,
    Model,
    fits_intercept,
    penalty_root,
)
from fastols._kernels.solving.quality import FIT_ROUNDING
from fastols._kernels.solving.solve import ONE_PASS_ERROR
from fastols._kernels.summaries.triangle import Triangle

_MOST_ROUNDOFFS = ONE_PASS_ERROR / UNIT_ROUNDOFF
_LEAST_RSS = 1e-5  # of the penalised sum of squares, from which it is found by subtraction


@routine
def _invert(lanes: Lanes) -> None:
    terms = lanes.terms
    factor = lanes.factor
    inverse = lanes.inverse
    zero = noise = bound = splat(0.0)
    for j in range(terms):
        put(inverse, j * terms + j, splat(1.0) / get(factor, j * terms + j))
    for i in range(terms):
        squares = get(inverse, i * terms + i) * get(inverse, i * terms + i)
        for j in range(i + 1, terms):
            entry = zero
            for c in range(i, j):
                entry = muladd(get(inverse, i * terms + c), get(factor, j * terms + c), entry)
            entry = -entry * get(inverse, j * terms + j)
            put(inverse, i * terms + j, entry)
            squares = muladd(entry, entry, squares)
        if i:
            noise = muladd(get(lanes.noise, i), squares, noise)
            bound = muladd(get(lanes.squares, i), squares, bound)
            put(lanes.unit_errors, i, root(squares))
    put(lanes.bound, 0, bound)
    require_less(lanes, noise, splat(CLEARLY_FULL_RANK))


@routine
def _unscale_errors(lanes: Lanes, scaling: Scaling, has_intercept: bool) -> None:
    terms = lanes.terms
    errors = lanes.unit_errors
    squares = splat(0.0)
    for j in range(terms if has_intercept else 0):  # the intercept's row, with the shifts undone
        entry = get(lanes.inverse, j)
        for i in range(1, j + 1):
            if i != lanes.constant_term:
                entry -= splat(scaling.shifts[i]) * get(lanes.inverse, i * terms + j)
        squares = muladd(entry, entry, squares)
    put(errors, 0, root(squares))
    if lanes.constant_term:
        value = splat(abs(scaling.shifts[lanes.constant_term]))
        put(errors, lanes.constant_term, root(squares) / value)
    for j in range(1, terms):
        put(errors, j, get(errors, j) * splat(scaling.scales[j]))


@routine
def _substitute(lanes: Lanes, k: int) -> None:
    """Replace target k's column of R by its level and slopes."""
    terms = lanes.terms
    factor = lanes.factor
    for j in range(terms - 1, -1, -1):
        slope = get(factor, k * terms + j) * get(lanes.inverse, j * terms + j)
        put(factor, k * terms + j, slope)
        for i in range(j):
            rest = muladd(-slope, get(factor, j * terms + i), get(factor, k * terms + i))
            put(factor, k * terms + i, rest)


@routine
def _find_params(lanes: Lanes, scaling: Scaling, has_intercept: bool, t: int) -> None:
    terms = lanes.terms
    k = terms + t
    zero = splat(0.0)
    unscale = 1 / scaling.scales[k]
    high, low = two_sum(get(lanes.factor, k * terms), splat(scaling.shifts[k] * has_intercept))
    for j in range(1, terms):
        slope = get(lanes.factor, k * terms + j)
        high, low = add_product(high, low, splat(-scaling.shifts[j] * has_intercept), slope, zero)
        put(lanes.params, t * terms + j, slope * splat(scaling.scales[j] * unscale))
    high, low = two_sum(high, low)
    j = lanes.constant_term
    if j:
        slope = high / splat(scaling.shifts[j])
        put(lanes.params, t * terms + j, slope * splat(scaling.scales[j] * unscale))
        high, low = add_product(high, low, splat(-scaling.shifts[j]), slope, zero)
        low += high
        high = zero
    put(lanes.params, t * terms, high * splat(unscale))
    put(lanes.remainders, t, low * splat(unscale))


@routine
def _judge_fit(lanes: Lanes, scaling: Scaling, ridge: float, t: int) -> None:
    """Find a target's sigma and R², and require of its errors what `Estimates` would show."""
    terms = lanes.terms
    k = terms + t
    zero = splat(0.0)
    one = splat(1.0)
    rss = penalised = get(lanes.unexplained, k)
    parts = largest = total = get(lanes.squares, k)
    for j in range(1, terms):
        slope = get(lanes.factor, k * terms + j)
        part = slope * slope * get(lanes.squares, j)
        parts += part
        largest = larger(part, largest)
        if ridge:
            penalty = slope * splat(penalty_root(ridge, scaling, j))
            rss -= penalty * penalty
    tiny = splat(TINY)
    if ridge:
        require_less(lanes, splat(_LEAST_RSS) * penalised, rss + tiny)
    bound = get(lanes.bound, 0)
    error = splat(2.0) * bound * (parts + bound * penalised)  # squared, in roundoffs
    require_less(lanes, error, muladd(splat(_MOST_ROUNDOFFS * _MOST_ROUNDOFFS), largest, tiny))
    df = get(lanes.nobs, 0) - splat(1.0 * lanes.rank)
    unscale = splat(1 / scaling.scales[k])
    sigma = if_less(zero, df, root(rss / df), splat(np.nan)) * unscale
    put(lanes.scaled_sigma, t, sigma)
    put(lanes.rounding, t, splat(FIT_ROUNDING) * root(parts) * unscale)
    put(lanes.sigma, t, sigma * splat(1 / np.sqrt(scaling.scales[0])))
    put(lanes.r2, t, if_less(rss, total, one - rss / total, if_less(zero, total, zero, one)))


@routine
def _solve(lanes: Lanes, scaling: Scaling, model: Model) -> None:
    has_intercept = fits_intercept(model, lanes.constant_term)
    lanes.rank = lanes.terms - (not model.intercept)
    if lanes.constant_term:
        set_constant_aside(lanes)
    absorb_loose(lanes, 0)
    measure_lanes(lanes, scaling, has_intercept)
    if not has_intercept:
        drop_intercept(lanes, scaling)
    _invert(lanes)
    _unscale_errors(lanes, scaling, has_intercept)
    for t in range(len(lanes.sigma)):
        _substitute(lanes, lanes.terms + t)
        _find_params(lanes, scaling, has_intercept, t)
        _judge_fit(lanes, scaling, model.ridge, t)


@tuned_kernel
def fit_lanes(lanes: Lanes, core: Triangle, skipped: int, model: Model) -> None:
    """Fit each lane's window: the core, and all but the first `skipped` of its rows in `nearby`."""
    factor = with_penalty(core, model.ridge) if model.ridge else core.factor
    load_windows(lanes, factor, core.moments.nobs, skipped)
    _solve(lanes, core.scaling, model)
