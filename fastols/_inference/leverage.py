"""Leverage h, and its slack 1 - h, which a subtraction loses when h is near 1.

The hat matrix H is a projection, so `h (1 - h)` is the sum of the squares of a row's other entries
in H, where nothing cancels. It also annihilates the residuals, which gives the row's own tiny
residual from those of the others. Few rows need that, since the leverages add up to the rank.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fastols._inference.bread import Bread
from fastols._inference.combinations import Combinations, Refiner
from fastols._inference.compressed_rows import Rows, chunks, follows_entries, for_kernels
from fastols._inference.coordinates import product
from fastols._inputs.keys import Keys
from fastols._inputs.table import Table
from fastols._kernels.combinations import sparse_forms
from fastols._kernels.scores import quadratic_forms
from fastols._kernels.summaries import add_up

_OWN_ENTRY = 0.55  # off the diagonal H is at most 0.5, and a high leverage is at least 0.6


def forms(table: Table, units: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """`‖transform @ terms‖²` for each row."""
    out = np.zeros(table.rows)
    if table.rows and len(transform):
        rows = Table(table.X, None) if table.X else table
        rows.read_eagerly(128)
        rows.run(quadratic_forms, units, (1, 1), add_up, np.ascontiguousarray(transform), out)
    return out


def unweighted_leverage(table: Table, bread: Bread) -> np.ndarray:
    """`a' (A'WA)⁻¹ a` for each row a."""
    units = bread.solution.units
    if not follows_entries(table, bread.solution):
        return forms(table, units, bread.whitening)
    out = np.empty(table.rows)
    for place, rows in chunks(table, units):
        out[place] = sparse_forms(for_kernels(rows.matrix[:, : bread.terms]), bread.matrix)
    return out


def _count_entries(units: np.ndarray, table: Table, keys: list[Keys]) -> np.ndarray:
    counts = np.zeros(table.columns, np.int64)
    for _, rows in chunks(table, units):
        counted = np.repeat(rows.weights > 0, np.diff(rows.matrix.indptr))
        counts += np.bincount(rows.matrix.indices[counted], minlength=table.columns)
    return counts


def singleton_terms(refiner: Refiner) -> np.ndarray:
    """The independent terms that are 0 in all rows but one, whose leverage is then exactly 1."""
    counts = refiner.read(partial(_count_entries, refiner.units), np.add)
    features = refiner.bread.slope_terms
    return np.asarray(features[counts[features] == 1])


def _find_high_rows(
    bread: Bread, units: np.ndarray, singletons: np.ndarray, table: Table, keys: list[Keys]
) -> Rows:
    leverage = unweighted_leverage(table, bread)
    found = []
    for place, rows in chunks(table, units):
        high = rows.take(np.flatnonzero(1 - leverage[place] * rows.weights < bread.least_slack))
        found.append(high.take(np.flatnonzero(np.diff(high.matrix[:, singletons].indptr) == 0)))
    return reduce(Rows.followed_by, found)


class HatColumns(NamedTuple):
    """The columns of H that belong to some rows of high leverage."""

    vectors: Combinations
    weights: np.ndarray  # of those rows

    def of_rows(self, rows: Rows) -> np.ndarray:
        roots = np.sqrt(rows.weights)[:, None]
        return np.asarray(self.vectors.of_rows(rows) * roots * np.sqrt(self.weights))

    def sum_others(self, residuals: Combinations, table: Table, keys: list[Keys]) -> np.ndarray:
        """Over the other rows: each column's squares, then its product with each residual."""
        sums = np.zeros((len(self.weights), 1 + len(residuals.floors)))
        for _, rows in chunks(table, residuals.units, sum(sums.shape)):
            hat = self.of_rows(rows)
            hat[hat > _OWN_ENTRY] = 0
            sums[:, 0] += np.einsum("ij,ij->j", hat, hat)
            sums[:, 1:] += product(hat.T, residuals.of_rows(rows) * np.sqrt(rows.weights)[:, None])
        return sums


class HighRows(NamedTuple):
    """The fitted rows of high leverage, but for those of singleton terms."""

    hat: HatColumns
    slack: np.ndarray
    residuals: np.ndarray  # (rows, targets)

    def correct(self, table: Table, slack: np.ndarray, residuals: np.ndarray) -> None:
        """Fill in these rows of a batch, among those whose slack is 0."""
        for place, rows in chunks(table, self.hat.vectors.units):
            (candidates,) = np.nonzero(slack[place] == 0)
            found, which = np.nonzero(self.hat.of_rows(rows.take(candidates)) > _OWN_ENTRY)
            slack[place][candidates[found]] = self.slack[which]
            residuals[place][candidates[found]] = self.residuals[which]


def resolve_high_rows(
    refiner: Refiner, residuals: Combinations, singletons: np.ndarray
) -> HighRows | None:
    find = partial(_find_high_rows, refiner.bread, refiner.units, singletons)
    rows = refiner.read(find, Rows.followed_by)
    if not len(rows.weights):
        return None
    hat = HatColumns(refiner.solve(rows.matrix[:, : refiner.bread.terms].toarray().T), rows.weights)
    sums = refiner.read(partial(hat.sum_others, residuals), np.add)
    leverage = (1 + np.sqrt(1 - 4 * sums[:, 0].clip(max=0.25))) / 2
    own = -sums[:, 1:] / (leverage * np.sqrt(rows.weights))[:, None]
    return HighRows(hat, sums[:, 0] / leverage, own)
