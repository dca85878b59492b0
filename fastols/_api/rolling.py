"""A fit of the window that ends at each row."""

from datetime import timedelta
from typing import Any

import numpy as np

from fastols._core.checks import checked_model
from fastols._core.tables.table import Table, fitted_rows
from fastols._formula.formulas import coding_under
from fastols._groups.sorted_rows import (
    checked_row_count,
    empty_results,
    read_table_and_model,
    sort_by_keys,
    warn_of_many,
)
from fastols._inference.many_errors import checked_for_many, enter_robust_errors
from fastols._inputs.frames.names import column_names, is_a
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._inputs.times.times import read_times
from fastols._results.fits import Fits
from fastols._windows.effective_rows import Decayed
from fastols._windows.window_edges import places_of, ranges_of, read_reach, ticks_of, windows_of
from fastols._windows.window_runs import run_windows

Length = float | str | timedelta | np.timedelta64


class _NotGiven:
    def __repr__(self) -> str:
        return "<not given>"


_NOT_GIVEN: Any = _NotGiven()  # None is taken: it makes a window expand


def _checked_min_rows(min_rows: Any, window_rows: int | None) -> int | None:
    if min_rows is None:
        return window_rows
    count = checked_row_count(min_rows, "min_rows")
    if window_rows and count > window_rows:
        raise ValueError(f"min_rows ({count}) cannot exceed the window ({window_rows})")
    return count


def _pandas_index(table: Table, by: Any, on: Any) -> Any:
    indexed = (each for each in (by, on) if is_a(each, "pandas", "Series", "DataFrame"))
    return next((each.index for each in indexed), table.index)


def rolling(
    X: Any,
    y: Any = None,
    *,
    window: Length | None = _NOT_GIVEN,
    half_life: Length | None = None,
    on: Any = None,
    by: Any = None,
    min_rows: int | None = None,
    data: Any = None,
    weights: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    missing: str = "raise",
    cov_type: str = "classical",
    lags: int | None = None,
) -> Fits:
    """Fit the window that ends at each row. The other arguments are those of `ols`.

    Parameters
    ----------
    window : int, duration or None
        The number of rows, missing ones included. None makes the window expand. With `on`, it has
        the times in (t - window, t], and is a timedelta, a duration as Polars writes it ("3mo",
        "1h30m"), or a number if `on` is numeric. "d", "w", "mo", "q" and "y" follow the calendar
        of the times' zone, as do the days of a `datetime.timedelta`.
    half_life : number or duration, optional
        A row's weight halves at this distance: in rows, or with `on` in time. It needs no `window`.
    on : column, optional
        Each row's date, time or number. Rows may then come in any order, and those with equal
        times share a fit.
    by : keys, optional
        One or more columns. Each key's rows are a series of their own.
    min_rows : int, optional
        Windows with fewer rows to fit give NaN. The default is `window` if that counts rows, and
        otherwise the number of terms.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "HAC"}
        Each fit's errors are those of `ols` on its rows. Robust ones take no `half_life`, and
        time in proportion to the window's length.

    Examples
    --------
    >>> rolling([1, 2, 3, 4], [1, 3, 2, 6], window=2).coef[:, 0].round(12)
    array([nan,  2., -1.,  4.])
    >>> days = np.array(["2024-01-01", "2024-01-02", "2024-01-05", "2024-01-06"], "datetime64[D]")
    >>> rolling([1, 2, 3, 4], [1, 3, 2, 6], on=days, window="3d").coef[:, 0].round(12)
    array([nan,  2., nan,  4.])
    """
    if window is _NOT_GIVEN and half_life is None:
        raise TypeError("rolling needs a window or a half_life. For all rows so far, window=None")
    data = from_records(data)
    if data is not None and column_names(data) is None:
        raise TypeError(
            f"data must be a frame or a dict of columns, not {type(data).__name__}. Windows need "
            "their rows in memory, so collect a stream first"
        )
    model = checked_model(intercept, ridge)
    robust_type = checked_for_many(cov_type, lags, ridge)
    if robust_type and half_life is not None:
        raise ValueError(f'cov_type={cov_type!r} takes no half_life. Use a window, or "classical"')
    times = None if on is None else read_times(on, data)
    reach = read_reach(None if window is _NOT_GIVEN else window, half_life, times)
    min_rows = _checked_min_rows(min_rows, reach.rows)
    request = Request(X, y, data, weights, by, missing, model.intercept, "by", times=times)
    request.coding = coding_under(model.ridge)
    table, model = read_table_and_model(request, model)

    rows = sort_by_keys(table, by, data, times)
    windows = windows_of(rows, reach)
    if robust_type and robust_type.needs_row_order and windows.total < rows.bounds[-1]:
        raise ValueError(
            f"cov_type={cov_type!r} needs one row for each time of a series, and some rows share "
            'theirs. Pass the units as by=, or use "HC1"'
        )
    ticks = ticks_of(rows, reach.half_life)
    schema = Schema.of(table, model.intercept, ridge)
    targets = table.columns - table.terms
    results = empty_results(schema, table.terms, targets, windows.total, min_rows)
    run_windows(rows.table, windows, ticks, model, results)
    warn_of_many(results, table, "windows")
    if robust_type:
        enter_robust_errors(rows.table, ranges_of(windows), model, robust_type, results)

    places = places_of(rows, windows)
    decayed = Decayed(windows, ticks, fitted_rows(rows.table)) if len(ticks) else None
    index = _pandas_index(table, by, on)
    fits = Fits._of_windows(results, schema, rows.keys, rows.key_names, places, decayed, index)
    return fits._under(robust_type)
