"""The sandwich of a wide sparse X, whose work follows the stored entries.

A variance is the sum of the squares of the scores' pulls on its estimate, so no square matrix is
multiplied by another.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastols._designs.inference.compressed_rows import CompressedRows, compressed_rows, for_kernels
from fastols._designs.inference.leverage import slack_of
from fastols._designs.inference.plan import Bread, Residuals, Sandwich, SandwichPlan
from fastols._designs.inference.products import own_products
from fastols._designs.inference.scores import cluster_factor, intersections, moving_span
from fastols._designs.sparse import SparseDesign
from fastols._inputs.keys import Keys, crossed
from fastols._kernels.inference.combinations import squared_pulls
from fastols._kernels.inference.rounding import Variances

_PIECE_ENTRIES = 2**19  # of a matrix of moving sums, at a time
_STRIP = 256  # estimates to a kernel call, so that Ctrl-C works
_DENSE_FILL = 1 / 16  # from here, tiles multiply a matrix sooner than SciPy follows its entries


def _residuals(design: SparseDesign, rows: CompressedRows, plan: SandwichPlan) -> Residuals:
    if plan.residuals_of:
        return plan.residuals_of(design)
    values = rows.matrix @ np.vstack([-plan.slopes.T, np.eye(len(plan.slopes))])
    slack = slack_of(design, plan.scaling, plan.bread, rows.weights) if plan.power else None
    return Residuals(values, rows.weights, slack)


def _memberships(keys: list[Keys], kept: np.ndarray) -> dict[tuple[int, ...], Any]:
    """For each of the `intersections`, a matrix that adds up the kept rows of each cluster."""
    from scipy.sparse import csr_array

    matrices = {}
    for ways in intersections(len(keys)):
        codes = crossed([keys[way] for way in ways]).codes
        ones = csr_array((np.ones(len(kept)), (codes[kept], np.arange(len(kept)))))
        matrices[ways] = ones[np.diff(ones.indptr) > 0]
    return matrices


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


def _add_products(meat: np.ndarray, factor: float, sums: Any) -> None:
    if sums.nnz > _DENSE_FILL * sums.shape[0] * sums.shape[1]:
        meat += factor * own_products(sums.toarray())
    else:
        products = (sums.T @ sums).tocoo()
        meat[products.row, products.col] += factor * products.data


def _squared_pulls(sums: Any, bread: Bread) -> np.ndarray:
    csr = for_kernels(sums)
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
    _add_products(sandwich.meat[t], factor * plan.correction, sums)


def sparse_sandwich(design: SparseDesign, keys: list[Keys], plan: SandwichPlan) -> Sandwich:
    rows = compressed_rows(design, plan.scaling, 0, design.table.rows)
    residuals = _residuals(design, rows, plan)
    inflated = residuals.inflated(plan.power)
    (kept,) = np.nonzero(rows.weights > 0)
    kept_terms = rows.matrix[kept][:, : plan.bread.terms]
    memberships = _memberships(keys, kept)
    groups = tuple(memberships[way,].shape[0] for way in range(len(keys)))
    whole = _empty_sandwich(plan, groups)
    alone: dict[tuple[int, ...], Sandwich] = {}
    if len(keys) > 1:
        alone = {(k,): _empty_sandwich(plan, (count,)) for k, count in enumerate(groups)}
    for t, column in enumerate(inflated.T):
        scores = kept_terms.multiply((rows.weights * column)[kept, None]).tocsr()
        for ways, summing in memberships.items():
            factor = cluster_factor(ways, summing.shape[0])
            _add_sums(alone.get(ways, whole), t, factor, summing @ scores, plan)
        if not keys:
            for summing in _moving_sums(len(kept), moving_span(plan.lags, len(kept))):
                _add_sums(whole, t, 1.0, summing @ scores, plan)
    for each in alone.values():
        whole.meat[:] += each.meat
        whole.variances.values[:] += each.variances.values
        whole.variances.magnitudes[:] += each.variances.magnitudes
    return whole._replace(by_key=tuple(alone.values())).with_leverage(residuals, plan.power)
