"""Ordinary, weighted and ridge least squares."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastols._fitting.report import report
from fastols._inference.cov_types import CLASSICAL, CovType, checked_cov_type
from fastols._inference.regression import Regression
from fastols._inference.robust.route import robust_of_batches, robust_of_table
from fastols._inputs.dask_graphs import is_dask
from fastols._inputs.keys import Keys
from fastols._inputs.partitions import Partitions
from fastols._inputs.plain import plain_rows
from fastols._inputs.request import Request
from fastols._inputs.sources import column_names
from fastols._inputs.streams import Batches, open_stream
from fastols._inputs.table import Table, check_missing
from fastols._kernels.solving.problem import QR, SVD, Model
from fastols._progress import progress_bar, show_progress
from fastols._results.fit import Fit
from fastols._solvers.auto import solve_plain, solve_table, solve_triangle
from fastols._solvers.batches import Accumulated
from fastols._solvers.model import checked_model

_QUICK = 2**24  # values; fits this small never last long enough for a progress bar


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    solver: str = "auto",
    missing: str = "raise",
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit `y ≈ intercept + X @ coef` by least squares.

    Parameters
    ----------
    X, y : arrays, lists, frames, series, sparse matrices or Dask collections
        `X` is (n,), (n, p), or None for an intercept alone; `y` is (n,) or (n, k). Its text and
        categorical columns become dummies. With no `y`, `X` is a formula such as "y ~ x + z".
    data : frame or stream, optional
        With it, `X`, `y`, `weights` and `clusters` are column names.
    weights : (n,), optional
        Precision weights. A row of weight 0 is absent.
    intercept : bool
        Whether to add one.
    ridge : float
        Adds `ridge * sum(coef ** 2)` to the loss.
    solver : {"auto", "cholesky", "qr", "svd"}
        The factorisation. Each is refined where it needs to be.
    missing : {"raise", "drop"}
        What to do with a row that is null or NaN in any argument.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
        The standard errors. "cluster" needs `clusters`, one or two columns of keys. "HAC" needs
        `lags`.
    progress : bool, optional
        By default a bar appears in a terminal or notebook once a fit has run for 2 seconds.

    Examples
    --------
    >>> fit = ols([1, 2, 3, 4, 5], [1, 3, 2, 3, 5])
    >>> fit.intercept, fit.coef
    (0.4, array([0.8]))
    """
    model = checked_model(intercept, ridge, solver)
    is_classical = cov_type == "classical" and clusters is None and lags is None
    covariance = (
        CLASSICAL if is_classical else checked_cov_type(cov_type, clusters is not None, lags, ridge)
    )
    has_no_options = is_classical and data is weights is progress is None and missing == "raise"
    if has_no_options and (fit := _fit_arrays(X, y, model)):
        return fit
    request = Request(X, y, data, weights, clusters, missing, model.intercept)
    if y is None:
        model = model._replace(intercept=request.has_intercept)
    if (batches := _batches_of(request)) is not None:
        with progress_bar(progress):
            return _fit_batches(batches, model, covariance)
    table, keys = request.read()
    if progress is None and table.rows * table.columns < _QUICK:
        return _fit_table(request, table, keys, model, covariance)
    with progress_bar(progress):
        show_progress(0, table.rows)
        fit = _fit_table(request, table, keys, model, covariance)
        show_progress(table.rows, table.rows)
    return fit


def _fit_arrays(X: Any, y: Any, model: Model) -> Fit | None:
    """The shortcut for a small fit of two NumPy arrays; None for any other."""
    if (rows := plain_rows(X, y)) is None or (solution := solve_plain(rows, model)) is None:
        return None
    schema = rows.schema
    if model.ridge or not model.intercept:
        schema = schema._replace(intercept=model.intercept, ridge=model.ridge)
    report(solution, schema)
    return Fit(solution, schema)


def _batches_of(request: Request) -> Batches | None:
    data = request.data
    is_arrays = type(request.X) is type(request.y) is np.ndarray
    if is_arrays and data is request.weights is request.keys is None:
        return None
    check_missing(request.missing)
    if any(map(is_dask, (request.X, request.y, data, request.weights, request.keys))):
        return Partitions(replace(request, is_batch=True))
    if data is None or column_names(data) is not None:
        return None
    return open_stream(replace(request, is_batch=True))


def _fit_table(
    request: Request, table: Table, keys: list[Keys], model: Model, covariance: CovType
) -> Fit:
    solution = solve_table(table, model)
    robust = None
    if covariance is not CLASSICAL:
        robust = robust_of_table(Regression.of(solution), covariance, table, keys)
    schema = table.schema(model.intercept, model.ridge)
    if request.weights_name:
        schema = schema._replace(weights_name=request.weights_name)
    report(solution, schema)
    return Fit(solution, schema, robust)


def _summarise(by_qr: bool, table: Table, keys: list[Keys]) -> Accumulated:
    return Accumulated().added(table, by_qr)


def _fit_batches(batches: Batches, model: Model, covariance: CovType) -> Fit:
    if covariance.needs_row_order:
        raise ValueError(f'cov_type="{covariance.name}" needs rows in memory, not a stream or Dask')
    if covariance is not CLASSICAL and not batches.reopens:
        raise ValueError(
            f"cov_type={covariance.name!r} reads the rows twice, and this stream can be read once. "
            "Pass a function that opens it instead"
        )
    summarise = partial(_summarise, model.solver in (QR, SVD))
    accumulated, rows = batches.reduce(summarise, Accumulated.merged)
    triangle, schema = (accumulated or Accumulated()).ready(model)
    schema = schema._replace(weights_name=batches.request.weights_name)
    batches.request = replace(batches.request, encoding=schema.encoding)
    solution = solve_triangle(triangle, model)
    robust = None
    if covariance is not CLASSICAL:
        robust = robust_of_batches(Regression.of(solution), covariance, batches, rows)
    report(solution, schema)
    return Fit(solution, schema, robust)
