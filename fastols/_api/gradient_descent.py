"""Least squares by gradient descent."""

import math
from numbers import Integral, Real
from typing import Any

from fastols._core.checks import checked_model, require_terms
from fastols._core.solving.solution import Solution
from fastols._errors import AccuracyWarning, warn
from fastols._inputs.arguments import table_to_fit
from fastols._inputs.schema import Schema
from fastols._iterative.iterated_fit import DESCENT_METHODS, solve_iteratively
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._solvers.routes import design_of


def gradient_descent(
    X: Any,
    y: Any,
    *,
    method: str = "conjugate",
    tol: float = 1e-10,
    max_iter: int | None = None,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    missing: str = "raise",
) -> Fit:
    """Fit `y ≈ intercept + X @ coef` iteratively, with no p x p matrix and no copy of a large X.

    An iteration is one pass over X, dense or sparse. Columns are standardised internally and
    each step has the best length, so there is no learning rate.

    Parameters
    ----------
    X, y, data, weights, intercept, ridge, missing
        As in `ols`, for rows in memory.
    method : {"conjugate", "steepest"}
        Conjugate gradients need about the square root of steepest descent's iterations.
    tol : float
        Stop when the estimated error of every `coef[j] * sd(X[j])` is this share of the larger
        of `sd(y)` and the largest such product.
    max_iter : int, optional
        20,000 by default. Stopping short of `tol` gives an `AccuracyWarning`.

    Returns
    -------
    Fit
        With `losses`, and without standard errors. Of dependent columns only constant ones are
        reported; the others get the coefficients of least norm in standardised units.

    Examples
    --------
    >>> fit = gradient_descent([1, 2, 3, 4, 5], [1, 3, 2, 3, 5])
    >>> fit.params.round(6), fit.losses.round(6)
    (array([0.4, 0.8]), array([0.48]))
    """
    model = checked_model(intercept, ridge)
    if method not in DESCENT_METHODS:
        raise ValueError(f"method must be one of {', '.join(DESCENT_METHODS)}, not {method!r}")
    if not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    if max_iter is not None and not (isinstance(max_iter, Integral) and max_iter > 0):
        raise ValueError(f"max_iter must be a positive integer or None, not {max_iter!r}")
    table = table_to_fit(X, y, data, weights, missing)
    require_terms(model, table.terms)
    solution = solve_iteratively(design_of(table), model, method, tol, max_iter)
    if not solution.error <= tol:
        _warn_of_no_convergence(solution, method, tol)
    solution.is_inexact = False  # the promise here is `tol`, which has its own warning
    schema = Schema.of(table, intercept, ridge)
    warn_of_solution(solution, schema)
    return Fit(solution, schema)


def _warn_of_no_convergence(solution: Solution, method: str, tol: float) -> None:
    remedy = 'Use method="conjugate"' if method == "steepest" else "Use a larger ridge"
    warn(
        f"gradient descent has not converged after {len(solution.losses):,} iterations: the "
        f"estimated error is {solution.error:.0e}, and tol is {tol:g}. {remedy}, raise "
        "max_iter or tol, or use fastols.ols.",
        AccuracyWarning,
    )
