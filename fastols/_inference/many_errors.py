"""Robust standard errors for each of many fits: groups, or windows.

A score needs its own fit's residual, so each fit reads its rows again. A short one is done in
compiled code, where each variance is a sum of squared *pulls*. One that is long, or whose rounding
is in doubt, goes the way of `ols`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastols._by_key.key_summaries import chunks_of_groups
from fastols._core.passes.predictions import combine
from fastols._core.passes.running import ONE_THREAD
from fastols._core.reading.blocks import Block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.solving.problem import CHOLESKY, UNIT_ROUNDOFF, Model
from fastols._core.solving.serial import fit_rows
from fastols._core.solving.solution import Solution
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import HAC, CovType, checked_cov_type
from fastols._covariance.covariance import Covariance
from fastols._covariance.matrix_products import to_estimates
from fastols._covariance.rounding import MOST_ROUNDING, Rounding, measure_rounding
from fastols._covariance.sandwich.score_pass import Workspace, load_terms, new_workspace
from fastols._effects.estimation import estimate
from fastols._groups.many_results import Results
from fastols._jit.chunks import claimed, share
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.memory import zero_matrix
from fastols._jit.simd import larger, load, muladd, smaller, splat, store, total
from fastols._solvers.copies import compact_copy
from fastols._solvers.routes import design_of
from fastols._solvers.samples import TableSample
from fastols._threads import get_num_threads

_SUPPORTED = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
_WAVE_CHUNKS = 64  # for each thread, between returns to Python
_LEAST_SLACK = 1e-6
_SQUARES = 1  # the row of a workspace's scratch block where `load_terms` leaves ‖q‖²
_INFLATED, _FACTORS, _PULLS = range(3)  # the rows of a fit's own scratch block


class _Kind(NamedTuple):
    power: int  # as `CovType.leverage_power`
    lags: int


def checked_for_many(name: str, lags: int | None, ridge: float) -> CovType | None:
    if name not in _SUPPORTED:
        raise ValueError(f"for many fits, cov_type is one of {', '.join(_SUPPORTED)}, not {name!r}")
    return checked_cov_type(name, lags, ridge)


@routine
def _weight_in_others(work: Workspace, size: int, i: int) -> float:
    """h (1 - h) for row i: the other squares in its row of the hat matrix, so nothing cancels."""
    weights = work.block.values
    q = work.transformed.values
    squares = 0.0
    for other in range(work.block.rows):
        hat = 0.0
        for e in range(size):
            hat += q[e, i] * q[e, other]
        squares += weights[0, other] * hat * hat if other != i else 0.0
    return squares * weights[0, i]


@kernel
def _inflate(work: Workspace, size: int, loss: float, power: int, own: Block) -> bool:
    """Put the weights, over a power of 1 - h, in `own`. False if some 1 - h lacks its digits."""
    weights = work.block.values
    squares = work.scratch.values
    out = own.values
    least = smaller(larger(loss / MOST_ROUNDING, _LEAST_SLACK), 0.4)
    for i in range(work.block.length):
        slack = 1 - weights[0, i] * squares[_SQUARES, i] if power else 1.0
        if slack >= least:
            out[_INFLATED, i] = weights[0, i] / (math.sqrt(slack) if power == 1 else slack)
        elif _weight_in_others(work, size, i) <= (16 * loss) ** 2:
            out[_INFLATED, i] = 0.0
        else:
            return False
    return True


@routine
def _moving_squares(pulls: np.ndarray, block: Block, lags: int) -> float:
    """The squares of the sums of `lags + 1` consecutive fitted rows' pulls, which it overwrites."""
    weights = block.values
    count = 0
    for i in range(block.rows):
        pulls[_PULLS, count] = pulls[_PULLS, i]
        count += weights[0, i] > 0
    span = smaller(lags, count) + 1
    moving = squares = 0.0
    for i in range(count + span - 1):
        entering = pulls[_PULLS, i] if i < count else 0.0
        moving += entering - (pulls[_PULLS, i - span] if i >= span else 0.0)
        squares += moving * moving
    return squares


@kernel
def _squared_pulls(work: Workspace, outer: np.ndarray, j: int, lags: int, own: Block) -> float:
    values = own.values
    length = work.block.length
    combine(work.transformed.values, length, outer, j, outer.shape[1], values, _PULLS)
    squares = splat(0.0)
    for i in range(0, length, LANES):
        pull = load(values, _PULLS, i) * load(values, _FACTORS, i)
        store(values, _PULLS, i, pull)
        squares = muladd(pull, pull, squares)
    return _moving_squares(values, work.block, lags) if lags else total(squares)


@routine
def _fill_factors(work: Workspace, slopes: np.ndarray, t: int, own: Block) -> None:
    """Each row's residual, times its inflated weight."""
    values = own.values
    terms = slopes.shape[1]
    combine(work.block.values, work.block.length, slopes, t, terms, values, _FACTORS)
    for i in range(0, work.block.length, LANES):
        residuals = load(work.block.values, terms + t, i) - load(values, _FACTORS, i)
        store(values, _FACTORS, i, residuals * load(values, _INFLATED, i))


