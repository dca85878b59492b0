"""Ordinary, weighted and ridge least squares."""

from functools import partial
from typing import Any

from fastols._api.sampling import fit_sample, schema_of
from fastols._core.checks import checked_model
from fastols._core.solving.problem import Model
from fastols._covariance.cov_types import CovType, checked_cov_type
from fastols._effects.estimation import estimate, without_intercept
from fastols._formula.formulas import coding_under
from fastols._inputs.request import Request
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._solvers.samples import Sample


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    counts: Any = None,
    absorb: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    solver: str = "auto",
    missing: str = "raise",
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    on: Any = None,
    unit: Any = None,
    progress: bool | None = None,
) -> Fit:
    """Fit `y ≈ intercept + X @ coef` by least squares.

    Parameters
    ----------
    X, y : arrays, lists, frames, series, sparse matrices or Dask collections
        `X` is (n,), (n, p), or None for an intercept alone; `y` is (n,) or (n, k). Its text and
        categorical columns become dummies. With no `y`, `X` is a formula such as "y ~ x + z".
    data : frame or stream, optional
        With it, `X`, `y` and the other arguments with a value for each row are column names.
    weights : (n,), optional
        Precision weights. A row of weight 0 is absent.
    counts : (n,), optional
        Each row stands for this many equal rows, and every result is that of the repeated rows.
    absorb : keys, optional
        One or more columns of any type, each of whose levels gets a fixed effect. A tuple in
        the list is one combined key. In a formula they follow a bar: "y ~ x | firm + year".
    intercept : bool
        Whether to add one. Absorbed effects take its place.
    ridge : float
        Adds `ridge * sum(coef ** 2)` to the loss.
    solver : {"auto", "cholesky", "qr", "svd"}
        The factorisation. Each is refined where it needs to be.
    missing : {"raise", "drop"}
        What to do with a row that is null or NaN in any argument.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "jackknife", "HAC"}
        The standard errors. "cluster" and "jackknife" need `clusters`, and "HAC" needs `lags`.
    clusters : keys, optional
        One or more columns of any type; for "jackknife", one.
    lags : int, optional
        How far apart errors may be correlated: in rows, or with `on` in distinct times.
    on : column, optional
        Each row's date, time or number, for "HAC". The rows of one time are added up, which gives
        Driscoll and Kraay's errors.
    unit : keys, optional
        With `on`, only a unit's own rows are paired, which gives Newey and West's for a panel.
    progress : bool, optional
        By default a bar appears in a terminal or notebook once a fit has run for 2 seconds.

    Examples
    --------
    >>> fit = ols([1, 2, 3, 4, 5], [1, 3, 2, 3, 5])
    >>> fit.intercept, fit.coef
    (0.4, array([0.8]))
    """
    model = checked_model(intercept, ridge, solver)
    robust_type = checked_cov_type(cov_type, lags, ridge, clusters=clusters, on=on, unit=unit)
    request = Request(X, y, data, weights, None, missing, model.intercept, absorb=absorb)
    request.set_error_keys(clusters, on, unit)
    request.counts = counts
    request.coding = coding_under(model.ridge)
    if (formula := request.formula) is not None:
        if formula.endogenous:
            raise ValueError("the formula has instruments in [ ]. Fit it with fastols.iv")
        model = model._replace(intercept=request.has_intercept)
    if request.absorbs:
        model = without_intercept(model)
    fit = partial(_fit, request, model, robust_type)
    return fit_sample(request, model, robust_type, progress, fit)


def _fit(request: Request, model: Model, cov_type: CovType | None, sample: Sample) -> Fit:
    estimated = estimate(sample, model, cov_type)
    sample, solution, absorbed = estimated
    robust = estimated.errors(cov_type)
    schema = schema_of(sample, request, model)
    warn_of_solution(solution, schema, has_effects=absorbed is not None)
    effects = absorbed.effects(solution) if absorbed else None
    return Fit(solution, schema, robust, _effects=effects)
