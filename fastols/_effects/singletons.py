"""Singletons: rows that are alone in a level, or become so once others are dropped."""

import numpy as np

from fastols._effects.cells import Cells, copy_cell
from fastols._inputs.keys.codes import part_holding
from fastols._jit.decorators import kernel
from fastols._jit.memory import zero_indexes


@kernel
def flag_singletons(cells: Cells, counts: np.ndarray, is_singleton: np.ndarray) -> None:
    """Flag the singletons' cells, and take them out of the levels' `counts` of rows.

    Each level keeps the XOR of its cells' indexes, so when one cell is left, that is its index.
    """
    factors = cells.others.shape[1]
    first_main = len(counts) - (len(cells.starts) - 1)
    remaining = zero_indexes(len(counts))
    for level in range(len(cells.starts) - 1):
        for cell in range(cells.starts[level], cells.starts[level + 1]):
            remaining[first_main + level] ^= cell
            for k in range(factors):
                remaining[cells.others[cell, k]] ^= cell

    waiting = zero_indexes(len(counts))  # a level's count reaches 1 only once
    count = 0
    for level in range(len(counts)):
        if counts[level] == 1:
            waiting[count] = level
            count += 1
    while count:
        count -= 1
        if not counts[waiting[count]]:
            continue
        cell = remaining[waiting[count]]
        is_singleton[cell] = 1
        main_level = first_main + part_holding(cells.starts, cell)
        for k in range(factors + 1):
            level = cells.others[cell, k] if k < factors else main_level
            remaining[level] ^= cell
            counts[level] -= 1
            if counts[level] == 1:
                waiting[count] = level
                count += 1


@kernel
def close_gaps(cells: Cells, is_singleton: np.ndarray, numbers: np.ndarray) -> None:
    """Remove the singletons in place, and give the other levels their new `numbers`."""
    count = start = 0
    for level in range(len(cells.starts) - 1):
        stop = cells.starts[level + 1]
        for cell in range(start, stop):
            if not is_singleton[cell]:
                copy_cell(cells, cell, cells, count)
                for k in range(cells.others.shape[1]):
                    cells.others[count, k] = numbers[cells.others[count, k]]
                count += 1
        cells.starts[level + 1] = count
        start = stop