@routine
def _fill_whitening(solution: Solution, whitening: np.ndarray, outer: np.ndarray) -> None:
    """`Bread.whitening` and its transpose, after a coordinate of zeros for `combine`'s constant."""
    for i in range(0 if solution.has_intercept else 1, len(solution.basis)):
        j = solution.basis[i]
        for e in range(i, len(solution.basis)):
            whitening[1 + e, j] = outer[j, 1 + e] = solution.inverse[i, e]


@routine
def _enter_error(
    root: float, solution: Solution, rounding: Rounding, t: int, j: int, results: Results, f: int
) -> bool:
    """Enter the root of a term's squared pulls, unscaled. False if it lacks its digits."""
    scales = solution.scaling.scales
    row = t * results.terms + j
    unscale = (scales[j] if j else 1.0) / scales[results.terms + t]
    noise = rounding.of_coordinates[t] * rounding.unit_errors[j]
    is_zero = root * math.sqrt(solution.moments.nobs) <= noise
    results.stderr[row, f] = 0.0 if is_zero else root * unscale
    if is_zero:
        results.rounding[row, f] = noise * unscale
    return is_zero or noise < 64 * MOST_ROUNDING * root * math.sqrt(solution.moments.nobs)


@kernel
def _enter_errors(rows: Rows, model: Model, kind: _Kind, results: Results, f: int) -> bool:
    """Replace fit f's errors by robust ones, before their correction. False if it is in doubt."""
    solution = fit_rows(rows, model, True)
    rounding = measure_rounding(solution)
    size = 1 + len(solution.basis)
    whitening = zero_matrix(size, rows.terms)
    outer = zero_matrix(rows.terms, size)
    _fill_whitening(solution, whitening, outer)
    to_estimates(solution, outer)
    whole = rows.in_blocks_of(rows.stop - rows.start, 0)
    work = new_workspace(whole, size, 1)
    own = new_block(3, whole.block_rows)
    load_terms(whole, rows.start, solution.scaling, whitening, work)
    condition = rounding.condition
    loss = 4 * UNIT_ROUNDOFF * condition * (condition if solution.solver == CHOLESKY else 1.0)
    is_clear = _inflate(work, size, loss, kind.power, own)
    for t in range(results.targets if is_clear else 0):
        _fill_factors(work, solution.slopes, t, own)
        for j in range(rows.terms):
            if results.stderr[t * rows.terms + j, f] >= 0:  # it is NaN if it cannot be estimated
                root = math.sqrt(_squared_pulls(work, outer, j, kind.lags, own))
                is_clear &= _enter_error(root, solution, rounding, t, j, results, f)
    return is_clear


@kernel
def _enter_chunks(
    counters: np.ndarray,
    firsts: np.ndarray,
    rows: Rows,
    ranges: np.ndarray,
    model: Model,
    kind: _Kind,
    results: Results,
    are_left: np.ndarray,
) -> None:
    """Fit f has the rows `ranges[f]`. Each flag of `are_left` that is dealt with is cleared."""
    for chunk in claimed(counters):
        for f in range(firsts[chunk], firsts[chunk + 1]):
            own = rows.between(ranges[f, 0], ranges[f, 1])
            if are_left[f] and (own.stop - own.start) * rows.columns < ONE_THREAD:
                are_left[f] = not _enter_errors(own, model, kind, results, f)


def _enter_as_ols(table: Table, model: Model, cov_type: CovType, results: Results, f: int) -> None:
    estimated = estimate(TableSample(None, design_of(table), []), model, cov_type)
    errors = Covariance(estimated.regression, estimated.errors(cov_type)).stderr
    results.stderr[:, f] = np.where(np.isnan(results.stderr[:, f]), np.nan, errors.ravel())


def enter_robust_errors(
    table: Table, ranges: np.ndarray, model: Model, cov_type: CovType, results: Results
) -> None:
    """Replace the classical errors of the fits, whose rows start and stop at `ranges`."""
    fits = slice(results.fits)
    are_left = np.isfinite(results.sigma[0, fits])
    if not are_left.any():
        return
    bounds = np.append(0, np.cumsum(ranges[:, 1] - ranges[:, 0]))
    firsts = chunks_of_groups(bounds, table.columns)
    kind = _Kind(cov_type.leverage_power, cov_type.lags if isinstance(cov_type, HAC) else 0)
    arguments = firsts, table.view, ranges, model, kind, results, are_left.view(np.uint8)
    threads = get_num_threads()
    chunks = range(len(firsts) - 1)
    share(_enter_chunks, chunks, threads, arguments, wave=threads * _WAVE_CHUNKS, owner=table)

    nobs = results.nobs[0, fits]
    ranks = results.terms - (not model.intercept) - results.shortfall[fits]
    results.stderr[:, fits] *= np.sqrt(cov_type.correction(nobs, np.maximum(nobs - ranks, 1)))
    if are_left.any():
        copy = compact_copy(table)
        for f in np.flatnonzero(are_left).tolist():
            _enter_as_ols(copy.between(*ranges[f].tolist()).table(), model, cov_type, results, f)
