"""A fit of each group of rows, whether they are in memory or in batches."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastols._api.sampling import with_progress
from fastols._by_key.key_summaries import chunks_of_groups, summarise_by_key
from fastols._core.checks import checked_model, require_terms
from fastols._core.passes.running import CALL_WORK, LONGEST_CHUNK, ONE_THREAD
from fastols._core.solving.problem import Model
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import CovType
from fastols._formula.formulas import coding_under
from fastols._groups.group_fits import fit_groups, solve_stack
from fastols._groups.many_results import Results, enter_solution
from fastols._groups.sorted_rows import (
    SortedRows,
    checked_row_count,
    empty_results,
    model_for,
    read_table_and_model,
    share_fits,
    sort_by_keys,
    warn_of_many,
)
from fastols._inference.many_errors import checked_for_many, enter_robust_errors
from fastols._inputs.frames.names import lists_names
from fastols._inputs.keys.keys import combined, factorize, key_columns
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._inputs.streams.opening import batches_of
from fastols._inputs.streams.streams import Batches
from fastols._progress import progress_bar
from fastols._results.fits import Fits, KeyNames
from fastols._solvers.copies import compact_copy
from fastols._solvers.routes import design_of, solve_design

_FEWEST_GROUPS = 6


def _most_rows_for_a_thread(table: Table) -> int:
    """Threads gain more from a group each than from sharing one, while there are enough groups."""
    few = (ONE_THREAD - 1) // table.columns
    if not table.is_dense or few < table.terms:  # longer groups may have quicker routes
        return few
    share = min(table.rows // _FEWEST_GROUPS, LONGEST_CHUNK, CALL_WORK // table.columns**2)
    return max(few, share)


def _fit_groups(rows: SortedRows, model: Model, results: Results) -> None:
    table = rows.table
    bounds = rows.bounds
    firsts = chunks_of_groups(bounds, table.columns)
    most_rows = _most_rows_for_a_thread(table)
    share_fits(fit_groups, len(firsts) - 1, table, model, results, bounds, firsts, most_rows)
    (large,) = (bounds[1:] - bounds[:-1] > most_rows).nonzero()
    # A mere view of some rows of dummies would be read cell by cell.
    copy = compact_copy(table) if len(large) and table.X and table.X.parts else None
    for g in large.tolist():
        ends = int(bounds[g]), int(bounds[g + 1])
        design = design_of(copy.between(*ends).table() if copy else table.between(*ends))
        enter_solution(solve_design(design, model).solution, results, g)


def _warn_of_groups(results: Results, table: Table | None) -> None:
    undersized = int(np.isnan(results.r2[0, : results.fits]).sum())
    warn_of_many(results, table, "groups", undersized)


def _fit_table(
    table: Table, request: Request, model: Model, min_rows: int | None, cov_type: CovType | None
) -> Fits:
    rows = sort_by_keys(table, request.keys, request.data)
    assert rows.keys is not None
    schema = Schema.of(table, model.intercept, model.ridge)
    targets = table.columns - table.terms
    results = empty_results(schema, table.terms, targets, len(rows.bounds) - 1, min_rows)
    _fit_groups(rows, model, results)
    _warn_of_groups(results, table)
    if cov_type:
        ranges = np.column_stack([rows.bounds[:-1], rows.bounds[1:]])
        enter_robust_errors(rows.table, ranges, model, cov_type, results)
    return Fits._of_groups(results, schema, rows.keys, rows.key_names)._under(cov_type)


def _key_names(request: Request, count: int) -> KeyNames:
    """The names of a stream's `count` columns of keys; None for one that has no name."""
    by = request.keys
    if request.data is not None:
        return tuple(map(str, by if lists_names(by) and len(by) == count else [by]))
    _, names = key_columns(by, None, "by")
    return tuple(names) if len(names) == count else (None,) * count


def _fit_batches(batches: Batches, request: Request, model: Model, min_rows: int | None) -> Fits:
    summaries = summarise_by_key(batches)
    assert summaries.columns is not None
    columns = summaries.columns.without_bases()
    terms = 1 + columns.features
    require_terms(model, terms)
    found = summaries.keys.whole()
    keys = replace(combined([factorize(part, "by") for part in found.parts]), types=found.types)
    schema = columns.schema.of_model(model.intercept, model.ridge)
    results = empty_results(schema, terms, columns.targets, len(keys.values), min_rows)
    summaries.run(solve_stack, np.argsort(keys.codes), columns, model, results)
    _warn_of_groups(results, None)
    return Fits._of_groups(results, schema, keys, _key_names(request, len(found.parts)))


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
    cov_type: str = "classical",
    lags: int | None = None,
    progress: bool | None = None,
) -> Fits:
    """Fit each group of rows, in the sorted order of the keys. Other arguments are those of `ols`.

    A stream or a Dask collection is read once, in memory that grows only with the groups.

    Parameters
    ----------
    by : keys
        One or more columns of any type.
    min_rows : int, optional
        Groups with fewer rows to fit give NaN. The default is the number of terms.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "HAC"}
        Each fit's errors are those of `ols` on its rows. Robust ones need the rows in memory.

    Examples
    --------
    >>> fits = grouped([1, 2, 1, 2], [1, 3, 5, 4], by=["b", "b", "a", "a"])
    >>> list(fits.keys), fits.coef[:, 0].round(12)
    (['a', 'b'], array([-1.,  2.]))
    """
    model = checked_model(intercept, ridge)
    robust_type = checked_for_many(cov_type, lags, ridge)
    min_rows = None if min_rows is None else checked_row_count(min_rows, "min_rows")
    if by is None:
        raise TypeError("by must hold a key for each row, or name columns of data=")
    request = Request(X, y, data, weights, by, missing, model.intercept, "by")
    request.coding = coding_under(model.ridge)
    model = model_for(request, model)
    if (batches := batches_of(request)) is not None:
        if robust_type:
            raise ValueError(
                f"cov_type={cov_type!r} needs the groups' rows in memory. Collect the stream, "
                'or use "classical"'
            )
        with progress_bar(progress):
            return _fit_batches(batches, request, model, min_rows)
    table, model = read_table_and_model(request, model)
    return with_progress(table, progress, _fit_table, table, request, model, min_rows, robust_type)
