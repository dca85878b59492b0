"""Coefficients from a factor, and an estimate of their error."""

import math
from typing import NamedTuple

import numpy as np

from fastols._core.linalg.cholesky import invert
from fastols._core.linalg.factor import RFactor, back_substitute
from fastols._core.solving.problem import CLEARLY_FULL_RANK, UNIT_ROUNDOFF, Problem
from fastols._jit.decorators import LANES, kernel, portable, routine
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import larger, load, magnitude, muladd, splat, store, total
from fastols._jit.structs import Matrix, Struct, Vector


class Estimates(Struct):
    """Every column of a factor that is not a term, regressed on the terms.

    The real targets come first, then any dependent features. Each coefficient is `high + low`.
    The first is the *height*: the scaled target's value where all scaled features are 0.
    """

    targets: int
    by_qr: bool  # whether Householder steps made the factor, rather than Cholesky
    bound: float  # on the 2-norm of the inverse of the terms' correlation matrix: about κ²
    is_full_rank: bool  # whether the terms are certainly independent
    unconfirmed: int  # with Cholesky or a ridge: how many dependences only refining can prove
    coef_error: float  # the worst target's, relative to its largest coefficient times size
    rss_error: float
    refinements: int
    last_step: float  # the size of the latest refinement's step
    is_stalled: bool
    rss: Vector
    high: Matrix
    low: Matrix


class Factorisation(NamedTuple):
    problem: Problem
    factor: RFactor
    inverse: RFactor
    estimates: Estimates


@routine
def bound_condition(
    inverse: np.ndarray, sizes: np.ndarray, noises: np.ndarray, sums: np.ndarray
) -> tuple[float, float]:
    """Return a bound on κ², and Σ (a term's noise / the norm that others leave unexplained)².

    With U = diag(sizes) R⁻¹, the trace of U U' and the top row sum of |U| |U'| are bounds. Term 0
    takes no part, and `sums` is scratch: one row of zeros, as wide as the `inverse`.
    """
    terms = len(sizes)
    trace = noise = 0.0
    for j in range(1, terms):
        size = sizes[j]
        lanes = splat(0.0)
        for i in range(j & -LANES, terms, LANES):
            entries = load(inverse, j, i)
            lanes = muladd(entries, entries, lanes)
            store(sums, 0, i, muladd(magnitude(entries), splat(size), load(sums, 0, i)))
        squares = total(lanes)
        trace += squares * size * size
        noise += squares * noises[j] * noises[j]
    largest = 1.0
    for j in range(1, terms):
        lanes = splat(0.0)
        for i in range(j & -LANES, terms, LANES):
            lanes = muladd(magnitude(load(inverse, j, i)), load(sums, 0, i), lanes)
        largest = larger(total(lanes) * sizes[j], largest)
    return trace if 1.0 < trace < largest else largest, noise


@routine
def _estimate_errors(problem: Problem, factor: RFactor, estimates: Estimates, t: int) -> None:
    largest = problem.sizes[factor.order[factor.terms + t]]
    squares = largest * largest
    for j in range(1, factor.terms):
        scaled = abs(estimates.high[t, j]) * problem.sizes[factor.order[j]]
        squares += scaled * scaled
        largest = larger(scaled, largest)
    bound = estimates.bound
    in_coef = bound * math.sqrt(squares)
    in_rss = squares / estimates.rss[t]
    if estimates.by_qr:
        in_coef = math.sqrt(bound * squares) + bound * math.sqrt(estimates.rss[t])
        in_rss = math.sqrt(in_rss)
    # A constant target gives NaN, which `larger` passes over.
    estimates.coef_error = larger(UNIT_ROUNDOFF * in_coef / largest, estimates.coef_error)
    estimates.rss_error = larger(UNIT_ROUNDOFF * in_rss, estimates.rss_error)


@routine
def _solve_columns(problem: Problem, factor: RFactor, estimates: Estimates) -> None:
    terms = factor.terms
    high = estimates.high
    for t in range(len(high)):
        for i in range(terms):
            high[t, i] = factor.matrix[terms + t, i]
        back_substitute(factor.matrix, terms, high, t)
        estimates.rss[t] = factor.unexplained[terms + t]
        if t < estimates.targets:
            _estimate_errors(problem, factor, estimates, t)
        elif problem.ridge or not estimates.by_qr:
            estimates.unconfirmed += problem.sizes[factor.order[terms + t]] > 0


@kernel
def _estimate(problem: Problem, factor: RFactor, inverse: RFactor, by_qr: bool) -> Estimates:
    columns = len(factor.order)
    shape = columns - factor.terms, factor.terms
    estimates = Estimates(rss=shape[0], high=shape, low=shape)
    estimates.targets = columns - problem.moments.terms
    estimates.by_qr = by_qr
    sizes = zero_vector(factor.terms)
    noises = zero_vector(factor.terms)
    for j in range(factor.terms):
        sizes[j] = problem.sizes[factor.order[j]]
        noises[j] = problem.noise[factor.order[j]]
    scratch = zero_matrix(1, inverse.matrix.shape[1])
    estimates.bound, noise = bound_condition(inverse.matrix, sizes, noises, scratch)
    estimates.is_full_rank = noise < CLEARLY_FULL_RANK
    _solve_columns(problem, factor, estimates)
    return estimates


@portable
def solve_factor(problem: Problem, factor: RFactor, by_qr: bool) -> Factorisation:
    """Solve for the coefficients and estimate their error. Each `rss` includes any penalty."""
    inverse = invert(factor)
    return Factorisation(problem, factor, inverse, _estimate(problem, factor, inverse, by_qr))


@kernel
def subtract_penalty(factored: Factorisation) -> None:
    """Turn penalised sums of squares into the rss, losing digits if the penalty is most of it."""
    estimates = factored.estimates
    loss = 1.0
    for t in range(estimates.targets):
        whole = rss = estimates.rss[t]
        for j in range(1, factored.factor.terms):
            penalised = estimates.high[t, j] * factored.problem.roots[factored.factor.order[j]]
            rss -= penalised * penalised
        estimates.rss[t] = larger(rss, 0.0)
        loss = larger(whole / estimates.rss[t], loss)
    estimates.rss_error = (estimates.rss_error + 2 * estimates.coef_error) * loss


@kernel
def measure_rss(factored: Factorisation, unpenalised: RFactor) -> None:
    """Replace penalised sums of squares by the rss, summed from the rows' own factor."""
    estimates = factored.estimates
    order = factored.factor.order
    rows = unpenalised.matrix
    loss = 1.0
    for t in range(estimates.targets):
        target = unpenalised.terms + t
        residuals = zero_vector(unpenalised.terms)
        for j in range(factored.factor.terms):
            for i in range(order[j] + 1):
                residuals[i] += estimates.high[t, j] * rows[order[j], i]
        rss = unpenalised.unexplained[target]
        for i in range(unpenalised.terms):
            rss += (residuals[i] - rows[target, i]) * (residuals[i] - rows[target, i])
        loss = larger(math.sqrt(estimates.rss[t] / rss), loss)
        estimates.rss[t] = rss
    estimates.rss_error = (estimates.rss_error + 2 * estimates.coef_error) * loss
