"""The sums of each weighted column by level, from which its effects are solved."""

from functools import lru_cache, partial

import numpy as np

from fastols._designs.dense import Design
from fastols._designs.effects.numbering import Numbering
from fastols._designs.fitted_rows import FittedRows
from fastols._designs.running import ONE_THREAD
from fastols._kernels.effects.level_sums import (
    add_exactly_to_level_sums,
    add_to_level_sums,
    merge_level_sums,
)
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.chunks import share
from fastols._kernels.runtime.memory import aligned_matrix
from fastols._kernels.runtime.quads import QUAD
from fastols._progress import show_progress
from fastols._threads import get_num_threads

_CALL_VALUES = 2**25  # between returns to Python, where Ctrl-C works
_EXACT_CALL_VALUES = 2**21
_MOST_PARTS = 8  # each reads all the rows, so more would only compete for the memory


def padded_width(columns: int) -> int:
    """That of the features and targets among a table's columns, in whole quads."""
    return -(-(columns - 1) // QUAD) * QUAD


@lru_cache(maxsize=16)
def _owned(sizes: tuple[int, ...], parts: int) -> np.ndarray:
    """Each part's first level in each factor. Few factors are split, since that costs a search."""
    owned = []
    for k, size in enumerate(sizes):
        progress = [part * len(sizes) - k * parts for part in range(parts + 1)]
        owned.append([min(max(each, 0), parts) * size // parts for each in progress])
    return np.array(owned)


def _add(numbering: Numbering, scaling: Scaling, sums: np.ndarray, design: Design) -> None:
    table = design.table
    is_large = table.rows * table.columns >= ONE_THREAD
    parts = min(get_num_threads(), _MOST_PARTS) if is_large else 1
    owned = _owned(numbering.sizes, parts)
    codes = numbering.codes(table.factors, range(len(table.factors)))
    step = max(_CALL_VALUES // (table.columns * len(table.factors)), 1)
    for start in range(0, table.rows, step):
        rows = table.eager_view.between(start, min(start + step, table.rows))
        arguments = rows, scaling, codes, owned, sums
        share(add_to_level_sums, range(parts), parts, arguments, owner=table)
        if rows.stop < table.rows:
            show_progress(rows.stop, table.rows)


def _add_exactly(numbering: Numbering, scaling: Scaling, sums: np.ndarray, design: Design) -> None:
    table = design.table
    codes = numbering.codes(table.factors, range(len(table.factors)))
    step = max(_EXACT_CALL_VALUES // table.columns, 1)
    for start in range(0, table.rows, step):
        rows = table.eager_view.between(start, min(start + step, table.rows))
        add_exactly_to_level_sums(rows, scaling, codes, sums)
        if rows.stop < table.rows:
            show_progress(rows.stop, table.rows)


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = first.copy()
    merge_level_sums(both, np.require(second, requirements="W"))
    return both


def read_level_sums(
    rows: FittedRows, numbering: Numbering, scaling: Scaling, columns: int, exactly: bool = False
) -> np.ndarray:
    """In the layout of `add_to_level_sums`."""
    empty = partial(aligned_matrix, numbering.levels, 2 * padded_width(columns))
    add = partial(_add_exactly if exactly else _add, numbering, scaling)
    sums: np.ndarray = rows.total(empty, add, _merged)
    return sums
