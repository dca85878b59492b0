"""Measuring the columns, for routes that raise at once where others return a status."""

from fastols._designs.dense import Design
from fastols._kernels.passes.column_sums import ColumnSums
from fastols._kernels.solving.solution import BAD_VALUE
from fastols._kernels.solving.solve import check_rows
from fastols._kernels.summaries.moments import Moments
from fastols._kernels.summaries.settling import settle
from fastols._solvers.model import require_weight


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
    """Their moments, in a scaling that suits them."""
    design.table.require_rows()
    sums = settled_column_sums(design)
    require_sound_rows(sums.moments, design)
    return sums
