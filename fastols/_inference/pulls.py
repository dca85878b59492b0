"""Covariances from each row's pull on the estimates themselves, `(A'WA)⁻¹ a w r`.

A meat mixes all the terms, so it cannot hold variances that differ by 16 digits, nor an exact 0.
Here each variance is a sum of squares of its own.
"""

from functools import partial

import numpy as np

from fastols._inference.combinations import Combinations, Refiner
from fastols._inference.recipe import SINGLE_ROWS, Recipe
from fastols._inference.residuals import ExactResiduals
from fastols._inference.scores import KnownResiduals, Meat, Scores
from fastols._inputs.arrays import from_array
from fastols._inputs.keys import Keys
from fastols._inputs.table import Table
from fastols._kernels.triangles import UNIT_ROUNDOFF


def _sum_pulls(
    shares: Combinations,
    exact: ExactResiduals,
    recipe: Recipe,
    table: Table,
    keys: list[Keys],
) -> list[Scores]:
    """The pulls' products; with clusters, also those of the single rows."""
    residuals = exact.of_table(table)
    X = from_array(shares.of_table(table)[0], "X")
    batch = KnownResiduals.beside(X, None, residuals.inflated(recipe.power), residuals.weights)
    unchanged = np.empty((0, batch.table.terms))
    recipes = [recipe, SINGLE_ROWS] if keys else [recipe]
    return [batch.scores(keys, unchanged, each) for each in recipes]


def _merge(first: list[Scores], second: list[Scores]) -> list[Scores]:
    return list(map(Scores.merged, first, second))


def cancellation(nobs: int, groups: tuple[int, ...]) -> float:
    """The share of the single rows' variance that rounding can leave in sums that are truly 0."""
    return (8 * UNIT_ROUNDOFF * (16 + nobs / min(groups))) ** 2


def _cancelled(clustered: Meat, single: Meat, nobs: int) -> np.ndarray:
    """Flags the variances that are 0 only because real pulls cancel within each cluster."""
    variances = np.abs(clustered.matrix.diagonal(axis1=1, axis2=2))
    rounding = cancellation(nobs, clustered.groups) * single.magnitudes
    rounding += 64 * UNIT_ROUNDOFF * clustered.magnitudes
    return np.asarray((variances <= rounding) & (single.magnitudes > 0))


def covariance_of(
    estimates: np.ndarray, refiner: Refiner, exact: ExactResiduals, recipe: Recipe
) -> np.ndarray:
    """(targets, estimates, estimates), for the estimates of some of the terms."""
    s = refiner.bread.solution
    shares = refiner.shares(estimates)
    sums = refiner.read(partial(_sum_pulls, shares, exact, recipe), _merge)
    meats = [scores.meat(recipe.correction(s.nobs, s.rank)) for scores in sums]
    factors = np.ones((len(s.slopes), len(estimates)))
    if s.anchor:
        factors[:, estimates == s.anchor] = 1 / refiner.bread.anchor_value
    # Term 0 of the pulls' table is its column of ones, which is no estimate.
    if recipe.kind == "cluster":
        factors[_cancelled(meats[0], meats[1], s.nobs)[:, 1:]] = np.nan
    return np.asarray(meats[0].matrix[:, 1:, 1:] * factors[:, :, None] * factors[:, None, :])
