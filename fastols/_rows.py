"""A solution applied to rows: predictions and residuals."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastols._designs.dense import Design
from fastols._designs.sparse import design_of
from fastols._inputs.arrays import Source, from_array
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
from fastols._kernels.many.applying import apply_fits
from fastols._kernels.many.results import Results
from fastols._kernels.passes.predictions import LONG_ROW, predict_few
from fastols._kernels.passes.sums import Check, merge_checks
from fastols._kernels.solving.solution import Solution

# Up to this many values, describing an array to the readers costs more than the sums.
_FEW = 4096
_FEW_IN_LONG_ROWS = 32768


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
        return from_array(Table(source, None).values()[1:], "X")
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


def predict_small(X: Any, solution: Solution) -> np.ndarray | None:
    """A shortcut for a few rows of finite float64; None for anything else."""
    if type(X) is not np.ndarray or X.dtype != np.float64:
        return None
    targets, terms = solution.slopes.shape
    width = terms - 1
    if X.size * targets > (_FEW_IN_LONG_ROWS if width >= LONG_ROW and targets == 1 else _FEW):
        return None
    if X.ndim == 1:
        X = X[:, None] if width == 1 else X[None]
    if X.ndim != 2 or X.shape[1] != width or not X.flags.carray:
        return None
    out = np.empty((targets, len(X)))
    return out if predict_few(X, solution, out) else None


def apply(table: Table, solution: Solution) -> np.ndarray:
    """Predictions as (targets, rows), or residuals if the table has targets."""
    return design_of(table).apply(solution.scaling, solution.slopes)


def apply_each(table: Table, results: Results, fits: np.ndarray) -> np.ndarray:
    """Like `apply`, as (rows, targets), with row i under the fit `fits[i]`."""
    table.require_targets(results.targets)
    design = Design(table)
    out = np.empty((table.rows, results.targets))
    inputs = results, fits, out
    if (
        design.run(apply_fits, Check(), merge_checks, *inputs, rows=table.eager_view).nan_if_bad
        != 0
    ):
        design.survey()
    return out
