"""A pass that adds up the rows' scores, for a sandwich's meat: alone, by cluster or over lags."""

from collections.abc import Sequence
from functools import singledispatch
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.sums import empty_sums, merge_sums
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.tables.arrays import read_only
from fastols._core.tables.table import Table
from fastols._covariance.matrix_products import (
    add_sparse_products,
    diagonals,
    own_products,
    symmetric,
)
from fastols._covariance.sandwich.moving_sums import add_moving_products
from fastols._covariance.sandwich.score_pass import (
    ScoreModel,
    add_cluster_sums,
    add_score_products,
    empty_score_products,
    merge_score_products,
    plain_score_model,
)
from fastols._covariance.sandwich.summings import (
    KeyCorrection,
    added_by_code,
    cluster_factor,
    intersections,
    moving_span,
)
from fastols._inputs.keys.codes import present_codes, recode
from fastols._inputs.keys.key_sets import joined_keys
from fastols._inputs.keys.key_types import joined_types
from fastols._inputs.keys.keys import Keys, crossed, factorize
from fastols._sparse.sparse_design import SparseDesign


class Leverage(NamedTuple):
    """What the rounding estimates need of the rows' leverage h, under HC2 and HC3."""

    high_count: int = 0  # how many rows were left out for their high leverage
    odds: float = 0.0  # the other rows' sum of (h / (1 - h))²
    noises: np.ndarray | float = 0.0  # each target's largest inflated residual times √h, if known

    def merged(self, other: "Leverage") -> "Leverage":
        noises = np.maximum(self.noises, other.noises)
        return Leverage(self.high_count + other.high_count, self.odds + other.odds, noises)


class Meat(NamedTuple):
    """The covariance of a sum of scores, with its corrections applied."""

    matrix: np.ndarray  # (targets, size, size)
    magnitudes: np.ndarray  # (targets, size): the diagonal, had nothing been subtracted
    cluster_counts: tuple[int, ...] = ()
    leverage: Leverage = Leverage()
    one_way: tuple["Meat", ...] = ()  # with several cluster keys, the meat under each


class RowScores(NamedTuple):
    """The cross-products of a batch's scores, or of their moving sums."""

    products: np.ndarray  # (targets, size, size)
    leverage: Leverage = Leverage()

    def merged(self, other: "RowScores") -> "RowScores":
        return RowScores(self.products + other.products, self.leverage.merged(other.leverage))

    def meat(self, correction: float, per_key: KeyCorrection) -> Meat:
        matrix = self.products * correction
        return Meat(matrix, diagonals(matrix), (), self.leverage)


def _stacked(parts: list[Any]) -> Any:
    """Stack sums vertically. Among sparse parts, a dense one fills the last columns."""
    from scipy.sparse import csr_array, hstack, vstack

    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    width = max(part.shape[1] for part in parts)
    for k, part in enumerate(parts):
        if isinstance(part, np.ndarray):
            zeros = csr_array((len(part), width - part.shape[1]))
            parts[k] = hstack([zeros, csr_array(part)], format="csr")
    return vstack(parts, format="csr")


def keys_of_clusters(keys: list[Keys], clusters: np.ndarray) -> list[Keys]:
    """The keys of some clusters, each a row of codes, without the values that none of them has."""
    found = []
    for each, codes in zip(keys, clusters.T, strict=True):
        is_used = present_codes(codes, len(each.values))
        codes = recode(codes, np.cumsum(is_used) - 1, lowest=0)
        found.append(Keys(codes, each.values[is_used], types=each.types))
    return found


def _joined(first: Keys, second: Keys) -> Keys:
    """The rows of one column of keys, followed by those of another."""
    both = factorize(joined_keys(first.values, second.values), "clusters")
    codes = both.codes[np.append(first.codes, len(first.values) + second.codes)]
    return Keys(codes, both.values, types=joined_types(first.types, second.types))


