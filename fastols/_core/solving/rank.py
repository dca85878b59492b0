"""The rank rule: deciding which columns are linearly dependent.

A column depends on others when they explain it to within NOISE_MARGIN times the rounding noise of
the columns involved. Dependent columns are solved for as extra targets, on a *basis* of the rest.
Their coefficients are their *links* to that basis.
"""

import math

import numpy as np

from fastols._core.linalg.factor import RFactor, back_substitute
from fastols._core.linalg.householder import factor_on_basis, fold_in_factor
from fastols._core.linalg.products import sum_of_squares
from fastols._core.solving.error_estimates import Factorisation
from fastols._core.solving.problem import NOISE_FLOOR, NOISE_MARGIN, Problem
from fastols._jit.decorators import LANES, kernel, portable, routine
from fastols._jit.memory import zero_indexes, zero_vector
from fastols._jit.simd import load, muladd, round_up, smaller, splat, store, total
from fastols._jit.structs import Indexes, Matrix, Struct, Vector

UNKNOWN_RANK = -1
_MOST_AMPLIFICATION = 1024.0  # cutting links any larger than this times the noise harms the fit


class Pivoting(Struct):
    """Gram-Schmidt with column pivoting, on the centred features in units of their noise."""

    found: int  # how many features are in the basis so far
    chosen: Indexes  # flags for the terms in it
    left: Vector  # each undecided feature's residual sum of squares on the basis
    work: Matrix  # the features, one to a row; constants are 0
    along: Matrix  # each feature's parts along the basis
    triangle: Matrix  # the R of the basis


@kernel
def start_pivoting(problem: Problem, factor: RFactor) -> Pivoting:
    terms = problem.moments.terms
    length = round_up(factor.terms, LANES)
    most = smaller(terms, factor.terms)
    pivoting = Pivoting(
        chosen=terms, left=terms, work=(terms, length), along=(terms, most), triangle=(most, most)
    )
    pivoting.chosen[0] = 1
    work = pivoting.work
    for j in range(1, terms):
        for i in range(1, factor.terms):
            work[j, i] = factor.matrix[j, i] / problem.noise[j]
        pivoting.left[j] = sum_of_squares(work, j, length)
    return pivoting


@routine
def _project_out(pivoting: Pivoting, unit: int, j: int) -> None:
    work = pivoting.work
    sums = others = splat(0.0)  # two sums take turns, to hide an addition's latency
    for i in range(0, work.shape[1], LANES):
        sums, others = others, muladd(load(work, unit, i), load(work, j, i), sums)
    along = pivoting.along[j, pivoting.found] = total(sums + others)
    sums = others = splat(0.0)
    for i in range(0, work.shape[1], LANES):
        rest = muladd(splat(-along), load(work, unit, i), load(work, j, i))
        store(work, j, i, rest)
        sums, others = others, muladd(rest, rest, sums)
    pivoting.left[j] = total(sums + others)


@routine
def _noise_of_mix(pivoting: Pivoting, j: int) -> float:
    """The noise of a feature less its fit on the basis. It overwrites `along[j]`."""
    back_substitute(pivoting.triangle, pivoting.found, pivoting.along, j)
    squares = 1.0
    for i in range(pivoting.found):
        squares += pivoting.along[j, i] * pivoting.along[j, i]
    return math.sqrt(squares)


@kernel
def _decide_next(pivoting: Pivoting, rank: int) -> bool:
    """Add the least explained feature to the basis, or rule it out. False if none is left."""
    left = pivoting.left
    found = pivoting.found
    best = 0
    for j in range(1, len(left)):
        if left[j] > left[best] * 1.000001:
            best = j
    if not best or found == (len(pivoting.triangle) - 1 if rank == UNKNOWN_RANK else rank):
        return False
    residual = math.sqrt(left[best])
    left[best] = 0.0
    for i in range(found):
        pivoting.triangle[found, i] = pivoting.along[best, i]
    if rank == UNKNOWN_RANK and residual <= NOISE_MARGIN * _noise_of_mix(pivoting, best):
        return True
    pivoting.chosen[best] = 1
    pivoting.triangle[found, found] = residual
    for i in range(pivoting.work.shape[1]):
        pivoting.work[best, i] /= residual
    for j in range(1, len(left)):
        if left[j] > 0:
            _project_out(pivoting, best, j)
    pivoting.found += 1
    return True


@portable
def on_basis(problem: Problem, factor: RFactor, rank: int) -> RFactor:
    """Refactor on a basis chosen by pivoting. `rank`, if known, does not count term 0."""
    pivoting = start_pivoting(problem, factor)
    while _decide_next(pivoting, rank):
        pass
    picked = factor_on_basis(pivoting.chosen, len(factor.order))
    fold_in_factor(picked, factor)
    return picked


