"""The scores of an X that has dummies, added up by level and not whitened."""

from dataclasses import replace

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._categorical.dummy_layout import Side
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table, as_doubles
from fastols._covariance.matrix_products import symmetric
from fastols._covariance.sandwich.leverage import slack_of
from fastols._covariance.sandwich.plan import KnownResiduals, Residuals, SandwichPlan
from fastols._covariance.sandwich.scores import ClusterScores, RowScores, SummedScores
from fastols._inputs.keys.keys import Keys, crossed


def residuals_by_level(design: CategoricalDesign, plan: SandwichPlan) -> Residuals:
    if plan.residuals_of:
        return plan.residuals_of(design)
    table = design.table
    scales = plan.scaling.scales
    values = design.apply(plan.scaling, plan.slopes)
    values *= scales[table.terms : table.columns, None]
    weights = as_doubles(table.weights) * scales[0] if table.weights else np.ones(table.rows)
    if table.drops:
        is_dropped = np.isnan(values).any(axis=0) | np.isnan(weights)
        weights[is_dropped] = values[:, is_dropped] = 0
    slack = slack_of(design, plan.scaling, plan.bread, weights) if plan.power else None
    return Residuals(values.T, weights, slack, table.counts)


def _products(design: CategoricalDesign, plan: SandwichPlan, scores: np.ndarray) -> np.ndarray:
    """A'S²A is the Gram matrix of the terms, with the squared scores for weights."""
    table = design.table
    scaling = plan.scaling.copy()
    scaling.scales[0] = 1
    weighted = Table(table.X, None, from_array(scores * scores, "weights"), table.drops)
    return CategoricalDesign(weighted).gram(scaling).products.matrix


def _sums_by_slot(design: CategoricalDesign, clusters: Keys, scores: np.ndarray) -> np.ndarray:
    count = len(clusters.values)
    codes = clusters.codes.clip(0)  # a row with no key has no score either
    sums = []
    for each in design.layout.dummies.values():
        entries = scores if each.multipliers is None else scores * each.multipliers
        cells = np.bincount(
            codes * (each.width + 1) + each.codes, entries, count * (each.width + 1)
        )
        sums.append(cells.reshape(count, -1))
    return np.hstack(sums)


def scores_by_level(
    design: CategoricalDesign,
    side: Side,
    keys: list[Keys],
    plan: SandwichPlan,
    residuals: Residuals,
) -> SummedScores:
    inflated = residuals.inflated(plan.cov_type)
    scores = inflated.T * residuals.weights
    if not keys:
        products = np.array([_products(design, plan, each) for each in scores])
        return RowScores(symmetric(products, design.table.terms), 0, 0.0)
    assert side.table.X is not None
    X = replace(side.table.X, missing=None)
    batch = KnownResiduals.beside(X, side.scaling_within(plan.scaling), inflated, residuals.weights)
    of_side = batch.scores(plan.cov_type, keys, np.empty((0, len(side.terms))))
    assert isinstance(of_side, ClusterScores)
    clusters = crossed(keys)
    has_rows = np.zeros(len(clusters.values), bool)
    has_rows[clusters.codes[residuals.weights > 0]] = True
    of_slots = np.array([_sums_by_slot(design, clusters, each)[has_rows] for each in scores])
    return of_side._replace(
        sums=list(design.layout.by_term(side, np.array(of_side.sums), of_slots))
    )
