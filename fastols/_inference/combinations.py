"""Combinations of a table's columns, refined until they are right to about 28 digits.

Residuals, each row's share in an estimate, and a column of the hat matrix are all `C z`, where C is
the terms and targets side by side and z solves `A'W C z = wanted`. So one refinement serves them
all. A value within its rounding error of 0 is taken to be exactly 0.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastols._inference.bread import Bread, row_norms
from fastols._inference.compressed_rows import Rows, chunks, for_kernels
from fastols._inference.coordinates import product
from fastols._inputs.keys import Keys
from fastols._inputs.table import Table
from fastols._kernels.blocks import SHIFT
from fastols._kernels.combinations import add_normal_products, combine_exactly
from fastols._kernels.jit import LANES
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._kernels.triangles import UNIT_ROUNDOFF

# A pass over the fitted rows: it measures each batch with its keys, and merges the results.
Read = Callable[[Callable[[Table, list[Keys]], Any], Callable[[Any, Any], Any]], Any]

_ROUNDOFF = 2.0**-94  # double-double's 2⁻¹⁰⁶, and room for long sums
_MOST_PASSES = 16  # well-conditioned data take one or two, κ = 1e6 three


def read_table(table: Table, keys: list[Keys]) -> Read:
    return lambda measure, merge: measure(table, keys)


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

    units: np.ndarray  # in which to read the rows
    high: np.ndarray
    low: np.ndarray
    floors: np.ndarray  # for each vector, the rounding error in a value of weight 1

    def of_rows(self, rows: Rows) -> np.ndarray:
        """(rows, vectors): `C z`."""
        out = np.empty((len(rows.weights), self.high.shape[1]))
        combine_exactly(for_kernels(rows.matrix), self.high, self.low, out)
        values = out[:, : len(self.floors)]
        return np.where(np.abs(values) * np.sqrt(rows.weights)[:, None] > self.floors, values, 0.0)

    def of_table(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """`of_rows` for a whole table, and its weights."""
        values = np.empty((table.rows, len(self.floors)))
        weights = np.empty(table.rows)
        for place, rows in chunks(table, self.units, len(self.floors)):
            values[place] = self.of_rows(rows)
            weights[place] = rows.weights
        return values, weights

    def normal_products(self, table: Table, keys: list[Keys]) -> np.ndarray:
        """`C'W C z`, as high and low parts."""
        sums = np.zeros((2 * len(self.high), self.high.shape[1]))
        for _, rows in chunks(table, self.units, len(self.floors)):
            add_normal_products(for_kernels(rows.matrix), rows.weights, self.high, self.low, sums)
        return sums.reshape(2, *self.high.shape)


def _add_exactly(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    high, lost = _two_sum(first[0], second[0])
    return np.array([high, lost + first[1] + second[1]])


class Refiner:
    """Finds combinations by passes over the fitted rows, with a solution's R⁻¹ to guide each step.

    Subtracting a shift rounds, so a column keeps its shift only where that dwarfs its spread:
    a difference within a factor of 2 is exact. Dummies then keep their zeros, too.
    """

    def __init__(self, bread: Bread, read: Read) -> None:
        s = bread.solution
        self.bread = bread
        self.read = read
        shifts = s.units[SHIFT, : len(bread.sizes)]
        exact = np.abs(shifts) * (bread.sizes[0] / np.sqrt(s.nobs)) > 2 * bread.sizes
        self.undone = np.where(exact, 0.0, shifts)
        self.units = s.units.copy()
        self.units[SHIFT, : len(shifts)] -= self.undone
        means = s.moments[OFFSET] + self.undone
        self.sizes = np.sqrt(s.moments[CENTRED] + s.moments[CENTRED, 0] * means**2)

    @cached_property
    def _whitening(self) -> np.ndarray:
        """(effects, terms), for rows that are read in these units."""
        out = self.bread.whitening.copy()
        out[:, 0] -= np.einsum("ej,j->e", out, self.undone[: self.bread.terms])
        return out

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self._whitening.T.copy()

    @cached_property
    def _condition(self) -> float:
        return float(np.hypot.reduce(row_norms(self._inverse) * self.sizes[: self.bread.terms]))

    def residuals(self) -> Combinations:
        """A vector for each target, which gives its residuals."""
        s, terms = self.bread.solution, self.bread.terms
        start = np.vstack([-s.slopes.T, np.eye(len(s.slopes))])
        start[0] -= np.einsum("j,jt->t", self.undone, start)
        return self._refined(start, np.zeros((terms, len(s.slopes))), np.sqrt(s.rss))

    def shares(self, estimates: np.ndarray) -> Combinations:
        """A vector for each of these terms, which gives what a unit of `w y` adds to its estimate.

        An anchor's is that of the intercept, which is its estimate times its value.
        """
        terms = self.bread.terms
        wanted = np.zeros((terms, len(estimates)))
        wanted[estimates, np.arange(len(estimates))] = 1
        intercept = np.append(1.0, -self.units[SHIFT, 1:terms])
        wanted[:, estimates == self.bread.solution.anchor] = intercept[:, None]
        return self.solve(wanted)

    def solve(self, wanted: np.ndarray) -> Combinations:
        """(A'WA)⁻¹ times each column of `wanted`."""
        start = np.zeros((len(self.sizes), wanted.shape[1]))
        start[: self.bread.terms], norms = self._step(wanted)
        return self._refined(start, wanted, norms)

    def _step(self, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change in z that supplies what is `missing` of `wanted`, and its norm in `C z`."""
        effects = product(self._whitening, missing)
        return product(self._inverse, effects), row_norms(effects.T)

    def _refined(self, start: np.ndarray, wanted: np.ndarray, norms: np.ndarray) -> Combinations:
        terms, count = wanted.shape
        floors = _ROUNDOFF * (row_norms(start.T * self.sizes) + self._condition * norms)
        found = Combinations(self.units, _padded(start), _padded(0 * start), floors)
        # A step leaves this share of the error, with a wide margin.
        contraction = min(1.0, 32 * UNIT_ROUNDOFF * (self.bread.condition**2 + self._condition))
        previous = np.full(count, np.inf)
        for _ in range(_MOST_PASSES):
            sums = self.read(partial(Combinations.normal_products, found), _add_exactly)
            step, changes = self._step(wanted - sums[0, :terms, :count] - sums[1, :terms, :count])
            high, lost = _two_sum(found.high[:terms, :count], step)
            high, low = _two_sum(high, lost + found.low[:terms, :count])
            found.high[:terms, :count] = high
            found.low[:terms, :count] = low
            if ((changes * contraction <= floors / 16) | (changes > previous / 2)).all():
                break
            previous = changes
        return found
