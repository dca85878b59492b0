"""The Wald test of "nothing but a constant matters". Arrays have a first axis over the targets."""

from typing import NamedTuple

import numpy as np

from fastols._designs.inference.products import diagonals, product, row_norms
from fastols._inference.covariance import Covariance
from fastols._inference.robust.result import Robust
from fastols._inference.significance import t_statistics

# Ratios of a matrix's extreme eigenvalues: one that may be rounding, and one that leaves 8 digits.
_SINGULAR = 1e-13
_REGULAR = 1e-5


class FTest(NamedTuple):
    statistic: np.ndarray
    pvalue: np.ndarray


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


def _wald_of_slopes(covariance: Covariance, robust: Robust) -> tuple[np.ndarray, np.ndarray]:
    """`_wald` from the slopes' correlations, which outliers and unequal noise often spare."""
    solution = covariance.regression.solution
    bread = covariance.bread
    terms = bread.slope_terms
    slopes = solution.slopes[:, terms]
    if solution.is_dependent:  # those of minimum norm are shared with terms outside the basis
        slopes = product(bread.effects, bread.from_effects[terms].T)
    matrix = covariance.scaled_matrix[:, terms[:, None], terms]
    variances = diagonals(matrix)
    errors = np.sqrt(variances)
    wald, ratios = _wald(slopes / errors, matrix / errors[:, :, None] / errors[:, None, :])
    if robust.covariance is None:  # what cancelled on the way from the meat is lost
        magnitudes = np.einsum("tee,je->tj", np.abs(robust.meat), covariance.outer**2)
        ratios *= (variances / magnitudes[:, terms]).min(axis=1).clip(0, 1)
    return wald, ratios


def _robust_wald(covariance: Covariance, robust: Robust, effects: np.ndarray) -> np.ndarray:
    """NaN where the covariance of the tested `effects` is singular."""
    if len(robust.groups) == 1 and effects.shape[1] > covariance.df:  # too few clusters
        return np.full(len(effects), np.nan)
    constant = covariance.bread.constant_direction
    wald, ratios = _wald(effects, _across(constant, _across(constant, covariance.meat.mT).mT))
    if robust.variances is not None:
        # A meat of nothing but rounding can look regular.
        ratios[~(robust.variances[:, covariance.bread.slope_terms] > 0).any(axis=1)] = 0
        tests_slopes = covariance.regression.solution.has_intercept or constant is None
        if tests_slopes and (ratios < _REGULAR).any():
            others, other_ratios = _wald_of_slopes(covariance, robust)
            wald = np.where(other_ratios > ratios, others, wald)
            ratios = np.fmax(ratios, other_ratios)
    return np.where(ratios > _SINGULAR, wald, np.nan)


def overall_f_test(covariance: Covariance) -> FTest:
    from scipy.special import fdtrc

    regression = covariance.regression
    bread = regression.bread
    variance = regression.residual_variance
    count = bread.size - regression.solution.is_centred if bread else 0
    if bread is None or not count or not regression.df_resid:
        return FTest(variance * np.nan, variance * np.nan)
    effects = _across(bread.constant_direction, bread.effects)
    with np.errstate(divide="ignore", invalid="ignore"):
        if covariance.robust is None:
            wald = (effects**2).sum(axis=1) / variance
        else:
            wald = _robust_wald(covariance, covariance.robust, effects)
    overall = t_statistics(row_norms(effects), np.sqrt(variance), bread.rounding.of_effects)
    wald[np.isnan(overall)] = np.nan
    return FTest(wald / count, fdtrc(count, covariance.df, wald / count))
