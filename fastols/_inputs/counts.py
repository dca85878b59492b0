"""Rows that each stand for several equal rows. One is fitted, with the weight of them all."""

from typing import NamedTuple

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.bad_values import missing_value
from fastols._core.tables.table import Table, as_doubles, check_indexes, fitted_rows
from fastols._errors import BadValueError

_MOST = 2**53


def counted_weights(weights: Source | None, counts: Source, drops: bool) -> Source:
    """The weights times the counts, which it keeps."""
    if counts.width != 1:
        raise ValueError(f"counts must be one column, not {counts.width}")
    values = as_doubles(counts)
    if not drops and np.isnan(values).any():
        raise missing_value("counts", int(np.isnan(values).argmax()))
    if (is_bad := (values < 0) | (values > _MOST) | (values > np.floor(values))).any():
        row = int(is_bad.argmax())
        hint = ". Counts are whole numbers from 0 on; for other multipliers, use weights="
        raise BadValueError(f"counts has {values[row]:g}", row, hint)
    products = values
    if weights is not None:
        if (weights.rows, weights.width) != (counts.rows, 1):
            raise ValueError(f"weights must be one column of {counts.rows} rows, as counts is")
        if counts.index is not None:
            check_indexes(weights.index, counts.index, "counts")
        with np.errstate(all="ignore"):
            products = np.where(values == 0, 0.0, values * as_doubles(weights))
    source = from_array(products, "weights")
    source.index = weights.index if weights and counts.index is None else counts.index
    source.counts = np.fmax(values, values != 0)  # a row whose count is missing is one dropped row
    return source


class Repeats(NamedTuple):
    """The totals over the repeated rows that differ from those over the counted ones."""

    nobs: int
    dropped: int
    log_weights: float

    @classmethod
    def of(cls, table: Table) -> "Repeats | None":
        if table.counts is None or table.weights is None:
            return None
        flags = np.asarray(fitted_rows(table))
        weights = as_doubles(table.weights)
        counts = table.counts
        dropped = counts.sum(where=~flags & (weights != 0))
        log_weights = 0.0
        if (has_own_weight := flags & (weights != counts)).any():
            own = counts[has_own_weight]
            log_weights = (own * np.log(weights[has_own_weight] / own)).sum()
        return cls(int(counts.sum(where=flags)), int(dropped), float(log_weights))

    def merged(self, other: "Repeats") -> "Repeats":
        return Repeats(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[arg-type]

    def enter(self, solution: Solution) -> None:
        """Make a solution of the counted rows that of the repeated ones."""
        moments = solution.moments
        moments.nobs = self.nobs
        moments.dropped = self.dropped
        moments.log_weights = self.log_weights + self.nobs * np.log(solution.scaling.scales[0])
