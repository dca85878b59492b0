"""Iterative refinement: further passes over the rows that remove a factor's rounding error."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastols._core.linalg.factor import back_substitute, forward_substitute
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.error_estimates import Estimates, Factorisation
from fastols._core.solving.gradient import Candidate, Gradient, empty_gradient
from fastols._core.solving.problem import UNIT_ROUNDOFF, Problem
from fastols._core.summaries.moments import Moments, dwarfs_spread
from fastols._jit.decorators import brief_kernel, kernel, portable, routine
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import add_product, larger, smaller, two_sum

# A design's `effort`: how readily its rows are read again.
NEVER = 0  # the rows are no longer available
IF_NEEDED = 1
ALWAYS = 2  # a pass is cheap beside the factor, and the first pass rounded long running sums
TO_LAST_DIGIT = 3  # the rows are so few that this costs about a microsecond

FEW_VALUES = 2**10
# One pass is enough below these estimates, which random trials found at most 10 times too low.
_COEF_TOLERANCE = 5e-14
RSS_TOLERANCE = 1e-10
_ROUGH_LINKS = 1e8  # a bound on κ², past which the links of `rank.py` are too rough to cut
_MOST_CARRIED = 2.0**41  # standard deviations in a shift: what double-double spares over float64
_MOST_REFINEMENTS = 16  # well-conditioned data take one, κ = 1e9 three


class NoRows(NamedTuple):
    """A stand-in design for solving a summary whose rows are no longer available."""

    effort: int = NEVER

    @portable
    def gradient(self, candidate: Candidate) -> Gradient:
        return empty_gradient(candidate)


@routine
def effort_for(rows: Rows) -> int:
    """The `effort` for dense rows in memory."""
    return TO_LAST_DIGIT if (rows.stop - rows.start) * rows.columns <= FEW_VALUES else IF_NEEDED


@routine
def can_refine_dependents(estimates: Estimates, effort: int) -> bool:
    """Whether to refine dependent columns too. Each costs as much as triangulating 8 columns."""
    dependents = len(estimates.rss) - estimates.targets
    are_few = dependents <= 2 or 8 * dependents <= estimates.high.shape[1]
    is_last_resort = estimates.by_qr and estimates.unconfirmed > 0
    return effort >= ALWAYS or are_few or is_last_resort or estimates.bound > _ROUGH_LINKS


@routine
def is_doubtful(estimates: Estimates) -> bool:
    """Whether the first estimates are worth another pass."""
    is_inexact = estimates.coef_error > _COEF_TOLERANCE or estimates.rss_error > RSS_TOLERANCE
    return is_inexact or estimates.unconfirmed > 0


@brief_kernel
def needs_refinement(estimates: Estimates, effort: int) -> bool:
    """Whether to make a first, or another, pass of refinement."""
    if estimates.refinements:
        tolerance = 1e-19 if effort == TO_LAST_DIGIT else 1e-15
        can_improve = not estimates.is_stalled and estimates.refinements < _MOST_REFINEMENTS
        return can_improve and estimates.coef_error > tolerance
    return effort >= ALWAYS or (effort == IF_NEEDED and is_doubtful(estimates))


@kernel
def inexact_shifts(moments: Moments, scaling: Scaling) -> np.ndarray:
    """Each column's shift, or 0 if subtracting it is exact or carrying it would round more."""
    shifts = zero_vector(len(moments.offsets))
    for j in range(1, len(shifts)):
        shift = scaling.shifts[j]
        is_huge = moments.weight * shift * shift > _MOST_CARRIED**2 * moments.squares[j]
        # Without their shift, 64-bit integers would be rounded to float64.
        is_long = not scaling.roundoff[j] and 2 * abs(shift) > LARGEST_EXACT * scaling.scales[j]
        shifts[j] = 0.0 if is_huge or is_long or dwarfs_spread(moments, j, shift) else shift
    return shifts


@routine
def split_shifts(problem: Problem, candidate: Candidate) -> None:
    """Keep the exact shifts in the candidate's scaling; move others to `carried` or `subtracted`.

    A difference is exact within a factor of 2 (Sterbenz) and between integers. Double-double has
    digits to spare for the shifts that are left.
    """
    scaling = candidate.scaling
    candidate.needs_remainders = problem.has_fine_detail
    rest = candidate.subtracted if problem.has_fine_detail else candidate.carried
    for place in range(1, len(candidate.order)):
        j = candidate.order[place]
        shift = scaling.shifts[j]
        is_whole = not scaling.roundoff[j] and shift == np.floor(shift)
        is_exact = is_whole or dwarfs_spread(problem.moments, j, shift)
        if problem.has_fine_detail or not is_exact:
            rest[place] = shift
            scaling.shifts[j] = 0.0


