"""Which side of X a ridge path factors."""

import numpy as np

from fastols._designs.dense import Design
from fastols._solvers.ridge_path.by_columns import ByColumns
from fastols._solvers.ridge_path.by_rows import ByRows
from fastols._solvers.ridge_path.path import RidgePath


def ridge_path(design: Design, intercept: bool, ridges: np.ndarray) -> RidgePath:
    """Factor the smaller side of a table that has features."""
    table = design.table
    table.require_rows()
    return (ByRows if table.terms > table.rows else ByColumns)(design, intercept, ridges)
