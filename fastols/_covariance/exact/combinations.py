"""Combinations of a table's columns, refined until they are right to about 28 digits.

Residuals, each row's weight in an estimate and a column of the hat matrix are all `C z`, where C is
the terms and targets side by side and z solves `A'W C z = wanted`. A is the terms alone, and one
refinement serves all three. A value within its rounding error of 0 is taken to be exactly 0.
"""

from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._core.solving.refinement import inexact_shifts
from fastols._covariance.matrix_products import product, row_norms
from fastols._covariance.regression import Regression
from fastols._covariance.sandwich.compressed_rows import Chunks, CompressedRows, over_chunks
from fastols._covariance.sandwich.entry_products import add_normal_products, combine_exactly
from fastols._inputs.keys.keys import Keys
from fastols._jit.decorators import LANES
from fastols._solvers.fitted_rows import FittedRows

_SUM_ROUNDOFF = 2.0**-94  # double-double's 2⁻¹⁰⁶, and room for long sums
_MOST_PASSES = 16  # well-conditioned data take one or two, κ = 1e6 three


def _padded(matrix: np.ndarray) -> np.ndarray:
    out = np.zeros((len(matrix), -(-matrix.shape[1] // LANES) * LANES))
    out[:, : matrix.shape[1]] = matrix
    return out


def _two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`a + b` rounded, and exactly what the rounding lost."""
    rounded = a + b
    from_b = rounded - a
    return rounded, (a - (rounded - from_b)) + (b - from_b)


class Combinations(NamedTuple):
    """Vectors z in double-double, as the columns of `high + low`, padded with columns of zeros."""

    scaling: Scaling  # in which to read the rows
    high: np.ndarray
    low: np.ndarray
    floors: np.ndarray  # for each vector, the rounding error in a value of weight 1

    @classmethod
    def of(cls, scaling: Scaling, vectors: np.ndarray, floors: np.ndarray) -> "Combinations":
        return cls(scaling, _padded(vectors), _padded(0 * vectors), floors)

    def of_rows(self, rows: CompressedRows) -> np.ndarray:
        """(rows, vectors): `C z`, with values below their rounding error set to 0."""
        out = np.empty((len(rows.weights), len(self.floors)))
        combine_exactly(rows.csr, rows.weights, self.high, self.low, self.floors, out)
        return out

    def of_batch(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """`of_rows` for a whole batch, and its weights."""
        values = np.empty((design.table.rows, len(self.floors)))
        weights = np.empty(design.table.rows)

        def fill(chunks: Chunks) -> None:
            for place, rows in chunks:
                values[place] = self.of_rows(rows)
                weights[place] = rows.weights

        over_chunks(fill, design, self.scaling, len(self.floors))
        return values, weights

    def _normal_products_of(self, chunks: Chunks) -> np.ndarray:
        sums = np.zeros((2 * len(self.high), self.high.shape[1]))
        for _, rows in chunks:
            add_normal_products(rows.csr, rows.weights, self.high, self.low, sums)
        return sums.reshape(2, *self.high.shape)

    def normal_products(self, design: Design, keys: list[Keys]) -> np.ndarray:
        """`C'W C z`, as high and low parts."""
        parts = over_chunks(self._normal_products_of, design, self.scaling, len(self.floors))
        return reduce(_add_exactly, parts)


def _add_exactly(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    high, lost = _two_sum(first[0], second[0])
    return np.array([high, lost + first[1] + second[1]])


class Refiner:
    """Solves for `Combinations` by iterative refinement over the fitted rows, using the fit's R⁻¹.

    Subtracting a shift rounds, so a column keeps its shift only where that dwarfs its spread.
    Dummies then keep their zeros, too.
    """

    def __init__(self, regression: Regression, rows: FittedRows) -> None:
        assert regression.bread is not None
        self.regression = regression
        self.bread = regression.bread
        self._given = rows

    @cached_property
    def rows(self) -> FittedRows:
        return self._given.exactly() if self._given.exactly else self._given

    @cached_property
    def undone(self) -> np.ndarray:
        """The shift that each column loses."""
        return inexact_shifts(self.regression.solution.moments, self.regression.scaling)

    @cached_property
    def scaling(self) -> Scaling:
        scaling = self.regression.scaling.copy()
        scaling.shifts[: len(self.undone)] -= self.undone
        return scaling

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each column's weighted norm, in `self.scaling`."""
        moments = self.regression.solution.moments
        sizes = np.sqrt(moments.squares + moments.weight * (moments.offsets + self.undone) ** 2)
        sizes[0] = self.bread.rounding.sizes[0]
        return np.asarray(sizes)

    @property
    def intercept_shares(self) -> np.ndarray:
        """The multiples of the terms' coefficients that add up to the intercept."""
        terms = slice(1, self.bread.terms)
        return np.append(1.0, self.undone[terms] - self.regression.solution.scaling.shifts[terms])

    @cached_property
    def whitening(self) -> np.ndarray:
        """(coordinates, terms): the bread's whitening, for rows read in `self.scaling`."""
        out = self.bread.whitening.copy()
        out[:, 0] -= np.einsum("ej,j->e", out, self.undone[: self.bread.terms])
        return out

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self.whitening.T.copy()

    @cached_property
    def _condition(self) -> float:
        return float(np.hypot.reduce(row_norms(self._inverse) * self.sizes[: self.bread.terms]))

    def rough_residuals(self) -> np.ndarray:
        """(columns, targets): the z whose `C z` is the residuals of the float64 slopes."""
        slopes = self.regression.slopes
        start = np.vstack([-slopes.T, np.eye(len(slopes))])
        start[0] -= np.einsum("j,jt->t", self.undone, start)
        return start

    def residuals(self) -> Combinations:
        """For each target, the z for which `C z` is its residuals."""
        nothing = np.zeros(self.regression.slopes.T.shape)
        return self._refined(self.rough_residuals(), nothing, np.sqrt(self.regression.solution.rss))

    def shares(self, estimates: np.ndarray) -> Combinations:
        """For each of these terms, the z for which `C z` is each row's d(estimate) / d(w y).

        A constant column gets the intercept's z; the intercept is its estimate times its value.
        """
        terms = self.bread.terms
        wanted = np.zeros((terms, len(estimates)))
        wanted[estimates, np.arange(len(estimates))] = 1
        is_intercept = estimates == self.regression.solution.constant_term
        wanted[:, is_intercept] = self.intercept_shares[:, None]
        return self.solve(wanted)

    def solve(self, wanted: np.ndarray) -> Combinations:
        """(A'WA)⁻¹ times each column of `wanted`."""
        start = np.zeros((len(self.sizes), wanted.shape[1]))
        start[: self.bread.terms], norms = self._step(wanted)
        return self._refined(start, wanted, norms)

    def _step(self, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The correction `(A'WA)⁻¹ missing` to z, and the weighted norm of its change to `C z`."""
        coordinates = product(self.whitening, missing)
        return product(self._inverse, coordinates), row_norms(coordinates.T)

    def _refined(self, start: np.ndarray, wanted: np.ndarray, norms: np.ndarray) -> Combinations:
        terms, count = wanted.shape
        floors = _SUM_ROUNDOFF * (row_norms(start.T * self.sizes) + self._condition * norms)
        found = Combinations.of(self.scaling, start, floors)
        # A step leaves this share of the error, with a wide margin.
        loss = self.bread.rounding.condition**2 + self._condition
        contraction = min(1.0, 32 * UNIT_ROUNDOFF * loss)
        previous = np.full(count, np.inf)
        for _ in range(_MOST_PASSES):
            sums = self.rows.read(partial(Combinations.normal_products, found), _add_exactly)
            step, changes = self._step(wanted - sums[0, :terms, :count] - sums[1, :terms, :count])
            high, lost = _two_sum(found.high[:terms, :count], step)
            high, low = _two_sum(high, lost + found.low[:terms, :count])
            found.high[:terms, :count] = high
            found.low[:terms, :count] = low
            if ((changes * contraction <= floors / 16) | (changes > previous / 2)).all():
                break
            previous = changes
        return found
