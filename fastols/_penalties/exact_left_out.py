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

from fastols._core.design import Design
from fastols._core.linalg.double_double import (
    Extended,
    add_extended_multiple,
    add_gram,
    apply_inverse,
    eliminate,
)
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF, Problem, penalty_root
from fastols._errors import require_memory
from fastols._jit.decorators import LANES

_DOUBLE_DOUBLE_ROUNDOFF = UNIT_ROUNDOFF**2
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


def _exact_scaling(design: Design, scales: np.ndarray) -> Scaling:
    """A scaling with exact shifts: only columns whose values lie within a factor of 2 get one."""
    ranges = design.survey()
    lowest = ranges.lowest * scales
    highest = ranges.highest * scales
    is_close = highest - lowest <= np.minimum(np.abs(lowest), np.abs(highest))
    scaling = design.plain_scaling()
    scaling.scales[: len(scales)] = scales
    scaling.shifts[1 : len(scales)] = np.where(is_close, lowest, 0)[1:]
    return scaling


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
    row_of = np.arange(size)  # the row of each column's pivot
    column_of = np.arange(width)  # the column of each row's pivot
    for _ in range(size):
        row, column = eliminate(system, row_scales, scales)
        if row < 0:  # singular, to 32 digits
            return Extended(*np.full((2, size, width), np.nan))
        row_of[column] = row
        column_of[row] = column
    return Extended(*(part[np.ix_(row_of, column_of)] for part in system))


class _Attempt(NamedTuple):
    errors: np.ndarray  # (targets, rows)
    trust: np.ndarray  # (rows,): under 1 for a row that should be kept apart
    doubt: float


class _PaddedRows(NamedTuple):
    places: slice
    rows: np.ndarray  # padded
    weights: np.ndarray


