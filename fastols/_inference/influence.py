"""Inference about single rows: intervals and influence, in O(n) memory."""

from typing import NamedTuple

import numpy as np

from fastols._inference.coordinates import product, whitener
from fastols._inference.covariance import Covariance, residual_variance
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE
from fastols._kernels.scores import quadratic_forms
from fastols._kernels.summaries import CENTRED, add_up
from fastols._solvers.solution import Solution


class Influence(NamedTuple):
    """Each row's pull on a fit. With k targets, all but `leverage` are (n, k)."""

    leverage: np.ndarray
    studentized: np.ndarray  # the residual over its own standard deviation
    cooks_distance: np.ndarray
    studentized_external: np.ndarray  # the same, with sigma estimated without the row


def _forms(table: Table, solution: Solution, transform: np.ndarray) -> np.ndarray:
    out = np.zeros(table.rows)
    if table.rows and len(transform):
        rows = Table(table.X, None) if table.X else table
        rows.read_eagerly(128)
        rows.run(
            quadratic_forms, solution.units, (1, 1), add_up, np.ascontiguousarray(transform), out
        )
    return out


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
    values[..., _forms(table, solution, null / spreads[:, None]) > 1e-6] = np.nan


def half_widths(table: Table, covariance: Covariance, level: float, prediction: bool) -> np.ndarray:
    """(targets, rows): half the width of each interval; a new observation has weight 1."""
    s, whitening = covariance.solution, whitener(covariance.solution)
    critical, variance = covariance.critical_value(level), residual_variance(s)[:, None]
    if covariance.robust is None or s.nobs <= s.rank:
        spread = variance * _forms(table, s, whitening)
    else:
        spread = np.empty((len(variance), table.rows))
        for t, meat in enumerate(covariance.robust.meat):
            values, vectors = np.linalg.eigh(meat)
            roots = product((vectors * np.sqrt(np.abs(values))).T, whitening)
            spread[t] = _forms(table, s, roots[values > 0]) - _forms(table, s, roots[values < 0])
    if prediction:
        spread += variance / s.units[SCALE, 0]
    _blank_inestimable(spread, table, s)
    with np.errstate(invalid="ignore"):
        np.sqrt(spread, out=spread)
    spread *= critical / s.target_scales[:, None]
    return np.asarray(spread)


def influence(table: Table, solution: Solution, residuals: np.ndarray) -> Influence:
    """From (targets, rows) residuals, which are overwritten."""
    s, df = solution, solution.nobs - solution.rank
    leverage = _forms(table, s, whitener(s))
    residuals *= s.target_scales[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        if table.weights:
            weights = Table(None, table.weights).copy()[1] * s.units[SCALE, 0]
            leverage *= weights
            residuals *= np.sqrt(weights)
        if table.drops:
            leverage[np.isnan(residuals).any(axis=0)] = np.nan
        left = np.where(leverage < 1 - 1e-12, 1 - leverage, np.nan)
        residuals /= np.sqrt(residual_variance(s)[:, None] * left)
        squares = residuals**2
        external = residuals * np.sqrt((df - 1) / (df - squares))
        return Influence(leverage, residuals, squares * (leverage / left / s.rank), external)
