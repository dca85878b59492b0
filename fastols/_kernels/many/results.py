"""The results of many fits, and how one solution is entered among them."""

import math

import numpy as np

from fastols._kernels.runtime.jit import kernel, routine
from fastols._kernels.runtime.memory import zero_matrix, zero_vector
from fastols._kernels.runtime.structs import Indexes, Matrix, Struct, Vector
from fastols._kernels.solving.quality import fit_rounding, r_squared, residual_degrees
from fastols._kernels.solving.solution import BAD_VALUE, SOLVED, Solution, scaled_intercept

# What a fit must be reported for, as flags.
DEPENDENT = 1
INEXACT = 2
OVERFLOWED = 4


class Results(Struct):
    """In the data's own units. Fit f has the rows from `f * targets` on, one for each target."""

    targets: int
    min_rows: int  # a fit of fewer is left blank
    is_flagged: bool  # whether any fit is
    nobs: Indexes  # these three have one entry for each fit
    rank: Indexes
    flags: Indexes
    sigma: Vector
    r2: Vector
    remainders: Vector  # what each intercept lacks of the one that goes exactly with its slopes
    params: Matrix  # over the terms, the intercept always first
    stderr: Matrix
    rounding: Matrix  # the params' own errors, where the residuals are no larger; else 0


@routine
def leave_blank(results: Results, f: int, nobs: int) -> None:
    results.nobs[f] = nobs
    for row in range(f * results.targets, (f + 1) * results.targets):
        results.sigma[row] = results.r2[row] = results.remainders[row] = np.nan
        for j in range(results.params.shape[1]):
            results.params[row, j] = results.stderr[row, j] = np.nan


@kernel
def leave_all_blank(results: Results, fits: np.ndarray) -> None:
    for f in fits:
        leave_blank(results, f, 0)


@routine
def _flag(results: Results, f: int, flags: int) -> None:
    results.flags[f] = flags
    if not results.is_flagged:  # threads share this line of cache
        results.is_flagged = True


@routine
def _find_unit_errors(solution: Solution, errors: np.ndarray) -> None:
    """Each term's standard error for a scaled sigma of 1; NaN if it cannot be estimated."""
    basis = solution.basis
    inverse = solution.inverse
    scaling = solution.scaling
    for i in range(len(basis)):
        intercept_part = inverse[0, i]
        for j in range(1, i + 1):
            intercept_part -= scaling.shifts[basis[j]] * inverse[j, i]
            errors[basis[j]] += inverse[j, i] * inverse[j, i]
        errors[0] += intercept_part * intercept_part
    for j in range(len(errors)):
        errors[j] = np.nan if solution.involved[j] else math.sqrt(errors[j])
    constant = solution.constant_term
    if constant:
        errors[constant] = errors[0] / abs(
            scaling.shifts[constant] + solution.moments.offsets[constant]
        )
    for j in range(1, len(errors)):
        errors[j] *= scaling.scales[j]


@routine
def _enter_target(
    solution: Solution, t: int, unit_errors: np.ndarray, results: Results, row: int
) -> None:
    scales = solution.scaling.scales
    scale = scales[len(unit_errors) + t]
    df = residual_degrees(solution)
    sigma = (math.sqrt(solution.rss[t] / df) if df else np.nan) / scale
    rounding = fit_rounding(solution, t) / scale
    results.sigma[row] = sigma / math.sqrt(scales[0])
    for j in range(len(unit_errors)):
        results.params[row, j] = solution.params[t, j]
        results.stderr[row, j] = sigma * unit_errors[j]
        if sigma <= rounding:
            results.rounding[row, j] = rounding * unit_errors[j]


@kernel
def enter_solution(solution: Solution, results: Results, f: int) -> None:
    if solution.status != SOLVED or solution.moments.nobs < results.min_rows:
        leave_blank(results, f, solution.moments.nobs)
        if solution.status == BAD_VALUE:
            _flag(results, f, OVERFLOWED)
        return
    targets, terms = solution.params.shape
    unit_errors = zero_vector(terms)
    _find_unit_errors(solution, unit_errors)
    no_low_parts = zero_matrix(targets, terms)
    for t in range(targets):
        row = f * targets + t
        _enter_target(solution, t, unit_errors, results, row)
        results.r2[row] = r_squared(solution, t)
        high, low = scaled_intercept(solution, t, no_low_parts)
        scale = solution.scaling.scales[terms + t]
        results.remainders[row] = (high / scale - solution.params[t, 0]) + low / scale
    results.nobs[f] = solution.moments.nobs
    results.rank[f] = solution.rank
    flags = INEXACT * solution.is_inexact | DEPENDENT * solution.is_dependent
    if flags:
        _flag(results, f, flags)
