"""Fitting LANES windows at once, from their heads and tails."""

import numpy as np

from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import (
    CLEARLY_FULL_RANK,
    fits_intercept,
)
from fastols._groups.many_results import Results, leave_blank
from fastols._jit.decorators import LANES, inlined, kernel, tuned_kernel
from fastols._jit.simd import (
    Simd,
    get,
    if_less,
    least,
    muladd,
    put,
    splat,
    store,
)
from fastols._windows.entering import enter_target
from fastols._windows.joining import (
    MEANS,
    Lanes,
    fold_in_tails,
    get_four,
    load_states,
    merge_means,
    plus_times,
    put_four,
    squared,
    unshifted_mean,
)
from fastols._windows.soundness import (
    Setting,
    measure,
    penalty,
    require_less,
    set_constant_aside,
)
from fastols._windows.states import DIAGONAL, NOBS, WEIGHT, StateLayout

_LEAST_OF_CONSTANT = 1e-8  # the least share of a constant that the terms must leave unexplained


@inlined
def _clear(matrix: np.ndarray) -> None:
    for k in range(len(matrix)):
        put(matrix, k, splat(0.0))


@kernel
def _drop_intercept(lanes: Lanes, scaling: Scaling, layout: StateLayout) -> None:
    """Undo the centring. A lane is unsound if its features may add up to a constant."""
    state = lanes.state
    _clear(lanes.tails)
    put(lanes.tails, DIAGONAL + MEANS, get(state, WEIGHT))
    for k in range(layout.columns()):
        put(lanes.tails, layout.row(MEANS) + k, unshifted_mean(lanes, scaling, k, layout)[0])
    for j in range(layout.features()):
        put(lanes.unit_variances, 1 + j, get(state, DIAGONAL + j))
    fold_in_tails(lanes, layout)
    unexplained = splat(1.0)
    for j in range(layout.features()):
        unexplained *= get(lanes.unit_variances, 1 + j) / get(state, DIAGONAL + j)
    require_less(lanes, splat(_LEAST_OF_CONSTANT), unexplained)


@kernel
def _penalise(lanes: Lanes, setting: Setting, w: int, layout: StateLayout) -> None:
    _clear(lanes.tails)
    for j in range(layout.features()):
        put(lanes.tails, DIAGONAL + j, penalty(setting, j, w))
    fold_in_tails(lanes, layout)


@inlined
def _find_four_variances(lanes: Lanes, term: int, layout: StateLayout) -> None:
    """`v' (U' D U)⁻¹ v` for four terms. For term 0, v is `lanes.vector`; else a unit vector."""
    zero = splat(0.0)
    variances = zero, zero, zero, zero
    first = max(term - 1, 0)
    for k in range(first, layout.features()):
        own = 1 + k - term
        unit = splat(1.0 * (own == 0)) if term else get(lanes.vector, k)
        solved = unit, splat(1.0 * (own == 1)), splat(1.0 * (own == 2)), splat(1.0 * (own == 3))
        row = layout.row(first) + k
        for j in range(first, k):
            solved = plus_times(solved, -get(lanes.state, row), get_four(lanes.solved, 4 * j))
            row += layout.to_next_row(j)
        put_four(lanes.solved, 4 * k, solved)
        variances = plus_times(variances, get(lanes.per_diagonal, k), squared(solved))
    put_four(lanes.unit_variances, term, variances)


