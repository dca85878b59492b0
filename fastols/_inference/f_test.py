"""The overall F test: that only a constant matters. Arrays have a first axis over targets."""

from functools import partial

import numpy as np

from fastols._covariance.conditioning import REGULAR, SINGULAR
from fastols._covariance.covariance import Covariance, Robust, t_statistics
from fastols._covariance.matrix_products import diagonals, product, row_norms
from fastols._inference.wald import (
    FTest,
    has_too_few_clusters,
    smallest_statistic,
    wald_form,
)


def _across(constant: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """The part of `values`, (..., coordinates), that is orthogonal to the constant."""
    if constant is None:
        return values
    if not constant[1:].any():
        return values[..., 1:]
    axes = np.eye(len(constant))
    normal = constant + np.copysign(axes[0], constant[0])  # reflects the constant to the first axis
    return product(values, (axes - 2 * np.outer(normal, normal) / (normal**2).sum())[1:].T)


def _wald_of_slopes(covariance: Covariance, robust: Robust) -> tuple[np.ndarray, np.ndarray]:
    """`wald_form` on the slopes' correlations, often sound where unequal noise or outliers spoil
    the meat.
    """
    solution = covariance.regression.solution
    bread = covariance.bread
    terms = bread.slope_terms
    slopes = solution.slopes[:, terms]
    if solution.is_dependent:  # minimum-norm slopes are shared with terms outside the basis
        slopes = product(bread.coordinates, bread.from_coordinates[terms].T)
    matrix = covariance.scaled_matrix[:, terms[:, None], terms]
    variances = diagonals(matrix)
    errors = np.sqrt(variances)
    wald, ratios = wald_form(slopes / errors, matrix / errors[:, :, None] / errors[:, None, :])
    if robust.covariance is None:  # digits that cancelled in going from the meat are lost
        magnitudes = np.einsum("tee,je->tj", np.abs(robust.meat), covariance.outer**2)
        ratios *= (variances / magnitudes[:, terms]).min(axis=1).clip(0, 1)
    return wald, ratios


def _robust_wald(covariance: Covariance, coordinates: np.ndarray) -> np.ndarray:
    """The robust Wald statistic of `coordinates` = 0; NaN where their covariance is singular."""
    robust = covariance.robust
    assert robust is not None
    if has_too_few_clusters(covariance, coordinates.shape[1]):
        return np.full(len(coordinates), np.nan)
    constant = covariance.bread.constant_direction
    wald, ratios = wald_form(
        coordinates, _across(constant, _across(constant, covariance.meat.mT).mT)
    )
    if robust.variances is not None:
        # A meat of nothing but rounding can look regular.
        ratios[~(robust.variances[:, covariance.bread.slope_terms] > 0).any(axis=1)] = 0
        tests_slopes = covariance.regression.solution.has_intercept or constant is None
        if tests_slopes and (ratios < REGULAR).any():
            others, other_ratios = _wald_of_slopes(covariance, robust)
            wald = np.where(other_ratios > ratios, others, wald)
            ratios = np.fmax(ratios, other_ratios)
    return np.where(ratios > SINGULAR, wald, np.nan)


def overall_f_test(covariance: Covariance) -> FTest:
    regression = covariance.regression
    bread = regression.bread
    variance = regression.residual_variance
    count = bread.size - regression.solution.is_centred if bread else 0
    if bread is None or not count or not regression.df_resid or covariance.lost is not None:
        return FTest.of(variance * np.nan, count, covariance)
    coordinates = _across(bread.constant_direction, bread.coordinates)
    with np.errstate(divide="ignore", invalid="ignore"):
        if covariance.robust is None:
            wald = (coordinates**2).sum(axis=1) / variance
        elif count == 1:  # F must equal t², so no minimum over cluster keys
            wald = _robust_wald(covariance, coordinates)
        else:
            wald = smallest_statistic(partial(_robust_wald, coordinates=coordinates), covariance)
    overall = t_statistics(row_norms(coordinates), np.sqrt(variance), bread.rounding.of_coordinates)
    wald[np.isnan(overall)] = np.nan
    return FTest.of(wald, count, covariance)
