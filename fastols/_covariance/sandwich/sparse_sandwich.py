"""The sandwich of a wide sparse X, whose work follows the stored entries.

A variance is the sum of the squared *pulls*, (A'WA)⁻¹ times each sum of scores, so no square matrix
is multiplied by another.
"""

from typing import Any

import numpy as np

from fastols._core.design import Design
from fastols._covariance.bread import Bread
from fastols._covariance.matrix_products import add_sparse_products
from fastols._covariance.rounding import Variances
from fastols._covariance.sandwich.compressed_rows import as_csr, compressed_rows, without_targets
from fastols._covariance.sandwich.entry_products import squared_pulls
from fastols._covariance.sandwich.leverage import suits_entries
from fastols._covariance.sandwich.plan import Sandwich, SandwichPlan
from fastols._inputs.keys.keys import Keys
from fastols._sparse.sparse_design import SparseDesign

_STRIP = 256  # estimates to a kernel call, so that Ctrl-C works


def _squared_pulls(sums: Any, bread: Bread) -> np.ndarray:
    csr = as_csr(sums)
    starts = range(0, bread.terms, _STRIP)
    return np.concatenate([squared_pulls(csr, bread.from_scores[j : j + _STRIP]) for j in starts])


def _empty_sandwich(plan: SandwichPlan, cluster_counts: tuple[int, ...]) -> Sandwich:
    targets, terms = plan.slopes.shape
    variances = Variances(np.zeros((targets, terms)), np.zeros((targets, terms)), np.zeros(targets))
    return Sandwich(np.zeros((targets, terms, terms)), False, variances, cluster_counts)


def _add_sums(sandwich: Sandwich, t: int, factor: float, sums: Any, plan: SandwichPlan) -> None:
    """Add the products of some sums of target t's scores."""
    part = factor * plan.correction * _squared_pulls(sums, plan.bread)
    sandwich.variances.values[t] += part
    sandwich.variances.magnitudes[t] += np.abs(part)
    add_sparse_products(sandwich.meat[t], factor * plan.correction, sums)


def _with_keys(rest: Sandwich, one_way: tuple[Sandwich, ...]) -> Sandwich:
    """The whole sandwich: those under each key alone, added into `rest`, that of all other sums."""
    if len(one_way) == 1:
        return one_way[0]
    for each in one_way:
        rest.meat[:] += each.meat
        rest.variances.values[:] += each.variances.values
        rest.variances.magnitudes[:] += each.variances.magnitudes
    return rest._replace(
        cluster_counts=tuple(each.cluster_counts[0] for each in one_way), one_way=one_way
    )


def suits_sparse_sandwich(design: Design, bread: Bread) -> bool:
    return isinstance(design, SparseDesign) and suits_entries(bread)


def sparse_sandwich(design: Design, keys: list[Keys], plan: SandwichPlan) -> Sandwich:
    residuals = plan.residuals(design)
    inflated = residuals.inflated(plan.cov_type)
    of_terms = compressed_rows(without_targets(design), plan.scaling, 0, design.table.rows).matrix
    whole = _empty_sandwich(plan, ())
    one_way: dict[int, Sandwich] = {}
    for t, column in enumerate(inflated.T):
        scores = of_terms.multiply((residuals.weights * column)[:, None]).tocsr()
        for matrix, factor, key, clusters in plan.cov_type.summings(keys, residuals.weights):
            if key is not None and key not in one_way:
                one_way[key] = _empty_sandwich(plan, (clusters,))
            _add_sums(whole if key is None else one_way[key], t, factor, matrix @ scores, plan)
    whole = _with_keys(whole, tuple(one_way.values()))
    return whole._replace(leverage=residuals.leverage(plan.cov_type))
