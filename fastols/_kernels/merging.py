"""Growing triangles that each have their own shifts, in their CENTRE column.

Before rows are added, the shifts move to the mean of old and new together. That changes only the
triangle's first row, and keeps trends and outliers elsewhere in the data from costing digits.
"""

import numpy as np

from fastols._kernels.blocks import (
    COLUMNS,
    ROUNDOFF,
    ROWS,
    SCALE,
    SHIFT,
    TERMS,
    load_block,
    new_block,
    plain_units,
    round_up,
)
from fastols._kernels.householder import CENTRE, SQUARES, TALLY, absorb, new_reflectors
from fastols._kernels.jit import LANES, kernel, routine
from fastols._kernels.simd import address_of, if_less, load, muladd, root, splat, store, total
from fastols._kernels.summaries import KEPT

WORK_ROWS = 128
Workspace = tuple[np.ndarray, np.ndarray, np.ndarray]  # a block, reflectors, and no runs


@kernel
def new_workspace(terms: int, columns: int) -> Workspace:
    block, runs = new_block(columns, np.int64(WORK_ROWS)), np.empty((1, 2), np.int64)
    runs[0, 0] = runs[0, 1] = address_of(block, 0, 0)
    return block, new_reflectors(terms), runs


@routine
def copy_into(target: np.ndarray, source: np.ndarray, count: int) -> None:
    """`target[:, :count] = source[:, :count]`, in whole vectors."""
    for j in range(len(source)):
        for i in range(0, count, LANES):
            store(target, j, i, load(source, j, i))


@routine
def _absorb_work(triangle: np.ndarray, terms: int, rows: int, work: Workspace) -> None:
    absorb(triangle, work[0], terms, round_up(rows, LANES), work[1], work[2], np.int64(0))


@routine
def move_centre(triangle: np.ndarray, j: int, centre: float) -> None:
    triangle[j, 0] += triangle[0, 0] * (triangle[j, CENTRE] - centre)
    triangle[j, CENTRE] = centre


@routine
def absorb_raw(triangle: np.ndarray, terms: int, columns: int, rows: int, work: Workspace) -> None:
    """Add the workspace's block, as `load_block` leaves it without shifts."""
    block, zero = work[0], splat(0.0)
    weights = kept = zero
    for i in range(0, rows, LANES):
        weights += load(block, 0, i)
        kept += if_less(zero, load(block, 0, i), splat(1.0), zero)
    if not total(kept):
        return
    if not triangle[0, 0]:  # starting from a value of the data keeps constant columns exact
        heaviest = 0
        for i in range(rows):
            heaviest = i if block[0, i] > block[0, heaviest] else heaviest
        for j in range(1, columns):
            triangle[j, CENTRE] = block[j, heaviest]
    per_weight = 1 / (total(weights) + triangle[0, 0] * triangle[0, 0])
    for j in range(1, columns):
        centre, sums = triangle[j, CENTRE], zero
        for i in range(0, rows, LANES):
            sums = muladd(load(block, 0, i), load(block, j, i) - splat(centre), sums)
        move_centre(
            triangle, j, centre + (total(sums) + triangle[0, 0] * triangle[j, 0]) * per_weight
        )
    for i in range(0, rows, LANES):
        roots = root(load(block, 0, i))
        store(block, 0, i, roots)
        for j in range(1, columns):
            store(block, j, i, (load(block, j, i) - splat(triangle[j, CENTRE])) * roots)
    triangle[KEPT, TALLY] += total(kept)
    _absorb_work(triangle, terms, rows, work)


@routine
def absorb_range(
    triangle: np.ndarray,
    table: np.ndarray,
    units: np.ndarray,
    start: int,
    stop: int,
    work: Workspace,
) -> None:
    """Add a table's rows from `start` to `stop`."""
    for first in range(start, stop, WORK_ROWS):
        count = WORK_ROWS if stop - first > WORK_ROWS else stop - first
        rows, _ = load_block(table, units, first, count, work[0])
        absorb_raw(triangle, table[0, TERMS], table[0, COLUMNS], rows, work)


@kernel
def merge(
    triangle: np.ndarray, other: np.ndarray, terms: int, columns: int, work: Workspace
) -> None:
    """Add another triangle that has the same scales."""
    for j in range(len(triangle)):
        triangle[j, SQUARES] += other[j, SQUARES]
        triangle[j, TALLY] += other[j, TALLY]
    if not other[0, 0]:
        return
    block, weight = work[0], other[0, 0] * other[0, 0]
    share = weight / (weight + triangle[0, 0] * triangle[0, 0])
    for j in range(1, columns):
        mine, theirs = triangle[j, CENTRE], other[j, CENTRE]
        between = (
            mine + share * (theirs - mine)
            if share < 0.5
            else theirs + (1 - share) * (mine - theirs)
        )
        move_centre(triangle, j, between)
    for start in range(0, terms, WORK_ROWS):
        rows = WORK_ROWS if terms - start > WORK_ROWS else terms - start
        for j in range(len(triangle)):
            for i in range(0, rows, LANES):
                store(block, j, i, load(other, j, start + i))
        for j in range(1, columns if start == 0 else 0):
            block[j, 0] += other[0, 0] * (other[j, CENTRE] - triangle[j, CENTRE])
        _absorb_work(triangle, terms, rows, work)


@routine
def _clear_work(work: Workspace, rows: int) -> None:
    for j in range(len(work[0])):
        for i in range(0, rows, LANES):
            store(work[0], j, i, splat(0.0))


@kernel
def untie_intercept(
    triangle: np.ndarray, units: np.ndarray, terms: int, columns: int, work: Workspace
) -> None:
    """Fold the means back into the columns: the triangle of a fit through the origin."""
    _clear_work(work, np.int64(1))
    for j in range(1, columns):
        work[0][j, 0], triangle[j, 0] = triangle[j, 0] + triangle[0, 0] * units[SHIFT, j], 0.0
    _absorb_work(triangle, terms, np.int64(1), work)


@kernel
def add_penalty(triangle: np.ndarray, roots: np.ndarray, work: Workspace) -> None:
    """Add the rows `diag(roots)`, which make least squares a ridge regression."""
    for start in range(0, len(roots), WORK_ROWS):
        rows = WORK_ROWS if len(roots) - start > WORK_ROWS else len(roots) - start
        _clear_work(work, rows)
        for i in range(rows):
            work[0][start + i, i] = roots[start + i]
        _absorb_work(triangle, len(roots), rows, work)


@kernel
def extend(triangle: np.ndarray, units: np.ndarray, table: np.ndarray) -> bool:
    """Add a table's rows to a triangle, and move the shifts in `units` with it.

    Returns False, with both spoilt, unless everything is unscaled and small enough to be exact.
    """
    terms, columns, reading = table[0, TERMS], table[0, COLUMNS], plain_units(table)
    for j in range(columns):
        triangle[j, CENTRE] = units[SHIFT, j]
        if units[SCALE, j] != 1 or not abs(units[SHIFT, j]) < 2.0**50:
            return False
    absorb_range(
        triangle, table, reading, np.int64(0), table[0, ROWS], new_workspace(terms, columns)
    )
    for j in range(columns):
        units[SHIFT, j] = triangle[j, CENTRE]
        units[ROUNDOFF, j] = max(units[ROUNDOFF, j], reading[ROUNDOFF, j])
    return True