@kernel
def without_skipped(factor: RFactor) -> RFactor:
    """A Cholesky factor on the basis of the terms that it found pivots for."""
    chosen = zero_indexes(factor.terms)
    for j in range(factor.terms):
        chosen[j] = factor.matrix[j, j] > 0
    picked = factor_on_basis(chosen, len(factor.order))
    order = picked.order
    for j in range(len(order)):
        picked.unexplained[j] = factor.unexplained[order[j]]
        for i in range(picked.terms):
            picked.matrix[j, i] = factor.matrix[order[j], order[i]]
    return picked


@routine
def _combined(factored: Factorisation, t: int, per_column: np.ndarray) -> float:
    """The 2-norm of `per_column` over dependent column t and, times its links, the basis."""
    order = factored.factor.order
    own = per_column[order[factored.factor.terms + t]]
    squares = own * own
    for j in range(1, factored.factor.terms):
        part = factored.estimates.high[t, j] * per_column[order[j]]
        squares += part * part
    return math.sqrt(squares)


@kernel
def all_depend(factored: Factorisation) -> bool:
    """Whether every column outside the basis is dependent by the rank rule."""
    estimates = factored.estimates
    confirmed = True
    for t in range(estimates.targets, len(estimates.rss)):
        noise = _combined(factored, t, factored.problem.noise)
        confirmed &= math.sqrt(estimates.rss[t]) <= NOISE_MARGIN * noise
    return confirmed


@routine
def residual_share(factored: Factorisation, t: int) -> float:
    """The norm of dependent column t's residual, relative to the size of the columns involved."""
    size = _combined(factored, t, factored.problem.sizes)
    return math.sqrt(factored.estimates.rss[t]) / size if size else 0.0


@routine
def _effect_of_cutting(
    factored: Factorisation, t: int, noise: float, reach: np.ndarray, moved: np.ndarray
) -> float:
    """How far a dependent column's fit moves without its links of at most `noise * reach`."""
    factor = factored.factor
    links = factored.estimates.high
    for j in range(1, factor.terms):
        moved[j] = 0.0
        for i in range(1, j + 1 if 0 < abs(links[t, j]) <= noise * reach[j] else 0):
            moved[i] += links[t, j] * factor.matrix[j, i]
    squares = 0.0
    for i in range(factor.terms):
        squares += moved[i] * moved[i]
    return math.sqrt(squares)


@routine
def _harmless_noise(
    factored: Factorisation, t: int, noise: float, reach: np.ndarray, moved: np.ndarray
) -> float:
    """The threshold for cutting links: `noise`, or less if links that small may be real.

    They can be with a coarse dtype, and cutting them would then move the fit.
    """
    problem = factored.problem
    least = NOISE_MARGIN * NOISE_FLOOR * _combined(factored, t, problem.sizes)
    if factored.factor.terms - (not problem.has_intercept) >= problem.moments.nobs:
        return smaller(least, noise)  # the basis spans the rows, so the links are exact
    limit = noise
    while limit > 4 * least and _effect_of_cutting(factored, t, limit, reach, moved) > noise:
        limit /= 4
    return limit


@kernel
def cut_noise(factored: Factorisation) -> None:
    """Zero the links that are only noise; else columns of far-apart scales would ruin the fit.

    Nearly collinear columns amplify the noise. Their links are cut only if they cancel each other.
    """
    factor = factored.factor
    links = factored.estimates.high
    reach = zero_vector(factor.terms)
    safe_reach = zero_vector(factor.terms)
    scratch = zero_vector(factor.terms)
    is_amplified = False
    for j in range(1, factor.terms):
        squares = sum_of_squares(factored.inverse.matrix, j, round_up(factor.terms, LANES))
        reach[j] = math.sqrt(squares)
        most = _MOST_AMPLIFICATION / factored.problem.sizes[factor.order[j]]
        safe_reach[j] = smaller(reach[j], most)
        is_amplified |= reach[j] > most
    for t in range(factored.estimates.targets, len(links)):
        noise = NOISE_MARGIN * _combined(factored, t, factored.problem.noise)
        do_cancel = is_amplified and _effect_of_cutting(factored, t, noise, reach, scratch) <= noise
        own_reach = reach if do_cancel else safe_reach
        limit = _harmless_noise(factored, t, noise, own_reach, scratch)
        for j in range(1, factor.terms):
            if abs(links[t, j]) <= limit * own_reach[j]:
                links[t, 0] += links[t, j] * factor.matrix[j, 0] / factor.matrix[0, 0]
                links[t, j] = 0.0
