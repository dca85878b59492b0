"""Solving for every column's effects, in rounds that each gain 11 digits, until a fit has enough.

`raw` is the problem of the columns as given. In its scaling, `errors` estimates the norm of the
error that the effects leave in each column.

One round suits ordinary data. Further ones solve for what the earlier ones left, until the
within columns are right to their last bit. Where even that is too rough, as for the residuals of a
near-perfect fit, *exact* rounds go on to double-double.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import NOISE_MARGIN, UNIT_ROUNDOFF, Problem
from fastols._core.solving.solution import Solution
from fastols._effects.equations import Equations
from fastols._effects.level_sums import padded_width, read_level_sums
from fastols._effects.panel import Numbering
from fastols._effects.within import Projection
from fastols._errors import require_memory
from fastols._inputs.keys.keys import Keys
from fastols._jit.decorators import brief_kernel, routine
from fastols._jit.simd import larger
from fastols._solvers.fitted_rows import FittedRows

_TOLERANCE = 1e-8  # the effects' errors, relative to residuals or a feature's unexplained part

_MOST_ROUNDS = 12  # two are enough unless there are weak links
_DOUBLE_DOUBLE = 2.0**-100  # the exact rounds' goal, relative to a column as it was given
_MOST_BOUND = 1e4  # on κ², up to which rounding the within columns to float64 is harmless
_VANISHED = 2.0**-70  # a target counts as absorbed if its effects leave at most this share of it
_LAST_BITS = 8 * UNIT_ROUNDOFF  # the relative error that rounding a within column can add up to
_INEXACT = 1e-12  # a larger relative error in a within column makes the fit inexact


@routine
def _in_units_of(solution: Solution, raw: Problem, j: int, norm: float) -> float:
    scales = solution.scaling.scales
    raw_scales = raw.scaling.scales
    return norm * (scales[j] / raw_scales[j]) * math.sqrt(scales[0] / raw_scales[0])


@brief_kernel
def residuals_exceed_errors(solution: Solution, raw: Problem, errors: np.ndarray) -> bool:
    targets, terms = solution.slopes.shape
    for t in range(targets):
        least = _in_units_of(solution, raw, terms + t, errors[terms + t] / _TOLERANCE)
        for j in range(1, terms):
            of_feature = _in_units_of(solution, raw, j, errors[j] / _TOLERANCE)
            least += abs(solution.slopes[t, j]) * of_feature
        if not math.sqrt(solution.rss[t]) >= least:
            return False
    return True


@brief_kernel
def features_exceed_errors(solution: Solution, raw: Problem, errors: np.ndarray) -> bool:
    """Whether the part of each feature that the others don't explain dwarfs its error and noise."""
    moments = solution.moments
    margin = NOISE_MARGIN * math.sqrt(moments.terms)
    for j in range(1, moments.terms):
        least = larger(errors[j] / _TOLERANCE, margin * raw.noise[j])
        unexplained = math.sqrt(moments.squares[j] / solution.bound)
        if not unexplained > _in_units_of(solution, raw, j, least):
            return False
    return True


class SolvedEffects(NamedTuple):
    projection: Projection
    errors: np.ndarray  # the estimated norm of each scaled column's error; column 0 is the weights
    is_inexact: bool = False
    has_weak_links: bool = False  # if so, light rows may be far off although `errors` are small


