"""What `ByColumns` and `ByRows` share: an eigenbasis, in which every ridge penalty is diagonal.

It serves to compare ridges. Unless the path `is_final`, the chosen one is then fitted as usual.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastols._core.checks import require_sound_rows
from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.problem import AUTO, Model, apply_model, penalty_root
from fastols._core.solving.solution import Solution, from_slopes
from fastols._core.summaries.moments import Moments

# Cross-products round each eigenvalue by about 1e-16 of the largest. Past this ratio of that to
# the smallest penalised one, half the digits would be lost, and an SVD takes over.
MOST_SPREAD = 1e8
MARGIN = 10  # for the rounding of long sums, as measured against exact refits
_LEAST_PENALTY = 1e-200


class LeftOut(NamedTuple):
    """The leave-one-out errors of some ridges, in scaled values."""

    sums: np.ndarray  # (ridges, targets): their weighted sums of squares
    errors: np.ndarray  # (ridges, targets, rows), where they were asked for
    doubts: np.ndarray  # (ridges,): an estimate of their own rounding, relative to their size


def eigen(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, clipped at 0, and eigenvectors of a matrix given by its lower half."""
    values, vectors = np.linalg.eigh(gram)
    return values.clip(0), vectors


def graded_svd(matrix: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V of a matrix that is not wide, by Jacobi's method if scales are far apart.

    `axis` is that of the features. Other methods lose the small ones' digits beside the large.
    """
    sizes = np.abs(matrix).max(axis=1 - axis)
    if sizes.max() > 1e7 * sizes[sizes > 0].min(initial=np.inf):
        s, U, V, work, _, failed = scipy.linalg.lapack.dgejsv(matrix, joba=2)
        if not failed:
            return U, s * (work[0] / work[1]), V
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    return U, s, Vt.T


class RidgePath(ABC):
    """The fits of many ridges. All features share a `common_scale`, so one penalty serves them."""

    values: np.ndarray  # the eigenvalues
    vectors: np.ndarray
    projections: np.ndarray  # (targets, eigenvalues)
    is_final = False  # whether its solutions are as accurate as a fit promises

    def __init__(self, design: Design, intercept: bool, ridges: np.ndarray) -> None:
        self.design = design
        self.table = design.table
        self.intercept = bool(intercept)
        self.ridges = ridges

    def _adopt_scaling(self, scaling: Scaling, moments: Moments) -> None:
        """Take on a summary's scaling and scale the penalties to it. Raise on unusable rows."""
        require_sound_rows(moments, self.design)
        model = Model(self.intercept, 0.0, AUTO, adopts_constant=False)
        self.problem = apply_model(scaling, moments, model)
        terms = self.table.terms
        scales = scaling.scales[: self.table.columns]
        self.weight_scale = scales[0]
        self.common_scale = scales[1:terms].min()
        self.target_scales = scales[terms:]
        self.ratios = self.common_scale / scales[1:terms]
        offsets = self.problem.moments.offsets * self.intercept  # what centring takes away
        self.offsets = offsets[1:terms]
        self.target_offsets = offsets[terms:]
        common = 1 + int(scales[1:terms].argmin())
        with np.errstate(over="ignore"):
            penalties = self.ridges * np.square(penalty_root(1.0, self.problem.scaling, common))
        self.penalties = penalties.clip(_LEAST_PENALTY, 1e200)

    def _spread(self, largest: float) -> float:
        """The ratio of `largest` to the smallest penalised eigenvalue."""
        return float(largest) / float(self.values.min(initial=np.inf) + self.penalties.min())

    def _rss(self, penalty: float) -> np.ndarray:
        return np.full(len(self.target_scales), np.nan)

    @abstractmethod
    def _slopes(self, penalty: float) -> np.ndarray:
        """The (targets, features) slopes for a penalty, under the common scale."""

    @abstractmethod
    def _left_out(self, penalties: np.ndarray, keep: bool) -> LeftOut: ...

    def left_out(self, which: slice, keep: bool) -> LeftOut:
        """Some ridges' leave-one-out errors in float64: garbage where `doubts` is large."""
        penalties = self.penalties[which]
        with np.errstate(all="ignore"):
            found = self._left_out(penalties, keep)
        found.doubts[np.isnan(found.doubts) | (penalties == _LEAST_PENALTY)] = np.inf
        return found

    def sharpen(self) -> bool:
        """Change to a more accurate basis if one is affordable, and return whether it did."""
        return False

    def solution(self, ridge: float) -> Solution:
        """The fit for one of the ridges. Its rss may be NaN unless the path `is_final`."""
        penalty = self.penalties[self.ridges == ridge][0]
        slopes = self._slopes(penalty) * self.ratios
        heights = self.target_offsets - slopes @ self.offsets
        rank = self.table.terms - (not self.intercept)
        rss = self._rss(penalty)
        return from_slopes("eigen", self.problem, np.column_stack([heights, slopes]), rss, rank)
