"""The sandwich of a wide sparse X, whose work follows the stored entries.

A variance is the sum of the squares of the scores' pulls on its estimate, so no square matrix is
multiplied by another.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastols._covariance.matrix_products import add_sparse_products
from fastols._covariance.rounding import Variances
from fastols._covariance.sandwich.compressed_rows import as_csr, compressed_rows, squared_pulls
from fastols._covariance.sandwich.plan import Bread, Sandwich, SandwichPlan
from fastols._covariance.sandwich.scores import cluster_factor, intersections, moving_span
from fastols._covariance.sandwich.sparse_scores import fitted_members, residuals_of_entries
from fastols._inputs.keys.keys import Keys, crossed
from fastols._sparse.sparse_design import SparseDesign

_PIECE_ENTRIES = 2**19  # of a matrix of moving sums, at a time
_STRIP = 256  # estimates to a kernel call, so that Ctrl-C works


def _moving_sums(count: int, span: int) -> Iterator[Any]:
    """Pieces of the matrix that adds up `span` consecutive rows, past both ends of the series."""
    from scipy.sparse import csr_array

    step = max(_PIECE_ENTRIES // span, 1)
    for start in range(0, count + span - 1, step):
        last = np.arange(start, min(start + step, count + span - 1))
        members = last[:, None] - np.arange(span)
        inside = (members >= 0) & (members < count)
        places = np.nonzero(inside)[0], members[inside]
        yield csr_array((np.ones(inside.sum()), places), shape=(len(last), count))


def _squared_pulls(sums: Any, bread: Bread) -> np.ndarray:
    csr = as_csr(sums)
    starts = range(0, bread.terms, _STRIP)
    return np.concatenate([squared_pulls(csr, bread.from_scores[j : j + _STRIP]) for j in starts])


def _empty_sandwich(plan: SandwichPlan, groups: tuple[int, ...]) -> Sandwich:
    targets, terms = plan.slopes.shape
    variances = Variances(np.zeros((targets, terms)), np.zeros((targets, terms)), np.zeros(targets))
    return Sandwich(np.zeros((targets, terms, terms)), False, variances, groups)


def _add_sums(sandwich: Sandwich, t: int, factor: float, sums: Any, plan: SandwichPlan) -> None:
    """Add the products of some sums of target t's scores."""
    part = factor * plan.correction * _squared_pulls(sums, plan.bread)
    sandwich.variances.values[t] += part
    sandwich.variances.magnitudes[t] += np.abs(part)
    add_sparse_products(sandwich.meat[t], factor * plan.correction, sums)


def sparse_sandwich(design: SparseDesign, keys: list[Keys], plan: SandwichPlan) -> Sandwich:
    rows = compressed_rows(design, plan.scaling, 0, design.table.rows)
    residuals = residuals_of_entries(design, rows, plan)
    inflated = residuals.inflated(plan.power)
    of_terms = rows.matrix[:, : plan.bread.terms]
    memberships = {
        ways: fitted_members(crossed([keys[way] for way in ways]), rows.weights)[0]
        for ways in intersections(len(keys))
    }
    groups = tuple(memberships[way,].shape[0] for way in range(len(keys)))
    whole = _empty_sandwich(plan, groups)
    alone: dict[tuple[int, ...], Sandwich] = {}
    if len(keys) > 1:
        alone = {(k,): _empty_sandwich(plan, (count,)) for k, count in enumerate(groups)}
    for t, column in enumerate(inflated.T):
        scores = of_terms.multiply((rows.weights * column)[:, None]).tocsr()
        for ways, summing in memberships.items():
            factor = cluster_factor(ways, summing.shape[0])
            _add_sums(alone.get(ways, whole), t, factor, summing @ scores, plan)
        if not keys:
            series = scores[rows.weights > 0]
            count = series.shape[0]
            for summing in _moving_sums(count, moving_span(plan.lags, count)):
                _add_sums(whole, t, 1.0, summing @ series, plan)
    for each in alone.values():
        whole.meat[:] += each.meat
        whole.variances.values[:] += each.variances.values
        whole.variances.magnitudes[:] += each.variances.magnitudes
    return whole._replace(by_key=tuple(alone.values())).with_leverage(residuals, plan.power)
