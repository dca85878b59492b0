"""Errors that name a bad value's argument, row and column."""

import numpy as np

from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table, fitted_rows
from fastols._errors import BadValueError

_COPIED_AT_ONCE = 2**18  # values


def missing_value(label: str, row: int, column: str = "") -> BadValueError:
    droppable = label in ("X", "y", "weights", "counts", "by", "clusters", "absorb", "on", "unit")
    hint = '. To skip such rows, fit with missing="drop"' * droppable
    return BadValueError(f"{label} has a missing value (NaN or null)", row, column + hint)


def _describe_column(table: Table, j: int) -> tuple[str, str]:
    """The name of the argument that holds column j, and a suffix such as ", column 2" or none."""
    if j == 0:
        source = table.weights
        label = table.labels.weights
        place = 0
    elif j < table.terms:
        source = table.X
        label = table.labels.X
        place = j - 1
    else:
        source = table.y
        label = table.labels.y
        place = j - table.terms
    assert source is not None
    if source.names:
        return label, f", column {source.names[place]!r}"
    return label, "" if source.vector and source is not table.X else f", column {place}"


def first_bad_value(table: Table, start: int) -> BadValueError:
    """The error for the first bad value in the block at row `start`, which must contain one."""
    stop = min(start + max(table.view.block_rows, 256), table.view.stop)
    values = table.between(start, stop).values().T
    bad = np.isinf(values) if table.drops else ~np.isfinite(values)
    bad[:, 0] |= values[:, 0] < 0
    i, j = np.argwhere(bad)[0]
    label, column = _describe_column(table, j)
    value = values[i, j]
    if np.isnan(value):
        return missing_value(label, start + int(i), column)
    what = "infinity" if np.isinf(value) else f"a negative weight ({value:g})"
    return BadValueError(f"{label} has {what}", start + int(i), column)


def refuse_uneven_gaps(table: Table, absent: np.ndarray | None = None) -> None:
    """Raise if a row would be dropped for one target's missing value, though another has one.

    `absent` flags rows that are dropped in any case.
    """
    if not (table.drops and table.y and table.y.width > 1):
        return
    targets = Table(None, table.y)
    step = max(_COPIED_AT_ONCE // targets.columns, 32)
    is_uneven = np.empty(table.rows, bool)
    for start in range(0, table.rows, step):
        gaps = np.isnan(targets.between(start, min(start + step, table.rows)).values()[1:])
        is_uneven[start : start + step] = gaps.any(axis=0) & ~gaps.all(axis=0)
    if not is_uneven.any():
        return
    zeros = from_array(np.broadcast_to(0.0, table.rows), "y")
    is_uneven &= fitted_rows(Table(table.X, zeros, table.weights, drops=True))
    (rows,) = np.nonzero(is_uneven if absent is None else is_uneven & ~absent)
    if len(rows):
        row = int(rows[0])
        gaps = np.isnan(targets.between(row, row + 1).values()[1:, 0])
        names = table.y.names or [f"y{t}" for t in range(table.y.width)]
        lacking = names[gaps.argmax()]
        present = names[gaps.argmin()]
        raise BadValueError(
            f"the target {lacking!r} is missing",
            row,
            f", where {present!r} is not. Targets share their rows, so {present!r} would lose that "
            "one too. Fit each target alone, or drop such rows first",
        )
