"""The sandwich in float64, from one pass over the rows."""

from functools import partial

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._categorical.dummy_layout import Side
from fastols._core.design import Design
from fastols._covariance.matrix_products import product
from fastols._covariance.rounding import Variances
from fastols._covariance.sandwich.categorical_sandwich import (
    scores_by_level,
    side_for_levels,
)
from fastols._covariance.sandwich.plan import KnownResiduals, Sandwich, SandwichPlan
from fastols._covariance.sandwich.scores import (
    Meat,
    RowScores,
    SummedScores,
    merge_scores,
)
from fastols._covariance.sandwich.sparse_sandwich import sparse_sandwich, suits_sparse_sandwich
from fastols._covariance.sandwich.sparse_scores import sparse_cluster_scores, suits_sparse_sums
from fastols._inputs.keys.keys import Keys
from fastols._solvers.fitted_rows import FittedRows, RowsInMemory


def _scores_of_residuals(
    plan: SandwichPlan, design: Design, keys: list[Keys], side: Side | None
) -> SummedScores:
    """The scores from a pass of their own for the residuals; by level if there is a `side`."""
    residuals = plan.residuals(design)
    if side and isinstance(design, CategoricalDesign):
        scores = scores_by_level(design, side, keys, plan, residuals)
    else:
        inflated = residuals.inflated(plan.cov_type)
        batch = KnownResiduals.beside(design.table.X, plan.scaling, inflated, residuals.weights)
        scores = batch.scores(plan.cov_type, keys, plan.transform)
    if isinstance(scores, RowScores):
        return scores._replace(leverage=residuals.leverage(plan.cov_type))
    return scores


def scores_of_batch(plan: SandwichPlan, design: Design, keys: list[Keys]) -> SummedScores:
    if suits_sparse_sums(plan, design, keys):
        return sparse_cluster_scores(plan, design, keys)
    side = side_for_levels(design, plan)
    if side or plan.residuals_of or (plan.power and not plan.is_whitened):
        return _scores_of_residuals(plan, design, keys, side)
    return plan.cov_type.sum_scores(design, keys, plan.scaling, plan.score_model(design))


def sandwich_of_meat(meat: Meat, outer: np.ndarray, is_whitened: bool) -> Sandwich:
    """`outer` maps the meat's coordinates to the estimates."""
    values = np.einsum("tej,je->tj", product(meat.matrix, outer.T), outer, order="C")
    magnitudes = np.einsum("te,je->tj", meat.magnitudes, outer * outer, order="C")
    noises = np.sqrt(meat.magnitudes.max(axis=1)) if is_whitened else np.zeros(len(values))
    variances = Variances(values, magnitudes, noises)
    one_way = tuple(sandwich_of_meat(each, outer, is_whitened) for each in meat.one_way)
    return Sandwich(
        meat.matrix, is_whitened, variances, meat.cluster_counts, meat.leverage, one_way
    )


def _scores_by_used_keys(plan: SandwichPlan, design: Design, keys: list[Keys]) -> SummedScores:
    return scores_of_batch(plan, design, keys[plan.used_keys])


def read_meat(rows: FittedRows, plan: SandwichPlan) -> Meat:
    """Make one pass over the fitted rows, whether they are in memory or in batches."""
    scores = rows.read(partial(_scores_by_used_keys, plan), merge_scores)
    return plan.cov_type.meat(scores, plan.correction)


def read_sandwich(rows: FittedRows, plan: SandwichPlan) -> Sandwich:
    if isinstance(rows, RowsInMemory) and suits_sparse_sandwich(rows.design, plan.bread):
        return sparse_sandwich(rows.design, rows.keys[plan.used_keys], plan)
    return sandwich_of_meat(read_meat(rows, plan), plan.outer, plan.is_whitened)