@brief_kernel
def _as_candidate(factored: Factorisation, effort: int) -> Candidate:
    estimates = factored.estimates
    order = factored.factor.order
    count = len(estimates.rss) if can_refine_dependents(estimates, effort) else estimates.targets
    shape = count, factored.factor.terms
    columns = len(order)
    candidate = Candidate(
        scaling=factored.problem.scaling,
        order=columns,
        carried=columns,
        subtracted=columns,
        high=shape,
        low=shape,
    )
    for j in range(columns):
        candidate.order[j] = order[j]
    _copy_coefficients(estimates, candidate)
    split_shifts(factored.problem, candidate)
    return candidate


@routine
def _copy_coefficients(estimates: Estimates, candidate: Candidate) -> None:
    for t in range(len(candidate.high)):
        for j in range(candidate.high.shape[1]):
            candidate.high[t, j] = estimates.high[t, j]
            candidate.low[t, j] = estimates.low[t, j]


@routine
def _downhill(
    factored: Factorisation, candidate: Candidate, gradient: Gradient, t: int, out: np.ndarray
) -> None:
    """Set `out[0]` to target t's A'W r, corrected for the carried shifts and the penalty."""
    total_high, total_low = two_sum(gradient.high[t, 0], gradient.low[t, 0])
    out[0, 0] = total_high if factored.problem.has_intercept else 0.0
    for j in range(1, out.shape[1]):
        root = factored.problem.roots[candidate.order[j]]
        high, low = add_product(
            gradient.high[t, j], gradient.low[t, j], -candidate.carried[j], total_high, total_low
        )
        high, low = add_product(high, low, -root * root, candidate.high[t, j], candidate.low[t, j])
        out[0, j] = high + low


@routine
def _take_step(factored: Factorisation, t: int, rss: float, step: np.ndarray) -> float:
    """Update target t's coefficients and rss by a Newton step from the gradient in `step[0]`.

    Returns its change in the fitted values, relative to the largest coefficient times size.
    """
    problem, factor, _, estimates = factored
    forward_substitute(factor.matrix, factor.terms, step, 0)
    gain = 0.0
    for j in range(factor.terms):
        gain += step[0, j] * step[0, j]
    back_substitute(factor.matrix, factor.terms, step, 0)
    rss -= gain
    largest = problem.sizes[factor.order[factor.terms + t]]
    for j in range(factor.terms):
        root = problem.roots[factor.order[j]]
        rss -= root * root * step[0, j] * (2 * estimates.high[t, j] + step[0, j])
        high, low = two_sum(estimates.high[t, j], step[0, j])
        estimates.high[t, j], estimates.low[t, j] = two_sum(high, low + estimates.low[t, j])
        largest = larger(abs(high) * problem.sizes[factor.order[j]], largest)
    estimates.rss[t] = larger(rss, 0.0)
    return math.sqrt(gain) / largest


@routine
def _note_step(estimates: Estimates, size: float) -> None:
    condition = math.sqrt(estimates.bound)
    # A step leaves this share of the error in the fitted values, with a wide margin.
    left = smaller(1.0, 32 * UNIT_ROUNDOFF * (condition if estimates.by_qr else estimates.bound))
    estimates.is_stalled = estimates.refinements > 0 and size > estimates.last_step / 2
    estimates.coef_error = size * condition * (1.0 if estimates.is_stalled else left)
    estimates.last_step = size
    estimates.refinements += 1


@kernel
def _correct(factored: Factorisation, candidate: Candidate, gradient: Gradient) -> None:
    step = zero_matrix(1, factored.factor.terms)
    largest = 0.0
    for t in range(len(gradient.rss)):
        _downhill(factored, candidate, gradient, t, step)
        largest = larger(_take_step(factored, t, gradient.rss[t], step), largest)
    _note_step(factored.estimates, largest)


@portable
def refine(factored: Factorisation, design: Any) -> None:
    """Improve the estimates in place, for as long as `needs_refinement` says."""
    while needs_refinement(factored.estimates, design.effort):
        candidate = _as_candidate(factored, design.effort)
        _correct(factored, candidate, design.gradient(candidate))
