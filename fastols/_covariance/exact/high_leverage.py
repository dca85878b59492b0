"""The *slack* 1 - h and the residual of a row whose leverage h is too near 1 to subtract.

The hat matrix H is a projection, so `h (1 - h)` is the sum of the squares of a row's other entries
in H, where nothing cancels. H also maps the residuals to 0, which gives the row's own tiny
residual from those of the others. Few rows need this, since the leverages add up to the rank.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from fastols._core.design import Design, LevelLeverage
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._covariance.exact.combinations import Combinations, Refiner
from fastols._covariance.matrix_products import product
from fastols._covariance.regression import Regression
from fastols._covariance.sandwich.compressed_rows import Chunks, CompressedRows, over_chunks
from fastols._covariance.sandwich.leverage import room_of, trusted_slack, unweighted_leverage
from fastols._inputs.keys.keys import Keys

_OWN_ENTRY = 0.55  # off the diagonal H is at most 0.5, and a high leverage is at least 0.6


def _count_entries(scaling: Scaling, design: Design, keys: list[Keys]) -> np.ndarray:
    def count(chunks: Chunks) -> np.ndarray:
        counts = np.zeros(design.table.columns, np.int64)
        for _, rows in chunks:
            counted = np.repeat(rows.weights > 0, np.diff(rows.csr.indptr))
            counts += np.bincount(rows.csr.indices[counted], minlength=design.table.columns)
        return counts

    return np.sum(over_chunks(count, design, scaling), axis=0)


def singleton_terms(refiner: Refiner, high_count: int) -> np.ndarray:
    """The independent terms that are 0 in all rows but one, whose leverage is then exactly 1."""
    if not high_count:  # no row has a high leverage
        return np.empty(0, np.int64)
    counts = refiner.rows.read(partial(_count_entries, refiner.scaling), np.add)
    features = refiner.bread.slope_terms
    return np.asarray(features[counts[features] == 1])


def _of_each_chunk(
    function: Callable[[slice, CompressedRows], Any],
    merge: Callable[[Any, Any], Any],
    design: Design,
    scaling: Scaling,
    width: int = 1,
) -> Any:
    """The merged results of each chunk's place and rows, which have their `level_leverage`."""
    absorbed = design.level_leverage

    def of_chunk(place: slice, rows: CompressedRows) -> Any:
        return function(place, rows._replace(level_leverage=absorbed and absorbed.take(place)))

    def of_stretch(chunks: Chunks) -> Any:
        return reduce(merge, starmap(of_chunk, chunks))

    return reduce(merge, over_chunks(of_stretch, design, scaling, width))


def _find_high_rows(
    regression: Regression,
    scaling: Scaling,
    singletons: np.ndarray,
    design: Design,
    keys: list[Keys],
) -> CompressedRows:
    bread = regression.bread
    assert bread is not None
    leverage = unweighted_leverage(design, regression.scaling, bread)
    room = np.broadcast_to(room_of(design), leverage.shape)

    def find(place: slice, rows: CompressedRows) -> CompressedRows:
        slack = trusted_slack(room[place], leverage[place] * rows.weights, bread)
        high = rows.take(np.flatnonzero(slack == 0))
        return high.take(np.flatnonzero(np.diff(high.matrix[:, singletons].indptr) == 0))

    found: CompressedRows = _of_each_chunk(find, CompressedRows.followed_by, design, scaling)
    return found


class HatColumns(NamedTuple):
    """The columns of H that belong to some rows of high leverage."""

    vectors: Combinations
    weights: np.ndarray  # this and `level_leverage` are of the high-leverage rows
    level_leverage: LevelLeverage | None

    def of_rows(self, rows: CompressedRows) -> np.ndarray:
        roots = np.sqrt(rows.weights)[:, None]
        hat = self.vectors.of_rows(rows) * roots * np.sqrt(self.weights)
        if (own := self.level_leverage) and (theirs := rows.level_leverage):
            of_levels = np.sqrt(np.outer(theirs.shares * (rows.weights > 0), own.shares))
            hat += of_levels * np.equal.outer(theirs.levels, own.levels)
        return np.asarray(hat)

    def sum_others(self, residuals: Combinations, design: Design, keys: list[Keys]) -> np.ndarray:
        """Sum each column's squares, then its products with the residuals, omitting its own row."""

        def add_up(place: slice, rows: CompressedRows) -> np.ndarray:
            hat = self.of_rows(rows)
            hat[hat > _OWN_ENTRY] = 0
            weighted = residuals.of_rows(rows) * np.sqrt(rows.weights)[:, None]
            return np.column_stack([np.einsum("ij,ij->j", hat, hat), product(hat.T, weighted)])

        width = len(self.weights) + len(residuals.floors)
        return np.asarray(_of_each_chunk(add_up, np.add, design, residuals.scaling, width))


class HighRows(NamedTuple):
    """The fitted rows of high leverage, except those that `singleton_terms` account for."""

    hat: HatColumns
    slack: np.ndarray
    residuals: np.ndarray  # (rows, targets)

    def correct(self, design: Design, slack: np.ndarray, residuals: np.ndarray) -> None:
        """Find these rows among a batch's rows of slack 0, and set their slack and residuals."""

        def enter(place: slice, rows: CompressedRows) -> None:
            (candidates,) = np.nonzero(slack[place] == 0)
            found, which = np.nonzero(self.hat.of_rows(rows.take(candidates)) > _OWN_ENTRY)
            slack[place][candidates[found]] = self.slack[which]
            residuals[place][candidates[found]] = self.residuals[which]

        _of_each_chunk(enter, lambda *_: None, design, self.hat.vectors.scaling)


def resolve_high_rows(
    refiner: Refiner, residuals: Combinations, singletons: np.ndarray
) -> HighRows | None:
    find = partial(_find_high_rows, refiner.regression, refiner.scaling, singletons)
    rows = refiner.rows.read(find, CompressedRows.followed_by)
    if not len(rows.weights):
        return None
    vectors = refiner.solve(rows.matrix[:, : refiner.bread.terms].toarray().T)
    hat = HatColumns(vectors, rows.weights, rows.level_leverage)
    sums = refiner.rows.read(partial(hat.sum_others, residuals), np.add)
    if rows.level_leverage:  # the within columns were rounded to float64
        sums[np.sqrt(sums[:, 0]) < 64 * UNIT_ROUNDOFF * refiner.bread.rounding.condition] = 0
    leverage = (1 + np.sqrt(1 - 4 * sums[:, 0].clip(max=0.25))) / 2
    own = -sums[:, 1:] / (leverage * np.sqrt(rows.weights))[:, None]
    return HighRows(hat, sums[:, 0] / leverage, own)
