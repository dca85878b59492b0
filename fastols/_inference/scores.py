"""A pass that adds up the products of the rows' scores, for a sandwich's meat."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastols._inference.recipe import Recipe, cluster_factors
from fastols._inputs.arrays import Source, from_array, read_only
from fastols._inputs.keys import Keys, comparable, crossed, factorize
from fastols._inputs.table import Table
from fastols._kernels import scores as kernels
from fastols._kernels.blocks import SCALE, SHIFT, plain_units
from fastols._kernels.householder import TALLY, summary_shape
from fastols._kernels.scores import HIGH_ROWS, ODDS, ScoreModel
from fastols._kernels.summaries import add_up
from fastols._summaries.passes import one_pass


@dataclass
class Clusters:
    """The clusters that have rows: a column of keys for each way, and (targets, G, size) sums."""

    keys: list[np.ndarray]
    sums: np.ndarray

    def by(self, ways: list[int]) -> "Clusters":
        """Add up the clusters that agree in these ways."""
        columns = [factorize(self.keys[way], "clusters") for way in ways]
        both = crossed(columns)
        sums = np.zeros((len(self.sums), len(both.values), self.sums.shape[2]))
        for t, j in np.ndindex(len(sums), sums.shape[2]):
            sums[t, :, j] = np.bincount(both.codes, self.sums[t, :, j], len(both.values))
        return Clusters([c.values[both.values[:, j]] for j, c in enumerate(columns)], sums)

    def merged(self, other: "Clusters") -> "Clusters":
        keys = [
            np.concatenate(pair)
            if pair[0].dtype.kind == pair[1].dtype.kind
            else np.fromiter(map(comparable, chain(*pair)), object)
            for pair in zip(self.keys, other.keys, strict=True)
        ]
        sums = np.concatenate([self.sums, other.sums], axis=1)
        return Clusters(keys, sums).by(list(range(len(keys))))


class Meat(NamedTuple):
    """The covariance of a sum of scores, with its corrections applied."""

    matrix: np.ndarray  # (targets, size, size)
    magnitudes: np.ndarray  # (targets, size): the diagonal, had nothing been subtracted
    groups: tuple[int, ...] = ()


@dataclass
class Scores:
    """What a pass keeps of a batch: (targets, size, size) products, or its clusters."""

    sums: np.ndarray | Clusters
    high_count: int = 0  # of the rows that were left out for their leverage
    odds: float = 0.0  # the other rows' sum of (h / (1 - h))²

    def merged(self, other: "Scores") -> "Scores":
        if isinstance(self.sums, Clusters):
            assert isinstance(other.sums, Clusters)
            return Scores(self.sums.merged(other.sums))
        high_count = self.high_count + other.high_count
        return Scores(self.sums + other.sums, high_count, self.odds + other.odds)

    def meat(self, correction: float) -> Meat:
        if not isinstance(finest := self.sums, Clusters):
            matrix = finest * correction
            return Meat(matrix, _diagonals(matrix))
        ways = [finest] if len(finest.keys) == 1 else [finest.by([0]), finest.by([1]), finest]
        groups = [len(way.keys[0]) for way in ways]
        parts = [
            factor * correction * np.array([own_products(sums) for sums in way.sums])
            for factor, way in zip(cluster_factors(groups), ways, strict=True)
        ]
        magnitudes = np.abs([_diagonals(part) for part in parts]).sum(axis=0)
        return Meat(sum(parts[1:], parts[0]), magnitudes, tuple(groups[:2]))


def _diagonals(stack: np.ndarray) -> np.ndarray:
    return stack.diagonal(axis1=1, axis2=2)


def _symmetric(lower: np.ndarray, size: int) -> np.ndarray:
    square = lower[..., :size, :size]
    return np.where(np.tri(size, dtype=bool), square, square.mT)


def own_products(rows: np.ndarray) -> np.ndarray:
    """`rows.T @ rows`, by the same kernel as every other cross-product."""
    table = Table(from_array(rows, "scores"), None)
    gram = one_pass(table, plain_units(table.array), triangular=False)
    return _symmetric(gram[1:, 1:], rows.shape[1])


def scores_of(
    table: Table, keys: list[Keys], units: np.ndarray, model: ScoreModel, recipe: Recipe
) -> Scores:
    """The scores of one batch: row by row, by cluster, or in moving sums."""
    targets = len(model.slopes)
    size = len(model.transform) or table.terms
    if recipe.kind == "cluster":
        return Scores(_sum_clusters(table, keys, units, model, size))
    height, width = summary_shape(size, size)
    shape = targets * height, width
    span = recipe.span(table.rows)
    least = 32 * max(size, span)
    if span > 1:
        out = table.run(
            kernels.lagged_products, units, shape, add_up, model, size, span, least=least
        )
    else:
        out = table.run(kernels.score_products, units, shape, add_up, model, size, least=least)
    products = _symmetric(out.reshape(targets, height, width), size)
    return Scores(products, int(out[HIGH_ROWS, TALLY]), out[ODDS, TALLY])


def _sum_clusters(
    table: Table, keys: list[Keys], units: np.ndarray, model: ScoreModel, size: int
) -> Clusters:
    both = crossed(keys)
    count = max(len(both.values), 1)
    shape = len(model.slopes) * count, size + 1
    codes = read_only(both.codes)
    table.read_eagerly(128)
    out = table.run(kernels.cluster_sums, units, shape, add_up, model, codes, least=24 * count)
    sums = out.reshape(-1, count, size + 1)
    (present,) = np.nonzero(sums[0, :, size] > 0)
    values = [column.values[both.values[present, way]] for way, column in enumerate(keys)]
    return Clusters(values, sums[:, present, :size])


class KnownResiduals(NamedTuple):
    """A batch whose targets are residuals already."""

    table: Table
    units: np.ndarray

    @classmethod
    def beside(
        cls, X: Source | None, units: np.ndarray | None, residuals: np.ndarray, weights: np.ndarray
    ) -> "KnownResiduals":
        """X is read in `units`, if there are any."""
        table = Table(X, from_array(residuals, "y"), from_array(weights, "weights"), drops=True)
        reading = plain_units(table.array)
        if units is not None:
            for row in (SCALE, SHIFT):
                reading[row, 1 : table.terms] = units[row, 1 : table.terms]
        return cls(table, reading)

    def scores(self, keys: list[Keys], transform: np.ndarray, recipe: Recipe) -> Scores:
        slopes = np.zeros((self.table.columns - self.table.terms, self.table.terms))
        model = ScoreModel(slopes, transform, power=0, least_slack=0.0)
        return scores_of(self.table, keys, self.units, model, recipe)
