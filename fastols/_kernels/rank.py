"""The rank rule and minimum-norm answers.

A column depends on others when they explain it to within NOISE_MARGIN times the rounding noise
of the columns involved. Dependent columns are solved for as extra targets on a basis of the rest.
Their coefficients are the null space, which is then projected out of the real targets'.
"""

import math

import numpy as np

from fastols._kernels.blocks import SCALE, SHIFT, aligned_zeros, new_block, round_up
from fastols._kernels.cholesky import serial_cholesky
from fastols._kernels.householder import SQUARES, TALLY, absorb_rows, new_summary, sum_of_squares
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.simd import address_of, load, muladd, splat, store, total
from fastols._kernels.summaries import add_cross_products
from fastols._kernels.triangles import (
    NOISE,
    SIZE,
    back_substitute,
    forward_substitute,
    measure,
)

NOISE_MARGIN = 4.0
_LARGEST_LINK = 4.0  # in original units; larger ones would make the projection ill-conditioned
_MOST_AMPLIFICATION = 1024.0  # cutting links any larger than this times the noise harms the fit


@routine
def _project_out(work: np.ndarray, unit: int, j: int, rows: int) -> tuple[float, float]:
    """Returns the part of column j along a unit column, and the squares that are left."""
    sums = others = splat(0.0)
    for i in range(0, rows, LANES):
        sums, others = others, muladd(load(work, unit, i), load(work, j, i), sums)
    along, sums, others = total(sums + others), splat(0.0), splat(0.0)
    for i in range(0, rows, LANES):
        rest = muladd(splat(-along), load(work, unit, i), load(work, j, i))
        store(work, j, i, rest)
        sums, others = others, muladd(rest, rest, sums)
    return along, total(sums + others)


@kernel
def noise_scaled(factor: np.ndarray, units: np.ndarray, terms: int, rows: int) -> np.ndarray:
    """The centred features of a factor, in units of their noise, as a block. Constants are 0."""
    norms, work = aligned_zeros(np.int64(3), terms), new_block(terms, rows)
    measure(factor, units, rows, norms)
    for j in range(1, terms):
        for i in range(1, rows):
            work[j, i] = factor[j, i] / norms[NOISE, j]
    return work


@kernel
def pick_basis(work: np.ndarray, terms: int, count: int, rank: int) -> np.ndarray:
    """Flag the independent terms of `noise_scaled`, by Gram-Schmidt with column pivoting.

    A `rank` that is not negative was decided elsewhere, and only the choice is made here.
    """
    rows, most = round_up(count, LANES), terms if terms < count else count
    chosen, left = np.zeros(terms, np.bool_), aligned_zeros(np.int64(1), terms)
    along, triangle = aligned_zeros(terms, most), aligned_zeros(most, most)
    for j in range(1, terms):
        left[0, j] = sum_of_squares(work, j, rows)
    chosen[0], found = True, np.int64(0)
    while found < (most - 1 if rank < 0 else rank):
        best = 0
        for j in range(1, terms):
            best = j if left[0, j] > left[0, best] * 1.000001 else best
        if best == 0:
            break
        residual, left[0, best] = math.sqrt(left[0, best]), 0.0
        for i in range(found):
            triangle[found, i] = along[best, i]
        back_substitute(triangle, found, along, best)
        noise = 1.0
        for i in range(found):
            noise += along[best, i] * along[best, i]
        if rank < 0 and residual <= NOISE_MARGIN * math.sqrt(noise):
            continue
        chosen[best], triangle[found, found] = True, residual
        for i in range(rows):
            work[best, i] /= residual
        for j in range(1, terms):
            if left[0, j] > 0:
                along[j, found], left[0, j] = _project_out(work, best, j, rows)
        found += 1
    return chosen