class ExtendedLeftOut:
    """Solves the module's system. Rows are `[1, features, targets]`, in the `problem`'s scales."""

    def __init__(self, design: Design, problem: Problem, least_ridge: float) -> None:
        self.table = table = design.table
        self.intercept = problem.has_intercept
        self.least_ridge = least_ridge
        self.scaling = _exact_scaling(design, problem.scaling.scales[: table.columns])
        self.weights = np.concatenate([chunk.weights for chunk in self._chunks()])
        self.is_wide = table.terms > table.rows
        self._keep_apart(self.weights > 0 if self.is_wide else np.zeros(table.rows, bool))

    def _chunks(self) -> Iterator[_PaddedRows]:
        step = max(_CHUNK_VALUES // self.table.columns, 1)
        for start in range(0, self.table.rows, step):
            stop = min(start + step, self.table.rows)
            rows = _padded(self.table.between(start, stop).values(self.scaling).T)
            weights = rows[:, 0].copy()
            rows[:, 0] = 1
            yield _PaddedRows(slice(start, stop), rows, weights)

    def _penalties(self, ridge: float) -> np.ndarray:
        with np.errstate(over="ignore"):
            roots = [penalty_root(ridge, self.scaling, j) for j in range(self.table.terms)]
            penalties = np.square(roots).clip(1e-240, 1e240)
        penalties[0] = 0
        return np.asarray(penalties)

    def _keep_apart(self, apart: np.ndarray) -> None:
        """Keep the flagged rows apart, and build the parts of the system that no ridge changes."""
        terms = self.table.terms
        columns = self.table.columns
        gram = _zeros(0 if self.is_wide else terms, columns)
        kept = []
        for places, rows, weights in self._chunks():
            add_gram(gram, rows, weights * ~apart[places])
            kept.append(rows[apart[places], :columns])
        variances = 1 / self.weights[apart]
        if not self.intercept:  # a row of infinite weight at the origin stands in for its absence
            kept.append(np.append(1.0, -self.scaling.shifts[1:columns])[None])
            variances = np.append(variances, 0.0)
        self.apart = apart
        self._assemble(gram, np.concatenate(kept), variances)

    def _large_terms(self, rows: np.ndarray) -> np.ndarray:
        """Flag the intercept, and the features that dwarf the n-th largest, for n rows."""
        features = rows[:, 1 : self.table.terms]
        squares = (features**2).sum(axis=0) / self._penalties(self.least_ridge)[1:]
        typical = np.sort(squares)[-min(len(rows), len(squares))]
        return np.append(True, squares > _LARGE_COLUMN * typical)

    def _assemble(self, gram: Extended, rows: np.ndarray, variances: np.ndarray) -> None:
        terms = self.table.terms
        columns = self.table.columns
        self.is_unknown = self._large_terms(rows) if self.is_wide else np.ones(terms, bool)
        unknowns = int(self.is_unknown.sum())
        size = unknowns + len(rows)
        width = size + columns - terms
        require_memory(12 * size * width, "comparing such small ridges", "Raise the smallest.")
        self.system = _zeros(size, width)
        for whole, part in zip(self.system, gram, strict=True):
            whole[: len(part), :unknowns] = part[:, :unknowns]
            whole[: len(part), size:width] = part[:, terms:columns]
        high = self.system.high
        high[unknowns:, :unknowns] = rows[:, :terms][:, self.is_unknown]
        high[:unknowns, unknowns:size] = high[unknowns:, :unknowns].T
        high[unknowns:, unknowns:size] = np.diag(-variances)
        high[unknowns:, size:width] = rows[:, terms:]
        self.eliminated = self._eliminate_small_terms(rows)

    def _eliminate_small_terms(self, rows: np.ndarray) -> Extended:
        """What the small features A add to the system at the least ridge: `-A A' / penalty`."""
        size, width = self.system.high.shape
        eliminated = _zeros(size, width)
        (small,) = np.nonzero(~self.is_unknown)
        gains = -1 / self._penalties(self.least_ridge)[small]
        step = max(_CHUNK_VALUES // width, 1)
        for start in range(0, len(small), step):
            chunk = slice(start, start + step)
            features = np.zeros((len(small[chunk]), width))
            features[:, size - len(rows) : size] = rows[:, small[chunk]].T
            add_gram(eliminated, features, gains[chunk])
        return eliminated

    def _solve(self, ridge: float) -> _Attempt:
        unknowns = int(self.is_unknown.sum())
        size = len(self.system.high)
        targets = self.table.columns - self.table.terms
        system = _zeros(*self.system.high.shape)
        system.high[range(unknowns), range(unknowns)] = self._penalties(ridge)[self.is_unknown]
        add_extended_multiple(system, 1.0, self.system)
        add_extended_multiple(system, self.least_ridge / ridge, self.eliminated)
        sizes = np.abs(system.high.diagonal())
        solved = _invert(system, unknowns)
        inverse = solved.high[:, :size]
        errors = np.zeros((targets, self.table.rows))
        trust = np.full(self.table.rows, np.inf)
        if not self.is_wide:
            self._apply(solved, errors, trust)
        apart = np.arange(unknowns, unknowns + self.apart.sum())
        errors[:, self.apart] = solved.high[apart, size : size + targets].T / inverse[apart, apart]
        trust[self.apart] = np.inf
        # The entries of M are rounded in proportion to its diagonal.
        inflations = (inverse[apart] ** 2 @ sizes) / np.abs(inverse[apart, apart])
        worst = np.max([*inflations, *(np.abs(inverse.diagonal()) * sizes)])
        return _Attempt(errors, trust, float(_DOUBLE_DOUBLE_ROUNDOFF * worst))

    def _apply(self, solved: Extended, errors: np.ndarray, trust: np.ndarray) -> None:
        """Fill in the errors and trust of the rows that are in the cross-products."""
        terms = self.table.terms
        size = len(solved.high)
        wanted = [*range(terms), *range(size, size + len(errors))]
        of_terms = Extended(*(_padded(part[:terms, wanted]) for part in solved))
        roots = np.sqrt(np.abs(of_terms.high.diagonal()))
        for places, rows, weights in self._chunks():
            residuals = np.empty((len(errors), len(rows)))
            slack = apply_inverse(of_terms, rows, weights, residuals)
            errors[:, places] = residuals / slack
            largest_terms = (
                weights * (np.abs(rows[:, :terms]) @ roots) ** 2
            )  # in the leverage's sum
            trust[places] = slack / (_LEAST_SLACK + 1e12 * _DOUBLE_DOUBLE_ROUNDOFF * largest_terms)

    def _least_trusted(self, trust: np.ndarray) -> np.ndarray:
        """The rows to keep apart next. Leverages add up to at most the number of terms."""
        if np.isnan(trust).any():  # rows so large that they left nothing of the others
            sizes = [chunk.weights * (chunk.rows**2).sum(axis=1) for chunk in self._chunks()]
            trust = -np.concatenate(sizes)
            trust[self.apart] = np.inf
        places = np.argsort(trust)[: 2 * self.table.terms]
        return np.asarray(places[(trust[places] < 1) & (self.weights[places] > 0)])

    def errors(self, ridge: float) -> tuple[np.ndarray, float]:
        """The (targets, rows) errors and their relative rounding. Ask for the least ridge first."""
        with np.errstate(all="ignore"):
            for _ in range(_MOST_ROUNDS):
                solved = self._solve(ridge)
                untrusted = self._least_trusted(solved.trust)
                if not len(untrusted):
                    return solved.errors, np.inf if np.isnan(solved.doubt) else solved.doubt
                self._keep_apart(self.apart | np.isin(np.arange(len(self.apart)), untrusted))
        return solved.errors, np.inf
