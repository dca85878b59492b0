"""The panel: all the factors' levels in one numbering, and how strongly the rows connect them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.tables.arrays import from_array, read_only
from fastols._core.tables.table import Table, as_doubles, fitted_rows
from fastols._effects.cells import (
    Cells,
    Codes,
    copy_in_order,
    count_levels,
    fill_cells,
    merge_repeats,
    place_cells,
    weigh_levels,
)
from fastols._effects.singletons import close_gaps, flag_singletons
from fastols._inputs.factors import Factor
from fastols._inputs.keys.keys import Keys
from fastols._jit.memory import address_of_array
from fastols._solvers.fitted_rows import FittedRows
from fastols._threads import map_on_threads

_ALL_ONES = np.empty(0)


class Numbering(NamedTuple):
    """One range of numbers for all levels. The *main* factor's come after the others'."""

    sizes: tuple[int, ...]  # each factor's number of levels, in the caller's order
    main: int
    others: list[int]
    levels: int
    other_levels: int
    spans: list[slice]  # the numbers of each factor's levels

    @classmethod
    def of(cls, sizes: Sequence[int], main: int) -> "Numbering":
        others = [k for k in range(len(sizes)) if k != main]
        firsts = list(accumulate([sizes[k] for k in others], initial=0))
        firsts.insert(main, firsts.pop())
        spans = [slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
        return cls(tuple(sizes), main, others, sum(sizes), firsts[main], spans)

    def codes(self, factors: Sequence[Factor], which: Sequence[int]) -> Codes:
        """The `Codes` of the factors listed in `which`. The caller must keep the factors alive."""
        addresses = [address_of_array(factors[k].codes) for k in which]
        firsts = [self.spans[k].start for k in which]
        return Codes(np.array(addresses, np.int64), np.array(firsts, np.int64))


def fitted_flags(table: Table) -> np.ndarray:
    """`fitted_rows` for a kernel: empty if all of them are."""
    flags = fitted_rows(table)
    return np.empty(0, np.uint8) if flags is None else flags.view(np.uint8)


def _empty_cells(starts: np.ndarray, count: int, factors: int, is_weighted: bool) -> Cells:
    return Cells(starts, np.empty((count, factors), np.int32), np.empty(count * is_weighted))


def _side_by_side(first: Cells, second: Cells) -> Cells:
    starts = first.starts + second.starts
    is_weighted = len(first.weights) + len(second.weights) > 0
    both = _empty_cells(starts, starts[-1], first.others.shape[1], is_weighted)
    place_cells(first, starts, both)
    place_cells(second, starts[:-1] + np.diff(first.starts), both)
    return both


def _compact(cells: Cells) -> Cells:
    """Merge repeated cells, but only if that halves their number: merged cells need weights."""
    count, factors = cells.others.shape
    longest = int(np.diff(cells.starts).max(initial=0))
    slots = np.full((2 << longest.bit_length(), 2), -1)
    starts = np.zeros_like(cells.starts)
    distinct = merge_repeats(cells, slots, _empty_cells(starts, 0, factors, True))
    if 2 * distinct > count:
        return cells
    merged = _empty_cells(starts, distinct, factors, True)
    slots[:] = -1
    merge_repeats(cells, slots, merged)
    return merged


class Panel(NamedTuple):
    numbering: Numbering
    counts: np.ndarray  # of each level's rows
    cells: Cells

    def merged(self, other: "Panel") -> "Panel":
        cells = _compact(_side_by_side(self.cells, other.cells))
        return Panel(self.numbering, self.counts + other.counts, cells)

    def level_weights(self) -> np.ndarray:
        if not len(self.cells.weights):
            return self.counts.astype(float)
        weights = np.zeros(self.numbering.levels)
        weigh_levels(self.cells, weights)
        return weights.clip(np.finfo(float).tiny)  # so that they can be inverted

    @property
    def nobs(self) -> int:
        return int(self.counts[self.numbering.other_levels :].sum())


def _count_rows(table: Table, numbering: Numbering, is_fitted: np.ndarray) -> np.ndarray:
    counts = np.zeros(numbering.levels, np.int64)

    def count(k: int) -> None:
        count_levels(read_only(table.factors[k].codes), is_fitted, counts[numbering.spans[k]])

    map_on_threads(count, range(len(table.factors)), table.rows)
    return counts


def _with_twins(table: Table) -> Table:
    """The weights and factors, where a row that stands for several is two, and so no singleton."""
    assert table.weights is not None
    assert table.counts is not None
    copies = np.minimum(table.counts, 2).astype(int) * fitted_rows(table)
    rows = np.repeat(np.arange(table.rows), copies)
    weights = from_array(as_doubles(table.weights)[rows] / copies[rows], "weights")
    factors = [replace(factor, codes=factor.codes[rows]) for factor in table.factors]
    return Table(None, weights, weights, factors=factors)


def _panel_of(numbering: Numbering, weight_scale: float, design: Design, keys: list[Keys]) -> Panel:
    table = design.table if design.table.counts is None else _with_twins(design.table)
    is_fitted = fitted_flags(table)
    counts = _count_rows(table, numbering, is_fitted)
    starts = np.zeros(numbering.sizes[numbering.main] + 2, np.int64)
    np.add.accumulate(counts[numbering.other_levels :], out=starts[2:])
    weights = as_doubles(table.weights) * weight_scale if table.weights else _ALL_ONES
    main = read_only(table.factors[numbering.main].codes)
    others = numbering.codes(table.factors, numbering.others)
    cells = _empty_cells(starts[:-1], starts[-1], len(others.firsts), bool(table.weights))
    if starts[-1] == table.rows and copy_in_order(main, others, cells.others):
        return Panel(numbering, counts, Cells(starts[1:], cells.others, weights))
    fill_cells(cells, main, others, is_fitted, weights)
    return Panel(numbering, counts, cells)


def read_panel(rows: FittedRows, sizes: list[int], weight_scale: float) -> Panel:
    """Read the rows' cells and level counts. `sizes` are the factors' numbers of levels."""
    numbering = Numbering.of(sizes, main=sizes.index(max(sizes)))
    panel: Panel = rows.read(partial(_panel_of, numbering, weight_scale), Panel.merged)
    return panel


def without_singletons(panel: Panel) -> tuple[Panel, list[np.ndarray]]:
    """The panel without singletons or empty levels, and each factor's flags of the levels kept.

    The given panel is overwritten.
    """
    numbering, counts, cells = panel
    is_singleton = np.zeros(len(cells.others), np.uint8)
    flag_singletons(cells, counts, is_singleton)
    is_kept = counts > 0
    close_gaps(cells, is_singleton, np.cumsum(is_kept) - 1)
    kept = [is_kept[span] for span in numbering.spans]
    starts = cells.starts[np.append(True, kept[numbering.main])]
    cells = Cells(starts, cells.others[: starts[-1]], cells.weights[: starts[-1]])
    numbering = Numbering.of([int(flags.sum()) for flags in kept], numbering.main)
    return Panel(numbering, counts[is_kept], cells), kept
