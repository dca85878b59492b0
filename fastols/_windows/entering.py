"""Computing one target's estimates and errors from each lane's state, into the results."""

import math

import numpy as np

from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import (
    fits_intercept,
)
from fastols._groups.many_results import Results
from fastols._jit.decorators import inlined, kernel
from fastols._jit.simd import (
    Simd,
    add_product,
    get,
    if_less,
    least,
    load,
    muladd,
    put,
    root,
    splat,
    store,
    two_sum,
)
from fastols._windows.joining import (
    Lanes,
    unshifted_mean,
)
from fastols._windows.soundness import Setting, judge
from fastols._windows.states import NOBS, StateLayout


@inlined
def _find_slopes(lanes: Lanes, k: int, layout: StateLayout) -> None:
    """Back-substitute in U for the slopes of target column k, into `lanes.vector`."""
    for j in range(layout.features() - 1, -1, -1):
        row = layout.row(j)
        slope = get(lanes.state, row + k)
        for later in range(layout.features() - 1, j, -1):
            slope = muladd(-get(lanes.state, row + later), get(lanes.vector, later), slope)
        put(lanes.vector, j, slope)


@inlined
def _enter_params(
    lanes: Lanes,
    setting: Setting,
    t: int,
    blank: Simd,
    results: Results,
    f: int,
    layout: StateLayout,
) -> None:
    scaling = setting.scaling
    terms = 1 + layout.features()
    unscale = 1 / scaling.scales[terms + t]
    high = low = zero = splat(0.0)
    if fits_intercept(setting.model, setting.constant_term):
        high, low = unshifted_mean(lanes, scaling, terms - 1 + t, layout)
        for j in range(layout.features()):
            mean, mean_low = unshifted_mean(lanes, scaling, j, layout)
            high, low = add_product(high, low, -get(lanes.vector, j), mean, mean_low)
        high, low = two_sum(high, low)
    if setting.constant_term:
        value = unshifted_mean(lanes, scaling, setting.constant_term - 1, layout)[0]
        put(lanes.vector, setting.constant_term - 1, high / value)
        high, low = add_product(high, low, -value, high / value, zero)
        low += high
        high = zero
    store(results.params, t * terms, f, muladd(high, splat(unscale), blank))
    store(results.remainders, t, f, low * splat(unscale))
    for j in range(1, terms):
        slope = muladd(get(lanes.vector, j - 1), splat(scaling.scales[j] * unscale), blank)
        store(results.params, t * terms + j, f, slope)


@kernel
def _enter_rounding(lanes: Lanes, scaling: Scaling, t: int, results: Results, f: int) -> None:
    """Store the params' rounding errors. `lanes.vector[0]` is the fit's, squared; 0 if harmless."""
    terms = results.terms
    for j in range(terms):
        factor = (scaling.scales[j] if j else 1.0) / scaling.scales[terms + t]
        error = root(get(lanes.vector, 0) * get(lanes.unit_variances, j)) * splat(factor)
        store(results.rounding, t * terms + j, f, error)


@inlined
def enter_target(
    lanes: Lanes,
    setting: Setting,
    t: int,
    w: int,
    bound: Simd,
    results: Results,
    f: int,
    layout: StateLayout,
) -> None:
    zero = splat(0.0)
    one = splat(1.0)
    scales = setting.scaling.scales
    terms = 1 + layout.features()
    k = layout.features() + t
    nobs = get(lanes.state, NOBS)
    blank = if_less(nobs, splat(1.0 * results.min_rows), splat(np.nan), zero)
    _find_slopes(lanes, k, layout)
    rss, rounding = judge(lanes, setting, k, w, bound, layout)
    _enter_params(lanes, setting, t, blank, results, f, layout)

    total = get(lanes.squares, k)
    r2 = if_less(rss, total, one - rss / total, if_less(zero, total, zero, one))
    store(results.r2, t, f, r2 + blank)
    df = nobs - splat(1.0 * (terms - (not setting.model.intercept)))
    variance = if_less(zero, df, rss / df, splat(np.nan)) + blank
    unscale = 1 / scales[terms + t]
    sigma = root(variance / load(setting.growth, 0, w)) * splat(unscale / math.sqrt(scales[0]))
    store(results.sigma, t, f, sigma)
    for j in range(terms):
        error = root(variance * get(lanes.unit_variances, j))
        store(
            results.stderr, t * terms + j, f, error * splat(scales[j] * unscale if j else unscale)
        )
    if not least(if_less(variance, rounding, zero, one)):
        put(lanes.vector, 0, if_less(variance, rounding, rounding, zero))
        _enter_rounding(lanes, setting.scaling, t, results, f)