class ClusterScores(NamedTuple):
    """The sums of the scores in each cluster that has rows, in the order of their keys.

    Whitening would make sparse sums dense, so it waits until they are multiplied. Such sums have a
    column for each term, then one for each coordinate, for batches that came dense and whitened.
    """

    keys: list[Keys]  # for each way of clustering, with a code for each cluster
    sums: list[Any]  # for each target (clusters, columns), as a NumPy or a CSR array
    whitening: np.ndarray | None = None  # (coordinates, terms), if it has yet to be applied

    @property
    def size(self) -> int:
        """The number of clusters."""
        return len(self.keys[0].codes)

    def by(self, ways: Sequence[int]) -> "ClusterScores":
        """Merge the clusters that agree on the keys whose indexes are `ways`."""
        columns = [self.keys[way] for way in ways]
        both = crossed(columns)
        sums = [added_by_code(each, both.codes, len(both.values)) for each in self.sums]
        return self._replace(keys=keys_of_clusters(columns, both.values), sums=sums)

    def keys_with(self, other: "ClusterScores") -> list[Keys]:
        return list(map(_joined, self.keys, other.keys))

    def merged(self, other: "ClusterScores") -> "ClusterScores":
        keys = self.keys_with(other)
        sums = [_stacked(list(both)) for both in zip(self.sums, other.sums, strict=True)]
        whitening = other.whitening if self.whitening is None else self.whitening
        return ClusterScores(keys, sums, whitening).by(range(len(keys)))

    def _part(self, ways: tuple[int, ...], correction: float, per_key: KeyCorrection) -> Meat:
        """What one of the `intersections` adds to the meat."""
        sums = self.sums if len(ways) == len(self.keys) else self.by(ways).sums
        clusters = sums[0].shape[0]
        factor = cluster_factor(ways, clusters, per_key) * correction
        matrix = factor * np.array([self.products(each) for each in sums])
        return Meat(matrix, np.abs(diagonals(matrix)), (clusters,))

    def products(self, sums: Any) -> np.ndarray:
        """The cross-products of some sums in this layout."""
        if isinstance(sums, np.ndarray):
            return own_products(sums)
        size = sums.shape[1]
        to_coordinates = None
        if self.whitening is not None:
            size = len(self.whitening)
            to_coordinates = np.vstack([self.whitening.T, np.eye(size)])
        products = np.zeros((size, size))
        add_sparse_products(products, 1.0, sums, to_coordinates)
        return products

    def meat(self, correction: float, per_key: KeyCorrection) -> Meat:
        parts = (self._part(ways, correction, per_key) for ways in intersections(len(self.keys)))
        one_way = tuple(islice(parts, len(self.keys)))
        if len(one_way) == 1:
            return one_way[0]
        matrix = np.zeros_like(one_way[0].matrix)
        magnitudes = np.zeros_like(one_way[0].magnitudes)
        for part in chain(one_way, parts):
            matrix += part.matrix
            magnitudes += part.magnitudes
        return Meat(
            matrix, magnitudes, tuple(each.cluster_counts[0] for each in one_way), one_way=one_way
        )


SummedScores = RowScores | ClusterScores


def merge_scores(first: SummedScores, second: SummedScores) -> SummedScores:
    return first.merged(second)  # type: ignore[arg-type]


def prefetching_view(table: Table) -> Rows:
    """The rows in short, prefetched blocks, for a pass whose time goes mostly on reading."""
    return table.view.in_blocks_of(128, 1)


def sum_rows(design: Design, scaling: Scaling, model: ScoreModel, lags: int) -> RowScores:
    """The products of a batch's scores, or with `lags` those of their moving sums."""
    table = design.table
    targets = len(model.slopes)
    size = len(model.transform) or table.terms
    span = moving_span(lags, table.rows)
    add = add_moving_products if span > 1 else add_score_products
    inputs = (scaling, model, table.view, span) if span > 1 else (scaling, model)
    empty = empty_score_products(size, targets)
    out = design.run(add, empty, merge_score_products, *inputs, least=32 * max(size, span))
    products = symmetric(out.matrix.reshape(targets, -1, out.matrix.shape[1]), size)
    return RowScores(products, Leverage(int(out.high_count), out.odds))


def sum_clusters(
    design: Design, keys: list[Keys], scaling: Scaling, model: ScoreModel
) -> ClusterScores:
    """The sums of a batch's scores in each combination of the keys."""
    size = len(model.transform) or design.table.terms
    both = crossed(keys)
    count = max(len(both.values), 1)
    empty = empty_sums(len(model.slopes) * count, size + 1)
    inputs = scaling, model, read_only(both.codes)
    rows = prefetching_view(design.table)
    out = design.run(add_cluster_sums, empty, merge_sums, *inputs, rows=rows, least=64 * count)
    sums = out.values.reshape(-1, count, size + 1)
    has_rows = sums[0, :, size] > 0
    present = slice(None) if has_rows.all() else np.flatnonzero(has_rows)
    return ClusterScores(
        keys_of_clusters(keys, both.values[present]), list(sums[:, present, :size])
    )


@singledispatch
def find_clusters(design: Design, keys: list[Keys]) -> ClusterScores:
    """The clusters that have rows, with scores of 0."""
    table = design.table
    slopes = np.zeros((table.columns - table.terms, table.terms))
    model = plain_score_model(slopes, np.zeros((1, table.terms)))
    return sum_clusters(design, keys, design.plain_scaling(), model)


@find_clusters.register
def _(design: SparseDesign, keys: list[Keys]) -> ClusterScores:
    return find_clusters(Design(design.side), keys)  # sparse features drop no rows
