"""The penalised sum of squares as an iterative solver sees it: through passes over the rows.

The intercept is eliminated by centring, so vectors here have one entry for each feature, and one
row for each target. They are in the units of a block.
"""

from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels import descent, summaries
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT, plain_units
from fastols._kernels.chunks import share
from fastols._kernels.conjugate import penalised_downhill
from fastols._kernels.jit import LANES, Compiled
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._solvers.model import Model
from fastols._summaries.passes import gradient, is_sparse, settle_units, without_features
from fastols._summaries.summary import Summary
from fastols._threads import get_num_threads

_LONG_ROW = 32  # values; shorter rows were measured to gain nothing


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row by row. Not through BLAS, whose bits change with its thread count."""
    return np.asarray(np.einsum("...j,...j->...", a, b))


def _has_long_rows(table: Table) -> bool:
    """Whether X is best read in place: long rows take up to twice as long through blocks."""
    return table.terms > _LONG_ROW and not table.drops and table.has_plain_rows


class SparseRows:
    """Runs kernels over the stored entries, in chunks long enough to pay for a result each."""

    def __init__(self, table: Table) -> None:
        assert table.X is not None
        self.csr = table.X.sparse
        self.terms = table.terms
        self.side = Table(None, table.y, table.weights, table.drops)

    def fill(self, columns: np.ndarray) -> None:
        """Give these columns an entry in every row, on a copy if that means storing zeros."""
        data, indices, indptr = self.csr
        rows = self.side.rows
        for column in columns:
            stored = np.flatnonzero(indices[: indptr[-1]] == column)
            if len(stored) == rows:
                continue
            lacking = np.ones(rows, bool)
            lacking[np.searchsorted(indptr, stored, side="right") - 1] = False
            places = indptr[:-1][lacking]
            data = np.insert(data, places, 0)
            indices = np.insert(indices, places, column)
            indptr = indptr + np.append(0, lacking.cumsum()).astype(indptr.dtype)
        self.csr = data, indices, indptr

    def run(self, shared: Compiled, units: np.ndarray, shape: tuple[int, int], *extra: Any) -> Any:
        side = self.side
        affordable = len(self.csr[0]) // max(2 * self.terms, 2**15)
        wanted = 1 << min(max(affordable, 1), 32).bit_length() - 1
        chunk_rows = -(-side.rows // wanted)
        partials = np.empty((-(-side.rows // chunk_rows), *shape))
        side_units = without_features(units, self.terms)
        arguments = side.array, side_units, chunk_rows, partials, self.csr, *extra
        threads = get_num_threads() if len(partials) > 1 else 1
        share(shared, 0, len(partials), threads, arguments, side)
        if len(partials) > 1:
            summaries.add_up(partials[0], partials, 1, len(partials))
        return partials[0]


def measure(table: Table, sparse: SparseRows | None, ridge: float = 0.0) -> Summary:
    """The columns' means and spreads, in units that suit them. Raises for a bad value."""
    shape = max(table.columns, 3), descent.SUM_FIELDS

    def column_sums(table: Table, units: np.ndarray, triangular: bool) -> Any:
        if sparse:
            sparse.fill(np.flatnonzero(units[SHIFT, 1 : table.terms]))
            return sparse.run(descent.sparse_column_sums, units, shape, units, table.terms)
        return table.run(descent.column_sums, units, shape, summaries.add_up)

    summary = settle_units(table, column_sums, False, terms=1, ridge=ridge)
    if not summary.nobs:
        raise ValueError("there are no rows to fit: all have weight zero or a missing value")
    return summary


def _constant_features(table: Table, summary: Summary) -> np.ndarray:
    """Flag the features that are 0, or whose range is within their type's rounding.

    A small spread is not enough: one very large weight gives every column one.
    """
    m = table.terms
    unvarying = summary.moments[CENTRED, :m] == 0
    doubtful = summary.constants & ~unvarying
    if doubtful.any():
        lowest, highest = (bound[:m] for bound in table.survey())
        rounding = 4 * summary.units[ROUNDOFF, :m] * np.maximum(highest, -lowest)
        unvarying |= doubtful & (highest - lowest <= rounding)
    return np.asarray(unvarying[1:])


def _exact_shifts(table: Table, summary: Summary) -> np.ndarray:
    """The summary's units with only the shifts that round nothing. Exact passes carry the rest."""
    q, squares = table.columns, summary.moments[CENTRED]
    shifts = summary.units[SHIFT, :q]
    exact = np.abs(shifts) > 2 * np.sqrt(squares / squares[0] * summary.nobs)
    units: np.ndarray = plain_units(table.array)
    units[SCALE, :q] = summary.units[SCALE, :q]
    units[SHIFT, :q] = shifts * exact
    return units


class Point(NamedTuple):
    """What an exact pass finds at some slopes."""

    downhill: np.ndarray  # (targets, features): minus the gradient
    level: np.ndarray  # (targets,): the best one for those slopes
    rss: np.ndarray  # (targets,)


