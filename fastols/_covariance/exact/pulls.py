"""Covariances from each row's *pull* on the estimates: `(A'WA)⁻¹` times its score `w r a`.

A meat mixes all the terms, so it cannot hold variances that differ by 16 digits, nor an exact 0.
Here each variance is a sum of squares of its own.
"""

from functools import partial

import numpy as np

from fastols._core.design import Design
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.tables.arrays import from_array
from fastols._covariance.cov_types import HC0
from fastols._covariance.covariance import Robust
from fastols._covariance.exact.combinations import Combinations, Refiner
from fastols._covariance.matrix_products import diagonals
from fastols._covariance.sandwich.plan import KnownResiduals, SandwichPlan
from fastols._covariance.sandwich.scores import Meat, SummedScores, merge_scores
from fastols._inputs.keys.keys import Keys

MOST_PULLS = 64  # estimates at a time, since a batch holds each row's pull on each


def _sum_pulls(
    shares: Combinations, plan: SandwichPlan, design: Design, keys: list[Keys]
) -> list[SummedScores]:
    """Sum a batch's pulls as `plan.cov_type` sums scores; with clusters, also as HC0 does."""
    assert plan.residuals_of is not None
    keys = keys[plan.used_keys]
    residuals = plan.residuals_of(design)
    values, _ = shares.of_batch(design)
    inflated = residuals.inflated(plan.cov_type)
    batch = KnownResiduals.beside(from_array(values, "X"), None, inflated, residuals.weights)
    unchanged = np.empty((0, batch.design.table.terms))
    sums = [batch.scores(plan.cov_type, keys, unchanged)]
    return [*sums, batch.scores(HC0(), [], unchanged)] if keys else sums


def _merge(first: list[SummedScores], second: list[SummedScores]) -> list[SummedScores]:
    return list(map(merge_scores, first, second))


def cancellation(nobs: int, cluster_counts: tuple[int, ...]) -> float:
    """The fraction of the unclustered variance that rounding can leave in a clustered one of 0."""
    return (8 * UNIT_ROUNDOFF * (16 + nobs / min(cluster_counts))) ** 2


def _cancelled(clustered: Meat, single: Meat, nobs: int) -> np.ndarray:
    """Flags the variances that are 0 only because real pulls cancel within each cluster."""
    variances = np.abs(diagonals(clustered.matrix))
    rounding = cancellation(nobs, clustered.cluster_counts) * single.magnitudes
    rounding += 64 * UNIT_ROUNDOFF * clustered.magnitudes
    return np.asarray((variances <= rounding) & (single.magnitudes > 0))


def _covariance_of(estimates: np.ndarray, refiner: Refiner, plan: SandwichPlan) -> np.ndarray:
    """(targets, estimates, estimates): the covariance of these terms' estimates, from the pulls."""
    regression = refiner.regression
    sums = refiner.rows.read(partial(_sum_pulls, refiner.shares(estimates), plan), _merge)
    meat = plan.cov_type.meat(sums[0], plan.correction)
    factors = np.ones((len(plan.slopes), len(estimates)))
    if constant_term := regression.solution.constant_term:
        factors[:, estimates == constant_term] = 1 / refiner.bread.constant_value
    # Term 0 of the pulls' table is its column of ones, which is no estimate.
    if meat.cluster_counts:
        single = HC0().meat(sums[1], plan.correction)
        factors[_cancelled(meat, single, regression.nobs)[:, 1:]] = np.nan
    return np.asarray(meat.matrix[:, 1:, 1:] * factors[:, :, None] * factors[:, None, :])


def redo_variances(
    robust: Robust, doubts: np.ndarray, refiner: Refiner, plan: SandwichPlan
) -> Robust:
    """Recompute from pulls the whole covariance, or past MOST_PULLS terms the doubted variances."""
    assert robust.variances is not None
    (estimated,) = np.nonzero(refiner.bread.rounding.unit_errors)
    if len(estimated) <= MOST_PULLS:
        covariance = np.zeros((*robust.variances.shape, len(doubts)))
        covariance[:, estimated[:, None], estimated] = _covariance_of(estimated, refiner, plan)
        return robust._replace(variances=diagonals(covariance).copy(), covariance=covariance)
    variances = robust.variances.copy()
    (doubted,) = np.nonzero(doubts)
    for start in range(0, len(doubted), MOST_PULLS):
        some = doubted[start : start + MOST_PULLS]
        variances[:, some] = diagonals(_covariance_of(some, refiner, plan))
    return robust._replace(variances=variances)