@kernel
def basis_order(chosen: np.ndarray, columns: int) -> tuple[np.ndarray, int]:
    """The chosen terms, then the targets, then the other terms; and how many were chosen."""
    order, filled = np.empty(columns, np.int64), 0
    for j in range(columns):
        if j >= len(chosen) or chosen[j]:
            order[filled], filled = j, filled + 1
    rank = filled - (columns - len(chosen))
    for j in range(len(chosen)):
        if not chosen[j]:
            order[filled], filled = j, filled + 1
    return order, rank


@kernel
def rearrange(factor: np.ndarray, rows: int, order: np.ndarray, terms: int) -> np.ndarray:
    """The triangle of a factor's columns in a new order, of which the first `terms` are terms."""
    triangle = new_summary(terms, len(order))
    absorb_rows(triangle, factor, order, terms, rows)
    for j in range(len(order)):
        triangle[j, SQUARES] += factor[order[j], SQUARES]
    for j in range(3):
        triangle[j, TALLY] = factor[j, TALLY]
    return triangle


@kernel
def cut_noise(
    triangle: np.ndarray, inverse: np.ndarray, norms: np.ndarray, coef: np.ndarray, first: int
) -> bool:
    """Zero the links that are only noise, in `coef[first:]`; else far-apart scales ruin the fit.

    Returns whether all those targets really depend on the terms.
    """
    terms, dependent = coef.shape[1], True
    reach = aligned_zeros(np.int64(1), terms)
    for j in range(1, terms):
        most = _MOST_AMPLIFICATION / norms[SIZE, j]
        reach[0, j] = min(math.sqrt(sum_of_squares(inverse, j, round_up(terms, LANES))), most)
    for t in range(first, len(coef) // 2):
        squares = norms[NOISE, terms + t] ** 2
        for j in range(1, terms):
            squares += (coef[t, j] * norms[NOISE, j]) ** 2
        noise = NOISE_MARGIN * math.sqrt(squares)
        dependent &= math.sqrt(triangle[terms + t, SQUARES]) <= noise
        for j in range(1, terms):
            if abs(coef[t, j]) <= noise * reach[0, j]:
                coef[t, 0] += coef[t, j] * triangle[j, 0] / triangle[0, 0]
                coef[t, j] = 0.0
    return dependent


@routine
def _exchange(links: np.ndarray, t: int, j: int) -> None:
    """Make target t a term, and term j a target: a Gauss-Jordan step that keeps zeros exact."""
    pivot = links[t, j]
    links[t, j] = -1.0
    for i in range(links.shape[1]):
        links[t, i] /= -pivot
    for row in range(len(links)):
        weight = links[row, j]
        if row != t and weight != 0:
            links[row, j] = 0.0
            for i in range(links.shape[1]):
                updated = links[row, i] + weight * links[t, i]
                links[row, i] = updated if abs(updated) > 1e-13 * abs(links[row, i]) else 0.0


@routine
def _prefer_large_terms(
    links: np.ndarray, targets: int, slots: np.ndarray, units: np.ndarray
) -> None:
    """Exchange until no dependent column is a large multiple of a term, in original units."""
    terms, settled = links.shape[1], False
    while not settled:
        settled = True
        for t in range(targets, len(links)):
            best, largest = 0, _LARGEST_LINK
            for j in range(1, terms):
                size = abs(links[t, j]) * (units[SCALE, slots[j]] / units[SCALE, slots[terms + t]])
                if size > largest:
                    best, largest = j, size
            if best:
                _exchange(links, t, best)
                slots[best], slots[terms + t], settled = slots[terms + t], slots[best], False


@kernel
def _plus_identity_factor(block: np.ndarray, size: int, length: int) -> np.ndarray:
    """The Cholesky factor of I + B B' for `B = block[:size, :length]`."""
    gram, runs = new_summary(size, size), np.empty((1, 2), np.int64)
    runs[0, 0] = runs[0, 1] = address_of(block, 0, 0)
    add_cross_products(gram, block, size, round_up(length, LANES), runs, np.int64(0))
    for j in range(size):
        gram[j, j] += 1.0
    return serial_cholesky(gram, size, size)[0]


@kernel
def _shares(links: np.ndarray, targets: int, slots: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each target, the z that minimises ‖b - T'z‖² + ‖z‖², from the smaller side of T."""
    terms, count = links.shape[1], len(links) - targets
    few = count <= terms
    size, length = (count, terms) if few else (terms, count)
    block, shares = new_block(size, length), aligned_zeros(targets, count)
    original = block if few else block.T
    for d in range(count):
        for j in range(1, terms):
            if links[targets + d, j]:
                ratio = units[SCALE, slots[j]] / units[SCALE, slots[terms + targets + d]]
                original[d, j] = links[targets + d, j] * ratio
    factor, b = _plus_identity_factor(block, size, length), aligned_zeros(targets, terms)
    for t in range(targets):
        for j in range(1, terms):
            b[t, j] = links[t, j] * units[SCALE, slots[j]]
        if not few:
            forward_substitute(factor, size, b, t)
            back_substitute(factor, size, b, t)
        for d in range(count):
            for j in range(1, terms):
                shares[t, d] += original[d, j] * b[t, j]
        if few:
            forward_substitute(factor, size, shares, t)
            back_substitute(factor, size, shares, t)
    return shares


@kernel
def _minimum_norm(coef: np.ndarray, targets: int, units: np.ndarray) -> np.ndarray:
    """Spread each real target's coefficients over the dependent columns too.

    The result has a column for each of the triangle's, with 0 for the real targets'.
    """
    terms, links = coef.shape[1], coef[: len(coef) // 2].copy()
    slots = np.arange(terms + len(links))
    _prefer_large_terms(links, targets, slots, units)
    shares, spread = _shares(links, targets, slots, units), aligned_zeros(targets, len(slots))
    for t in range(targets):
        for d in range(len(links) - targets):
            slot = slots[terms + targets + d]
            share = spread[t, slot] = shares[t, d] / units[SCALE, slot]
            for j in range(terms):
                links[t, j] -= share * links[targets + d, j]
        for j in range(terms):
            spread[t, slots[j]] = links[t, j]
    return spread


@routine
def _flag_involved(
    coef: np.ndarray,
    targets: int,
    units: np.ndarray,
    norms: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """Flag the terms in a dependence. A constant column does not count against term 0."""
    terms = coef.shape[1]
    for t in range(targets, len(coef) // 2):
        out[order[terms + t]], linked = True, False
        constant = coef[t, 0] + units[SHIFT, terms + t]
        size = abs(coef[t, 0]) + abs(units[SHIFT, terms + t])
        for j in range(1, terms):
            if coef[t, j]:
                out[order[j]] = linked = True
                constant -= coef[t, j] * units[SHIFT, j]
                size += abs(coef[t, j] * units[SHIFT, j])
        spread = norms[SIZE, terms + t] / norms[SIZE, 0]
        out[0] |= linked and abs(constant) > 1e-6 * spread + 1e-12 * size


@kernel
def share_out(
    coef: np.ndarray, params: np.ndarray, units: np.ndarray, norms: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn a solution on the basis, which has been through `cut_noise`, into that of minimum norm.

    `params` is from `original_units`. Returns, in the table's order, the slopes, the params, and
    flags for the terms that take part in a dependence.
    """
    targets, terms, width = len(params), coef.shape[1], len(order) - len(params)
    spread, involved = _minimum_norm(coef, targets, units), np.zeros(width, np.bool_)
    slopes, shared = aligned_zeros(targets, width), aligned_zeros(targets, width)
    for t in range(targets):
        scale, moved = units[SCALE, terms + t], spread[t, 0] - coef[t, 0]
        for j in range(len(order)):
            if order[j] < width and spread[t, j]:
                slopes[t, order[j]] = spread[t, j]
                shared[t, order[j]] = spread[t, j] * (units[SCALE, j] / scale)
            moved -= (spread[t, j] - (coef[t, j] if j < terms else 0.0)) * units[SHIFT, j]
        shared[t, 0] = params[t, 0] + moved / scale
    _flag_involved(coef, targets, units, norms, order, involved)
    return slopes, shared, involved
