"""Standard errors and t tests. Arrays have a first axis over the targets."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastols._covariance.bread import Bread
from fastols._covariance.cov_types import CovType
from fastols._covariance.matrix_products import estimate_factors, product, row_norms
from fastols._covariance.regression import Regression

UNMOVED = 1e-6  # a lost direction moves an estimate that it spares by less, in classical errors


class Robust(NamedTuple):
    """A robust covariance in scaled values. Arrays have a first axis over the targets."""

    cov_type: CovType
    meat: np.ndarray
    cluster_counts: tuple[int, ...] = ()  # the number of clusters under each key
    is_whitened: bool = True  # whether the meat is in Q's coordinates, or in the terms'
    variances: np.ndarray | None = None  # of the estimates; they overrule the meat
    covariance: np.ndarray | None = None  # of the estimates, where the meat has lost it
    is_repaired: tuple[bool, ...] = ()  # which targets had negative eigenvalues; empty if none did
    one_way: tuple["Robust", ...] = ()  # with several cluster keys, the covariance under each
    # (directions, coordinates): what a jackknife could not estimate without some cluster
    lost: np.ndarray | None = None

    def times(self, factor: float) -> "Robust":
        return self._replace(
            meat=self.meat * factor,
            variances=None if self.variances is None else self.variances * factor,
            covariance=None if self.covariance is None else self.covariance * factor,
        )


def t_statistics(estimates: np.ndarray, stderr: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """`estimates / stderr`, and NaN where both are within the estimates' `rounding` error.

    On a perfect fit the ratio for a term that does not matter divides one rounding error by
    another, and could be anything. An estimate of 0 with real residuals keeps its t of 0.
    """
    undecided = (np.abs(estimates) <= rounding) & (stderr <= rounding)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(undecided, np.nan, estimates / stderr)


def checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return level


def critical_value(df: np.ndarray | float, level: float) -> np.ndarray:
    """The quantile of Student's t for a two-sided interval at this confidence level."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(df, (1 - checked_level(level)) / 2))


class Covariance:
    """The classical covariance of the estimates, or a robust one. It is NaN without a bread."""

    def __init__(self, regression: Regression, robust: Robust | None) -> None:
        self.regression = regression
        self.robust = robust

    @cached_property
    def _factors(self) -> np.ndarray:
        factors = estimate_factors(self.regression.solution)
        factors[:, self.lost_terms] = np.nan
        return factors

    @property
    def lost(self) -> np.ndarray | None:
        return self.robust.lost if self.robust else None

    def are_lost(self, combinations: np.ndarray) -> np.ndarray:
        """Which of these combinations of the coordinates have an estimate but no error."""
        if self.lost is None:
            return np.zeros(len(combinations), bool)
        moved = row_norms(product(combinations, self.lost.T))
        return np.asarray(moved > UNMOVED * row_norms(combinations))

    @property
    def lost_terms(self) -> np.ndarray:
        if self.lost is None:
            return np.empty(0, int)
        return np.flatnonzero(self.are_lost(self.bread.from_coordinates))

    @cached_property
    def one_way(self) -> list["Covariance"]:
        """The covariance under each of several keys alone. Files before version 3 lack it."""
        alone = self.robust.one_way if self.robust else ()
        return [Covariance(self.regression, each) for each in alone]

    @property
    def df(self) -> int:
        """The degrees of freedom of t and F."""
        df_resid = self.regression.df_resid
        return (
            self.robust.cov_type.degrees(df_resid, self.robust.cluster_counts)
            if self.robust
            else df_resid
        )

    @property
    def bread(self) -> Bread:
        assert self.regression.bread is not None
        return self.regression.bread

    @cached_property
    def meat(self) -> np.ndarray:
        """The robust covariance of the coordinates."""
        assert self.robust is not None
        if self.robust.is_whitened:
            return self.robust.meat
        return self.bread.whitened(self.robust.meat)

    @property
    def outer(self) -> np.ndarray:
        """The map from the coordinates of `robust.meat` to the estimates."""
        assert self.robust is not None
        return self.bread.from_coordinates if self.robust.is_whitened else self.bread.from_scores

    def _scaled_stderr(self) -> np.ndarray:
        if self.robust is None:
            sigma = np.sqrt(self.regression.residual_variance)
            return np.asarray(sigma[:, None] * self.bread.rounding.unit_errors)
        variances = self.robust.variances
        if variances is None:
            variances = (product(self.outer, self.robust.meat) * self.outer).sum(axis=2)
        # Multiway clusters can give a negative one, in a fit that was saved without the repair.
        return np.asarray(np.sqrt(np.where(variances < 0, np.nan, variances)))

    @cached_property
    def stderr(self) -> np.ndarray:
        if self.regression.bread is None:
            return self._factors * np.nan
        return np.asarray(self._scaled_stderr() * self._factors)

    @cached_property
    def scaled_matrix(self) -> np.ndarray:
        robust = self.robust
        if robust is None:
            rows = self.bread.from_coordinates
            return product(rows, rows.T) * self.regression.residual_variance[:, None, None]
        if robust.covariance is not None:
            return robust.covariance
        matrix = product(product(self.outer, robust.meat), self.outer.T)
        if robust.variances is not None:
            present = np.abs(np.sign(robust.variances))  # 0 and NaN spread to the covariances
            matrix *= present[:, :, None] * present[:, None, :]
            np.einsum("tjj->tj", matrix)[...] = robust.variances
        return matrix

    @cached_property
    def matrix(self) -> np.ndarray:
        factors = self._factors
        if self.regression.bread is None:
            return np.full((*factors.shape, factors.shape[1]), np.nan)
        symmetric = (self.scaled_matrix + self.scaled_matrix.mT) / 2
        with np.errstate(over="ignore"):
            return np.asarray(symmetric * factors[:, :, None] * factors[:, None, :])

    @cached_property
    def tvalues(self) -> np.ndarray:
        if self.regression.bread is None:
            return self.stderr
        rounding = self.bread.rounding
        errors = rounding.of_coordinates[:, None] * rounding.unit_errors * self._factors
        return t_statistics(self.regression.solution.params, self.stderr, errors)

    def critical_value(self, level: float) -> float:
        return float(critical_value(self.df, level))

    def pvalues(self, tvalues: np.ndarray) -> np.ndarray:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df, -np.abs(tvalues)))
