"""Intervals for the predictions of new rows, in O(n) memory."""

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.solution import Solution
from fastols._covariance.covariance import UNMOVED, Covariance, Robust
from fastols._covariance.matrix_products import product
from fastols._covariance.sandwich.leverage import squared_norms
from fastols._inference import units


def _blank_inestimable(values: np.ndarray, design: Design, solution: Solution) -> None:
    """Set NaN for rows that break a linear dependence of the fitted rows, so are not estimable."""
    null = solution.null
    if not len(null):
        return
    if solution.constant_term:
        null = null[null[:, solution.constant_term] != -1]
    moments = solution.moments
    variances = moments.squares[1 : moments.terms] / moments.weight
    spreads = np.sqrt((null[:, 1:] ** 2 * variances).sum(axis=1))
    is_constant = spreads == 0
    sizes = np.abs(null[is_constant] * solution.scaling.shifts[: moments.terms]).sum(axis=1)
    spreads[is_constant] = 1e-9 * sizes + 1e-60
    values[..., squared_norms(design, solution.scaling, null / spreads[:, None]) > 1e-6] = np.nan


def _signed_forms(
    design: Design, scaling: Scaling, matrix: np.ndarray, transform: np.ndarray
) -> np.ndarray:
    """`v' matrix v` for `v = transform @ terms`. Two-way clusters can make it negative."""
    values, vectors = np.linalg.eigh(matrix)
    roots = product((vectors * np.sqrt(np.abs(values))).T, transform)
    positive = squared_norms(design, scaling, roots[values > 0])
    return positive - squared_norms(design, scaling, roots[values < 0])


def _all_cancelled(robust: Robust, t: int) -> bool:
    """Whether real residuals cancel within the clusters for every estimate of target t."""
    if robust.variances is None:
        return False
    return bool(np.isnan(robust.variances[t]).any() and not (robust.variances[t] > 0).any())


def _robust_variances(design: Design, covariance: Covariance, t: int) -> np.ndarray:
    """The robust variance of each row's prediction of target t.

    With very unequal noise, the meat's rounding hides a low-noise row's variance. The estimates'
    covariance keeps it, but loses digits to offsets. Each row uses the one that can cancel less.
    """
    scaling = covariance.regression.solution.scaling
    meat = covariance.meat[t]
    robust = covariance.robust
    assert robust is not None
    whitening = covariance.bread.whitening_of_new_rows
    variances = _signed_forms(design, scaling, meat, whitening)
    if robust.covariance is None:
        return variances * np.nan if _all_cancelled(robust, t) else variances
    unshifted = scaling.copy()
    unshifted.shifts[:] = 0
    matrix = np.nan_to_num(robust.covariance[t])
    errors = np.sqrt(np.abs(matrix.diagonal()))
    divisors = np.where(errors > 0, errors, 1.0)
    by_errors = np.diag(errors)
    others = _signed_forms(design, unshifted, matrix / divisors / divisors[:, None], by_errors)
    in_meat = np.abs(meat).max() * squared_norms(design, scaling, whitening)
    variances = np.where(squared_norms(design, unshifted, by_errors) < in_meat, others, variances)
    if np.isnan(robust.covariance[t]).any():  # real residuals cancel within the clusters
        variances[variances == 0] = np.nan
    return variances


def half_widths(
    design: Design, covariance: Covariance, level: float, weights: np.ndarray | float | None
) -> np.ndarray:
    """(targets, rows): half the width of each interval.

    They are prediction intervals for new rows of these `weights`, or with None, for the means.
    """
    regression = covariance.regression
    solution = regression.solution
    critical = covariance.critical_value(level)
    variance = regression.residual_variance[:, None]
    if regression.bread is None or not regression.df_resid:
        return np.full((len(variance), design.table.rows), np.nan)
    if covariance.robust is None:
        whitening = regression.bread.whitening_of_new_rows
        spread = variance * squared_norms(design, solution.scaling, whitening)
    else:
        spread = np.array([_robust_variances(design, covariance, t) for t in range(len(variance))])
    if weights is not None:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            spread += variance / np.abs(units.scale_weights(solution, weights))  # abs for -0.0
    _blank_inestimable(spread, design, solution)
    if covariance.lost is not None:
        whitening = regression.bread.whitening_of_new_rows
        moved = squared_norms(design, solution.scaling, product(covariance.lost, whitening))
        spread[:, moved > UNMOVED**2 * squared_norms(design, solution.scaling, whitening)] = np.nan
    with np.errstate(invalid="ignore"):
        np.sqrt(spread, out=spread)
    spread *= critical
    units.unscale_rows(solution, spread)
    return np.asarray(spread)
