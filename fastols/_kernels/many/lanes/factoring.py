"""Each lane's triangle, from the core and that lane's loose rows."""

import numpy as np

from fastols._kernels.linalg.factor import Factor
from fastols._kernels.linalg.householder import absorb_diagonal
from fastols._kernels.many.lanes.state import TINY, Lanes, require_less
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import LANES, kernel, routine
from fastols._kernels.runtime.memory import zero_vector
from fastols._kernels.runtime.simd import (
    Simd,
    get,
    if_less,
    load,
    magnitude,
    muladd,
    put,
    root,
    splat,
)
from fastols._kernels.runtime.struct_types import duplicate
from fastols._kernels.solving.problem import NOISE_FLOOR, penalty_root
from fastols._kernels.summaries.settling import LARGEST, SMALLEST
from fastols._kernels.summaries.triangle import Triangle

_MOST_CANCELLATION = 256.0


@routine
def load_windows(lanes: Lanes, core: Factor, nobs: int, skipped: int) -> None:
    """Lane l gets the core, and the loose rows `nearby[:, l + 1 + skipped : l + 1 + LANES]`."""
    terms = lanes.terms
    factor = lanes.factor
    loose = lanes.loose
    zero = splat(0.0)
    count = splat(1.0 * nobs)
    for r in range(LANES):
        weights = load(lanes.nearby, 0, r + 1) if r >= skipped else zero
        count += if_less(zero, weights, splat(1.0), zero)
        put(loose, r, root(weights))
    put(lanes.nobs, 0, count)
    put(lanes.is_sound, 0, splat(1.0))
    for k in range(len(lanes.unexplained)):
        put(lanes.unexplained, k, splat(core.unexplained[k]))
        for j in range(terms):
            put(factor, k * terms + j, splat(core.matrix[k, j]))
        for r in range(LANES if k else 0):
            put(loose, k * LANES + r, load(lanes.nearby, k, r + 1) * get(loose, r))


@routine
def _loose_product(loose: np.ndarray, j: int, k: int, start: Simd) -> Simd:
    for r in range(LANES):
        start = muladd(get(loose, j * LANES + r), get(loose, k * LANES + r), start)
    return start


@routine
def absorb_loose(lanes: Lanes, first: int) -> None:
    """Householder steps for the terms from `first` on."""
    terms = lanes.terms
    columns = len(lanes.unexplained)
    factor = lanes.factor
    loose = lanes.loose
    for j in range(first, terms):
        head = get(factor, j * terms + j)
        norm = root(_loose_product(loose, j, j, head * head))
        per_norm = splat(1.0) / norm
        per_head = splat(-1.0) / (head + norm)
        put(factor, j * terms + j, norm)
        for k in range(j + 1, columns):
            old = get(factor, k * terms + j)
            new = _loose_product(loose, j, k, head * old) * per_norm
            put(factor, k * terms + j, new)
            multiple = (new + old) * per_head
            for r in range(LANES):
                row = k * LANES + r
                put(loose, row, muladd(multiple, get(loose, j * LANES + r), get(loose, row)))
    for k in range(terms, columns):
        put(lanes.unexplained, k, _loose_product(loose, k, k, get(lanes.unexplained, k)))


@routine
def set_constant_aside(lanes: Lanes) -> None:
    """It must read exactly 0. A diagonal of 1 then keeps it out of the other terms' way."""
    j = lanes.constant_term
    sizes = splat(0.0)
    for i in range(lanes.terms):
        sizes += magnitude(get(lanes.factor, j * lanes.terms + i))
    for r in range(LANES):
        sizes += magnitude(get(lanes.loose, j * LANES + r))
    require_less(lanes, sizes, splat(TINY))
    put(lanes.factor, j * lanes.terms + j, splat(1.0))


@routine
def measure_lanes(lanes: Lanes, scaling: Scaling, has_intercept: bool) -> None:
    terms = lanes.terms
    root_weight = get(lanes.factor, 0)
    require_less(lanes, splat(SMALLEST), root_weight * root_weight)
    require_less(lanes, root_weight * root_weight, splat(LARGEST))
    for k in range(1, len(lanes.unexplained)):
        centred = get(lanes.unexplained, k)
        for j in range(1, terms):
            entry = get(lanes.factor, k * terms + j)
            centred = muladd(entry, entry, centred)
        offset = get(lanes.factor, k * terms)
        mean = muladd(root_weight, splat(scaling.shifts[k]), offset)
        uncentred = muladd(mean, mean, centred)
        squares = centred if has_intercept else uncentred
        require_less(lanes, splat(SMALLEST), uncentred)
        require_less(lanes, uncentred, splat(LARGEST))
        require_less(
            lanes, offset * offset, muladd(splat(_MOST_CANCELLATION), squares, splat(TINY))
        )
        floor = splat((1 + _MOST_CANCELLATION) * NOISE_FLOOR * NOISE_FLOOR) * squares
        roundoff = 0.0 if k == lanes.constant_term else scaling.roundoff[k]
        put(lanes.noise, k, muladd(splat(roundoff * roundoff), uncentred, floor))
        put(lanes.squares, k, squares)


@routine
def drop_intercept(lanes: Lanes, scaling: Scaling) -> None:
    """Fold the means back in. Terms that may add up to a constant are unsound."""
    terms = lanes.terms
    factor = lanes.factor
    for k in range(1, len(lanes.unexplained)):
        mean = muladd(get(factor, 0), splat(scaling.shifts[k]), get(factor, k * terms))
        put(factor, k * terms, splat(0.0))
        for r in range(LANES):
            put(lanes.loose, k * LANES + r, splat(0.0) if r else mean)
    for j in range(1, terms):
        put(lanes.inverse, j, get(factor, j * terms + j))
    absorb_loose(lanes, 1)
    unexplained = splat(1.0)  # of a constant
    for j in range(1, terms):
        unexplained *= get(lanes.inverse, j) / get(factor, j * terms + j)
    require_less(lanes, splat(1e-4), unexplained)


@kernel
def with_penalty(core: Triangle, ridge: float) -> Factor:
    factor = duplicate(core.factor)
    roots = zero_vector(factor.terms)
    for j in range(factor.terms):
        roots[j] = penalty_root(ridge, core.scaling, j)
    absorb_diagonal(factor, roots)
    return factor
