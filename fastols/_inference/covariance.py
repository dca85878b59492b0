"""Standard errors and tests. Arrays have a first axis over the targets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastols._inference.bread import Bread, row_norms
from fastols._inference.coordinates import (
    constant_direction,
    estimate_map,
    product,
    unscaling,
    whitener,
)
from fastols._inference.robust import Robust
from fastols._inference.significance import t_statistics
from fastols._solvers.solution import Solution

# Ratios of a matrix's extreme eigenvalues: one that may be rounding, and one that leaves 8 digits.
_SINGULAR = 1e-13
_REGULAR = 1e-5


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")


def residual_variance(solution: Solution) -> np.ndarray:
    """σ² in block units; NaN if no degree of freedom is left."""
    df = solution.nobs - solution.rank
    return solution.rss / df if df > 0 else solution.rss * np.nan


def _wald(values: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`values' matrix⁻¹ values` for each target, and the ratio of its extreme eigenvalues."""
    eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(matrix, posinf=0, neginf=0))
    wald = (product(values[:, None], vectors)[:, 0] ** 2 / eigenvalues).sum(axis=1)
    return wald, np.nan_to_num(eigenvalues[:, 0] / np.abs(eigenvalues[:, -1]))


def _across(constant: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """The part of `values`, whose last axis is the effects, that is orthogonal to the constant."""
    if constant is None:
        return values
    if not constant[1:].any():
        return values[..., 1:]
    axes = np.eye(len(constant))
    normal = constant + np.copysign(axes[0], constant[0])  # reflects the constant to the first axis
    return product(values, (axes - 2 * np.outer(normal, normal) / (normal**2).sum())[1:].T)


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
    def _factors(self) -> np.ndarray:
        return unscaling(self.solution)

    @cached_property
    def _bread(self) -> Bread:
        return Bread(self.solution)

    @cached_property
    def meat(self) -> np.ndarray:
        """The robust covariance of the effects."""
        assert self.robust is not None
        if self.robust.whitened:
            return self.robust.meat
        whitening = whitener(self.solution)
        return product(product(whitening, self.robust.meat), whitening.T)

    def _times_meat(self, rows: np.ndarray) -> np.ndarray:
        if self.robust:
            return product(rows, self.meat)
        return rows * residual_variance(self.solution)[:, None, None]

    @cached_property
    def stderr(self) -> np.ndarray:
        variances = self.robust.variances if self.robust else None
        if variances is None:
            rows = estimate_map(self.solution)
            variances = (self._times_meat(rows) * rows).sum(axis=2)
        with np.errstate(invalid="ignore"):  # two-way clustering can make a variance negative
            return np.asarray(np.sqrt(variances) * self._factors)

    def _outer(self, robust: Robust) -> np.ndarray:
        """The map from the meat's coordinates to the estimates."""
        return self._bread.from_effects if robust.whitened else self._bread.from_scores

    @cached_property
    def _unscaled(self) -> np.ndarray:
        """`matrix` in block units."""
        robust = self.robust
        if robust is None or robust.variances is None:
            rows = estimate_map(self.solution)
            return product(self._times_meat(rows), rows.T)
        if robust.covariance is not None:
            return robust.covariance
        outer = self._outer(robust)
        present = np.abs(np.sign(robust.variances))  # 0 and NaN spread to the covariances
        matrix = product(product(outer, robust.meat), outer.T)
        matrix *= present[:, :, None] * present[:, None, :]
        np.einsum("tjj->tj", matrix)[...] = robust.variances
        return matrix

    @cached_property
    def matrix(self) -> np.ndarray:
        symmetric = (self._unscaled + self._unscaled.mT) / 2
        with np.errstate(over="ignore"):
            return np.asarray(symmetric * self._factors[:, :, None] * self._factors[:, None, :])

    @cached_property
    def tvalues(self) -> np.ndarray:
        s = self.solution
        if s.inverse is None:
            return s.params * np.nan
        rounding = self._bread.fit_rounding[:, None] * self._bread.unit_errors * self._factors
        return t_statistics(s.params, self.stderr, rounding)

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
        effects = _across(constant, s.effects[:, 1 - s.shifted :])
        variance = residual_variance(s)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.robust is None:
                wald = (effects**2).sum(axis=1) / variance
            else:
                wald = self._robust_wald(self.robust, effects, constant)
        overall = t_statistics(row_norms(effects), np.sqrt(variance), self._bread.fit_rounding)
        wald[np.isnan(overall)] = np.nan
        return wald / count, fdtrc(count, self.df, wald / count)

    def _robust_wald(
        self, robust: Robust, effects: np.ndarray, constant: np.ndarray | None
    ) -> np.ndarray:
        """NaN where the covariance of the tested `effects` is singular."""
        s = self.solution
        if len(robust.groups) == 1 and effects.shape[1] > self.df:  # too few clusters to test all
            return s.rss * np.nan
        wald, ratios = _wald(effects, _across(constant, _across(constant, self.meat.mT).mT))
        if robust.variances is not None:
            # A meat of nothing but rounding can look regular.
            ratios[~(robust.variances[:, self._bread.slope_terms] > 0).any(axis=1)] = 0
            if (s.shifted or constant is None) and (ratios < _REGULAR).any():
                others, other_ratios = self._wald_of_slopes(robust)
                wald = np.where(other_ratios > ratios, others, wald)
                ratios = np.fmax(ratios, other_ratios)
        return np.where(ratios > _SINGULAR, wald, np.nan)

    def _wald_of_slopes(self, robust: Robust) -> tuple[np.ndarray, np.ndarray]:
        """`_wald` from the slopes' correlations, which outliers and unequal noise often spare."""
        s, terms = self.solution, self._bread.slope_terms
        assert s.effects is not None
        slopes = s.slopes[:, terms]
        if s.dependent:  # those of minimum norm are shared with terms outside the basis
            slopes = product(s.effects[:, 1 - s.shifted :], self._bread.from_effects[terms].T)
        covariance = self._unscaled[:, terms[:, None], terms]
        variances = covariance.diagonal(axis1=1, axis2=2)
        errors = np.sqrt(variances)
        wald, ratios = _wald(slopes / errors, covariance / errors[:, :, None] / errors[:, None, :])
        if robust.covariance is None:  # what cancelled on the way from the meat is lost
            magnitudes = np.einsum("tee,je->tj", np.abs(robust.meat), self._outer(robust) ** 2)
            ratios *= (variances / magnitudes[:, terms]).min(axis=1).clip(0, 1)
        return wald, ratios
