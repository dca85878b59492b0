"""Checking what a caller asks to fit, and whether the rows can be fitted."""

import numpy as np

from fastols._core.design import Design
from fastols._core.solving.problem import Model
from fastols._core.solving.solution import BAD_VALUE, SOLVER_NAMES
from fastols._core.solving.solve import check_rows
from fastols._core.summaries.column_sums import ColumnSums
from fastols._core.summaries.moments import Moments
from fastols._core.summaries.settling import settle

SOLVERS = SOLVER_NAMES[:4]
WIDEST_FACTOR = 4097  # terms; a square factor and its inverse then take 270 MB and a second
_NUMBERS = float, int, np.floating, np.integer


def checked_model(
    intercept: bool = True, ridge: float = 0.0, solver: str = "auto", adopts_constant: bool = True
) -> Model:
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}")
    if intercept not in (True, False):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")
    if not isinstance(ridge, _NUMBERS):
        raise TypeError(f"ridge must be a number, not {ridge!r}")
    if not 0 <= ridge < np.inf:
        raise ValueError(f"ridge must be finite and not negative, not {ridge!r}")
    return Model(bool(intercept), float(ridge), SOLVERS.index(solver), adopts_constant)


def require_terms(model: Model, terms: int) -> None:
    if terms == 1 and not model.intercept:
        raise ValueError("there is nothing to fit: X has no columns, and intercept is False")


def require_weight(moments: Moments) -> None:
    if not moments.nobs:
        has_missing = "every row has a missing value or weight 0"
        cause = has_missing if moments.dropped else "all weights are zero, or all counts"
        raise ValueError(f"there are no rows to fit: {cause}")


def require_sound_rows(moments: Moments, design: Design | None) -> None:
    """Raise for a bad value, or if no row has weight."""
    if design and check_rows(moments) == BAD_VALUE:
        design.refuse_bad_value()
    require_weight(moments)


def settled_column_sums(design: Design) -> ColumnSums:
    """The columns' moments, read again if need be until their scaling is sound."""
    sums: ColumnSums = settle(design, Design.column_sums)
    return sums


def measure_columns(design: Design) -> ColumnSums:
    """`settled_column_sums`, raising if there is a bad value or no row to fit."""
    design.table.require_rows()
    sums = settled_column_sums(design)
    require_sound_rows(sums.moments, design)
    return sums
