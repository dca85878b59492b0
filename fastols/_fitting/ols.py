"""Ordinary, weighted and ridge least squares."""

from typing import Any

from fastols._fitting.report import report
from fastols._inputs.table import read_table
from fastols._results.fit import Fit, setting_of
from fastols._solvers.auto import Model, solve_table


def ols(
    X: Any,
    y: Any,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    solver: str = "auto",
    missing: str = "raise",
) -> Fit:
    """Fit `y ≈ intercept + X @ coef` by least squares."""
    model = Model(intercept, ridge, solver)
    table = read_table(X, y, data, weights, missing)
    return report(solve_table(table, model), setting_of(table, intercept, ridge))
