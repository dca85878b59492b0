"""The penalised sum of squares as an iterative solver sees it: through passes over the rows.

The intercept is eliminated by centring, so vectors here have one entry for each feature, and one
row for each target. They are in the problem's scaling.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.checks import measure_columns
from fastols._core.design import Design
from fastols._core.solving.problem import Model, apply_model
from fastols._core.summaries.column_sums import ColumnSums
from fastols._iterative.curvature import curvature_pass, zero_directions
from fastols._iterative.descent_steps import centred_downhill, zero_candidate


def dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row-by-row dot products. Not through BLAS, whose bits change with its thread count."""
    return np.asarray(np.einsum("...j,...j->...", a, b))


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """`above / below`, or 0 where `below` is not positive."""
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))


def add_exactly(high: np.ndarray, low: np.ndarray, move: np.ndarray) -> tuple[np.ndarray, ...]:
    """`high + low + move`, again as a high and a low part."""
    low = low + move
    total = high + low
    return total, low - (total - high)


class Point(NamedTuple):
    """The gradient, intercepts and rss at some slopes, from a pass in double-double."""

    downhill: np.ndarray  # (targets, features): minus the gradient
    height: np.ndarray  # (targets,): the best intercept for those slopes
    rss: np.ndarray  # (targets,)


def _variation(sums: ColumnSums, model: Model) -> np.ndarray:
    """The share of each feature's norm about 0 that varies; 1 for a constant."""
    centred = apply_model(sums.scaling, sums.moments, model._replace(intercept=True, ridge=0.0))
    moments = sums.moments
    features = slice(1, moments.terms)
    spreads = np.sqrt(moments.squares[features])
    means = sums.scaling.shifts[features] + moments.offsets[features]
    norms = np.hypot(spreads, np.sqrt(moments.weight) * means)
    varies = np.isfinite(centred.noise[features])
    return np.asarray(np.divide(spreads, norms, out=np.ones_like(norms), where=varies))


class Objective:
    """Half of `(y - A b)'W(y - A b) + b' diag(penalties) b`, with A centred for an intercept."""

    def __init__(self, design: Design, model: Model) -> None:
        sums = measure_columns(design)
        self.design = design
        self.problem = problem = apply_model(sums.scaling, sums.moments, model)
        self.moments = moments = problem.moments
        self.ridge = model.ridge
        self.terms = terms = moments.terms
        self.scales = problem.scaling.scales[1:terms]
        self.target_scales = problem.scaling.scales[terms : design.table.columns]
        self.offsets = moments.offsets * problem.has_intercept  # what centring takes away
        uncentred = moments.offsets - self.offsets
        norms = np.sqrt(moments.squares + moments.weight * uncentred**2)
        self.norms = norms[1:terms]
        self.target_norms = norms[terms:]
        self.free = np.isfinite(problem.noise[1:terms])  # the other slopes stay at 0
        self.penalties = problem.roots[1:terms] ** 2
        self.diagonal = np.where(self.free, self.norms**2 + self.penalties, np.inf)
        # Each feature's centred norm over its norm as fitted: small if a large offset stays in.
        self.variation = np.ones(terms - 1) if problem.has_intercept else _variation(sums, model)
        self._candidate = zero_candidate(problem)
        self._multiply = curvature_pass(design, problem.scaling)

    @property
    def is_wide(self) -> bool:
        unknowns = np.count_nonzero(self.norms * self.free) + self.problem.has_intercept
        return bool(unknowns > self.moments.nobs)

    def zeros(self) -> np.ndarray:
        return np.zeros((len(self.target_norms), len(self.norms)))

    def _heights(self, slopes: np.ndarray) -> np.ndarray:
        return -dots(slopes, self.offsets[1 : self.terms])

    def curvature(self, directions: np.ndarray) -> np.ndarray:
        """The Hessian times each direction, in one pass."""
        features = slice(1, self.terms)
        padded = zero_directions(len(directions), self.terms)
        padded[:, 0] = self._heights(directions)
        padded[:, features] = directions
        sums = self._multiply(padded).values
        product = sums[:, features] - sums[:, :1] * self.offsets[features]
        if self.ridge:
            product += self.penalties * directions
        return np.asarray(product)

    def examine(self, high: np.ndarray, low: np.ndarray) -> Point:
        """Evaluate the slopes `high + low` in double-double, so that rounding sets no floor."""
        heights = self.offsets[self.terms :] + self._heights(high)
        candidate = self._candidate
        candidate.high[:, 0] = heights
        candidate.high[:, 1:] = high
        candidate.low[:, 1:] = low
        gradient = self.design.gradient(candidate)
        excess = (gradient.high[:, 0] + gradient.low[:, 0]) * self.problem.has_intercept
        return Point(
            downhill=centred_downhill(self.problem, candidate, gradient),
            height=heights + excess / self.moments.weight,
            rss=(gradient.rss - excess**2 / self.moments.weight).clip(0),
        )
