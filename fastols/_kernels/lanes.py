"""LANES overlapping windows at once, one in each lane of a vector.

One small fit is a chain of square roots and divisions that leaves the processor idle, so this
runs the textbook steps on all lanes together. It decides nothing: a lane that is not clearly well
scaled and of full rank is only flagged, for `small_fits` to do again.

Arrays here hold one vector a row. With m terms, `triangle[k * m + j]` is R[j, k], and
`loose[k * LANES + r]` is column k of a window's r-th loose row.
"""

import numpy as np

from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT, aligned_zeros
from fastols._kernels.householder import CENTRE, SQUARES, TALLY
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.simd import (
    add_product,
    if_less,
    load,
    magnitude,
    muladd,
    root,
    splat,
    store,
    two_sum,
)
from fastols._kernels.small_fits import FAR, NEAR, Model
from fastols._kernels.summaries import KEPT, LARGEST, SMALLEST
from fastols._kernels.triangles import NOISE_FLOOR

# The triangles, the loose rows, R⁻¹, each column's facts, and the results.
Lanes = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_CENTRE, _LEFT, _SIZE, _NOISE, _FACTS = range(5)
# The results start with these two rows. Each target then has its params, stderr and quality.
COUNT, SOUND, ESTIMATES = range(3)
_MOST_CANCELLATION = 256.0


@kernel
def new_lanes(terms: int, columns: int) -> Lanes:
    width = np.int64(LANES)
    return (
        aligned_zeros(columns * terms, width),
        aligned_zeros(columns * LANES, width),
        aligned_zeros(terms * terms, width),
        aligned_zeros(columns * _FACTS, width),
        aligned_zeros(ESTIMATES + (columns - terms) * (2 * terms + 3), width),
    )


@routine
def _load(
    core: np.ndarray, rows: np.ndarray, first: int, terms: int, columns: int, lanes: Lanes
) -> None:
    """Lane l gets the core, and the loose rows `rows[:, l + 1 + first : l + 1 + LANES]`."""
    triangle, loose, _, facts, results = lanes
    zero, count = splat(0.0), splat(core[KEPT, TALLY])
    for r in range(LANES):
        weights = load(rows, 0, r + 1) if r >= first else zero
        count += if_less(zero, weights, splat(1.0), zero)
        store(loose, r, 0, root(weights))
    store(results, COUNT, 0, count)
    for k in range(columns):
        for j in range(terms):
            store(triangle, k * terms + j, 0, splat(core[k, j]))
        centre = splat(core[k, CENTRE]) if core[0, 0] else load(rows, k, LANES)
        store(facts, k * _FACTS + _CENTRE, 0, centre)
        store(facts, k * _FACTS + _LEFT, 0, splat(core[k, SQUARES]))
        for r in range(LANES if k else 0):
            store(loose, k * LANES + r, 0, (load(rows, k, r + 1) - centre) * load(loose, r, 0))


@routine
def _absorb(start: int, terms: int, columns: int, lanes: Lanes) -> None:
    """Householder steps for the terms from `start` on."""
    triangle, loose, _, facts, _ = lanes
    for j in range(start, columns):
        squares = splat(0.0)
        for r in range(LANES):
            squares = muladd(load(loose, j * LANES + r, 0), load(loose, j * LANES + r, 0), squares)
        if j >= terms:
            store(facts, j * _FACTS + _LEFT, 0, load(facts, j * _FACTS + _LEFT, 0) + squares)
            continue
        head = load(triangle, j * terms + j, 0)
        norm = root(muladd(head, head, squares))
        per_norm, per_head = splat(1.0) / norm, splat(-1.0) / (head + norm)
        store(triangle, j * terms + j, 0, norm)
        for k in range(j + 1, columns):
            old = load(triangle, k * terms + j, 0)
            new = head * old
            for r in range(LANES):
                new = muladd(load(loose, j * LANES + r, 0), load(loose, k * LANES + r, 0), new)
            store(triangle, k * terms + j, 0, new * per_norm)
            factor = muladd(new, per_norm, old) * per_head
            for r in range(LANES):
                reflected = muladd(
                    factor, load(loose, j * LANES + r, 0), load(loose, k * LANES + r, 0)
                )
                store(loose, k * LANES + r, 0, reflected)


