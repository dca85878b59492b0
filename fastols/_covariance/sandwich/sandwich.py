"""The sandwich in float64, from one pass over the rows."""

from functools import partial, singledispatch

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._covariance.matrix_products import product
from fastols._covariance.rounding import Variances
from fastols._covariance.sandwich.categorical_sandwich import residuals_by_level, scores_by_level
from fastols._covariance.sandwich.leverage import suits_entries
from fastols._covariance.sandwich.plan import KnownResiduals, Sandwich, SandwichPlan
from fastols._covariance.sandwich.scores import (
    Meat,
    SummedScores,
    merge_scores,
)
from fastols._covariance.sandwich.sparse_sandwich import sparse_sandwich
from fastols._covariance.sandwich.sparse_scores import sparse_cluster_scores, suits_sparse_sums
from fastols._inputs.keys.keys import Keys
from fastols._solvers.fitted_rows import FittedRows, RowsInMemory
from fastols._sparse.sparse_design import SparseDesign


def scores_of_batch(plan: SandwichPlan, design: Design, keys: list[Keys]) -> SummedScores:
    if suits_sparse_sums(plan, design, keys):
        return sparse_cluster_scores(plan, design, keys)
    model = plan.score_model(design)
    if plan.residuals_of is None:
        return plan.cov_type.sum_scores(design, keys, plan.scaling, model)
    residuals = plan.residuals_of(design)
    inflated = residuals.inflated(plan.cov_type)
    batch = KnownResiduals.beside(design.table.X, plan.scaling, inflated, residuals.weights)
    return batch.scores(plan.cov_type, keys, model.transform)


def sandwich_of_scores(plan: SandwichPlan, scores: SummedScores) -> Sandwich:
    """The sandwich from the merged scores of all the batches."""
    return _sandwich(plan, plan.cov_type.meat(scores, plan.correction), plan.is_whitened)


def _sandwich(plan: SandwichPlan, meat: Meat, is_whitened: bool) -> Sandwich:
    outer = plan.bread.from_coordinates if is_whitened else plan.bread.from_scores
    values = np.einsum("tej,je->tj", product(meat.matrix, outer.T), outer, order="C")
    magnitudes = np.einsum("te,je->tj", meat.magnitudes, outer * outer, order="C")
    noises = np.sqrt(meat.magnitudes.max(axis=1)) if is_whitened else np.zeros(len(values))
    variances = Variances(values, magnitudes, noises)
    one_way = tuple(_sandwich(plan, each, is_whitened) for each in meat.one_way)
    return Sandwich(
        meat.matrix,
        is_whitened,
        variances,
        meat.cluster_counts,
        meat.high_count,
        meat.odds,
        one_way,
    )


@singledispatch
def sandwich_of_design(design: Design, keys: list[Keys], plan: SandwichPlan) -> Sandwich:
    """The sandwich of a design that holds all the fitted rows."""
    return sandwich_of_scores(plan, scores_of_batch(plan, design, keys))


@sandwich_of_design.register
def _(design: SparseDesign, keys: list[Keys], plan: SandwichPlan) -> Sandwich:
    if suits_entries(plan.bread):
        return sparse_sandwich(design, keys, plan)
    return sandwich_of_scores(plan, scores_of_batch(plan, design, keys))


@sandwich_of_design.register
def _(design: CategoricalDesign, keys: list[Keys], plan: SandwichPlan) -> Sandwich:
    side = design.layout.side_for(plan.scaling)
    needs_blocks = plan.must_whiten or not plan.bread.is_from_cross_products
    needs_blocks |= not plan.cov_type.can_sum_by_level
    if side is None or needs_blocks or suits_sparse_sums(plan, design, keys):
        return sandwich_of_scores(plan, scores_of_batch(plan, design, keys))
    residuals = residuals_by_level(design, plan)
    scores = scores_by_level(design, side, keys, plan, residuals)
    meat = plan.cov_type.meat(scores, plan.correction)
    return _sandwich(plan, meat, is_whitened=False).with_leverage(residuals, plan.cov_type)


def _scores_by_used_keys(plan: SandwichPlan, design: Design, keys: list[Keys]) -> SummedScores:
    return scores_of_batch(plan, design, keys[plan.used_keys])


def read_sandwich(rows: FittedRows, plan: SandwichPlan) -> Sandwich:
    """Make one pass over the fitted rows, whether they are in memory or in batches."""
    if isinstance(rows, RowsInMemory):
        return sandwich_of_design(rows.design, rows.keys[plan.used_keys], plan)
    return sandwich_of_scores(plan, rows.read(partial(_scores_by_used_keys, plan), merge_scores))
