"""A solution applied to rows: predictions and residuals."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastols._inputs.arrays import Source, from_array
from fastols._inputs.integers import LARGEST_EXACT, split_copy, wide_integer_columns
from fastols._inputs.sources import (
    as_source,
    column_names,
    from_columns,
    from_frame,
    is_a,
    pick,
    refuse_name,
)
from fastols._inputs.table import Table
from fastols._kernels.blocks import plain_units
from fastols._kernels.groups import apply_fits
from fastols._kernels.predictions import (
    LONG_ROW,
    predict_few,
    predictions,
    row_predictions,
    suits_row_predictions,
)
from fastols._kernels.summaries import add_up

# Up to this many values, describing an array to the readers costs more than the sums.
_FEW, _FEW_IN_LONG_ROWS = 4096, 32768


def features_of(X: Any, names: tuple[str, ...] | None, width: int) -> Source:
    """New rows for a fit of `width` features: a frame's columns by name, else by position."""
    refuse_name(X, "X")
    if names and column_names(X) is not None:
        if not isinstance(X, Mapping):
            return from_frame(X, names, "X")
        columns = [c if hasattr(c, "__len__") else [c] for c in pick(X, names, "X")]
        return from_columns(X, names, columns, "X")
    if names and width > 1 and is_a(X, "pandas", "Series") and set(names) <= set(map(str, X.index)):
        return features_of(X.to_dict(), names, width)
    if isinstance(X, int | float | np.number) or (isinstance(X, np.ndarray) and not X.ndim):
        X = [X]
    source = as_source(X, "X")
    if not width:
        return Source(source.rows, 0, False, [], None, index=source.index)
    if source.vector and width > 1 and source.rows == width:
        return from_array(Table(source, None).copy()[1:], "X")
    if source.width != width:
        found = (
            f"is a vector of {source.rows} values"
            if source.vector
            else f"has {source.width} columns"
        )
        raise ValueError(f"X {found}, but the fit has {width} features")
    return source


def targets_of(y: Any, names: tuple[str, ...] | None) -> Source:
    """Observed values: a frame's columns by name if it has the fitted ones, else by position."""
    refuse_name(y, "y")
    named = names and set(names) <= set(map(str, column_names(y) or ()))
    return from_frame(y, names, "y") if named else as_source(y, "y")


def predict_small(X: Any, units: np.ndarray, slopes: np.ndarray) -> np.ndarray | None:
    """A shortcut for a few rows of finite float64; None for anything else."""
    if type(X) is not np.ndarray or X.dtype != np.float64:
        return None
    targets, width = len(slopes), slopes.shape[1] - 1
    if X.size * targets > (_FEW_IN_LONG_ROWS if width >= LONG_ROW and targets == 1 else _FEW):
        return None
    if X.ndim == 1:
        X = X[:, None] if width == 1 else X[None]
    if X.ndim != 2 or X.shape[1] != width or not X.flags.carray:
        return None
    out = np.empty((len(slopes), len(X)))
    return out if predict_few(X, units, slopes, out) else None


def _check_targets(table: Table, targets: int) -> None:
    if table.y and table.y.width != targets:
        raise ValueError(f"y has {table.y.width} columns, but the fit has {targets} targets")


def apply_each(table: Table, params: np.ndarray, rests: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Like `apply`, as (rows, targets), with row i under the fit `params[fits[i]]`."""
    _check_targets(table, params.shape[1])
    out, units = np.empty((table.rows, params.shape[1])), plain_units(table.array)
    table.read_eagerly()
    if (
        table.rows
        and table.run(apply_fits, units, (1, 1), add_up, params, rests, fits, out).item() != 0
    ):
        table.survey()
    if table.rows and len(params) and (wide := wide_integer_columns(table)):
        lowest, highest = table.survey()
        if np.maximum(-lowest, highest)[wide].max() >= LARGEST_EXACT:
            lost, m = split_copy(table)[1], table.terms
            missed = np.einsum("itj,ji->it", params[fits], lost[:m])
            out += lost[m:].T - missed if table.y else missed
    return out


def apply(table: Table, units: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Predictions as (targets, rows), or residuals if the table has targets.

    A missing value gives NaN if the table drops those, and raises if not.
    """
    _check_targets(table, len(slopes))
    out = np.empty((len(slopes), table.rows))
    by_row = table.has_plain_rows and not table.y and suits_row_predictions(units, slopes)
    if not by_row:
        table.read_eagerly()
    kernel = row_predictions if by_row else predictions
    if table.rows and table.run(kernel, units, (1, 1), add_up, slopes, out).item() != 0:
        table.survey()
    return out