@routine
def _measure(reading: np.ndarray, intercept: bool, terms: int, columns: int, lanes: Lanes) -> None:
    """Note each column's total sum of squares and a bound on its noise, and flag poor units."""
    triangle, _, _, facts, results = lanes
    zero, top = splat(0.0), load(triangle, 0, 0)
    sound = if_less(splat(SMALLEST), top * top, if_less(top * top, splat(LARGEST), top, zero), zero)
    for k in range(1, columns):
        centred, offset = load(facts, k * _FACTS + _LEFT, 0), load(triangle, k * terms, 0)
        for j in range(1, terms):
            centred = muladd(
                load(triangle, k * terms + j, 0), load(triangle, k * terms + j, 0), centred
            )
        local = load(facts, k * _FACTS + _CENTRE, 0)
        centre = local + splat(reading[SHIFT, k])
        offset = muladd(top, local - (centre - splat(reading[SHIFT, k])), offset)  # that sum rounds
        store(triangle, k * terms, 0, offset)
        if intercept and not reading[ROUNDOFF, k]:
            spread_out = if_less(splat(NEAR) * top * top * local * local, centred, sound, zero)
            sound = if_less(splat(FAR), magnitude(local), spread_out, sound)
        mean = muladd(top, centre, offset)
        whole = muladd(mean, mean, centred)
        size = centred if intercept else whole
        sound = if_less(splat(SMALLEST), whole, if_less(whole, splat(LARGEST), sound, zero), zero)
        sound = if_less(splat(_MOST_CANCELLATION) * size, offset * offset, zero, sound)
        floor = splat((1 + _MOST_CANCELLATION) * NOISE_FLOOR**2) * size
        store(facts, k * _FACTS + _NOISE, 0, muladd(splat(reading[ROUNDOFF, k] ** 2), whole, floor))
        store(facts, k * _FACTS + _SIZE, 0, size)
        store(facts, k * _FACTS + _CENTRE, 0, centre)
    store(results, SOUND, 0, sound)


@routine
def _untie_intercept(terms: int, columns: int, lanes: Lanes) -> None:
    """Fold the means back in. Flags lanes whose terms may add up to a constant."""
    triangle, loose, inverse, facts, results = lanes
    zero, unexplained = splat(0.0), splat(1.0)
    for k in range(1, columns):
        centre = load(facts, k * _FACTS + _CENTRE, 0)
        for r in range(LANES):
            mean = muladd(load(triangle, 0, 0), centre, load(triangle, k * terms, 0))
            store(loose, k * LANES + r, 0, zero if r else mean)
        store(triangle, k * terms, 0, zero)
        store(facts, k * _FACTS + _CENTRE, 0, zero)
    for j in range(1, terms):
        store(inverse, j, 0, load(triangle, j * terms + j, 0))
    _absorb(np.int64(1), terms, columns, lanes)
    for j in range(1, terms):
        unexplained *= load(inverse, j, 0) / load(triangle, j * terms + j, 0)
    store(results, SOUND, 0, if_less(splat(1e-4), unexplained, load(results, SOUND, 0), zero))


