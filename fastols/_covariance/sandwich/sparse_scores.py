"""Scores from a design's stored entries, whose sums by cluster are sparse too.

With many levels and many clusters, a cluster has only a few of the dummies. Dense sums would take
clusters times terms numbers, where these take no more than the rows' entries.
"""

import math

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._covariance.sandwich.compressed_rows import CompressedRows, compressed_rows
from fastols._covariance.sandwich.leverage import slack_of
from fastols._covariance.sandwich.plan import Residuals, SandwichPlan
from fastols._covariance.sandwich.scores import ClusterScores
from fastols._covariance.sandwich.summings import fitted_members
from fastols._inputs.keys.keys import Keys, crossed

_SUMS_PER_ENTRY = 6  # this many dense sums were measured to take as long as one stored entry


def residuals_of_entries(design: Design, rows: CompressedRows, plan: SandwichPlan) -> Residuals:
    """The design's residuals. `rows` must hold all of its rows."""
    if plan.residuals_of:
        return plan.residuals_of(design)
    values = rows.matrix @ np.vstack([-plan.slopes.T, np.eye(len(plan.slopes))])
    slack = slack_of(design, plan.scaling, plan.bread, rows.weights) if plan.power else None
    return Residuals(values, rows.weights, slack, design.table.counts)


def suits_sparse_sums(plan: SandwichPlan, design: Design, keys: list[Keys]) -> bool:
    """Whether dense sums by cluster would be much larger than the rows."""
    if design.reads_every_cell or not (keys and plan.cov_type.can_sum_by_level):
        return False
    if isinstance(design, CategoricalDesign) and design.layout.side_for(plan.scaling) is None:
        return False  # its entries could only be found from a dense copy
    most = _SUMS_PER_ENTRY * design.stored_values / design.table.terms  # clusters
    could_be_more = math.prod(len(key.values) for key in keys) > most
    return could_be_more and len(crossed(keys).values) > most


def sparse_cluster_scores(plan: SandwichPlan, design: Design, keys: list[Keys]) -> ClusterScores:
    """One batch's scores summed by cluster, in the sparse layout of `ClusterScores`."""
    terms = plan.bread.terms
    rows = compressed_rows(design, plan.scaling, 0, design.table.rows)
    residuals = residuals_of_entries(design, rows, plan)
    of_terms = rows.matrix[:, :terms]
    whitening = plan.bread.whitening if plan.is_whitened else None
    if whitening is not None:
        of_terms.resize(design.table.rows, terms + len(whitening))
    both = crossed(keys)
    summing, has_rows = fitted_members(both, rows.weights)
    sums = []
    for column in residuals.inflated(plan.cov_type).T:
        summing.data = (rows.weights * column)[summing.indices]
        sums.append(summing @ of_terms)
    values = [key.values[both.values[has_rows, way]] for way, key in enumerate(keys)]
    return ClusterScores(values, sums, both.types, whitening)
