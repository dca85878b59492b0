"""The sandwich of a wide sparse X, whose work follows the stored entries.

A variance is the sum of the squares of the scores' pulls on its estimate, so no square matrix is
multiplied by another.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastols._inference.bread import Bread
from fastols._inference.compressed_rows import Rows, all_rows, for_kernels
from fastols._inference.leverage import unweighted_leverage
from fastols._inference.recipe import Recipe, cluster_factors
from fastols._inference.residuals import ExactResiduals, Residuals, plain_slack
from fastols._inference.sandwich import Sandwich
from fastols._inference.scores import own_products
from fastols._inputs.keys import Keys, crossed
from fastols._inputs.table import Table
from fastols._kernels.combinations import squared_norms

_PIECE_ENTRIES = 2**19  # of a matrix of moving sums, at a time
_STRIP = 256  # estimates to a kernel call, so that Ctrl-C works
_DENSE_FILL = 1 / 16  # from here, tiles multiply a matrix sooner than SciPy follows its entries


def _plain_residuals(table: Table, rows: Rows, bread: Bread, recipe: Recipe) -> Residuals:
    slopes = bread.solution.slopes
    values = rows.matrix @ np.vstack([-slopes.T, np.eye(len(slopes))])
    if not recipe.power:
        return Residuals(values, rows.weights)
    leverage = unweighted_leverage(table, bread) * rows.weights
    return Residuals(values, rows.weights, plain_slack(leverage, bread))


def _memberships(keys: list[Keys], kept: np.ndarray) -> list[Any]:
    """For each way of clustering, a matrix that adds up the kept rows of each cluster."""
    from scipy.sparse import csr_array

    ways = []
    for way in keys if len(keys) == 1 else [*keys, crossed(keys)]:
        ones = csr_array((np.ones(len(kept)), (way.codes[kept], np.arange(len(kept)))))
        ways.append(ones[np.diff(ones.indptr) > 0])
    return ways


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
    csr, starts = for_kernels(sums), range(0, bread.terms, _STRIP)
    return np.concatenate([squared_norms(csr, bread.from_scores[j : j + _STRIP]) for j in starts])


def sparse_sandwich(
    table: Table, keys: list[Keys], bread: Bread, recipe: Recipe, exact: ExactResiduals | None
) -> Sandwich:
    """As `dense_sandwich`, for rows in memory."""
    s, terms = bread.solution, bread.terms
    rows = all_rows(table, s.units)
    residuals = exact.of_table(table) if exact else _plain_residuals(table, rows, bread, recipe)
    (kept,) = np.nonzero(rows.weights > 0)
    design = rows.matrix[kept][:, :terms]
    ways = _memberships(keys, kept) if recipe.kind == "cluster" else []
    groups = [way.shape[0] for way in ways]
    correction = recipe.correction(s.nobs, s.rank)
    inflated = residuals.inflated(recipe.power)
    meat = np.zeros((len(s.slopes), terms, terms))
    variances = np.zeros(s.slopes.shape)
    magnitudes = np.zeros(s.slopes.shape)
    for t, column in enumerate(inflated.T):
        scores = design.multiply((rows.weights * column)[kept, None]).tocsr()
        if ways:
            pieces: Any = zip(cluster_factors(groups), ways, strict=True)
        else:
            pieces = ((1, piece) for piece in _moving_sums(len(kept), recipe.span(s.nobs)))
        for factor, piece in pieces:
            sums = piece @ scores
            part = factor * correction * _squared_pulls(sums, bread)
            variances[t] += part
            magnitudes[t] += np.abs(part)
            _add_products(meat[t], factor * correction, sums)
    if (slack := residuals.slack) is None:
        return Sandwich(meat, False, variances, magnitudes, np.zeros(len(meat)), tuple(groups[:2]))
    noises = np.abs(inflated * np.sqrt(rows.weights * np.abs(1 - slack))[:, None]).max(axis=0)
    odds = ((1 / slack[slack > 0] - 1) ** 2).sum()
    return Sandwich(meat, False, variances, magnitudes, noises, (), int((slack == 0).sum()), odds)
