"""A summary as a small least-squares problem whose columns are centred, and have a norm of 1.

Its coefficients are called *theta*. Penalties and searches work on it, whatever the data's units.
"""

import numpy as np

from fastols._core.checks import require_weight
from fastols._core.linalg.rows_of_matrices import padded_length
from fastols._core.solving.problem import AUTO, NOISE_MARGIN, Model, Problem, apply_model
from fastols._core.summaries.triangle import Triangle
from fastols._core.wide import Summary
from fastols._jit.structs import Indexes, Matrix, Struct


class UnitColumns(Struct):
    """`values[j]` is feature j, and the targets follow. A constant feature is all zeros."""

    rows: int
    lengths: Indexes  # of each column, past which it is 0
    values: Matrix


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
        matrix = summary.factor.matrix
        rows = summary.factor.terms
        self.columns = UnitColumns(
            rows=rows, lengths=len(places), values=(len(places), padded_length(rows))
        )
        is_triangular = isinstance(summary, Triangle)
        self.columns.lengths[:] = np.minimum(places + 1, rows) if is_triangular else rows
        values = self.columns.values[:, :rows]
        values[:] = matrix[places, :rows]
        uncentred = values[:, 0] + matrix[0, 0] * summary.scaling.shifts[places]
        values[:, 0] = 0.0 if intercept else uncentred
        norms = np.sqrt(np.einsum("ji,ji->j", values, values) + summary.factor.unexplained[places])
        noise = problem.noise[places]
        noise[count:] = 0.0
        varies = norms > NOISE_MARGIN * noise
        norms[~varies] = 1.0
        values *= (varies / norms)[:, None]
        self.noise = np.where(varies, noise / norms, 0.0)[:count]
        self._per_theta = norms[count:, None] / norms[:count]
        # Each column's standard deviation in the data's units; without an intercept, about 0.
        spreads = norms / np.sqrt(problem.moments.weight) / problem.scaling.scales[places]
        self.spreads = spreads[:count]
        self.target_spreads = spreads[count:]

    def slopes(self, theta: np.ndarray) -> np.ndarray:
        """Heights and slopes on all the summary's terms, from (fits, targets, features) theta."""
        moments = self.problem.moments
        slopes = np.zeros((*theta.shape[:2], moments.terms))
        slopes[..., self.features] = theta * self._per_theta
        if self.problem.has_intercept:
            means = np.einsum("ftj,j->ft", slopes[..., 1:], moments.offsets[1 : moments.terms])
            slopes[..., 0] = moments.offsets[moments.terms :] - means
        return slopes
