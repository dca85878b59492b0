"""The rows of each stage of two-stage least squares, as those of a plain regression.

Their robust errors then need nothing of their own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import SPARE_COLUMNS, Scaling
from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.dummies import columns_between, side_by_side
from fastols._core.tables.table import Table, fitted_rows
from fastols._solvers.routes import design_of


class ColumnRoles(NamedTuple):
    """The table's columns of each kind, in this order."""

    exogenous: range
    endogenous: range
    instruments: range
    targets: range


def _features(table: Table, columns: range) -> Source:
    assert table.X is not None
    return columns_between(table.X, columns.start - 1, columns.stop - 1)


def _beside(*sources: Source) -> Source:
    parts = [part for source in sources for part in source.parts or [source]]
    return side_by_side(parts, sources[0].rows)


def first_stage_design(columns: ColumnRoles, design: Design) -> Design:
    table = design.table
    X = _beside(_features(table, columns.exogenous), _features(table, columns.instruments))
    if table.drops:
        X.missing = ~np.asarray(fitted_rows(table))
    return design_of(Table(X, _features(table, columns.endogenous), table.weights, table.drops))


def first_stage_scaling(columns: ColumnRoles, first: Solution, whole: Scaling) -> Scaling:
    """The scaling in which to read the first stage's rows, redundant instruments included."""
    scaling = first.scaling.copy()
    scaling.scales[columns.exogenous.stop : first.moments.terms] = whole.scales[columns.instruments]
    return scaling


class Combiner(NamedTuple):
    """Computes sums of a table's columns as scaled values, so that no offset rounds them."""

    reading: Scaling  # of all the table's columns, and then of the results
    shares: np.ndarray  # (results, the table's columns)

    @classmethod
    def of(cls, shares: np.ndarray, whole: Scaling, has_intercept: bool) -> "Combiner":
        results, columns = shares.shape
        padding = 0, results + SPARE_COLUMNS
        scales = np.pad(whole.scales[:columns], padding, constant_values=1)
        shifts = np.pad(whole.shifts[:columns] * has_intercept, padding)
        return cls(Scaling(scales=scales, shifts=shifts, roundoff=len(scales)), shares)

    def __call__(self, table: Table) -> np.ndarray:
        assert table.X is not None
        assert table.y is not None
        everything = replace(_beside(table.X, table.y), missing=table.X.missing)
        design = design_of(Table(everything, None, drops=table.drops))
        return design.apply(self.reading, self.shares)


def as_scaled_from(scaling: Scaling, column: int) -> Scaling:
    """The scaling for rows whose columns, from this one on, are scaled values already."""
    scaling = scaling.copy()
    scaling.scales[column:] = 1
    scaling.shifts[column:] = 0
    return scaling


def rests_design(columns: ColumnRoles, rests: Combiner, design: Design) -> Design:
    """The first stage's rows, with sums of the endogenous columns for targets."""
    table = first_stage_design(columns, design).table
    y = from_array(rests(design.table).T, "y")
    return design_of(Table(table.X, y, table.weights, table.drops))


def second_stage_shares(columns: ColumnRoles, first: Solution, second: Solution) -> np.ndarray:
    """The shares that give the fitted endogenous columns, and targets that keep the real residuals.

    Those are the targets less the first stage's residuals times their coefficients.
    """
    exogenous, endogenous, instruments, targets = columns
    fitted = np.zeros((len(endogenous), targets.stop))
    fitted[:, [0, *exogenous, *instruments]] = first.slopes
    slopes = second.slopes[:, endogenous]
    adjusted = np.einsum("te,ej->tj", slopes, fitted)
    adjusted[:, endogenous] = -slopes
    adjusted[:, targets] = np.eye(len(targets))
    return np.vstack([fitted, adjusted])


def second_stage_design(columns: ColumnRoles, combiner: Combiner, design: Design) -> Design:
    table = design.table
    fitted, adjusted = np.split(combiner(table), [len(columns.endogenous)])
    X = _beside(_features(table, columns.exogenous), from_array(fitted.T, "X"))
    return design_of(Table(X, from_array(adjusted.T, "y"), table.weights, table.drops))
