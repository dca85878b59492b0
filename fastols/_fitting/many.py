"""Many fits in one compiled, threaded call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastols._designs.choice import design_of
from fastols._designs.dense import Design
from fastols._designs.running import ONE_THREAD
from fastols._errors import require_memory
from fastols._fitting.series import SortedRows, count_of, empty_results, report_many, sort_by_keys
from fastols._inputs.request import Request
from fastols._inputs.sources import is_a
from fastols._inputs.table import Table
from fastols._kernels.many.groups import fit_groups
from fastols._kernels.many.results import Results, enter_solution, leave_all_blank
from fastols._kernels.many.windows import Windows, fit_windows
from fastols._kernels.runtime.chunks import share
from fastols._kernels.runtime.jit import LANES
from fastols._kernels.solving.problem import Model, apply_model, seeks_constant
from fastols._kernels.solving.solve import read_gram
from fastols._kernels.summaries.settling import settle
from fastols._results.fits import Fits
from fastols._solvers.auto import solve_design
from fastols._solvers.model import checked_model, require_terms
from fastols._threads import get_num_threads

_CHUNK_ROWS = 2048
_WAVE_WORK = 2**25  # rows times terms squared for a thread between returns to Python


def _share(kernel: Callable, chunks: int, table: Table, *arguments: Any) -> None:
    threads = get_num_threads() if chunks > 1 else 1
    wave = threads * max(1, min(32, chunks * _WAVE_WORK // (table.rows * table.terms**2)))
    share(kernel, range(chunks), threads, (table.view, *arguments), wave=wave, owner=table)


def _read(request: Request, model: Model) -> tuple[Table, Model]:
    if (formula := request.formula) is not None and (formula.absorbed or formula.endogenous):
        raise ValueError("only ols and iv take a formula with | or [ ]. For dummies, use C()")
    table = request.read_without_keys()
    model = model._replace(intercept=request.has_intercept)
    require_terms(model, table.terms)
    return table, model


def _constant_throughout(table: Table, model: Model) -> int:
    """The feature that stands in for the intercept in a fit of all the rows, or 0."""
    if not seeks_constant(model):
        return 0
    gram = settle(Design(table), read_gram)
    return apply_model(gram.scaling, gram.moments, model).constant_term


def _plan_windows(rows: SortedRows, window: int | None, model: Model) -> Windows:
    table = rows.table
    longest = int(np.diff(rows.bounds).max(initial=0))
    length = window if window and window < longest else table.rows + 2 * LANES
    # A chunk starts by summarising the window before it, at a tenth of the cost of its fits.
    chunk_rows = max(_CHUNK_ROWS, min(length, longest) // 8 // LANES * LANES)
    if length <= table.rows:
        suffixes = min(length, chunk_rows) // LANES * (table.columns + 16) ** 2
        require_memory(suffixes, "a window this long and wide", "Use a shorter one.")
    places = np.empty_like(rows.positions)
    places[rows.positions] = np.arange(len(places))
    return Windows(length, chunk_rows, _constant_throughout(table, model), rows.bounds, places)


def rolling(
    X: Any,
    y: Any = None,
    *,
    window: int | None,
    by: Any = None,
    min_rows: int | None = None,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    missing: str = "raise",
) -> Fits:
    """Fit the window that ends at each row. The other arguments are those of `ols`.

    Parameters
    ----------
    window : int or None
        The number of rows, missing ones included. None makes the window expand.
    by : keys, optional
        One or more columns. Each key's rows are a series of their own, in the order given.
    min_rows : int, optional
        Windows with fewer rows to fit give NaN. The default is `window`, or for an expanding
        window the number of terms.

    Examples
    --------
    >>> rolling([1, 2, 3, 4], [1, 3, 2, 6], window=2).coef[:, 0].round(12)
    array([nan,  2., -1.,  4.])
    """
    model = checked_model(intercept, ridge)
    window = None if window is None else count_of(window, "window")
    min_rows = window if min_rows is None else count_of(min_rows, "min_rows")
    if window and min_rows and min_rows > window:
        raise ValueError(f"min_rows ({min_rows}) cannot exceed the window ({window})")
    table, model = _read(Request(X, y, data, weights, by, missing, model.intercept, "by"), model)
    rows = sort_by_keys(table, by, data)
    windows = _plan_windows(rows, window, model)
    results = empty_results(table, table.rows, min_rows or table.terms - (not model.intercept))
    keyed = int(rows.bounds[-1])
    _share(fit_windows, -(-keyed // windows.chunk_rows), rows.table, model, results, windows)
    if keyed < table.rows:
        leave_all_blank(results, windows.places[keyed:])
    report_many(results, table, "windows")
    index = by.index if is_a(by, "pandas", "Series", "DataFrame") else table.index
    return Fits._of_windows(
        results, table.schema(model.intercept, ridge), rows.keys, rows.key_names, index
    )


def _fit_groups(rows: SortedRows, model: Model, results: Results) -> None:
    table = rows.table
    bounds = rows.bounds
    starts = np.arange(0, bounds[-1], max(8 * _CHUNK_ROWS // table.columns, 64))
    firsts = np.unique(np.append(np.searchsorted(bounds, starts), len(bounds) - 1))
    most_rows = (ONE_THREAD - 1) // table.columns
    _share(fit_groups, len(firsts) - 1, table, model, results, bounds, firsts, most_rows)
    for g in np.flatnonzero(np.diff(bounds) > most_rows).tolist():
        design = design_of(table.between(int(bounds[g]), int(bounds[g + 1])))
        enter_solution(solve_design(design, model).solution, results, g)


def grouped(
    X: Any,
    y: Any = None,
    *,
    by: Any,
    min_rows: int | None = None,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    missing: str = "raise",
) -> Fits:
    """Fit each group of rows, in the sorted order of the keys. Other arguments are those of `ols`.

    Parameters
    ----------
    by : keys
        One or more columns of any type.
    min_rows : int, optional
        Groups with fewer rows to fit give NaN. The default is the number of terms.

    Examples
    --------
    >>> fits = grouped([1, 2, 1, 2], [1, 3, 5, 4], by=["b", "b", "a", "a"])
    >>> list(fits.keys), fits.coef[:, 0].round(12)
    (['a', 'b'], array([-1.,  2.]))
    """
    model = checked_model(intercept, ridge)
    min_rows = None if min_rows is None else count_of(min_rows, "min_rows")
    if by is None:
        raise TypeError("by must hold a key for each row, or name columns of data=")
    table, model = _read(Request(X, y, data, weights, by, missing, model.intercept, "by"), model)
    rows = sort_by_keys(table, by, data)
    assert rows.keys is not None
    results = empty_results(
        table, len(rows.bounds) - 1, min_rows or table.terms - (not model.intercept)
    )
    _fit_groups(rows, model, results)
    report_many(results, table, "groups", int((results.nobs < results.min_rows).sum()))
    return Fits._of_groups(results, table.schema(model.intercept, ridge), rows.keys, rows.key_names)
