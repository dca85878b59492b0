"""What `rolling` and `grouped` share: rows in order of their keys, and room for many results."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastols._designs.choice import design_of
from fastols._designs.copies import reordered
from fastols._designs.dense import Design
from fastols._errors import AccuracyWarning, RankWarning, require_memory, warn
from fastols._inputs.keys import Keys, combined, read_keys
from fastols._inputs.table import Table
from fastols._kernels.many.results import DEPENDENT, INEXACT, OVERFLOWED, Results
from fastols._kernels.reading.keys import sort_positions

_MOST_ROWS = 2**62


def count_of(value: Any, label: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{label} must be a whole number of rows, not {value!r}")
    if value < 1:
        raise ValueError(f"{label} must be at least 1, not {value}")
    if value > _MOST_ROWS:
        raise ValueError(f"{label} is too large: it must be at most 2**62 rows")
    return operator.index(value)


@dataclass(frozen=True)
class SortedRows:
    """The rows of key k are those from `bounds[k]` to `bounds[k + 1]` of `table`.

    Rows with a null key come last.
    """

    table: Table  # a copy, unless the input was in order
    bounds: np.ndarray
    positions: np.ndarray  # where each row of the input went; empty if none moved
    keys: Keys | None
    key_names: tuple[str | None, ...]


def sort_by_keys(table: Table, by: Any, data: Any) -> SortedRows:
    """It raises for a bad value, so that no kernel need report one."""
    table.require_rows()
    keys = None
    names: list[str | None] = []
    bounds = np.array([0, table.rows])
    positions = np.empty(0, np.int64)
    if by is not None:
        columns, names = read_keys(by, data, table, "by")
        keys = combined(columns)
        bounds, positions = sort_positions(keys.codes, len(keys.values))
    if len(positions):
        table = reordered(table, positions)
    else:
        design_of(table).survey()
    return SortedRows(table, bounds, positions, keys, tuple(names))


def empty_results(table: Table, fits: int, min_rows: int) -> Results:
    targets = table.columns - table.terms
    rows = fits * targets
    require_memory(rows * (2 * table.terms + 5), f"{fits:,} fits", "Fit fewer at once.")
    return Results(
        targets=targets,
        min_rows=min_rows,
        nobs=fits,
        rank=fits,
        flags=fits,
        sigma=rows,
        r2=rows,
        remainders=rows,
        params=(rows, table.terms),
        stderr=(rows, table.terms),
        rounding=(rows, table.terms),
    )


def report_many(results: Results, table: Table, noun: str, undersized: int = 0) -> None:
    """One warning of each kind, which counts the fits that call for it."""
    flags = results.flags[np.flatnonzero(results.flags)] if results.is_flagged else np.empty(0, int)
    if (flags & OVERFLOWED).any():
        Design(table).refuse_bad_value()
    opening = f"Of {len(results.flags):,} {noun},"
    notes = []
    if undersized:
        notes.append(f"{undersized:,} have fewer than {results.min_rows} rows, and give NaN")
    if dependent := np.count_nonzero(flags & DEPENDENT):
        notes.append(f"{dependent:,} have dependent columns, and give the minimum norm")
    if notes:
        warn(f"{opening} {'; '.join(notes)}. See Fits.rank.", RankWarning)
    if inexact := np.count_nonzero(flags & INEXACT):
        warn(
            f"{opening} {inexact:,} are so ill-conditioned that their coefficients may have few "
            "correct digits. Drop or combine nearly dependent columns, or add a ridge.",
            AccuracyWarning,
        )
