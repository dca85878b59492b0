"""Errors that name a bad value's argument, row and column."""

import numpy as np

from fastols._errors import BadValueError
from fastols._inputs.table import Table


def missing_value(label: str, row: int, column: str = "") -> BadValueError:
    droppable = label in ("X", "y", "weights", "by", "clusters", "absorb", "on")
    hint = '. To skip such rows, fit with missing="drop"' * droppable
    return BadValueError(f"{label} has a missing value (NaN or null)", row, column + hint)


def _describe_column(table: Table, j: int) -> tuple[str, str]:
    """The argument that column j belongs to, and words for its place in it if it needs any."""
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
    """The error for the block at row `start`, which a survey has found to hold one."""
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
