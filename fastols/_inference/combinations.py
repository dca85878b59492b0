"""Estimates of linear combinations of the coefficients. Arrays are (targets, combinations)."""

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._covariance.conditioning import REGULAR, SINGULAR
from fastols._covariance.covariance import Covariance, t_statistics
from fastols._covariance.matrix_products import product, row_norms
from fastols._inference.hypotheses import from_estimates, from_meat
from fastols._inference.restrictions import (
    Restrictions,
    are_estimable,
    centred,
    row_exponents,
    scaled,
)

_AT_A_TIME = 256  # combinations, whose whole covariance is formed


def _robust_variances(
    covariance: Covariance, matrix: np.ndarray, whitened: np.ndarray
) -> np.ndarray:
    """From the meat, or from the estimates' covariance where that cancels less, as in a test."""
    robust = covariance.robust
    assert robust is not None
    lengths = row_norms(whitened)
    first = from_meat(covariance, robust, whitened / lengths[:, None])
    variances = first.variances * lengths**2
    ratios = first.ratios
    if robust.variances is not None:
        second = from_estimates(covariance, robust, matrix)
        is_doubtful = (robust.covariance is not None) | (ratios < REGULAR)
        variances = np.where(is_doubtful & (second.ratios >= ratios), second.variances, variances)
        ratios = np.maximum(ratios, second.ratios)
    is_zero = (lengths == 0) | (covariance.regression.residual_variance[:, None] == 0)
    return np.where(is_zero, 0.0, np.where(ratios > SINGULAR, variances, np.nan))


def _estimated(
    solution: Solution, covariance: Covariance | None, given: Restrictions
) -> np.ndarray:
    """The estimates, their standard errors and their t statistics, along a first axis."""
    restrictions = scaled(given, solution)
    matrix, estimates = centred(restrictions, solution)
    errors = tvalues = estimates * np.nan
    if covariance and covariance.regression.bread and covariance.regression.df_resid:
        whitened = product(matrix, covariance.bread.whitening.T)
        lengths = row_norms(whitened)
        if covariance.robust is None:
            errors = np.sqrt(covariance.regression.residual_variance)[:, None] * lengths
        else:
            errors = np.sqrt(_robust_variances(covariance, restrictions.matrix, whitened))
            errors[:, covariance.are_lost(whitened)] = np.nan
        rounding = covariance.bread.rounding.of_coordinates[:, None] * lengths
        tvalues = t_statistics(estimates, errors, rounding)
    both = np.ldexp([estimates, errors], row_exponents(given.matrix, solution))
    found = np.array([*both / solution.target_scales[:, None], tvalues])
    return np.where(are_estimable(restrictions, solution), found, np.nan)


def combination_table(
    solution: Solution, covariance: Covariance | None, given: Restrictions
) -> dict[str, np.ndarray]:
    """The columns of a regression table for each row of R b - q; NaN if it is not estimable.

    Without a `covariance`, there are only the estimates.
    """
    starts = range(0, len(given.matrix), _AT_A_TIME)
    pieces = (Restrictions(*(part[at : at + _AT_A_TIME] for part in given)) for at in starts)
    with np.errstate(all="ignore"):
        found = [_estimated(solution, covariance, piece) for piece in pieces]
    estimates, errors, tvalues = np.concatenate([np.empty((3, len(solution.rss), 0)), *found], 2)
    if covariance is None:
        return {"estimate": estimates}
    half = covariance.critical_value(0.95) * errors
    return {
        "estimate": estimates,
        "stderr": errors,
        "t": tvalues,
        "p": covariance.pvalues(tvalues),
        "lower": estimates - half,
        "upper": estimates + half,
    }
