"""Each row's influence on a fit, in O(n) memory."""

from typing import NamedTuple

import numpy as np

from fastols._core.checks import checked_model
from fastols._core.design import Design
from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table
from fastols._covariance.bread import Bread
from fastols._covariance.exact.combinations import Refiner
from fastols._covariance.exact.high_leverage import singleton_terms
from fastols._covariance.exact.residuals import ExactResiduals
from fastols._covariance.regression import Regression
from fastols._covariance.rounding import count_cancelled
from fastols._covariance.sandwich.leverage import room_of, unweighted_leverage
from fastols._covariance.sandwich.plan import slack_of_one
from fastols._effects.absorbing import absorb_table
from fastols._effects.within import WithinDesign
from fastols._inference import units
from fastols._solvers.fitted_rows import RowsInMemory
from fastols._solvers.routes import solve_table

_CHANCE = 0.01  # the share of residuals that may be too small to have 8 digits, by chance alone
_LEAST_REST = 0.01  # refit without a row if leaving it out keeps less than this share of the rss
_LEAST_SLACK = 1e-12  # a smaller 1 - leverage becomes NaN, for rows that cannot be made exact
_SAME_ROWS = 1e-5  # how far, relatively, the fitted rows' sums can be from those of the fit


class Influence(NamedTuple):
    """Each row's influence on a fit. With k targets, all but `leverage` are (n, k)."""

    leverage: np.ndarray
    studentized: np.ndarray  # the residual over its own standard deviation
    cooks_distance: np.ndarray
    studentized_external: np.ndarray  # the same, with sigma estimated without the row


class _Measures(NamedTuple):
    """Each row's leverage and residuals, in scaled values; NaN for a dropped row."""

    leverage: np.ndarray
    slack: np.ndarray  # 1 - leverage
    residuals: np.ndarray  # (targets, rows), times the roots of the weights


def _weights(table: Table, solution: Solution) -> np.ndarray:
    if not table.weights:
        return np.ones(table.rows)
    return units.scale_weights(solution, Table(None, table.weights).values()[1])


def _are_fitted(regression: Regression, rows: _Measures) -> bool:
    """Whether these are all the fitted rows, by their leverages and their sums of squares."""
    bread = regression.bread
    assert bread is not None
    trace = np.nansum(rows.leverage) - regression.absorbed
    if not regression.df_resid or abs(trace - bread.size) > _SAME_ROWS * max(bread.size, 1):
        return False
    norms = np.sqrt(np.nansum(rows.residuals**2, axis=1))
    fitted_norms = np.sqrt(regression.solution.rss)
    margins = _SAME_ROWS * fitted_norms + bread.rounding.of_coordinates
    return bool((np.abs(norms - fitted_norms) <= margins).all())


def _have_cancelled(bread: Bread, rows: _Measures, nobs: int) -> bool:
    """Whether more residuals are small beside their rounding errors than chance explains."""
    count = count_cancelled(rows.residuals, rows.leverage, bread.rounding.of_coordinates / 4)
    return bool(count > _CHANCE * nobs)


def _rss_without(row: int, table: Table, solution: Solution) -> np.ndarray:
    """Each target's rss from a refit without this row."""
    weights = _weights(table, solution)
    weights[row] *= 0 if table.counts is None else 1 - 1 / table.counts[row]
    source = from_array(weights, "weights")
    if table.counts is not None:
        source.counts = table.counts - (np.arange(table.rows) == row)
    others = Table(table.X, table.y, source, table.drops, factors=table.factors)
    if table.factors:
        return units.rss_of_refit(solution, absorb_table(others).solution)
    return units.rss_of_refit(solution, solve_table(others, checked_model(solution.has_intercept)))


