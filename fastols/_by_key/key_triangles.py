"""The triangle of each of a few keys in one table, and the triangles of their unions."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fastols._by_key.dealing import dealt_triangles
from fastols._core.design import require_square_memory
from fastols._core.summaries.rearranging import blank_triangle
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.table import Table
from fastols._inputs.keys.codes import for_kernels, sort_positions
from fastols._solvers.accumulated import triangle_of
from fastols._solvers.copies import sorted_parts
from fastols._solvers.merging import merged_triangles
from fastols._solvers.routes import design_of

_MOST_LONG_KEYS = 64  # whose hands, when rows are dealt, stay in the processor's cache
_LONG_ROWS = 1024  # for a key; with fewer, a call from Python for each would show


def are_long(table: Table, count: int) -> bool:
    """Whether `count` keys have, on average, rows enough to be worth a summary on all threads."""
    return count <= _MOST_LONG_KEYS and table.rows >= count * max(_LONG_ROWS, 2 * table.terms)


def triangles_by_key(
    table: Table, codes: np.ndarray, count: int, for_penalty: bool = False
) -> list[Triangle]:
    """The triangle of each code's rows. Those of code -1 are left out. Raises for a bad value."""
    require_square_memory(table.terms, table.columns, spare=count)
    design = design_of(table)
    is_dealt = design.reads_every_cell and are_long(table, count) and (codes[1:] < codes[:-1]).any()
    if is_dealt and (triangles := dealt_triangles(design, for_kernels(codes), count, for_penalty)):
        return triangles
    return [
        triangle_of(part, for_penalty=for_penalty)
        if part.rows
        else blank_triangle(table.terms, table.columns)
        for part in sorted_parts(table, *sort_positions(codes, count))
    ]


class Unions:
    """Merges any of some triangles. Nothing is subtracted, and unions share their halves."""

    def __init__(self, triangles: Sequence[Triangle]) -> None:
        self._triangles = triangles
        self._between = cache(self._merge_between)

    def _merge_between(self, start: int, stop: int) -> Triangle:
        if stop - start == 1:
            return self._triangles[start]
        middle = (start + stop) // 2
        return merged_triangles(self._between(start, middle), self._between(middle, stop))

    def _merge_among(self, keys: np.ndarray, start: int, stop: int) -> Triangle:
        if len(keys) == stop - start:
            return self._between(start, stop)
        middle = (start + stop) // 2
        low = keys[: keys.searchsorted(middle)]
        high = keys[len(low) :]
        if not len(high):
            return self._merge_among(low, start, middle)
        later = self._merge_among(high, middle, stop)
        return merged_triangles(self._merge_among(low, start, middle), later) if len(low) else later

    def of(self, keys: np.ndarray) -> Triangle:
        """The triangle of the rows of one or more keys, which are in rising order."""
        return self._merge_among(keys, 0, len(self._triangles))