def _solve_round(
    equations: Equations, sums: np.ndarray, errors: np.ndarray, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """All columns' effects and errors. Each aims for `errors`, or a relative `gain` if larger."""
    goals = np.zeros(1 + padded_width(len(errors)))
    goals[1 : len(errors)] = errors[1:] ** 2
    goals[len(errors) :] = np.inf
    effects = equations.solve(sums, goals[1:], gain)
    return effects, np.sqrt(goals[: len(errors)])


def first_round(
    rows: FittedRows, equations: Equations, numbering: Numbering, raw: Problem
) -> SolvedEffects:
    """Solve for the effects of the columns as they were given."""
    columns = len(raw.sizes)
    what = f"absorbing {numbering.levels:,} levels from {columns - 1:,} columns"
    require_memory(4 * numbering.levels * columns, what, "Absorb the categorical features too.")
    sums = read_level_sums(rows, numbering, raw.scaling, columns)
    effects, errors = _solve_round(equations, sums, equations.gain * raw.sizes, 0.0)
    nothing = np.zeros(columns, bool)
    projection = Projection(numbering, raw.scaling, equations.level_weights, nothing, (effects,))
    return SolvedEffects(projection, errors, has_weak_links=equations.has_weak_links)


def are_residuals_clear(solved: SolvedEffects, raw: Problem, solution: Solution) -> bool:
    """Whether the residuals of the within fit are far larger than the effects' errors."""
    errors = np.where(solved.projection.is_absorbed, 0.0, solved.errors)
    return residuals_exceed_errors(solution, raw, errors)


def is_enough(solved: SolvedEffects, raw: Problem, solution: Solution) -> bool:
    """Whether a solution on the within columns is clearly untouched by their errors and noise."""
    if solved.has_weak_links or solution.is_dependent or not solution.bound <= _MOST_BOUND:
        return False
    are_apart = features_exceed_errors(solution, raw, solved.errors)
    return are_apart and are_residuals_clear(solved, raw, solution)


def _squares(scaling: Scaling, design: Design, keys: list[Keys]) -> np.ndarray:
    return design.column_sums(scaling).squares


def _unshifted(raw: Problem) -> Scaling:
    """The raw scaling without shifts, in which to read within columns and their remainders."""
    scaling = raw.scaling.copy()
    scaling.shifts[:] = 0
    scaling.roundoff[:] = 0
    return scaling


def further_rounds(
    rows: FittedRows, equations: Equations, raw: Problem, solved: SolvedEffects
) -> SolvedEffects:
    """Solve the within columns to their last bit, measure their noise, and flag absorbed ones."""
    projection = solved.projection
    errors = solved.errors
    scaling = _unshifted(raw)
    is_feature = np.arange(len(errors)) < raw.moments.terms
    negligible = np.where(is_feature, NOISE_MARGIN * raw.noise, _VANISHED * raw.sizes)
    while True:
        within = rows.transformed(projection)
        sizes = np.sqrt(within.read(partial(_squares, scaling), np.add))
        is_absorbed = sizes <= negligible
        goals = np.where(is_absorbed, np.inf, UNIT_ROUNDOFF * sizes)
        if (errors <= 2 * goals).all() or len(projection.rounds) == _MOST_ROUNDS:
            break
        sums = read_level_sums(within, projection.numbering, scaling, len(errors))
        effects, errors = _solve_round(equations, sums, goals, equations.gain)
        projection = replace(projection, rounds=(*projection.rounds, effects))
    with np.errstate(all="ignore"):
        roundoff = np.where(is_feature & ~is_absorbed, raw.noise / sizes, 0).clip(UNIT_ROUNDOFF)
    projection = replace(projection, is_absorbed=is_absorbed, roundoff=roundoff)
    errors = np.maximum(errors, _LAST_BITS * sizes)
    return SolvedEffects(projection, errors, bool((errors > _INEXACT * sizes)[~is_absorbed].any()))


def exact_rounds(
    rows: FittedRows, equations: Equations, raw: Problem, solved: SolvedEffects
) -> SolvedEffects:
    """Go on solving until each within value plus its remainder is right in double-double."""
    projection = solved.projection
    errors = solved.errors
    if projection.is_exact or solved.is_inexact:
        return solved
    goals = np.where(projection.is_absorbed, np.inf, _DOUBLE_DOUBLE * raw.sizes)
    for _ in range(_MOST_ROUNDS):
        within = rows.transformed(projection)
        numbering = projection.numbering
        sums = read_level_sums(within, numbering, _unshifted(raw), len(errors), exactly=True)
        effects, errors = _solve_round(equations, sums, goals, equations.gain)
        projection = replace(projection, rounds=(*projection.rounds, effects), is_exact=True)
        if (errors <= 2 * goals).all():
            break
    return SolvedEffects(projection, errors)
