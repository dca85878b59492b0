"""Rolling and expanding windows. No row is ever subtracted, so none can poison later windows.

Windows are taken LANES at a time, which is a *step*. Those of a step share all their rows but
LANES, so each is that shared *core* plus a few *loose* rows at its two ends. The core is a suffix
of the rows before a boundary, merged with a prefix of those after it. When the suffixes run out,
the boundary moves up and they are rebuilt.
"""

from typing import NamedTuple

import numpy as np

from fastols._kernels.many.lanes.solving import fit_lanes
from fastols._kernels.many.lanes.state import Lanes, enter_lane, new_lanes
from fastols._kernels.many.results import Results, enter_solution
from fastols._kernels.reading.blocks import Block, load_block, new_block
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.chunks import claimed
from fastols._kernels.runtime.jit import LANES, kernel, portable, routine
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.simd import larger, load, smaller, splat, store
from fastols._kernels.runtime.struct_types import assign, duplicate, stacked, word_count
from fastols._kernels.solving.problem import Model
from fastols._kernels.solving.refinement import IF_NEEDED, NEVER
from fastols._kernels.solving.serial import SerialDesign
from fastols._kernels.solving.solve import solve_triangle
from fastols._kernels.summaries.triangle import (
    Triangle,
    add_to_triangle,
    empty_triangle,
    load_to_suit,
    merge_triangles,
)

_MOST_REFINED_VALUES = 2**14  # a longer window is not read again, so no window takes long


class Windows(NamedTuple):
    length: int
    chunk_rows: int
    constant_term: int  # the feature that stands in for the intercept throughout, or 0
    bounds: np.ndarray  # series s is the rows `bounds[s]` to `bounds[s + 1]`
    places: np.ndarray  # where the fit of each row goes; empty if they are in order


@routine
def _within(series: Rows, start: int, stop: int) -> Rows:
    """Those of some rows that the series has."""
    first = larger(start, series.start)
    return series.between(first, larger(stop, first))


@kernel
def _stack_suffixes(series: Rows, first: int, boundary: int, stack: np.ndarray) -> None:
    """Make the k-th triangle that of the rows from `first + k * LANES` up to the boundary."""
    suffix = empty_triangle(series)
    stop = boundary
    for k in range(len(stack) - 1, -1, -1):
        add_to_triangle(_within(series, first + k * LANES, stop), suffix)
        assign(stacked(stack, k, suffix), suffix)
        stop = first + k * LANES


@routine
def _load_half(
    rows: Rows, start: int, scaling: Scaling, block: Block, loose: np.ndarray, half: int
) -> None:
    """Put the LANES rows from `start` in one half of `loose`. Those not in `rows` get weight 0."""
    count = rows.stop - rows.start
    if count:
        load_block(rows, rows.start, scaling, block)
    absent = rows.start - start
    for j in range(rows.columns):
        store(loose, j, half * LANES, splat(0.0) if absent else load(block.values, j, 0))
        for i in range(count if absent else 0):
            loose[j, half * LANES + absent + i] = block.values[j, i]


@kernel
def _fit_carefully(
    window: Rows, shared: Rows, core: Triangle, model: Model, results: Results, f: int
) -> None:
    """Solve one window, which is the `shared` rows of the core and those around them."""
    triangle = duplicate(core)
    add_to_triangle(window.between(window.start, shared.start), triangle)
    add_to_triangle(window.between(shared.stop, window.stop), triangle)
    is_short = (window.stop - window.start) * window.columns <= _MOST_REFINED_VALUES
    design = SerialDesign(window, IF_NEEDED if is_short else NEVER)
    enter_solution(solve_triangle(triangle, design, model), results, f)


@portable
def _fit_step(
    series: Rows,
    ends: Rows,
    core: Triangle,
    windows: Windows,
    model: Model,
    lanes: Lanes,
    results: Results,
) -> None:
    """Fit the windows that end at the rows of one step."""
    block = new_block(series.columns, LANES)
    if not core.moments.nobs:
        load_to_suit(core, ends, ends.start, block)
    head = ends.start - larger(windows.length, LANES)
    _load_half(_within(series, head, head + LANES), head, core.scaling, block, lanes.nearby, 0)
    _load_half(ends, ends.start, core.scaling, block, lanes.nearby, 1)
    fit_lanes(lanes, core, larger(LANES - windows.length, 0), model)
    for row in range(ends.start, ends.stop):
        f = windows.places[row] if len(windows.places) else row
        if not enter_lane(lanes, row - ends.start, results, f):
            window = _within(series, row + 1 - windows.length, row + 1)
            shared = _within(window, head + LANES, ends.start)
            _fit_carefully(window, shared, core, model, results, f)


@kernel
def _fit_stretch(
    series: Rows, ends: Rows, windows: Windows, model: Model, lanes: Lanes, results: Results
) -> None:
    """Fit the windows that end at some rows, the first of which is the boundary."""
    prefix = empty_triangle(series)
    core = empty_triangle(series)
    steps = (ends.stop - ends.start + LANES - 1) // LANES
    first = ends.start + LANES - windows.length
    # So many more steps have the first one's suffix, since it reaches back to the series' start.
    repeats = smaller(larger(series.start - first, 0) // LANES, steps - 1)
    suffixes = zero_matrix(steps - repeats if windows.length > LANES else 0, word_count(core))
    _stack_suffixes(series, first + repeats * LANES, ends.start, suffixes)
    for step in range(steps):
        start = ends.start + step * LANES
        if len(suffixes):
            assign(core, stacked(suffixes, larger(step - repeats, 0), core))
            if step:
                add_to_triangle(series.between(start - LANES, start), prefix)
                merge_triangles(core, prefix)
            else:
                assign(prefix.scaling, core.scaling)
        own = ends.between(start, smaller(start + LANES, ends.stop))
        _fit_step(series, own, core, windows, model, lanes, results)


@kernel
def fit_windows(
    counters: np.ndarray, rows: Rows, model: Model, results: Results, windows: Windows
) -> None:
    """Fit the window that ends at each row."""
    bounds = windows.bounds
    lanes = new_lanes(rows.terms, rows.columns, windows.constant_term)
    stretch = windows.length & -LANES if windows.length > LANES else windows.chunk_rows
    s = 0
    for chunk in claimed(counters):
        row = chunk * windows.chunk_rows
        last = smaller(row + windows.chunk_rows, bounds[-1])
        while row < last:
            while bounds[s + 1] <= row:
                s += 1
            series = rows.between(bounds[s], bounds[s + 1])
            ends = rows.between(row, smaller(smaller(row + stretch, last), series.stop))
            _fit_stretch(series, ends, windows, model, lanes, results)
            row = ends.stop
