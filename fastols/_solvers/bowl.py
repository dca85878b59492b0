"""The loss as an iterative solver meets it: a quadratic bowl, felt through passes over the rows.

The intercept is eliminated by centring, so vectors here have one entry for each feature, and one
row for each target. They are in the units of a block.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels import descent, summaries
from fastols._kernels.blocks import SCALE, SHIFT, plain_units
from fastols._kernels.chunks import share
from fastols._kernels.jit import LANES, Compiled
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._summaries.passes import gradient, is_sparse, settle_units, without_features
from fastols._summaries.summary import Summary
from fastols._threads import get_num_threads

_LONG_ROW = 32  # values; shorter rows were measured to gain nothing


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row by row, as a column. Not through BLAS, whose bits change with its thread count."""
    return np.asarray(np.einsum("...j,...j->...", a, b))[..., None]


def _has_long_rows(table: Table, units: np.ndarray) -> bool:
    """Whether X is best read in place: long rows take up to twice as long through blocks."""
    suits = table.terms > _LONG_ROW and not table.drops and table.has_plain_rows
    return bool(suits and (units[SCALE, 1 : table.terms] == 1).all())


class SparseRows:
    """Runs kernels over the stored entries, in chunks long enough to pay for a result each."""

    def __init__(self, table: Table) -> None:
        assert table.X is not None
        self.csr, self.terms = table.X.sparse, table.terms
        self.side = Table(None, table.y, table.weights, table.drops)

    def run(self, shared: Compiled, units: np.ndarray, shape: tuple[int, int], *extra: Any) -> Any:
        side, entries = self.side, len(self.csr[0])
        affordable = entries // max(2 * self.terms, 2**15)
        wanted = 1 << min(max(affordable, 1), 32).bit_length() - 1
        chunk_rows = -(-side.rows // wanted)
        partials = np.empty((-(-side.rows // chunk_rows), *shape))
        arguments = (
            side.array,
            without_features(units, self.terms),
            chunk_rows,
            partials,
            self.csr,
            *extra,
        )
        share(shared, 0, len(partials), get_num_threads(), arguments, side)
        summaries.add_up(partials[0], partials, 1, len(partials))
        return partials[0]


def measure(table: Table, sparse: SparseRows | None, ridge: float = 0.0) -> Summary:
    """The columns' means and spreads, in units that suit them. Raises for a bad value."""
    shape = max(table.columns, 3), descent.SUM_FIELDS

    def column_sums(table: Table, units: np.ndarray, triangular: bool) -> Any:
        if sparse:
            return sparse.run(descent.sparse_column_sums, units, shape, units, table.terms)
        return table.run(descent.column_sums, units, shape, summaries.add_up)

    summary = settle_units(table, column_sums, False, terms=1, ridge=ridge)
    if not summary.nobs:
        raise ValueError("there are no rows to fit: all have weight zero or a missing value")
    return summary


class Bowl:
    """Half of `(y - A b)'W(y - A b) + b' diag(penalties) b`, with A centred if `shifted`.

    With `anchors`, a lone constant column stands in for an absent intercept.
    """

    def __init__(self, table: Table, intercept: bool, ridge: float, anchors: bool) -> None:
        table.require_rows()
        self.table, self._sparse = table, SparseRows(table) if is_sparse(table) else None
        table.read_eagerly()
        self.summary = summary = measure(table, self._sparse, ridge)
        m, q, units, moments = table.terms, table.columns, summary.units, summary.moments
        self._side = Table(None, table.y, table.weights) if _has_long_rows(table, units) else None
        self.weight, means, squares = moments[CENTRED, 0], summary.means, moments[CENTRED]
        spreads = np.sqrt(squares / self.weight)
        constant = (summary.constants | (spreads == 0)[:m])[1:]
        self.anchor = summary.lone_constant if anchors and not (intercept or ridge) else 0
        self.shifted = bool(intercept or self.anchor)
        if not self.shifted:
            moments[OFFSET], units[SHIFT] = means, 0
            squares, constant = squares + self.weight * means**2, constant & (means[1:m] == 0)
        self.offsets = moments[OFFSET] * self.shifted
        self.free = ~constant | bool(ridge)  # the others stay at 0
        self.norms, self.target_norms = np.sqrt(squares[1:m]), np.sqrt(squares[m:, None])
        self.penalties = (np.sqrt(ridge) * np.sqrt(units[SCALE, 0]) * units[SCALE, 1:m]) ** 2
        self.diagonal = np.where(self.free, squares[1:m] + self.penalties, np.inf)
        # Exact passes subtract only the shifts that round nothing, and carry the others along.
        shifts, self._reading = units[SHIFT, :q], plain_units(table.array)
        exact = np.abs(shifts) > 2 * spreads * np.sqrt(summary.nobs)
        self._reading[SCALE, :q], self._reading[SHIFT, :q] = units[SCALE, :q], shifts * exact
        self._carried = (shifts * ~exact)[None]

    @cached_property
    def _sparse_shifts(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The unscaled shifts of columns with an entry in every row, and the other features'."""
        m, units = self.table.terms, self.summary.units
        entrywise = units[SHIFT, :m] * (self.summary.matrix[:m, descent.UNSTORED] == 0)
        unscaled = entrywise / units[SCALE, :m] if entrywise.any() else None
        return unscaled, (units[SHIFT, :m] - entrywise)[1:]

    def _levels(self, slopes: np.ndarray) -> np.ndarray:
        return -dots(slopes, self.offsets[1 : self.table.terms])

    def curvature(self, directions: np.ndarray) -> np.ndarray:
        """The Hessian times each direction, in one pass."""
        m, units = self.table.terms, self.summary.units
        full, centres = np.hstack([self._levels(directions), directions]), self.offsets[1:m]
        if self._sparse:
            shifts, rest = self._sparse_shifts
            full[:, :1] -= dots(directions, rest)
            full[:, 1:] *= units[SCALE, 1:m]
            sums = self._sparse.run(descent.sparse_curvatures, units, full.shape, shifts, full)
            sums[:, 1:] *= units[SCALE, 1:m]
            centres = centres + rest
        elif self._side:
            full = np.hstack([full, np.zeros((len(full), LANES))])
            extra = self._side.array, without_features(units, m), full
            sums = self.table.run(
                descent.row_curvatures, units, full.shape, summaries.add_up, *extra
            )
        else:
            sums = self.table.run(descent.curvatures, units, full.shape, summaries.add_up, full)
        return np.asarray(sums[:, 1:m] - sums[:, :1] * centres + self.penalties * directions)

    def examine(self, high: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, ...]:
        """The downhill gradient, the best level and the rss at slopes `high + low`.

        This pass is in double-double, so that rounding sets no floor under the gradient.
        """
        m, targets = self.table.terms, len(high)
        coef = np.zeros((2 * targets, m))
        coef[:targets, :1] = self.offsets[m:, None] + self._levels(high)
        coef[:targets, 1:], coef[targets:, 1:] = high, low
        order = np.arange(self.table.columns)
        sums = gradient(self.table, self._reading, order, coef, self._carried).sum(axis=0)
        sums = sums.reshape(targets, m + 1)
        excess = sums[:, :1] * self.shifted
        downhill = sums[:, 1:m] - excess * (self._carried[0, 1:m] + self.offsets[1:m])
        downhill -= self.penalties * high
        rss = (sums[:, m:] - excess**2 / self.weight).clip(0)
        return downhill, coef[:targets, :1] + excess / self.weight, rss