class Objective:
    """Half of `(y - A b)'W(y - A b) + b' diag(penalties) b`, with A centred if `shifted`."""

    def __init__(self, table: Table, model: Model) -> None:
        table.require_rows()
        table.read_eagerly()
        self.table = table
        self.ridge = model.ridge
        self._sparse = SparseRows(table) if is_sparse(table) else None
        self.summary = measure(table, self._sparse, model.ridge)
        self.weight = self.summary.moments[CENTRED, 0]
        constant = _constant_features(table, self.summary)
        self._reading = _exact_shifts(table, self.summary)
        self._choose_origin(model, constant)
        m, units = table.terms, self.summary.units
        self.penalties = (np.sqrt(model.ridge) * np.sqrt(units[SCALE, 0]) * units[SCALE, 1:m]) ** 2
        self.diagonal = np.where(self.free, self.norms**2 + self.penalties, np.inf)
        self._carried = (units[SHIFT] - self._reading[SHIFT])[None, : table.columns]
        self._is_scaled = bool((units[SCALE, 1:m] != 1).any())
        in_place = _has_long_rows(table) and not self._is_scaled
        self._side = Table(None, table.y, table.weights) if in_place else None
        shifts = units[SHIFT, :m]
        self._sparse_shifts = shifts / units[SCALE, :m] if shifts.any() else None

    def _choose_origin(self, model: Model, constant: np.ndarray) -> None:
        """Centre the columns if there is an intercept, or one constant column to act as one."""
        summary, m = self.summary, self.table.terms
        means = summary.means
        squares = summary.moments[CENTRED]
        (anchors,) = np.nonzero(constant & (means[1:m] != 0))
        anchored = model.anchors and len(anchors) == 1 and not (model.intercept or model.ridge)
        self.anchor = int(anchors[0]) + 1 if anchored else 0
        self.shifted = bool(model.intercept or anchored)
        spreads = np.sqrt(squares[1:m])
        if not self.shifted:
            summary.moments[OFFSET] = means
            summary.units[SHIFT] = 0
            squares = squares + self.weight * means**2
        hidden = constant & (self.shifted | (means[1:m] == 0))
        self.free = ~hidden | bool(model.ridge)  # the other slopes stay at 0
        self.offsets = summary.moments[OFFSET] * self.shifted
        self.norms = np.sqrt(squares[1:m])
        self.target_norms = np.sqrt(squares[m:])
        # The share of a norm that varies. An offset that is not centred away makes it small.
        self.variation = np.divide(spreads, self.norms, out=np.ones(m - 1), where=~constant)

    @property
    def is_wide(self) -> bool:
        return bool(np.count_nonzero(self.norms * self.free) + self.shifted > self.summary.nobs)

    def zeros(self) -> np.ndarray:
        return np.zeros((len(self.target_norms), len(self.norms)))

    def _levels(self, slopes: np.ndarray) -> np.ndarray:
        return -dots(slopes, self.offsets[1 : self.table.terms])

    def _sparse_curvature(self, sparse: SparseRows, directions: np.ndarray) -> np.ndarray:
        """The kernel reads X as it is stored, so any scales go onto the vectors."""
        units = self.summary.units
        scales = units[SCALE, 1 : self.table.terms]
        if self._is_scaled:
            directions[:, 1:] *= scales
        extra = self._sparse_shifts, directions
        sums: np.ndarray = sparse.run(descent.sparse_curvatures, units, directions.shape, *extra)
        if self._is_scaled:
            sums[:, 1:] *= scales
        return sums

    def curvature(self, directions: np.ndarray) -> np.ndarray:
        """The Hessian times each direction, in one pass."""
        m, units = self.table.terms, self.summary.units
        full = np.zeros((len(directions), m + LANES * bool(self._side)))
        full[:, 0] = self._levels(directions)
        full[:, 1:m] = directions
        if self._sparse:
            sums = self._sparse_curvature(self._sparse, full)
        elif self._side:
            side = self._side.array, without_features(units, m)
            kernel = descent.row_curvatures
            sums = self.table.run(kernel, units, full.shape, summaries.add_up, *side, full)
        else:
            sums = self.table.run(descent.curvatures, units, full.shape, summaries.add_up, full)
        product = sums[:, 1:m] - sums[:, :1] * self.offsets[1:m]
        if self.ridge:
            product += self.penalties * directions
        return np.asarray(product)

    def examine(self, high: np.ndarray, low: np.ndarray) -> Point:
        """Look at the slopes `high + low` in double-double, so that rounding sets no floor."""
        m, targets = self.table.terms, len(high)
        coef = np.zeros((2 * targets, m))
        coef[:targets, 0] = self.offsets[m:] + self._levels(high)
        coef[:targets, 1:] = high
        coef[targets:, 1:] = low
        order = np.arange(self.table.columns)
        sums = gradient(self.table, self._reading, order, coef, self._carried)
        sums = sums.reshape(2, targets, m + 1)
        centres = self._carried[0, 1:m] + self.offsets[1:m]
        downhill = penalised_downhill(sums, centres, self.penalties, high, low)
        excess = sums[:, :, 0].sum(axis=0) * self.shifted
        rss = (sums[:, :, m].sum(axis=0) - excess**2 / self.weight).clip(0)
        return Point(downhill, coef[:targets, 0] + excess / self.weight, rss)
