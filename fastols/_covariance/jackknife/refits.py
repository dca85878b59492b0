"""Refits without the few clusters that hold nearly all of some direction's weight.

Subtracting such a cluster would cancel, so the triangle of the other rows is merged from parts.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._by_key.key_triangles import Unions, triangles_by_key
from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.summaries.triangle import Triangle
from fastols._covariance.bread import Bread
from fastols._covariance.jackknife.cluster_products import ClusterProducts
from fastols._covariance.matrix_products import product
from fastols._inputs.keys.key_sets import KeySet
from fastols._inputs.keys.keys import Keys
from fastols._solvers.merging import merged_triangles

# The other rows leave a direction unknown if they hold less than this share of its norm. It is
# above what absorbing effects leaves in a column that those rows' effects explain.
_LEAST_NORM = 1e-10


class Refit(NamedTuple):
    """What leaving out a cluster does, among the whole fit's coordinates."""

    moves: np.ndarray  # (targets, coordinates); 0 along the lost directions
    lost: np.ndarray  # (directions, coordinates): unit vectors that the other rows leave unknown


def _triangles(apart: KeySet, design: Design, keys: list[Keys]) -> list[Triangle]:
    """A batch's triangle for each cluster that is set `apart`, and then one for all the others."""
    (clusters,) = keys
    places = apart.places_of(clusters.as_set)
    codes = np.append(np.where(places < 0, len(apart), places), -1)[clusters.codes]
    return triangles_by_key(design.table, codes, len(apart) + 1)


def _merged(first: list[Triangle], second: list[Triangle]) -> list[Triangle]:
    return list(map(merged_triangles, first, second))


def _as_rows(triangle: Triangle, scaling: Scaling) -> np.ndarray:
    """(terms, columns): the rows of R, as they would be had the data been read in this scaling."""
    terms = triangle.moments.terms
    columns = slice(len(triangle.moments.offsets))
    rows = triangle.factor.matrix[columns, :terms].T
    ratios = (scaling.scales / triangle.scaling.scales)[columns]
    shifts = triangle.scaling.shifts[columns] * ratios - scaling.shifts[columns]
    rescaled = rows * np.append(1.0, ratios[1:]) + np.outer(rows[:, 0], shifts)
    return np.asarray(np.triu(rescaled) * np.sqrt(ratios[0]))


def _refit(rows: np.ndarray, slopes: np.ndarray, bread: Bread) -> Refit:
    terms = rows[:, : bread.terms]
    residuals = rows[:, bread.terms :] - product(terms, slopes.T)
    left, norms, right = np.linalg.svd(product(terms, bread.whitening.T), full_matrices=False)
    is_known = norms > max(_LEAST_NORM, 64 * UNIT_ROUNDOFF * bread.rounding.condition)
    along = product(residuals.T, left[:, is_known]) / norms[is_known]
    return Refit(product(along, right[is_known]), right[~is_known])


def refits_without(which: np.ndarray, products: ClusterProducts, bread: Bread) -> Iterator[Refit]:
    """The refit without each of these clusters. It reads the rows once more."""
    if not len(which):
        return
    rows, scaling, slopes = products.source
    (clusters,) = products.clusters.keys
    apart = KeySet(clusters.values[which], types=clusters.types, by_equality=True)
    unions = Unions(rows.read(partial(_triangles, apart), _merged))
    parts = np.arange(len(which) + 1)
    for k in range(len(which)):
        yield _refit(_as_rows(unions.of(np.delete(parts, k)), scaling), slopes, bread)