def _refine(design: Design, regression: Regression, rows: _Measures) -> None:
    """Make the slack and the residuals exact, in place."""
    if isinstance(design, WithinDesign):
        exact_rows = absorb_table(design.raw).exactly()
        assert isinstance(exact_rows, RowsInMemory)
        design = exact_rows.design
    refiner = Refiner(regression, RowsInMemory(design, []))
    high_count = int(np.count_nonzero(rows.slack == 0))
    singletons = singleton_terms(refiner, high_count)
    exact = ExactResiduals.with_slack(refiner, high_count, singletons).of_batch(design)
    assert exact.slack is not None
    kept = exact.weights > 0
    np.copyto(rows.residuals, exact.values.T * np.sqrt(exact.weights), where=kept)
    np.copyto(rows.slack, exact.slack, where=kept)
    np.copyto(rows.leverage, 1 - rows.slack, where=rows.slack < 0.5)


def _measure(design: Design, regression: Regression, bread: Bread) -> _Measures:
    residuals = design.apply(regression.scaling, regression.slopes)
    units.scale_rows(regression.solution, residuals)
    leverage = unweighted_leverage(design, regression.scaling, bread)
    if design.table.weights:
        weights = _weights(design.table, regression.solution)
        leverage *= weights
        residuals *= np.sqrt(weights)
    if design.table.drops:
        leverage[np.isnan(residuals).any(axis=0)] = np.nan
    slack = room_of(design) - leverage
    if design.level_leverage:
        leverage += design.level_leverage.shares
    return _Measures(leverage, slack, residuals)


def _of_one_each(rows: _Measures, counts: np.ndarray) -> _Measures:
    """The measures of one of the equal rows that each row stands for."""
    counts = np.maximum(counts, 1)
    slack = np.where(counts > 1, slack_of_one(1 - rows.leverage, counts), rows.slack)
    return _Measures(rows.leverage / counts, slack, rows.residuals / np.sqrt(counts))


def _studentize(
    table: Table, regression: Regression, whole: _Measures, variance: np.ndarray
) -> Influence:
    """The rows' `Influence`. Reuses `rows.slack`, as fresh memory costs more than arithmetic."""
    rows = whole if table.counts is None else _of_one_each(whole, table.counts)
    df = regression.df_resid
    studentized = variance[:, None] * rows.slack
    np.divide(rows.residuals, np.sqrt(studentized, out=studentized), out=studentized)
    squares = studentized**2
    rest = df - squares  # the rss without each row, in units of the variance
    outliers = rest < _LEAST_REST * df
    if df > 1 and outliers.any() and _are_fitted(regression, whole):
        for row in np.flatnonzero(outliers.any(axis=0)).tolist():
            rest[:, row] = _rss_without(row, table, regression.solution) / variance
    external = np.sqrt(np.divide(df - 1, rest, out=rest), out=rest)
    external *= studentized
    odds = np.divide(rows.leverage, rows.slack, out=rows.slack)
    squares *= np.divide(odds, regression.solution.rank + regression.absorbed, out=odds)
    return Influence(rows.leverage, studentized, squares, external)


def influence(design: Design, regression: Regression) -> Influence:
    """Each row's influence, as (targets, rows). It is refined only if given all the fitted rows."""
    bread = regression.bread
    if bread is None:
        unknown = design.apply(regression.scaling, regression.slopes) * np.nan
        return Influence(unknown[0].copy(), unknown, unknown.copy(), unknown.copy())
    rows = _measure(design, regression, bread)
    variance = regression.residual_variance
    is_high = rows.slack < bread.least_slack * room_of(design)
    is_doubtful = is_high.any() or _have_cancelled(bread, rows, regression.nobs)
    if is_doubtful and _are_fitted(regression, rows):
        rows.slack[is_high] = 0
        _refine(design, regression, rows)
        variance = np.nansum(rows.residuals**2, axis=1) / regression.df_resid
        rows.slack[rows.slack == 0] = np.nan
    elif is_doubtful:
        rows.slack[rows.slack < _LEAST_SLACK] = np.nan
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        table = design.raw if isinstance(design, WithinDesign) else design.table
        return _studentize(table, regression, rows, variance)