@routine
def _invert(terms: int, lanes: Lanes) -> None:
    """R⁻¹.

    Each term's noise goes into the test of rank, and gives way to its standard error at σ = 1.
    """
    triangle, _, inverse, facts, results = lanes
    zero = noise = splat(0.0)
    for j in range(terms):
        store(inverse, j * terms + j, 0, splat(1.0) / load(triangle, j * terms + j, 0))
    for i in range(terms):
        squares = load(inverse, i * terms + i, 0) * load(inverse, i * terms + i, 0)
        for j in range(i + 1, terms):
            entry = zero
            for c in range(i, j):
                entry = muladd(
                    load(inverse, i * terms + c, 0), load(triangle, j * terms + c, 0), entry
                )
            entry = -entry * load(inverse, j * terms + j, 0)
            store(inverse, i * terms + j, 0, entry)
            squares = muladd(entry, entry, squares)
        if i:
            noise = muladd(load(facts, i * _FACTS + _NOISE, 0), squares, noise)
            store(facts, i * _FACTS + _NOISE, 0, root(squares))
    squares = zero
    for j in range(terms):  # the intercept's row, with the shifts undone
        entry = load(inverse, j, 0)
        for i in range(1, j + 1):
            entry -= load(facts, i * _FACTS + _CENTRE, 0) * load(inverse, i * terms + j, 0)
        squares = muladd(entry, entry, squares)
    store(facts, _NOISE, 0, root(squares))
    store(results, SOUND, 0, if_less(noise, splat(1 / 16), load(results, SOUND, 0), zero))


@routine
def _estimate(reading: np.ndarray, model: Model, t: int, terms: int, lanes: Lanes) -> None:
    triangle, _, inverse, facts, results = lanes
    k, row, zero, one = terms + t, ESTIMATES + t * (2 * terms + 3), splat(0.0), splat(1.0)
    rss, constant = load(facts, k * _FACTS + _LEFT, 0), load(facts, k * _FACTS + _CENTRE, 0)
    unscale, low = 1 / reading[SCALE, k], zero
    for j in range(terms - 1, -1, -1):
        slope = load(triangle, k * terms + j, 0) * load(inverse, j * terms + j, 0)
        for i in range(j):
            rest = muladd(
                -slope, load(triangle, j * terms + i, 0), load(triangle, k * terms + i, 0)
            )
            store(triangle, k * terms + i, 0, rest)
        if len(model[2]):
            rss -= splat(model[2][j] ** 2) * slope * slope
        centre = load(facts, j * _FACTS + _CENTRE, 0) if j else -one
        constant, low = add_product(constant, low, -centre, slope, zero)
        store(results, row + j, 0, slope * splat(reading[SCALE, j] * unscale))
    constant, low = two_sum(constant, low)
    store(results, row, 0, constant * splat(unscale))
    store(results, row + 2 * terms + 2, 0, low * splat(unscale))
    rss, tss = if_less(rss, zero, zero, rss), load(facts, k * _FACTS + _SIZE, 0)
    df = load(results, COUNT, 0) - splat(float(terms - (not model[0])))
    sigma = if_less(zero, df, root(rss / df), splat(np.nan)) * splat(unscale)
    for j in range(terms):
        factor = load(facts, j * _FACTS + _NOISE, 0) * splat(reading[SCALE, j] if j else 1.0)
        store(results, row + terms + j, 0, sigma * factor)
    store(results, row + 2 * terms, 0, sigma / root(splat(reading[SCALE, 0])))
    store(
        results,
        row + 2 * terms + 1,
        0,
        if_less(rss, tss, one - rss / tss, if_less(zero, tss, zero, one)),
    )


@routine
def fit_lanes(
    core: np.ndarray,
    rows: np.ndarray,
    first: int,
    reading: np.ndarray,
    model: Model,
    terms: int,
    columns: int,
    lanes: Lanes,
) -> None:
    """Fill in the results. The core already has the ridge; see `_load` for `rows` and `first`."""
    _load(core, rows, first, terms, columns, lanes)
    _absorb(np.int64(0), terms, columns, lanes)
    _measure(reading, model[0], terms, columns, lanes)
    if not model[0]:
        _untie_intercept(terms, columns, lanes)
    _invert(terms, lanes)
    for t in range(columns - terms):
        _estimate(reading, model, t, terms, lanes)
