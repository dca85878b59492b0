"""The results of many fits, and how one solution is entered among them."""

import math

import numpy as np

from fastols._core.solving.quality import (
    find_unit_errors,
    fit_rounding,
    is_unique,
    r_squared,
    residual_degrees,
)
from fastols._core.solving.solution import BAD_VALUE, SOLVED, Solution, scaled_intercept
from fastols._groups.lacking_levels import TermKinds, find_unknown, is_all_zeros
from fastols._jit.decorators import kernel, routine
from fastols._jit.memory import zero_matrix, zero_vector
from fastols._jit.simd import larger
from fastols._jit.structs import Indexes, Matrix, Struct

# Flags for the problems that a fit is reported for.
DEPENDENT = 1
INEXACT = 2
OVERFLOWED = 4


class Results(Struct):
    """Estimates in the data's units: a column for each fit, padded to whole SIMD vectors."""

    fits: int
    terms: int
    targets: int
    min_rows: int  # a fit of fewer rows is left blank
    needs_row_per_term: bool  # whether each dummy that is not all zeros adds 1 to `min_rows`
    spare_dummies: int  # the dummies of base levels, which only a ridge has, and need no row
    is_flagged: bool  # whether any fit has a flag
    kinds: TermKinds
    shortfall: Indexes  # the full rank minus each fit's rank
    flags: Indexes
    nobs: Matrix  # one row
    sigma: Matrix  # these three have a row for each target
    r2: Matrix
    remainders: Matrix  # the intercept that goes exactly with the slopes, minus the stored one
    params: Matrix  # these three for each target and term, the intercept always first
    stderr: Matrix
    # The params' rounding errors where sigma is no larger than the fit's rounding; else 0. NaN for
    # a param that is not unique.
    rounding: Matrix
    unknown: Matrix  # if there are dummies, a row for each term: see `find_unknown`


@routine
def leave_blank(results: Results, f: int, nobs: int) -> None:
    results.nobs[0, f] = nobs
    for t in range(results.targets):
        results.sigma[t, f] = results.r2[t, f] = results.remainders[t, f] = np.nan
    for row in range(len(results.params)):
        results.params[row, f] = results.stderr[row, f] = np.nan


@routine
def _flag(results: Results, f: int, flags: int) -> None:
    results.flags[f] = flags
    if not results.is_flagged:  # write rarely, as threads share this cache line
        results.is_flagged = True


@routine
def _unscale_unit_errors(solution: Solution, errors: np.ndarray) -> None:
    """Convert the errors for a scaled sigma of 1 to each term's units; NaN if it is not unique."""
    for j in range(len(errors)):
        scale = solution.scaling.scales[j] if j else 1.0
        errors[j] = errors[j] * scale if is_unique(solution, j) else np.nan


@routine
def _enter_target(
    solution: Solution, t: int, unit_errors: np.ndarray, results: Results, f: int
) -> None:
    scales = solution.scaling.scales
    terms = len(unit_errors)
    df = residual_degrees(solution)
    sigma = (math.sqrt(solution.rss[t] / df) if df else np.nan) / scales[terms + t]
    rounding = fit_rounding(solution, t) / scales[terms + t]
    results.sigma[t, f] = sigma / math.sqrt(scales[0])
    results.r2[t, f] = r_squared(solution, t)
    for j in range(terms):
        row = t * terms + j
        results.params[row, f] = solution.params[t, j]
        results.stderr[row, f] = sigma * unit_errors[j]
        own_error = (rounding if sigma <= rounding else 0.0) * unit_errors[j]
        if own_error != results.rounding[row, f]:  # pages of zeros take no memory
            results.rounding[row, f] = own_error


@routine
def _has_enough_rows(solution: Solution, results: Results, only_lacks_levels: bool) -> bool:
    """Whether a fit has the rows it needs. Dummies add none if lacking levels explain its rank."""
    needed = results.min_rows
    counts_dummies = results.needs_row_per_term and not only_lacks_levels
    for j in range(1, solution.moments.terms if counts_dummies else 0):
        needed += results.kinds.categories[j] > 0 and not is_all_zeros(solution, j)
    return solution.moments.nobs >= larger(needed - results.spare_dummies, results.min_rows)


@kernel
def enter_solution(solution: Solution, results: Results, f: int) -> None:
    only_lacks_levels = False
    if solution.is_dependent and len(results.unknown):
        unknown = results.unknown
        only_lacks_levels = find_unknown(solution, results.kinds, unknown, f)
    if solution.status != SOLVED or not _has_enough_rows(solution, results, only_lacks_levels):
        leave_blank(results, f, solution.moments.nobs)
        if solution.status == BAD_VALUE:
            _flag(results, f, OVERFLOWED)
        return
    targets, terms = solution.params.shape
    unit_errors = zero_vector(terms)
    find_unit_errors(solution, unit_errors, zero_vector(terms))
    _unscale_unit_errors(solution, unit_errors)
    no_low_parts = zero_matrix(targets, terms)
    for t in range(targets):
        _enter_target(solution, t, unit_errors, results, f)
        high, low = scaled_intercept(solution, t, no_low_parts)
        scale = solution.scaling.scales[terms + t]
        results.remainders[t, f] = (high / scale - solution.params[t, 0]) + low / scale
    results.nobs[0, f] = solution.moments.nobs
    full_rank = terms - (not solution.has_intercept or solution.constant_term > 0)
    if solution.rank < full_rank:
        results.shortfall[f] = full_rank - solution.rank
    is_dependent = solution.is_dependent and not only_lacks_levels
    flags = INEXACT * solution.is_inexact | DEPENDENT * is_dependent
    if flags:
        _flag(results, f, flags)
