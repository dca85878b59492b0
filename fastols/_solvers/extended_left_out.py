"""Leave-one-out errors in double-double, for leverages near 1 and for very close fits.

A row's error is `residual / (1 - leverage)`, and both can be too small even for 32 digits. So the
rows of leverage near 1 are not added into the cross-products G and c. Each is *kept apart*, with
an unknown u of its own, which is minus its weighted residual:

    [ G + penalties    A'  ] [ b ]   [ c ]
    [ A              -1/w  ] [ u ] = [ y ]

With M that matrix, such a row's error is `u[i] / M⁻¹[i, i]`, in which nothing cancels. If X is
wide, all rows are kept apart, and all but the largest columns are eliminated beforehand.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastols._errors import require_memory
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE, SHIFT, plain_units
from fastols._kernels.double_double import (
    Extended,
    add_gram,
    add_multiple,
    apply_inverse,
    eliminate,
)
from fastols._kernels.jit import LANES
from fastols._kernels.triangles import UNIT_ROUNDOFF
from fastols._summaries.summary import Summary

_ROUNDOFF = UNIT_ROUNDOFF**2
_LEAST_SLACK = 1e-6  # of 1 - leverage, in a row that is not kept apart
_LARGE_COLUMN = 1e6  # times the squares of the n-th largest, which its products would swamp
_CHUNK_VALUES = 2**18
_MOST_ROUNDS = 4  # each can find rows whose leverage the last round's rows had hidden


def _padded(matrix: np.ndarray) -> np.ndarray:
    out = np.zeros((len(matrix), -(-matrix.shape[1] // LANES) * LANES))
    out[:, : matrix.shape[1]] = matrix
    return out


def _zeros(rows: int, columns: int) -> Extended:
    return Extended(*(_padded(np.zeros((rows, columns))) for _ in Extended._fields))


def _exact_units(table: Table, scales: np.ndarray) -> np.ndarray:
    """Units that shift the columns that lie within a factor of 2, where no difference rounds."""
    lowest, highest = (bound * scales for bound in table.survey())
    is_close = highest - lowest <= np.minimum(np.abs(lowest), np.abs(highest))
    units: np.ndarray = plain_units(table.array)
    units[SCALE, : table.columns] = scales
    units[SHIFT, 1 : table.columns] = np.where(is_close, lowest, 0)[1:]
    return units


def _invert(system: Extended, terms: int) -> Extended:
    """Turn `[M, sides]`, which is overwritten, into `[M⁻¹, M⁻¹ sides]`.

    Pivots are the largest entries beside a unit diagonal. That keeps the digits of small entries.
    """
    size, width = system.high.shape
    row_scales = 1 / np.sqrt(np.abs(system.high.diagonal()).clip(1e-280))
    if not system.high[0, 0]:
        # The intercept goes before the diagonal, but after any large entry, which it would spread.
        row_scales[0] = 1e6 / np.median(row_scales[terms:])
    scales = np.zeros((1, width))
    scales[0, :size] = row_scales
    spare = _zeros(1, width)
    row_of = np.arange(size)  # each column's pivot
    column_of = np.arange(width)  # each row's
    for _ in range(size):
        place = eliminate(system, row_scales, scales, spare)
        if place < 0:  # singular, to 32 digits
            return Extended(*np.full((2, size, width), np.nan))
        row, column = divmod(place, size)
        row_of[column] = row
        column_of[row] = column
    return Extended(*(part[np.ix_(row_of, column_of)] for part in system))


class _Solved(NamedTuple):
    errors: np.ndarray  # (targets, rows)
    trust: np.ndarray  # (rows,): under 1 for a row that should be kept apart
    doubt: float


class ExtendedLeftOut:
    """Rows here are `[1, features, targets]`, under the scales of `summary`."""

    def __init__(self, table: Table, summary: Summary, intercept: bool, least_ridge: float) -> None:
        self.table = table
        self.intercept = intercept
        self.least_ridge = least_ridge
        self.units = _exact_units(table, summary.units[SCALE, : table.columns])
        self.weights = np.concatenate([weights for _, _, weights in self._chunks()])
        self.is_wide = table.terms > table.rows
        self._keep_apart(self.weights > 0 if self.is_wide else np.zeros(table.rows, bool))

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each chunk's places, padded rows and weights."""
        step = max(_CHUNK_VALUES // self.table.columns, 1)
        for start in range(0, self.table.rows, step):
            rows = _padded(self.table.copy(self.units, start, step).T)
            weights = rows[:, 0].copy()
            rows[:, 0] = 1
            yield slice(start, start + step), rows, weights

    def _penalties(self, ridge: float) -> np.ndarray:
        scales = self.units[SCALE, : self.table.terms]
        with np.errstate(over="ignore"):
            penalties = ((np.sqrt(ridge) * np.sqrt(scales[0]) * scales) ** 2).clip(1e-240, 1e240)
        penalties[0] = 0
        return np.asarray(penalties)

    def _keep_apart(self, apart: np.ndarray) -> None:
        """Build the parts of the system that no ridge changes."""
        m, q = self.table.terms, self.table.columns
        gram = _zeros(0 if self.is_wide else m, q)
        kept = []
        for places, rows, weights in self._chunks():
            add_gram(gram, rows, weights * ~apart[places])
            kept.append(rows[apart[places], :q])
        variances = 1 / self.weights[apart]
        if not self.intercept:  # a row of infinite weight at the origin stands in for its absence
            kept.append(np.append(1.0, -self.units[SHIFT, 1:q])[None])
            variances = np.append(variances, 0.0)
        self.apart = apart
        self._assemble(gram, np.concatenate(kept), variances)

    def _large_terms(self, rows: np.ndarray) -> np.ndarray:
        """Flag the intercept, and the features that stand out from the n-th largest."""
        features = rows[:, 1 : self.table.terms]
        squares = (features**2).sum(axis=0) / self._penalties(self.least_ridge)[1:]
        typical = np.sort(squares)[-min(len(rows), len(squares))]
        return np.append(True, squares > _LARGE_COLUMN * typical)

    def _assemble(self, gram: Extended, rows: np.ndarray, variances: np.ndarray) -> None:
        m, q = self.table.terms, self.table.columns
        self.unknown = self._large_terms(rows) if self.is_wide else np.ones(m, bool)
        k = int(self.unknown.sum())
        size = k + len(rows)
        width = size + q - m
        require_memory(12 * size * width, "comparing such small ridges", "Raise the smallest.")
        self.system = _zeros(size, width)
        for whole, part in zip(self.system, gram, strict=True):
            whole[: len(part), :k] = part[:, :k]
            whole[: len(part), size:width] = part[:, m:q]
        high = self.system.high
        high[k:, :k] = rows[:, :m][:, self.unknown]
        high[:k, k:size] = high[k:, :k].T
        high[k:, k:size] = np.diag(-variances)
        high[k:, size:width] = rows[:, m:]
        # The eliminated features add `-A A' / penalty`, which this is at the least ridge.
        self.eliminated = _zeros(size, width)
        (small,) = np.nonzero(~self.unknown)
        gains = -1 / self._penalties(self.least_ridge)[small]
        step = max(_CHUNK_VALUES // width, 1)
        for start in range(0, len(small), step):
            columns = np.zeros((len(small[start : start + step]), high.shape[1]))
            columns[:, k:size] = rows[:, small[start : start + step]].T
            add_gram(self.eliminated, columns, gains[start : start + step])

    def _solve(self, ridge: float) -> _Solved:
        k, size = int(self.unknown.sum()), len(self.system.high)
        targets = self.table.columns - self.table.terms
        system = _zeros(*self.system.high.shape)
        system.high[range(k), range(k)] = self._penalties(ridge)[self.unknown]
        add_multiple(system, 1.0, self.system)
        add_multiple(system, self.least_ridge / ridge, self.eliminated)
        sizes = np.abs(system.high.diagonal())
        solved = _invert(system, k)
        inverse = solved.high[:, :size]
        errors = np.zeros((targets, self.table.rows))
        trust = np.full(self.table.rows, np.inf)
        if not self.is_wide:
            self._apply(solved, errors, trust)
        apart = np.arange(k, k + self.apart.sum())
        errors[:, self.apart] = solved.high[apart, size : size + targets].T / inverse[apart, apart]
        trust[self.apart] = np.inf
        # The entries of M are rounded in proportion to its diagonal.
        inflations = (inverse[apart] ** 2 @ sizes) / np.abs(inverse[apart, apart])
        worst = np.max([*inflations, *(np.abs(inverse.diagonal()) * sizes)])
        return _Solved(errors, trust, float(_ROUNDOFF * worst))

    def _apply(self, solved: Extended, errors: np.ndarray, trust: np.ndarray) -> None:
        """Fill in the errors and trust of the rows that are in the cross-products."""
        m, size = self.table.terms, len(solved.high)
        columns = [*range(m), *range(size, size + len(errors))]
        terms = Extended(*(_padded(part[:m, columns]) for part in solved))
        roots = np.sqrt(np.abs(terms.high.diagonal()))
        for places, rows, weights in self._chunks():
            residuals = np.empty((len(errors), len(rows)))
            slack = apply_inverse(terms, rows, weights, residuals)
            errors[:, places] = residuals / slack
            largest_terms = weights * (np.abs(rows[:, :m]) @ roots) ** 2  # in the leverage's sum
            trust[places] = slack / (_LEAST_SLACK + 1e12 * _ROUNDOFF * largest_terms)

    def _least_trusted(self, trust: np.ndarray) -> np.ndarray:
        """The rows to keep apart next. Leverages add up to at most the number of terms."""
        if np.isnan(trust).any():  # rows so large that they left nothing of the others
            trust = np.concatenate([-w * (rows**2).sum(axis=1) for _, rows, w in self._chunks()])
            trust[self.apart] = np.inf
        places = np.argsort(trust)[: 2 * self.table.terms]
        return np.asarray(places[(trust[places] < 1) & (self.weights[places] > 0)])

    def errors(self, ridge: float) -> tuple[np.ndarray, float]:
        """The errors, (targets, rows), and their doubt. Ask for the smallest ridge first."""
        with np.errstate(all="ignore"):
            for _ in range(_MOST_ROUNDS):
                solved = self._solve(ridge)
                untrusted = self._least_trusted(solved.trust)
                if not len(untrusted):
                    return solved.errors, np.inf if np.isnan(solved.doubt) else solved.doubt
                self._keep_apart(self.apart | np.isin(np.arange(len(self.apart)), untrusted))
        return solved.errors, np.inf
