"""Standard errors and tests. Arrays have a first axis over the targets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastols._inference.coordinates import constant_direction, estimate_map, product
from fastols._inference.robust import Robust
from fastols._solvers.solution import Solution


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")


def residual_variance(solution: Solution) -> np.ndarray:
    """σ² in block units; NaN if no degree of freedom is left."""
    df = solution.nobs - solution.rank
    return solution.rss / df if df > 0 else solution.rss * np.nan


@dataclass
class Covariance:
    solution: Solution
    robust: Robust | None

    @property
    def df(self) -> int:
        """The degrees of freedom of t and F."""
        if self.robust and self.robust.groups:
            return min(self.robust.groups) - 1
        return max(self.solution.nobs - self.solution.rank, 0)

    @cached_property
    def _map(self) -> tuple[np.ndarray, np.ndarray]:
        rows, factors = estimate_map(self.solution)
        factors[:, list(self.solution.dependent)] = np.nan  # even when there are no effects
        return rows, factors

    def _times_meat(self, rows: np.ndarray) -> np.ndarray:
        if self.robust:
            return product(rows, self.robust.meat)
        return rows * residual_variance(self.solution)[:, None, None]

    @cached_property
    def stderr(self) -> np.ndarray:
        rows, factors = self._map
        with np.errstate(invalid="ignore"):  # two-way clustering can make a variance negative
            return np.asarray(np.sqrt((self._times_meat(rows) * rows).sum(axis=2)) * factors)

    @cached_property
    def matrix(self) -> np.ndarray:
        rows, factors = self._map
        scaled = product(self._times_meat(rows), rows.T)
        with np.errstate(over="ignore"):
            return np.asarray((scaled + scaled.mT) / 2 * factors[:, :, None] * factors[:, None, :])

    def critical_value(self, level: float) -> float:
        from scipy.special import stdtrit

        check_level(level)
        return float(-stdtrit(self.df, (1 - level) / 2))

    def pvalues(self, tvalues: np.ndarray) -> np.ndarray:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -np.abs(tvalues)))

    @cached_property
    def f_test(self) -> tuple[np.ndarray, np.ndarray]:
        """The Wald statistic of "nothing but a constant matters", as an F, and its p-value."""
        from scipy.special import fdtrc

        s, constant = self.solution, constant_direction(self.solution)
        count = s.rank - (constant is not None)
        if s.effects is None or not count or s.nobs <= s.rank:
            return (s.rss * np.nan,) * 2
        tested = np.eye(s.rank)
        if constant is not None:  # the reflection that takes the constant to the first axis
            normal = constant + np.copysign(tested[0], constant[0])
            tested = (tested - 2 * np.outer(normal, normal) / (normal**2).sum())[1:]
        effects = product(s.effects[:, 1 - s.shifted :], tested.T)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.robust is None:
                wald = (effects**2).sum(axis=1) / residual_variance(s)
            else:
                values, vectors = np.linalg.eigh(product(self._times_meat(tested), tested.T))
                wald = (product(effects[:, None], vectors)[:, 0] ** 2 / values).sum(axis=1)
                wald[values[:, 0] <= 1e-13 * values[:, -1]] = np.nan  # too few clusters to test all
        return wald / count, fdtrc(count, self.df, wald / count)
