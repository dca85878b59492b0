"""The Wald test of linear restrictions. Arrays have a first axis over the targets.

The restrictions are restated as orthonormal directions in Q's coordinates. There the classical
covariance is σ² I, so no ill-conditioned matrix is ever formed.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._covariance.conditioning import REGULAR, SINGULAR
from fastols._covariance.covariance import Covariance, Robust, t_statistics
from fastols._covariance.matrix_products import diagonals, product, row_norms
from fastols._inference.restrictions import (
    Restrictions,
    are_estimable,
    centred,
    estimate_scales,
    independent,
    scaled,
)
from fastols._inference.wald import (
    FTest,
    has_too_few_clusters,
    smallest_statistic,
    wald_form,
)


def among_coordinates(
    covariance: Covariance, restrictions: Restrictions
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal tested directions, (restrictions, coordinates), and R b - q along each."""
    from scipy.linalg import solve_triangular

    matrix, misses = centred(restrictions, covariance.regression.solution)
    directions, triangle = np.linalg.qr(product(covariance.bread.whitening, matrix.T))
    return directions.T, solve_triangular(triangle, misses.T, "T", check_finite=False).T


class RobustSpread(NamedTuple):
    """The robust covariance of some combinations."""

    matrix: np.ndarray
    magnitudes: np.ndarray  # of the numbers that each variance was added up from

    @property
    def variances(self) -> np.ndarray:
        return diagonals(self.matrix)

    @property
    def ratios(self) -> np.ndarray:
        """The part of each variance that did not cancel."""
        return np.nan_to_num(self.variances / np.maximum(self.magnitudes, self.variances))


def from_meat(covariance: Covariance, robust: Robust, directions: np.ndarray) -> RobustSpread:
    """The covariance along unit directions among the coordinates."""
    outer = directions if robust.is_whitened else product(directions, covariance.bread.whitening)
    magnitudes = product(np.abs(diagonals(robust.meat)), outer.T**2)
    # A meat of nothing but rounding can look regular, though not beside the classical variance.
    magnitudes = np.maximum(magnitudes, covariance.regression.residual_variance[:, None])
    return RobustSpread(product(product(outer, robust.meat), outer.T), magnitudes)


def from_estimates(covariance: Covariance, robust: Robust, rows: np.ndarray) -> RobustSpread:
    """From the estimates' covariance, often sound where uneven noise or outliers spoil the meat."""
    (used,) = np.nonzero(rows.any(axis=0))
    rows = rows[:, used]
    matrix = covariance.scaled_matrix[:, used[:, None], used]
    magnitudes = np.abs(diagonals(matrix))
    if robust.covariance is None and len(used) > 1:  # allow for cancellation from the meat
        of_meat = product(np.abs(diagonals(robust.meat)), covariance.outer[used].T ** 2)
        magnitudes = np.maximum(magnitudes, of_meat)
    return RobustSpread(product(product(rows, matrix), rows.T), product(magnitudes, rows.T**2))


def _wald_of_estimates(
    covariance: Covariance, robust: Robust, restrictions: Restrictions
) -> tuple[np.ndarray, np.ndarray]:
    solution = covariance.regression.solution
    estimates = solution.params / estimate_scales(solution) * solution.target_scales[:, None]
    misses = product(estimates, restrictions.matrix.T) - restrictions.values.T
    matrix, magnitudes = from_estimates(covariance, robust, restrictions.matrix)
    sizes = np.sqrt(magnitudes)
    return wald_form(misses / sizes, matrix / sizes[:, :, None] / sizes[:, None, :], 1.0)


def _wald(covariance: Covariance, restrictions: Restrictions) -> np.ndarray:
    robust = covariance.robust
    variance = covariance.regression.residual_variance
    if has_too_few_clusters(covariance, len(restrictions.matrix)):
        return variance * np.nan
    directions, misses = among_coordinates(covariance, restrictions)
    if covariance.are_lost(directions).any():
        return variance * np.nan
    if robust is None:
        wald = (misses**2).sum(axis=1) / variance
    else:
        matrix, magnitudes = from_meat(covariance, robust, directions)
        wald, ratios = wald_form(misses, matrix, magnitudes.max(axis=1))
        is_doubtful = robust.covariance is not None or (ratios < REGULAR).any()
        if is_doubtful and robust.variances is not None:
            others, other_ratios = _wald_of_estimates(covariance, robust, restrictions)
            wald = np.where(other_ratios > ratios, others, wald)
            ratios = np.fmax(ratios, other_ratios)
        wald[~(ratios > SINGULAR)] = np.nan
    rounding = covariance.bread.rounding.of_coordinates
    wald[np.isnan(t_statistics(row_norms(misses), np.sqrt(variance), rounding))] = np.nan
    return np.asarray(wald)


def linear_test(covariance: Covariance, given: Restrictions) -> FTest:
    """The F test of R b = q; NaN if R b is not estimable, or its covariance is singular."""
    regression = covariance.regression
    solution = regression.solution
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        given = scaled(given, solution)
        restrictions = independent(given, solution)
        count = len(restrictions.matrix)
        is_testable = (
            regression.bread is not None
            and regression.df_resid > 0
            and count <= regression.bread.size
            and are_estimable(given, solution).all()
        )
        if not is_testable:
            wald = solution.rss * np.nan
        elif count == 1:  # F must equal t², so no minimum over cluster keys
            wald = _wald(covariance, restrictions)
        else:
            wald = smallest_statistic(partial(_wald, restrictions=restrictions), covariance)
    return FTest.of(wald, count, covariance)
