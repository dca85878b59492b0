"""Integers too large for a float64, where no one shift can keep them all exact."""

import numpy as np

from fastols._core.reading.blocks import copy_rows
from fastols._core.reading.remainders import read_remainders
from fastols._core.reading.scaling import plain_scaling
from fastols._core.tables.table import Table


def split_copy(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """`table.values()`, and what each integer lost in being rounded to float64."""
    scaling = plain_scaling(table.view)
    rounded = copy_rows(table.view, scaling)
    cells = slice(table.columns), slice(table.rows)
    if scaling.roundoff[1 : table.columns].all():
        return rounded.values[cells], np.zeros((table.columns, table.rows))
    return rounded.values[cells], read_remainders(table.view, scaling, rounded).values[cells]


def exact_column(rounded: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """A column of `split_copy` as integers again, masked where it is missing."""
    missing = np.isnan(rounded)
    halves, lost = (np.where(missing, 0, part) for part in (rounded / 2, lost))
    whole = np.floor(halves)  # by halves, since 2**63 and 2**64 do not convert
    kind = np.uint64 if whole.min(initial=0) >= 0 else np.int64
    rest = (2 * (halves - whole) + lost).astype(np.int64)
    return np.ma.array(whole.astype(kind) * kind(2) + rest.astype(kind), mask=missing)
