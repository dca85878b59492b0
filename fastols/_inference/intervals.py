"""Intervals for the predictions of new rows, in O(n) memory."""

import numpy as np

from fastols._inference.coordinates import product, whitener
from fastols._inference.covariance import Covariance, residual_variance
from fastols._inference.leverage import forms
from fastols._inference.robust import Robust
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.summaries import CENTRED
from fastols._solvers.solution import Solution


def _blank_inestimable(values: np.ndarray, table: Table, solution: Solution) -> None:
    """A row that breaks a dependence of the fitted rows has no estimable prediction."""
    if (null := solution.null) is None:
        return
    null = null[null[:, solution.anchor] != -1] if solution.anchor else null
    moments = solution.moments[CENTRED, : null.shape[1]]
    spreads = np.sqrt((null[:, 1:] ** 2 * moments[1:] / moments[0]).sum(axis=1))
    constant = spreads == 0
    spreads[constant] = (
        1e-9 * np.abs(null[constant] * solution.units[1, : null.shape[1]]).sum(axis=1) + 1e-60
    )
    values[..., forms(table, solution.units, null / spreads[:, None]) > 1e-6] = np.nan


def _signed_forms(
    table: Table, units: np.ndarray, matrix: np.ndarray, transform: np.ndarray
) -> np.ndarray:
    """`v' matrix v` for `v = transform @ terms`. Two-way clusters can make it negative."""
    values, vectors = np.linalg.eigh(matrix)
    roots = product((vectors * np.sqrt(np.abs(values))).T, transform)
    return forms(table, units, roots[values > 0]) - forms(table, units, roots[values < 0])


def _all_cancelled(robust: Robust, t: int) -> bool:
    """Whether real residuals cancel within the clusters for every estimate of target t."""
    if robust.variances is None:
        return False
    return bool(np.isnan(robust.variances[t]).any() and not (robust.variances[t] > 0).any())


def _robust_variances(table: Table, covariance: Covariance, t: int) -> np.ndarray:
    """Of target t's predictions.

    Very unequal noise drowns a quiet row's variance in the meat. The covariance of the estimates
    keeps it, but suffers from offsets. So each row uses the one in which less can cancel.
    """
    s, robust, meat = covariance.solution, covariance.robust, covariance.meat[t]
    assert robust is not None
    whitening = whitener(s)
    variances = _signed_forms(table, s.units, meat, whitening)
    if robust.covariance is None:
        return variances * np.nan if _all_cancelled(robust, t) else variances
    unshifted = s.units.copy()
    unshifted[SHIFT] = 0
    matrix = np.nan_to_num(robust.covariance[t])
    errors = np.sqrt(np.abs(matrix.diagonal()))
    divisors = np.where(errors > 0, errors, 1.0)
    scaling = np.diag(errors)
    others = _signed_forms(table, unshifted, matrix / divisors / divisors[:, None], scaling)
    in_meat = np.abs(meat).max() * forms(table, s.units, whitening)
    variances = np.where(forms(table, unshifted, scaling) < in_meat, others, variances)
    if np.isnan(robust.covariance[t]).any():  # real residuals cancel within the clusters
        variances[variances == 0] = np.nan
    return variances


def half_widths(table: Table, covariance: Covariance, level: float, prediction: bool) -> np.ndarray:
    """(targets, rows): half the width of each interval; a new observation has weight 1."""
    s = covariance.solution
    critical = covariance.critical_value(level)
    variance = residual_variance(s)[:, None]
    if covariance.robust is None or s.nobs <= s.rank:
        spread = variance * forms(table, s.units, whitener(s))
    else:
        spread = np.array([_robust_variances(table, covariance, t) for t in range(len(variance))])
    if prediction:
        spread += variance / s.units[SCALE, 0]
    _blank_inestimable(spread, table, s)
    with np.errstate(invalid="ignore"):
        np.sqrt(spread, out=spread)
    spread *= critical / s.target_scales[:, None]
    return np.asarray(spread)
