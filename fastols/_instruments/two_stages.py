"""Two-stage least squares, from one triangle of all the columns.

The first stage projects the regressors on the *exogenous* ones and the *instruments*. The second
regresses the targets on those projections. Residuals are taken with the real regressors.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.linalg.factor import empty_factor
from fastols._core.linalg.householder import fold_in_factor
from fastols._core.solving.problem import Model
from fastols._core.solving.solution import Solution
from fastols._core.summaries.rearranging import ZEROS, with_columns
from fastols._core.summaries.triangle import Triangle
from fastols._instruments.stage_rows import ColumnRoles
from fastols._solvers.routes import solve_summary


class TwoStages(NamedTuple):
    first: Solution  # of the endogenous columns; a redundant instrument counts as zeros
    second: Solution
    used: list[int]  # the instruments' columns that are not redundant
    explained: np.ndarray  # the part of each target's rss that the instruments explain
    spare: int  # how many more instruments there are than it takes


def _solve(triangle: Triangle, features: list[int], targets: list[int], model: Model) -> Solution:
    return solve_summary(with_columns(triangle, features, targets), model)


def _first_stage_features(columns: ColumnRoles, used: list[int]) -> list[int]:
    return [*columns.exogenous, *(j if j in used else ZEROS for j in columns.instruments)]


def _first_stage(
    triangle: Triangle, columns: ColumnRoles, exogenous_rank: int, model: Model
) -> tuple[Solution, list[int]]:
    """Fit the first stage on instruments that each add to the rank, and say which those are."""
    used = list(columns.instruments)
    while True:
        features = _first_stage_features(columns, used)
        first = _solve(triangle, features, list(columns.endogenous), model)
        own = {j: 1 + features.index(j) for j in used}
        dependent = [j for j in used if first.involved[own[j]]]
        if first.rank == exogenous_rank + len(used) or not dependent:
            return first, used
        redundant = [j for j in dependent if own[j] not in first.basis] or dependent[-1:]
        used = [j for j in used if j not in redundant]


def _projected(structural: Solution, projections: Solution) -> Triangle:
    """The triangle of the projected columns, whose rows are those columns' coordinates."""
    moments = structural.moments
    columns, rows = projections.coordinates.shape
    source = empty_factor(rows, 1 + columns)
    source.matrix[0, 0] = np.sqrt(moments.weight)
    source.matrix[1 : 1 + columns, :rows] = projections.coordinates
    factor = empty_factor(moments.terms, 1 + columns)
    fold_in_factor(factor, source)
    return Triangle(scaling=structural.scaling, moments=moments, factor=factor)


def _rss(real: Triangle, solution: Solution) -> np.ndarray:
    """The rss of a solution's coefficients on the real columns, and not on the projected ones."""
    targets, terms = solution.slopes.shape
    shares = np.hstack([-solution.slopes, np.eye(targets)])
    undone = (real.scaling.shifts - solution.scaling.shifts)[: terms + targets]
    shares[:, 0] += np.einsum("tj,j->t", shares, undone)
    residuals = np.einsum("tj,ji->ti", shares, real.factor.matrix[: terms + targets, :terms])
    return np.asarray((residuals**2).sum(axis=1) + real.factor.unexplained[terms:])


def _require_identified(usable: int, needed: int, second: Solution | None, rank: int) -> None:
    if usable < needed:
        raise ValueError(
            f"there are too few instruments: it takes {needed}, one for each endogenous column, "
            f"but the exogenous columns and any absorbed effects leave only {usable}"
        )
    if second is not None and second.rank < rank:
        raise ValueError(
            "the instruments do not identify the model: they leave an endogenous column, or a "
            "combination of those columns, wholly unexplained"
        )


def solve_two_stages(triangle: Triangle, columns: ColumnRoles, model: Model) -> TwoStages:
    regressors = [*columns.exogenous, *columns.endogenous]
    targets = list(columns.targets)
    real = with_columns(triangle, regressors, targets)
    structural = solve_summary(real, model)
    exogenous_rank = _solve(triangle, list(columns.exogenous), targets, model).rank
    first, used = _first_stage(triangle, columns, exogenous_rank, model)
    needed = structural.rank - exogenous_rank
    _require_identified(len(used), needed, None, structural.rank)

    features = _first_stage_features(columns, used)
    projections = _solve(triangle, features, regressors + targets, model)
    second = solve_summary(_projected(structural, projections), model)
    _require_identified(len(used), needed, second, structural.rank)
    explained = second.rss.copy()
    second.rss[:] = _rss(real, second)
    second.is_centred = structural.is_centred
    second.is_inexact |= first.is_inexact
    second.error = max(second.error, first.error)
    return TwoStages(first, second, used, explained, len(used) - needed)
