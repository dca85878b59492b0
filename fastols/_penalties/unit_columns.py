"""A summary as a small least-squares problem whose columns are centred, and have a norm of 1.

Its coefficients are called *theta*. Penalties and searches work on it, whatever the data's units.
"""

import math

import numpy as np

from fastols._core.checks import require_weight
from fastols._core.linalg.factor import RFactor
from fastols._core.linalg.rows_of_matrices import add_scaled, dot
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import AUTO, NOISE_MARGIN, Model, Problem, apply_model
from fastols._core.summaries.triangle import Triangle
from fastols._core.wide import Summary
from fastols._jit.decorators import LANES, kernel
from fastols._jit.simd import load, round_up, smaller, splat, store
from fastols._jit.structs import Indexes, Matrix, Struct, Vector


class UnitColumns(Struct):
    """`values[j]` is feature j, and the targets follow. A constant feature is all zeros."""

    rows: int
    lengths: Indexes  # of each column, past which it is 0
    norms: Vector  # that each was divided by
    noise: Vector  # the part of each that may be rounding
    spreads: Vector  # its standard deviation in the data's units; without an intercept, about 0
    values: Matrix


@kernel
def _unit_columns(
    problem: Problem, scaling: Scaling, factor: RFactor, is_triangular: bool, places: np.ndarray
) -> UnitColumns:
    """The summary's columns at `places`. Its first row holds their means."""
    count = len(places)
    shape = count, round_up(factor.terms, 8)
    columns = UnitColumns(lengths=count, norms=count, noise=count, spreads=count, values=shape)
    columns.rows = factor.terms
    values = columns.values
    matrix = factor.matrix
    for j in range(count):
        place = places[j]
        length = columns.lengths[j] = (
            smaller(place + 1, factor.terms) if is_triangular else factor.terms
        )
        add_scaled(values, j, 1.0, matrix, place, length)
        uncentred = matrix[place, 0] + matrix[0, 0] * scaling.shifts[place]
        values[j, 0] = 0.0 if problem.has_intercept else uncentred
        norm = math.sqrt(dot(values, j, values, j, length) + factor.unexplained[place])
        noise = problem.noise[place] if place < problem.moments.terms else 0.0
        varies = norm > NOISE_MARGIN * noise
        norm = columns.norms[j] = norm if varies else 1.0
        for i in range(0, length, LANES):
            store(values, j, i, load(values, j, i) * splat(varies / norm))
        columns.noise[j] = noise / norm if varies else 0.0
        columns.spreads[j] = norm / math.sqrt(problem.moments.weight) / scaling.scales[place]
    return columns


def problem_of(summary: Summary, intercept: bool) -> Problem:
    """The summary's columns as a fit sees them. Slopes are given in its scaling."""
    require_weight(summary.moments)
    model = Model(bool(intercept), 0.0, AUTO, adopts_constant=False)
    return apply_model(summary.scaling, summary.moments, model)


class UnitProblem:
    """Some of a summary's `features`, by their numbers in the table, and all its targets."""

    def __init__(self, summary: Summary, intercept: bool, features: np.ndarray) -> None:
        self.problem = problem = problem_of(summary, intercept)
        self.summary = summary
        self.features = features
        count = len(features)
        places = np.append(features, np.arange(problem.moments.terms, len(problem.sizes)))
        is_triangular = isinstance(summary, Triangle)
        self.columns = _unit_columns(
            problem, summary.scaling, summary.factor, is_triangular, places
        )
        self.noise = self.columns.noise[:count]
        self.spreads = self.columns.spreads[:count]
        self.target_spreads = self.columns.spreads[count:]
        self._per_theta = self.columns.norms[count:, None] / self.columns.norms[:count]

    def slopes(self, theta: np.ndarray) -> np.ndarray:
        """Heights and slopes on all the summary's terms, from (fits, targets, features) theta."""
        moments = self.problem.moments
        slopes = np.zeros((*theta.shape[:2], moments.terms))
        slopes[..., self.features] = theta * self._per_theta
        if self.problem.has_intercept:
            means = np.einsum("ftj,j->ft", slopes[..., 1:], moments.offsets[1 : moments.terms])
            slopes[..., 0] = moments.offsets[moments.terms :] - means
        return slopes