@inlined
def _find_variances(
    lanes: Lanes, setting: Setting, has_intercept: bool, layout: StateLayout
) -> Simd:
    """Fill `lanes.unit_variances`, require clearly full rank, and return a bound on κ²."""
    for j in range(layout.features()):
        put(lanes.per_diagonal, j, splat(1.0) / get(lanes.state, DIAGONAL + j))
        mean = unshifted_mean(lanes, setting.scaling, j, layout)[0]
        put(lanes.vector, j, splat(0.0) if 1 + j == setting.constant_term else mean)
    for term in range(0, 1 + layout.features(), 4):
        _find_four_variances(lanes, term, layout)
    noise = bound = splat(0.0)
    for j in range(layout.features()):
        noise = muladd(get(lanes.noise, j), get(lanes.unit_variances, 1 + j), noise)
        bound = muladd(get(lanes.squares, j), get(lanes.unit_variances, 1 + j), bound)
    require_less(lanes, noise, splat(CLEARLY_FULL_RANK))
    if has_intercept:
        variance = get(lanes.unit_variances, 0) + splat(1.0) / get(lanes.state, WEIGHT)
        put(lanes.unit_variances, 0, variance)
        if setting.constant_term:
            value = unshifted_mean(lanes, setting.scaling, setting.constant_term - 1, layout)[0]
            put(lanes.unit_variances, setting.constant_term, variance / (value * value))
    return bound


@inlined
def _fit_lanes(
    lanes: Lanes,
    heads: np.ndarray,
    tails: np.ndarray,
    w: int,
    setting: Setting,
    results: Results,
    f: int,
    layout: StateLayout,
) -> bool:
    """Enter LANES windows of a chunk, from w on, as the fits from f on. True if all are sound."""
    if layout.is_wide():
        load_states(heads, w, lanes.state, layout)
    else:
        # The lighter part keeps its digits if it is the one that is added.
        is_tail_heavier = tails[w, WEIGHT] > heads[w, WEIGHT]
        load_states(tails if is_tail_heavier else heads, w, lanes.state, layout)
        load_states(heads if is_tail_heavier else tails, w, lanes.tails, layout)
        merge_means(lanes, layout)
        fold_in_tails(lanes, layout)
    put(lanes.is_sound, 0, splat(1.0))
    has_intercept = fits_intercept(setting.model, setting.constant_term)
    measure(lanes, setting, has_intercept, layout)
    if setting.constant_term:
        set_constant_aside(lanes, setting.constant_term - 1, layout)
    if not has_intercept:
        _drop_intercept(lanes, setting.scaling, layout)
    if setting.model.ridge:
        _penalise(lanes, setting, w, layout)
        if results.needs_row_per_term:  # with fewer rows, the window's own dummies decide
            terms = layout.features() + setting.model.intercept
            require_less(lanes, splat(terms - 1.0), get(lanes.state, NOBS))
    bound = _find_variances(lanes, setting, has_intercept, layout)
    for t in range(layout.columns() - layout.features()):
        enter_target(lanes, setting, t, w, bound, results, f, layout)
    nobs = get(lanes.state, NOBS)
    store(results.nobs, 0, f, nobs)
    is_sound = if_less(nobs, splat(1.0 * results.min_rows), splat(1.0), get(lanes.is_sound, 0))
    put(lanes.is_sound, 0, is_sound)
    return least(is_sound) > 0


@inlined
def _rows_in(heads: np.ndarray, tails: np.ndarray, w: int, layout: StateLayout) -> int:
    return int(heads[w, NOBS] if layout.is_wide() else heads[w, NOBS] + tails[w, NOBS])


@tuned_kernel
def fit_while_sound(
    lanes: Lanes,
    heads: np.ndarray,
    tails: np.ndarray,
    windows: range,
    setting: Setting,
    results: Results,
    first: int,
    layout: StateLayout,
) -> int:
    """Fit each window w as fit `first + w`, LANES at a time, until a batch is not all sound.

    Returns that batch's first window, or else `windows.stop`.
    """
    for w in range(windows.start, windows.stop, LANES):
        short = w  # many windows have too few rows at the start of a series
        while short < w + LANES and _rows_in(heads, tails, short, layout) < results.min_rows:
            short += 1
        if short == w + LANES:
            for each in range(w, w + LANES):
                leave_blank(results, first + each, _rows_in(heads, tails, each, layout))
        elif not _fit_lanes(lanes, heads, tails, w, setting, results, first + w, layout):
            return w
    return windows.stop
