"""Many fits in one compiled, threaded call."""

from typing import Any

import numpy as np

from fastols._errors import require_memory
from fastols._fitting.panel import Panel, count_of
from fastols._inputs.table import read_table
from fastols._kernels.groups import grouped_fits
from fastols._kernels.windows import STEP, rolling_fits
from fastols._results.fits import Fits
from fastols._solvers.model import Model

_CHUNK_ROWS = 2048
_LARGE_GROUP = 2**17  # values; from here cross-products on all threads beat Householder steps


def rolling(
    X: Any,
    y: Any,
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
    model = Model(intercept, ridge)
    window = None if window is None else count_of(window, "window")
    fewest = window if min_rows is None else count_of(min_rows, "min_rows")
    if window and fewest and fewest > window:
        raise ValueError(f"min_rows ({min_rows}) cannot exceed the window ({window})")
    panel = Panel(read_table(X, y, data, weights, missing), by, data, model)
    n, bounds, places = panel.table.rows, panel.bounds, np.empty_like(panel.positions)
    places[panel.positions] = np.arange(len(places))
    longest = int(np.diff(bounds).max(initial=0))
    span = window if window and window < longest else n + 2 * STEP
    # A chunk starts by summarising the window before it, at a tenth of the cost of its fits.
    chunk_rows = max(_CHUNK_ROWS, min(span, longest) // 8 // STEP * STEP)
    if span <= n:
        suffixes = min(span, chunk_rows) // STEP * (panel.table.columns + 16) ** 2
        require_memory(suffixes, "a window this long and wide", "Use a shorter one.")
    chunks = -(-int(bounds[-1]) // chunk_rows)
    panel.run(rolling_fits, n, chunks, fewest or panel.terms, places, span, chunk_rows)
    panel.leave_blank(places[bounds[-1] :])
    for f in panel.unfinished():
        row = int(panel.positions[f] if len(places) else f)
        origin = int(bounds[np.searchsorted(bounds, row, side="right") - 1])
        panel.refit(f, max(origin, row + 1 - span), row + 1)
    return panel.finish("windows")


def grouped(
    X: Any,
    y: Any,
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
    model = Model(intercept, ridge)
    fewest = None if min_rows is None else count_of(min_rows, "min_rows")
    if by is None:
        raise TypeError("by must hold a key for each row, or name columns of data=")
    panel = Panel(read_table(X, y, data, weights, missing), by, data, model)
    bounds, columns = panel.bounds, panel.table.columns
    groups = len(bounds) - 1
    starts = np.arange(0, bounds[-1], max(_CHUNK_ROWS * 8 // columns, 64))
    firsts = np.unique(np.append(np.searchsorted(bounds, starts), groups))
    largest = _LARGE_GROUP // columns
    panel.run(grouped_fits, groups, len(firsts) - 1, fewest or panel.terms, firsts, largest)
    for g in panel.unfinished():
        panel.refit(g, int(bounds[g]), int(bounds[g + 1]))
    return panel.finish("groups")
