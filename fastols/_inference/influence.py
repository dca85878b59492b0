"""Each row's influence on a fit, in O(n) memory."""

from typing import NamedTuple

import numpy as np

from fastols import _rows
from fastols._inference.bread import Bread
from fastols._inference.combinations import Refiner, read_table
from fastols._inference.covariance import residual_variance
from fastols._inference.leverage import singleton_terms, unweighted_leverage
from fastols._inference.residuals import ExactResiduals
from fastols._inputs.arrays import from_array
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE
from fastols._kernels.rounding import count_cancelled
from fastols._solvers.auto import solve_table
from fastols._solvers.model import Model
from fastols._solvers.solution import Solution

_CHANCE = 0.01  # the share of residuals that may be too small to have 8 digits, by chance alone
_LEAST_REST = 0.01  # of the rss; what a row leaves of it is not found by subtraction below this
_LEAST_SLACK = 1e-12  # that a subtraction can tell from 0, for rows that cannot be made exact
_SAME_ROWS = 1e-5  # how far, relatively, the fitted rows' sums can be from those of the fit


class Influence(NamedTuple):
    """Each row's pull on a fit. With k targets, all but `leverage` are (n, k)."""

    leverage: np.ndarray
    studentized: np.ndarray  # the residual over its own standard deviation
    cooks_distance: np.ndarray
    studentized_external: np.ndarray  # the same, with sigma estimated without the row


class _Measures(NamedTuple):
    """In block units, and NaN for a dropped row."""

    leverage: np.ndarray
    slack: np.ndarray  # 1 - leverage
    residuals: np.ndarray  # (targets, rows), times the roots of the weights


def _weights(table: Table, s: Solution) -> np.ndarray:
    if not table.weights:
        return np.ones(table.rows)
    return np.asarray(Table(None, table.weights).copy()[1] * s.units[SCALE, 0])


def _are_fitted(bread: Bread, rows: _Measures) -> bool:
    """Whether these are all the fitted rows, by their leverages and their sums of squares."""
    s = bread.solution
    if s.nobs <= s.rank or abs(np.nansum(rows.leverage) - s.rank) > _SAME_ROWS * s.rank:
        return False
    norms = np.sqrt(np.nansum(rows.residuals**2, axis=1))
    margins = _SAME_ROWS * np.sqrt(s.rss) + bread.fit_rounding
    return bool((np.abs(norms - np.sqrt(s.rss)) <= margins).all())


def _have_cancelled(bread: Bread, rows: _Measures) -> bool:
    """Whether more residuals are small beside their rounding errors than chance explains."""
    count = count_cancelled(rows.residuals, rows.leverage, bread.fit_rounding / 4)
    return bool(count > _CHANCE * bread.solution.nobs)


def _rss_without(row: int, table: Table, s: Solution) -> np.ndarray:
    """Each target's rss in the block units of `s`, from a fit of the other rows."""
    weights = _weights(table, s)
    weights[row] = 0
    others = Table(table.X, table.y, from_array(weights, "weights"), table.drops)
    refit = solve_table(others, Model(intercept=s.shifted))
    ratios = s.target_scales / refit.target_scales
    return np.asarray(refit.rss / refit.units[SCALE, 0] * ratios * ratios)


def _refine(table: Table, bread: Bread, rows: _Measures) -> None:
    """Make the slack and the residuals exact, in place."""
    refiner = Refiner(bread, read_table(table, []))
    high_count = int(np.count_nonzero(rows.slack == 0))
    singletons = singleton_terms(refiner) if high_count else np.empty(0, np.int64)
    exact = ExactResiduals.with_slack(refiner, high_count, singletons).of_table(table)
    assert exact.slack is not None
    kept = exact.weights > 0
    np.copyto(rows.residuals, exact.values.T * np.sqrt(exact.weights), where=kept)
    np.copyto(rows.slack, exact.slack, where=kept)
    np.copyto(rows.leverage, 1 - rows.slack, where=rows.slack < 0.5)


def _measure(table: Table, bread: Bread) -> _Measures:
    s = bread.solution
    residuals = _rows.apply(table, s.units, s.slopes)
    residuals *= s.target_scales[:, None]
    leverage = unweighted_leverage(table, bread)
    if table.weights:
        weights = _weights(table, s)
        leverage *= weights
        residuals *= np.sqrt(weights)
    if table.drops:
        leverage[np.isnan(residuals).any(axis=0)] = np.nan
    return _Measures(leverage, 1 - leverage, residuals)


def _studentize(table: Table, bread: Bread, rows: _Measures, variance: np.ndarray) -> Influence:
    """Works in place where it can, since fresh memory costs more than the arithmetic."""
    s = bread.solution
    df = s.nobs - s.rank
    studentized = variance[:, None] * rows.slack
    np.divide(rows.residuals, np.sqrt(studentized, out=studentized), out=studentized)
    squares = studentized**2
    rest = df - squares  # the rss without each row, in units of the variance
    outliers = rest < _LEAST_REST * df
    if df > 1 and outliers.any() and _are_fitted(bread, rows):
        for row in np.flatnonzero(outliers.any(axis=0)).tolist():
            rest[:, row] = _rss_without(row, table, s) / variance
    external = np.sqrt(np.divide(df - 1, rest, out=rest), out=rest)
    external *= studentized
    odds = np.divide(rows.leverage, rows.slack, out=rows.slack)
    squares *= np.divide(odds, s.rank, out=odds)
    return Influence(rows.leverage, studentized, squares, external)


def influence(table: Table, solution: Solution) -> Influence:
    """With (targets, rows) arrays. Only all the fitted rows together can be made exact."""
    s = solution
    if s.inverse is None:
        unknown = _rows.apply(table, s.units, s.slopes) * np.nan
        return Influence(unknown[0].copy(), unknown, unknown.copy(), unknown.copy())
    bread = Bread(s)
    rows = _measure(table, bread)
    variance = residual_variance(s)
    high = rows.slack < bread.least_slack
    doubtful = high.any() or _have_cancelled(bread, rows)
    if doubtful and _are_fitted(bread, rows):
        rows.slack[high] = 0
        _refine(table, bread, rows)
        variance = np.nansum(rows.residuals**2, axis=1) / (s.nobs - s.rank)
        rows.slack[rows.slack == 0] = np.nan
    elif doubtful:
        rows.slack[rows.slack < _LEAST_SLACK] = np.nan
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return _studentize(table, bread, rows, variance)
