"""The triangle of all the batches so far."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastols._inputs.table import Setting, Table
from fastols._kernels import summaries, triangles
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT
from fastols._kernels.cholesky import cholesky
from fastols._kernels.householder import CENTRE
from fastols._kernels.merging import extend, merge, new_workspace
from fastols._kernels.summaries import CENTRED
from fastols._summaries.passes import summarise
from fastols._summaries.summary import Summary

# Cholesky may stand in for Householder steps while it loses under 3 digits in any direction of the
# features and targets together: no batch that comes later can make that loss larger.
_MOST_LOSS = 1000.0
_FEW_VALUES = 2**14  # up to here Householder steps cost less than finding out


def _is_short(table: Table) -> bool:
    return table.rows * table.columns <= _FEW_VALUES or table.rows < 2 * table.terms


def _extended(summary: Summary, table: Table) -> Summary | None:
    """A short, plain batch folded straight in, sparing it a triangle and a merge; or None."""
    m, q = summary.terms, summary.columns
    if table.weights or table.drops or (m, q) != (table.terms, table.columns) or not summary.nobs:
        return None
    matrix, units = summary.matrix.copy(), summary.units.copy()
    if not extend(matrix, units, table.array):
        return None
    worst, moments = summaries.moments(matrix, units, m, q, True)
    return Summary(matrix, units, m, q, True, moments) if worst == summaries.SOUND else None


def triangle_of(table: Table, stable: bool = False) -> Summary:
    """A batch's triangle, from cross-products where those are as good."""
    if stable or _is_short(table):
        return summarise(table, triangular=True)
    summary, m, q = summarise(table, triangular=False), table.terms, table.columns
    triangle, skipped = cholesky(summary.matrix, m, q)
    if not skipped:
        *_, bound, _, _, rss_error = triangles.solve(triangle, summary.units, m, q - m, q, False)
        if max(bound, rss_error / triangles.UNIT_ROUNDOFF) <= _MOST_LOSS:
            return replace(summary, matrix=triangle, triangular=True)
    return summarise(table, triangular=True, units=summary.units)


def _common_scales(first: Summary, second: Summary) -> np.ndarray:
    """The smaller scale of each column, but a column of zeros has no say."""
    scales = []
    for summary in (first, second):
        sized = (summary.moments[CENTRED] > 0) | (np.nan_to_num(summary.means) != 0)
        scales.append(np.where(sized, summary.units[SCALE, : summary.columns], np.inf))
    least = np.minimum(*scales)
    return np.where(least < np.inf, least, 1.0)


def _merged(first: Summary, second: Summary) -> Summary:
    m, q = first.terms, first.columns
    if first.units[SCALE].tobytes() != second.units[SCALE].tobytes():
        scales = _common_scales(first, second)
        first, second = first.rescaled(scales), second.rescaled(scales)
    matrix, other, units = first.matrix.copy(), second.matrix.copy(), first.units.copy()
    matrix[:q, CENTRE], other[:q, CENTRE] = units[SHIFT, :q], second.units[SHIFT, :q]
    merge(matrix, other, m, q, new_workspace(m, q))
    units[SHIFT, :q], units[ROUNDOFF] = (
        matrix[:q, CENTRE],
        np.maximum(*(s.units[ROUNDOFF] * bool(s.nobs) for s in (first, second))),
    )
    return Summary(matrix, units, m, q, True, summaries.moments(matrix, units, m, q, True)[1])


def _describe(summary: Summary, setting: Setting) -> str:
    features = list(setting.feature_names) if setting.feature_names else summary.terms - 1
    targets = list(setting.target_names or ()) or summary.columns - summary.terms
    return f"features {features} and targets {targets}"


@dataclass(frozen=True)
class Running:
    """Never changed in place, so a batch that fails leaves nothing behind."""

    summary: Summary | None = None
    setting: Setting | None = None

    def added(self, table: Table, stable: bool = False) -> Self:
        """With one more batch; `stable` insists on Householder steps."""
        if not table.rows:
            return self
        table.require_rows()
        setting = table.setting()
        alike = setting == self.setting and _is_short(table)
        if alike and self.summary and (summary := _extended(self.summary, table)):
            return type(self)(summary, setting)
        return self.merged(type(self)(triangle_of(table, stable), setting))

    def merged(self, other: Self) -> Self:
        if self.summary is None or self.setting is None:
            return other
        if other.summary is None or other.setting is None:
            return self
        mine, theirs = self.setting, other.setting
        shapes = {(s.terms, s.columns) for s in (self.summary, other.summary)}
        names = {s.feature_names for s in (mine, theirs)} - {None}
        targets = {s.target_names for s in (mine, theirs)} - {None}
        if len(shapes) > 1 or len(names) > 1 or len(targets) > 1:
            raise ValueError(
                f"this batch has {_describe(other.summary, theirs)}, but those before it have "
                f"{_describe(self.summary, mine)}; the columns must be the same, in the same order"
            )
        setting = replace(
            mine,
            feature_names=mine.feature_names or theirs.feature_names,
            target_names=mine.target_names or theirs.target_names,
            drops=mine.drops or theirs.drops,
            weighted=mine.weighted or theirs.weighted,
        )
        return type(self)(_merged(self.summary, other.summary), setting)

    def ready(self, intercept: bool, ridge: float) -> tuple[Summary, Setting]:
        """The summary and the setting of a fit of these batches."""
        if self.summary is None or self.setting is None:
            raise ValueError("there are no rows to fit: the data is empty, or a spent stream")
        return self.summary, replace(self.setting, intercept=bool(intercept), ridge=float(ridge))
