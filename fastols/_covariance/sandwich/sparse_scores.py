"""Scores from a design's stored entries, whose sums by cluster are sparse too.

With many levels and many clusters, a cluster has only a few of the dummies. Dense sums would take
clusters times terms numbers, where these take no more than the rows' entries.
"""

import math

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._core.design import Design
from fastols._covariance.sandwich.compressed_rows import compressed_rows, without_targets
from fastols._covariance.sandwich.plan import SandwichPlan
from fastols._covariance.sandwich.scores import ClusterScores, keys_of_clusters
from fastols._covariance.sandwich.summings import fitted_members
from fastols._inputs.keys.keys import Keys, crossed

_SUMS_PER_ENTRY = 6  # this many dense sums were measured to take as long as one stored entry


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
    residuals = plan.residuals(design)
    of_terms = compressed_rows(without_targets(design), plan.scaling, 0, design.table.rows).matrix
    whitening = plan.bread.whitening if plan.is_whitened else None
    if whitening is not None:
        of_terms.resize(design.table.rows, terms + len(whitening))
    both = crossed(keys)
    summing, has_rows = fitted_members(both, residuals.weights)
    sums = []
    for column in residuals.inflated(plan.cov_type).T:
        summing.data = (residuals.weights * column)[summing.indices]
        sums.append(summing @ of_terms)
    return ClusterScores(keys_of_clusters(keys, both.values[has_rows]), sums, whitening)
