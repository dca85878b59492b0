"""The fits of many alphas from one summary.

The loss is Σwr² / 2Σw + alpha (l1_ratio ‖b‖₁ + (1 - l1_ratio) ‖b‖² / 2).
"""

from typing import NamedTuple

import numpy as np

from fastols._core.solving.problem import Problem
from fastols._core.solving.solution import Solution, from_slopes
from fastols._core.summaries.held_out import held_out_rss
from fastols._core.wide import Summary
from fastols._errors import AccuracyWarning, warn
from fastols._penalties.eigenbasis import eigen, graded_svd
from fastols._penalties.lasso_path import PathState, follow_path, start_path
from fastols._penalties.support import empty_support
from fastols._penalties.unit_columns import UnitProblem
from fastols._threads import raise_if_cancelled

_HUGE = 1e100  # a penalty or a ratio beyond it acts as this does, and nothing overflows
_MOST_SPREAD = 1e6  # of the penalised eigenvalues; past it cross-products leave under 10 digits
_PROMISED = 1e-9


class Path(NamedTuple):
    slopes: np.ndarray  # (alphas, targets, terms): heights and slopes, in the problem's scaling
    steps: list[int]  # for each target
    gaps: np.ndarray  # (alphas, targets): the duality gaps
    tolerance: float = 0.0  # the most that the optimality conditions may be off by


class Penalised:
    """A problem, and how its coefficients are penalised.

    Those flagged `is_standardised` are penalised as if their columns had a spread of 1.
    """

    def __init__(
        self,
        unit: UnitProblem,
        l1_ratio: float,
        is_standardised: np.ndarray | bool = False,
        is_positive: bool = False,
    ) -> None:
        self.unit = unit
        self._l1_ratio = l1_ratio
        self._is_positive = is_positive
        self._ratios = np.where(is_standardised, 1.0, 1 / unit.spreads)

    def largest_alpha(self) -> float:
        """The least alpha at which the one target's slopes are 0. There must be an `l1_ratio`."""
        values = self.unit.columns.values
        pulls = np.einsum("ji,i->j", values[:-1], values[-1]) / self._ratios
        pull = pulls.max(initial=0) if self._is_positive else np.abs(pulls).max()
        return float(pull * self.unit.target_spreads[0] / self._l1_ratio)

    def _typical_ratio(self, alphas: np.ndarray) -> float:
        """The ratio whose penalty is near 1. Those far from it may be clipped to no effect."""
        alpha = alphas.max(initial=0)
        with np.errstate(over="ignore", divide="ignore"):
            of_l1 = self.unit.target_spreads.max() / (alpha * self._l1_ratio)
            of_l2 = 1 / np.sqrt(alpha * (1 - self._l1_ratio))
        return float(np.clip(min(of_l1, of_l2), self._ratios.min(), self._ratios.max()))

    def path(self, alphas: np.ndarray) -> Path:
        """The fits of these `alphas`, which for a lasso must fall."""
        spreads = self.unit.target_spreads
        typical = self._typical_ratio(alphas)
        with np.errstate(over="ignore"):
            ratios = (self._ratios / typical).clip(1 / _HUGE, _HUGE)
            l1 = (alphas * self._l1_ratio * typical / spreads[:, None]).clip(max=_HUGE)
            l2 = (alphas * (1 - self._l1_ratio) * typical * typical).clip(max=_HUGE)
        if not (self._l1_ratio or self._is_positive) and alphas.all():
            theta = self._ridge_theta(ratios, l2.clip(1 / _HUGE))
            return Path(self.unit.slopes(theta), [1] * len(spreads), np.zeros(theta.shape[:2]))
        ends = [self._follow(t, ratios, np.column_stack([own, l2])) for t, own in enumerate(l1)]
        with np.errstate(over="ignore"):
            gaps = np.array([end.gaps for end in ends]).T * spreads * spreads
        return Path(
            slopes=self.unit.slopes(np.array([end.path for end in ends]).swapaxes(0, 1)),
            steps=[end.steps for end in ends],
            gaps=gaps,
            tolerance=max(end.tolerance for end in ends),
        )

    def _follow(self, target: int, ratios: np.ndarray, penalties: np.ndarray) -> PathState:
        """Follow one target's path to its end."""
        columns = self.unit.columns
        support = empty_support(columns, ratios, penalties[:, 1].min(initial=_HUGE))
        state = start_path(columns, support, target, len(penalties), self._is_positive)
        while state.done < len(penalties):
            raise_if_cancelled()
            follow_path(columns, support, state, penalties)
        return state

    def _ridge_theta(self, ratios: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """From one decomposition of the features A, on their smaller side."""
        values = self.unit.columns.values[:, : self.unit.columns.rows]
        A = values[: len(ratios)].T / ratios
        Y = values[len(ratios) :]
        is_wide = A.shape[0] < A.shape[1]
        penalties = penalties[:, None, None]
        squares, vectors = eigen(A @ A.T if is_wide else A.T @ A)
        if squares.max() <= _MOST_SPREAD * (squares.min() + penalties.min(initial=_HUGE)):
            shrunk = (Y if is_wide else Y @ A) @ vectors / (squares + penalties)
            to_features = vectors.T @ A if is_wide else vectors.T
        else:
            left, singular, right = graded_svd(A.T, axis=0)[::-1] if is_wide else graded_svd(A, 1)
            shrunk = Y @ left * singular / (singular**2 + penalties)
            to_features = right.T
        return np.asarray(np.tensordot(shrunk, to_features, 1) * A.any(axis=0) / ratios)


def warn_if_inexact(tolerance: float) -> None:
    if tolerance > _PROMISED:
        warn(
            f"the columns are so ill-conditioned that the optimality conditions hold only to "
            f"{tolerance:.0e}. Put them on like scales, or use a larger alpha.",
            AccuracyWarning,
        )


def penalised_solution(
    summary: Summary, problem: Problem, slopes: np.ndarray, l1_ratio: float
) -> Solution:
    """The solution with these (targets, terms) slopes. Its rank counts those that are not 0."""
    rss = held_out_rss(summary, problem.scaling, slopes[None])[0]
    rank = int(slopes[:, 1:].any(axis=0).sum()) + problem.has_intercept
    return from_slopes(
        "lasso" if l1_ratio else "eigen", problem, slopes, rss, min(rank, problem.moments.nobs)
    )
