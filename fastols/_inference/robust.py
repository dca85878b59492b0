"""Robust covariances: the cheapest route to standard errors with 8 digits.

One pass in float64 does for ordinary data. Where its own estimate of its error says otherwise, it
is repeated with exact residuals, and the variances still in doubt come from the rows' pulls.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastols._inference import pulls
from fastols._inference.bread import Bread
from fastols._inference.combinations import Read, Refiner, read_table
from fastols._inference.compressed_rows import follows_entries
from fastols._inference.leverage import singleton_terms
from fastols._inference.recipe import SINGLE_ROWS, Recipe
from fastols._inference.residuals import ExactResiduals
from fastols._inference.sandwich import Sandwich, dense_sandwich
from fastols._inference.scores import Scores, scores_of
from fastols._inference.sparse_sandwich import sparse_sandwich
from fastols._inputs.keys import Keys
from fastols._inputs.streams import Batches
from fastols._inputs.table import Table
from fastols._kernels.scores import ScoreModel
from fastols._solvers.solution import Solution

_MOST_PULLS = 64  # estimates at a time, since a batch holds each row's pull on each

_SandwichOf = Callable[[Bread, Recipe, ExactResiduals | None], Sandwich]


@dataclass(frozen=True)
class Robust:
    """A robust covariance in block units. Arrays have a first axis over the targets."""

    kind: str
    meat: np.ndarray
    groups: tuple[int, ...] = ()
    lags: int | None = None
    whitened: bool = True  # whether the meat is in the effects' coordinates, or else in the terms'
    variances: np.ndarray | None = None  # of the estimates; they overrule the meat
    covariance: np.ndarray | None = None  # of the estimates, where the meat has lost it


def _require_columns(solution: Solution, table: Table, keys: list[Keys]) -> None:
    if len(keys) > 2:
        raise ValueError(f"clusters must be one or two columns, not {len(keys)}")
    if table.columns != solution.moments.shape[1]:
        raise ValueError("data had other columns when it was read again")


def robust_of_table(solution: Solution, recipe: Recipe, table: Table, keys: list[Keys]) -> Robust:
    _require_columns(solution, table, keys)
    read = read_table(table, keys)
    if follows_entries(table, solution):
        return _robust(solution, recipe, read, partial(sparse_sandwich, table, keys))
    return _robust(solution, recipe, read, partial(dense_sandwich, read))


def _checked(solution: Solution, measure: Callable, table: Table, keys: list[Keys]) -> object:
    _require_columns(solution, table, keys)
    return measure(table, keys)


def robust_of_batches(solution: Solution, recipe: Recipe, batches: Batches, rows: int) -> Robust:
    """`rows` is the number that the batches had when they were fitted."""

    def read(measure: Callable, merge: Callable) -> object:
        result, again = batches.reduce(partial(_checked, solution, measure), merge)
        if result is None or again != rows:
            raise ValueError(
                f"data had {rows:,} rows when first read, but {again:,} when read again"
            )
        return result

    return _robust(solution, recipe, read, partial(dense_sandwich, read))


def _without_errors(solution: Solution, recipe: Recipe, read: Read) -> Robust:
    """Nothing can be estimated, but the clusters are still counted and checked."""
    s, groups = solution, ()
    if recipe.kind == "cluster":
        model = ScoreModel(np.array(s.slopes), np.zeros((1, s.slopes.shape[1])), 0, 0.0)
        scores = read(partial(scores_of, units=s.units, model=model, recipe=recipe), Scores.merged)
        groups = scores.meat(1.0).groups
    size = 1 if s.inverse is None else s.rank
    return Robust(recipe.kind, np.full((len(s.slopes), size, size), np.nan), groups, recipe.lags)


def _robust(
    solution: Solution,
    recipe: Recipe,
    read: Read,
    sandwich_of: _SandwichOf,
) -> Robust:
    if not solution.is_direct:
        raise ValueError(
            "a sparse fit this wide is by gradient descent, and has no standard errors"
        )
    if solution.inverse is None or not 0 < solution.rank < solution.nobs:
        return _without_errors(solution, recipe, read)
    bread = Bread(solution)
    sandwich = sandwich_of(bread, recipe, None)
    doubtful = sandwich.doubts(bread, exact_residuals=False).any()
    if not doubtful and not sandwich.high_count:
        return _conclude(sandwich, recipe)
    refiner = Refiner(bread, read)
    singletons = singleton_terms(refiner) if sandwich.high_count else np.empty(0, np.int64)
    if not doubtful and sandwich.high_count == len(singletons):
        return _conclude(sandwich, recipe)
    if recipe.power:
        exact = ExactResiduals.with_slack(refiner, sandwich.high_count, singletons)
    else:
        exact = ExactResiduals(refiner.residuals())
    sandwich = sandwich_of(bread, recipe, exact)
    doubts = sandwich.doubts(bread, exact_residuals=True)
    if doubts.sum() > _MOST_PULLS:
        single = sandwich_of(bread, SINGLE_ROWS, exact) if sandwich.groups else sandwich
        doubts &= ~_settle_zeros(sandwich, single, bread)
    robust = _conclude(sandwich, recipe)
    return _from_pulls(robust, doubts, refiner, exact, recipe) if doubts.any() else robust


def _settle_zeros(sandwich: Sandwich, single: Sandwich, bread: Bread) -> np.ndarray:
    """Flags the variances that are plainly 0, and so need no pulls. `single` has no clusters.

    Either no row pulls on the estimate, or the pulls cancel in each cluster, which makes it NaN.
    """
    untouched = ~single.magnitudes.any(axis=0)
    if not sandwich.groups:
        return np.asarray(untouched)
    rounding = pulls.cancellation(bread.solution.nobs, sandwich.groups) * single.variances
    cancelled = (sandwich.magnitudes < rounding).all(axis=0)
    cancelled &= ~single.doubts(bread, exact_residuals=True)
    sandwich.variances[:, cancelled] = np.nan
    return np.asarray(untouched | cancelled)


def _conclude(sandwich: Sandwich, recipe: Recipe) -> Robust:
    s = sandwich
    return Robust(recipe.kind, s.meat, s.groups, recipe.lags, s.whitened, s.variances)


def _from_pulls(
    robust: Robust, doubts: np.ndarray, refiner: Refiner, exact: ExactResiduals, recipe: Recipe
) -> Robust:
    """Redo the whole covariance of a few terms; of many, only the variances in doubt."""
    assert robust.variances is not None
    variances = robust.variances.copy()
    (estimated,) = np.nonzero(refiner.bread.unit_errors)
    if len(estimated) <= _MOST_PULLS:
        covariance = np.zeros((*variances.shape, len(doubts)))
        covariance[:, estimated[:, None], estimated] = pulls.covariance_of(
            estimated, refiner, exact, recipe
        )
        variances = covariance.diagonal(axis1=1, axis2=2).copy()
        return replace(robust, variances=variances, covariance=covariance)
    (doubted,) = np.nonzero(doubts)
    for start in range(0, len(doubted), _MOST_PULLS):
        some = doubted[start : start + _MOST_PULLS]
        covariance = pulls.covariance_of(some, refiner, exact, recipe)
        variances[:, some] = covariance.diagonal(axis1=1, axis2=2)
    return replace(robust, variances=variances)
