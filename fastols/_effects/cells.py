"""Cells: the combinations of levels that the fitted rows have, in order of the main factor."""

from typing import NamedTuple

import numpy as np

from fastols._inputs.keys.codes import HASH_MULTIPLIER
from fastols._jit.addresses import int32s_at
from fastols._jit.decorators import inlined, kernel, routine, tuned_kernel
from fastols._jit.simd import two_sum

_CHECKED_AT_ONCE = 1024


class Cells(NamedTuple):
    """Main level g has the cells from `starts[g]` to `starts[g + 1]`. Cells may repeat."""

    starts: np.ndarray
    others: np.ndarray  # (cells, other factors), int32: each cell's other levels
    weights: np.ndarray  # empty if all are 1

    @inlined
    def weight(self, cell: int) -> float:
        return self.weights[cell] if len(self.weights) else 1.0


class Codes(NamedTuple):
    """Each row's level in each factor: `firsts[k]` plus the row's int32 at `addresses[k]`."""

    addresses: np.ndarray
    firsts: np.ndarray


@kernel
def count_levels(codes: np.ndarray, is_fitted: np.ndarray, counts: np.ndarray) -> None:
    """Count each level's rows among the fitted ones, or among all if `is_fitted` is empty."""
    for i in range(len(codes)):
        if not len(is_fitted) or is_fitted[i]:
            counts[codes[i]] += 1


@tuned_kernel
def copy_in_order(main: np.ndarray, others: Codes, out: np.ndarray) -> bool:
    """If the rows are sorted by main level, copy their other levels to `out` and return True."""
    for start in range(1, len(main), _CHECKED_AT_ONCE):
        falls = 0
        for i in range(start, min(start + _CHECKED_AT_ONCE, len(main))):
            falls += main[i] < main[i - 1]
        if falls:
            return False
    for k in range(len(others.firsts)):
        codes = int32s_at(others.addresses[k])
        first = others.firsts[k]
        for i in range(len(main)):
            out[i, k] = first + codes[i]
    return True


@kernel
def fill_cells(
    cells: Cells, main: np.ndarray, others: Codes, is_fitted: np.ndarray, weights: np.ndarray
) -> None:
    """Write a cell for each fitted row. `starts[g + 1]` moves from level g's start to its end."""
    starts = cells.starts
    for i in range(len(main)):
        if not len(is_fitted) or is_fitted[i]:
            cell = starts[main[i] + 1]
            starts[main[i] + 1] = cell + 1
            for k in range(len(others.firsts)):
                cells.others[cell, k] = others.firsts[k] + int32s_at(others.addresses[k])[i]
            if len(weights):
                cells.weights[cell] = weights[i]


@kernel
def weigh_levels(cells: Cells, weights: np.ndarray) -> None:
    """Add up each level's weight."""
    first_main = len(weights) - (len(cells.starts) - 1)
    for level in range(len(cells.starts) - 1):
        high = low = 0.0
        for cell in range(cells.starts[level], cells.starts[level + 1]):
            high, lost = two_sum(high, cells.weights[cell])
            low += lost
            for k in range(cells.others.shape[1]):
                weights[cells.others[cell, k]] += cells.weights[cell]
        weights[first_main + level] = high + low


@inlined
def copy_cell(source: Cells, cell: int, target: Cells, place: int) -> None:
    for k in range(source.others.shape[1]):
        target.others[place, k] = source.others[cell, k]
    if len(target.weights):
        target.weights[place] = source.weight(cell)


@kernel
def place_cells(part: Cells, places: np.ndarray, whole: Cells) -> None:
    """Copy the cells of each main level g into the whole, from `places[g]` on."""
    for level in range(len(part.starts) - 1):
        for cell in range(part.starts[level], part.starts[level + 1]):
            copy_cell(part, cell, whole, places[level] + cell - part.starts[level])


@routine
def _slot_of(others: np.ndarray, cell: int, slots: np.ndarray, first: int) -> int:
    """The slot of a hash table that holds a cell with the same levels, or else a free slot.

    A slot holds a row of `others` and its merged cell's index. A row before `first` marks it free.
    """
    mixed = 0
    for k in range(others.shape[1]):
        mixed = (mixed + others[cell, k]) * HASH_MULTIPLIER
    slot = mixed >> 32 & len(slots) - 1
    while slots[slot, 0] >= first:
        differences = 0
        for k in range(others.shape[1]):
            differences |= others[cell, k] ^ others[slots[slot, 0], k]
        if not differences:
            break
        slot = slot + 1 & len(slots) - 1
    return slot


@kernel
def merge_repeats(cells: Cells, slots: np.ndarray, merged: Cells) -> int:
    """Count the distinct cells, and put them into `merged` unless that has no room for any.

    `slots` is filled with -1. Its length is a power of 2, above any main level's number of cells.
    """
    count = 0
    for level in range(len(cells.starts) - 1):
        first = cells.starts[level]
        for cell in range(first, cells.starts[level + 1]):
            slot = _slot_of(cells.others, cell, slots, first)
            if slots[slot, 0] < first:
                slots[slot, 0] = cell
                slots[slot, 1] = count
                if len(merged.weights):
                    copy_cell(cells, cell, merged, count)
                count += 1
            elif len(merged.weights):
                merged.weights[slots[slot, 1]] += cells.weight(cell)
        merged.starts[level + 1] = count
    return count
