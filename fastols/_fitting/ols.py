"""Ordinary, weighted and ridge least squares."""

from functools import partial
from typing import Any

import numpy as np

from fastols._fitting.report import ONE_PASS_ERROR, report
from fastols._inference.recipe import CLASSICAL, Recipe
from fastols._inference.robust import robust_of_batches, robust_of_table
from fastols._inputs.dask_graphs import is_dask
from fastols._inputs.keys import Keys
from fastols._inputs.partitions import Partitions
from fastols._inputs.sources import column_names
from fastols._inputs.streams import Batches, Request, open_stream
from fastols._inputs.table import Table, check_missing
from fastols._progress import progress_bar, show_progress
from fastols._results.fit import Fit
from fastols._solvers.auto import solve_table, solve_triangle
from fastols._solvers.model import Model
from fastols._summaries.running import Running

_QUICK = 2**24  # values; fits this small never last long enough for a progress bar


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
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit `y ≈ intercept + X @ coef` by least squares.

    Parameters
    ----------
    X, y : arrays, lists, frames, series, sparse matrices or Dask collections
        `X` is (n,), (n, p), or None for an intercept alone; `y` is (n,) or (n, k).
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
    model = Model(intercept, ridge, solver)
    plain = cov_type == "classical" and clusters is None and lags is None
    recipe = CLASSICAL if plain else Recipe.checked(cov_type, clusters is not None, lags, ridge)
    request = Request(X, y, data, weights, clusters, missing)
    if (batches := _batches_of(request)) is not None:
        with progress_bar(progress):
            return _fit_batches(batches, model, recipe)
    table, keys = request.read()
    if not progress and table.rows * table.columns < _QUICK:
        return _fit_table(table, keys, model, recipe)
    with progress_bar(progress):
        show_progress(0, table.rows)
        fit = _fit_table(table, keys, model, recipe)
        show_progress(table.rows, table.rows)
    return fit


def _batches_of(request: Request) -> Batches | None:
    r = request
    if type(r.X) is type(r.y) is np.ndarray and r.data is r.weights is r.clusters is None:
        return None
    check_missing(r.missing)
    if any(map(is_dask, (r.X, r.y, r.data, r.weights, r.clusters))):
        return Partitions(r)
    return None if r.data is None or column_names(r.data) is not None else open_stream(r)


def _fit_table(table: Table, keys: list[Keys], model: Model, recipe: Recipe) -> Fit:
    solution, robust = solve_table(table, model), None
    if recipe is not CLASSICAL:
        robust = robust_of_table(solution, recipe, table, keys)
    return report(solution, table.setting(model.intercept, model.ridge), robust=robust)


def _summarise(stable: bool, table: Table, keys: list[Keys]) -> Running:
    return Running().added(table, stable)


def _merge(first: Any, second: Any) -> Any:
    return first.merged(second)


def _fit_batches(batches: Batches, model: Model, recipe: Recipe) -> Fit:
    if recipe.kind == "HAC":
        raise ValueError('cov_type="HAC" needs rows in memory, not a stream or Dask')
    if recipe is not CLASSICAL and not batches.reopens:
        raise ValueError(
            f"cov_type={recipe.kind!r} reads the rows twice, and this stream can be read once. "
            "Pass a function that opens it instead"
        )
    running: Running | None
    running, rows = batches.reduce(partial(_summarise, model.solver in ("qr", "svd")), _merge)
    summary, setting = (running or Running()).ready(model.intercept, model.ridge)
    solution, robust = solve_triangle(summary, model), None
    if recipe is not CLASSICAL:
        robust = robust_of_batches(solution, recipe, batches, rows)
    return report(solution, setting, ONE_PASS_ERROR, robust)
