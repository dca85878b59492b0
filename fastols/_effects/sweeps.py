"""Sweeps: products with the other levels' normal matrix, once the main factor is eliminated.

Each is one pass over the cells, on four columns at once. Matrices are (levels, 4).
"""

from typing import NamedTuple

import numpy as np

from fastols._effects.cells import Cells
from fastols._jit.chunks import claimed
from fastols._jit.decorators import inlined, kernel, tuned_kernel
from fastols._jit.quads import QUAD, Quad, add_quad, get_quad, put_quad, quad_of
from fastols._jit.simd import address_of, muladd, prefetch

_CACHED_LEVELS = 2**14  # up to here the effects and their sums stay in the L2 cache
_CELLS_AHEAD = 24  # from a cell to the one whose levels are prefetched


class Sweep(NamedTuple):
    """A sweep's inputs. Each main level gets the effect that gives its fitted values a mean of 0.

    If `means` is not empty, it holds the means to reach instead, and is replaced by those effects.
    """

    effects: np.ndarray  # of the other levels
    per_weight: np.ndarray  # 1 over each main level's weight
    means: np.ndarray
    has_weak_links: bool


@inlined
def _sum_of_effects(others: np.ndarray, factors: int, cell: int, effects: np.ndarray) -> Quad:
    total = get_quad(effects, others[cell * factors])
    for k in range(1, factors):
        total += get_quad(effects, others[cell * factors + k])
    return total


@inlined
def _add_to_levels(
    others: np.ndarray, factors: int, cell: int, value: Quad, out: np.ndarray
) -> None:
    for k in range(factors):
        add_quad(out, others[cell * factors + k], value)


@inlined
def _sweep_levels(
    cells: Cells, others: np.ndarray, factors: int, levels: range, given: Sweep, out: np.ndarray
) -> None:
    """Add these main levels' weighted fitted values to `out`. `others` is `cells.others`, flat."""
    effects, per_weight, means, _ = given
    is_far = len(effects) > _CACHED_LEVELS
    for level in levels:
        start = cells.starts[level]
        stop = cells.starts[level + 1]
        total = quad_of(0.0)
        for cell in range(start, stop):
            weight = quad_of(cells.weight(cell))
            total = muladd(weight, _sum_of_effects(others, factors, cell, effects), total)
            if is_far and (cell + _CELLS_AHEAD) * factors < len(others):
                for k in range(factors):
                    later = others[(cell + _CELLS_AHEAD) * factors + k]
                    prefetch(address_of(effects, 0, QUAD * later))
                    prefetch(address_of(out, 0, QUAD * later))
        main = total * quad_of(-per_weight[level])
        if len(means):
            main += get_quad(means, level)
            put_quad(means, level, main)
        for cell in range(start, stop):
            fitted = _sum_of_effects(others, factors, cell, effects) + main
            _add_to_levels(others, factors, cell, quad_of(cells.weight(cell)) * fitted, out)


@kernel
def _sweep_from_heaviest(
    cells: Cells, others: np.ndarray, first: int, stop: int, given: Sweep, out: np.ndarray
) -> None:
    """`_sweep_levels`, in which a heavy cell's rounding errors cannot swamp the light cells.

    Effects are measured from those of a level's heaviest cell, which takes what the others leave.
    """
    effects, per_weight, means, _ = given
    factors = cells.others.shape[1]
    for level in range(first, stop):
        own = range(cells.starts[level], cells.starts[level + 1])
        heaviest = cells.starts[level]
        for cell in own:
            heaviest = cell if cells.weights[cell] > cells.weights[heaviest] else heaviest
        base = _sum_of_effects(others, factors, heaviest, effects)
        total = quad_of(0.0)
        for cell in own:
            step = _sum_of_effects(others, factors, cell, effects) - base
            total = muladd(quad_of(cells.weights[cell]), step, total)
        fitted = total * quad_of(-per_weight[level])
        left = quad_of(0.0)
        if len(means):
            left = get_quad(means, level) * quad_of(1 / per_weight[level])
            fitted += get_quad(means, level)
            put_quad(means, level, fitted - base)
        for cell in own:
            if cell != heaviest:
                step = _sum_of_effects(others, factors, cell, effects) - base
                weighted = quad_of(cells.weights[cell]) * (step + fitted)
                left -= weighted
                _add_to_levels(others, factors, cell, weighted, out)
        _add_to_levels(others, factors, heaviest, left, out)


@tuned_kernel
def sweep_range(
    cells: Cells, others: np.ndarray, first: int, stop: int, given: Sweep, out: np.ndarray
) -> None:
    """Add up the weighted fitted values of a range of main levels, by other level."""
    for level in range(len(out)):
        put_quad(out, level, quad_of(0.0))
    levels = range(first, stop)
    factors = cells.others.shape[1]
    if given.has_weak_links:
        _sweep_from_heaviest(cells, others, first, stop, given, out)
    elif factors == 1:  # with a constant, the loops over the factors disappear
        _sweep_levels(cells, others, 1, levels, given, out)
    elif factors == 2:
        _sweep_levels(cells, others, 2, levels, given, out)
    else:
        _sweep_levels(cells, others, factors, levels, given, out)


@kernel
def sweep_chunks(
    counters: np.ndarray,
    cells: Cells,
    others: np.ndarray,
    bounds: np.ndarray,
    given: Sweep,
    sums: np.ndarray,
) -> None:
    """Sweep each chunk c, the main levels from `bounds[c]` on, into its own part of `sums`."""
    for chunk in claimed(counters):
        out = sums[chunk * len(given.effects) : (chunk + 1) * len(given.effects)]
        sweep_range(cells, others, bounds[chunk], bounds[chunk + 1], given, out)


@kernel
def add_up_chunks(sums: np.ndarray, levels: int) -> None:
    """Add all the chunks' parts of `sums` into the first."""
    for level in range(levels):
        total = get_quad(sums, level)
        for row in range(level + levels, len(sums), levels):
            total += get_quad(sums, row)
        put_quad(sums, level, total)


@kernel
def multiply_rows(values: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """`out = values * factors[:, None]`."""
    for level in range(len(out)):
        put_quad(out, level, get_quad(values, level) * quad_of(factors[level]))
