"""The loop over chunks of windows, and over their stretches."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._core.solving.problem import Model
from fastols._core.solving.refinement import IF_NEEDED, NEVER
from fastols._core.solving.serial import SerialDesign
from fastols._core.solving.solve import solve_triangle
from fastols._core.summaries.ranges import add_to_ranges, choose_scales, empty_ranges
from fastols._core.summaries.triangle import Triangle, add_to_triangle
from fastols._groups.many_results import Results, enter_solution
from fastols._inputs.keys.codes import part_holding
from fastols._jit.chunks import claimed
from fastols._jit.decorators import LANES, kernel, portable, routine
from fastols._jit.memory import zero_indexes, zero_matrix
from fastols._jit.simd import larger, smaller
from fastols._windows.decay import Decay, Fading, fading_rows, to_growth
from fastols._windows.growing import (
    Growth,
    Steps,
    count_only,
    grow,
    new_scan,
    run_scan,
    start_from,
)
from fastols._windows.joining import Lanes, new_lanes
from fastols._windows.lane_fits import fit_while_sound
from fastols._windows.soundness import Setting
from fastols._windows.states import StateLayout
from fastols._windows.triangle_tree import TriangleTree, faded, triangle_between

LONGEST_SCAN = 128  # if a stretch's heads share more rows, a triangle of those is quicker
_MOST_GROWTH = 100.0  # half-lives past the row that weights are relative to, before it is moved
_FAINT_SQUARES = 1e-130  # below this, a column's centred squares may be from very light rows alone
_SAMPLE_ROWS = 16
_MOST_REFINED_VALUES = 2**14  # a larger window is not refined, so that none takes long


class Windows(NamedTuple):
    """Window w is the rows `starts[w]` to `stops[w]`, at least one. The stops never fall.

    If both are empty, a window of up to `length` rows ends at each row. It stays within its series,
    and series s is the rows `bounds[s]` to `bounds[s + 1]`.
    """

    total: int
    starts: np.ndarray
    stops: np.ndarray
    length: int
    bounds: np.ndarray


class WindowPlan(NamedTuple):
    windows: Windows
    chunk_windows: int
    model: Model
    constant_term: int
    decay: Decay
    tree: TriangleTree


class _Workspace(NamedTuple):
    """One thread's workspace for a chunk of windows, which are numbered from 0 within it."""

    starts: np.ndarray
    stops: np.ndarray
    heads: Growth
    tails: Growth
    lanes: Lanes


@routine
def _list_windows(windows: Windows, first: int, count: int, chunk: _Workspace) -> None:
    if len(windows.stops):
        for w in range(count):
            chunk.starts[w] = windows.starts[first + w]
            chunk.stops[w] = windows.stops[first + w]
        return
    series = part_holding(windows.bounds, first)
    for w in range(count):
        while windows.bounds[series + 1] <= first + w:
            series += 1
        chunk.stops[w] = first + w + 1
        chunk.starts[w] = larger(first + w + 1 - windows.length, windows.bounds[series])


@kernel
def _sampled_scaling(rows: Rows) -> Scaling:
    """Scales that suit a sample of rows. Only integer columns get a shift, as theirs is exact."""
    ranges = empty_ranges(rows.columns)
    add_to_ranges(rows, ranges)
    scaling = plain_scaling(rows)
    choose_scales(ranges, scaling)
    for j in range(1, rows.columns):
        if not scaling.roundoff[j] and ranges.lowest[j] <= ranges.highest[j]:
            scaling.shifts[j] = np.floor(ranges.lowest[j] * scaling.scales[j])
    return scaling


@routine
def _end_of_stretch(chunk: _Workspace, first: int, count: int, decay: Decay, reference: int) -> int:
    end = first + 1
    while end < count and chunk.starts[end - 1] <= chunk.starts[end] < chunk.stops[first]:
        if len(decay.ticks) and decay.halvings(reference, chunk.stops[end] - 1) > 2 * _MOST_GROWTH:
            break
        end += 1
    return end


@kernel
def _grow_whole(
    rows: Rows, chunk: _Workspace, backwards: Steps, scaling: Scaling, layout: StateLayout
) -> None:
    """Make each head of a stretch its whole window, by halving the stretch again and again.

    The first head of a run of windows holds the rows that they all share, and each half adds those
    that it shares too. So a window costs about log₂ of the stretch's length in added rows.
    """
    starts, stops, heads, _, _ = chunk
    first = backwards.end + 1
    end = backwards.first + 1
    grow(heads, rows, scaling, backwards.state, first, backwards.edge, starts[end - 1], layout)
    lasts = zero_indexes(end)  # of the run that each window starts
    lasts[first] = end - 1
    for w in range(first, end):
        while lasts[w] > w:
            last = lasts[w]
            middle = (w + last + 1) >> 1
            grow(heads, rows, scaling, w, middle, stops[w], stops[middle], layout)
            grow(heads, rows, scaling, w, w, starts[last], starts[middle - 1], layout)
            lasts[middle] = last
            lasts[w] = middle - 1


@kernel
def _scan_chunk(
    fading: Fading,
    chunk: _Workspace,
    count: int,
    tree: TriangleTree,
    setting: Setting,
    layout: StateLayout,
) -> None:
    """Fill in each window's head and tail, and in `setting.growth` log2 of its weights' factor."""
    starts, stops, heads, tails, _ = chunk
    decay = fading.decay
    scaling = setting.scaling
    empty = len(heads.states) - 2
    first = reference = 0
    while first < count:
        boundary = stops[first]
        if not first or (
            len(decay.ticks) and decay.halvings(reference, boundary - 1) > _MOST_GROWTH
        ):
            reference = boundary - 1
            fading.weigh_from(reference)
            heads.stop = tails.stop = 0
        end = _end_of_stretch(chunk, first, count, decay, reference)
        backwards = Steps(-1, end - 1, first - 1, starts, boundary, empty)
        if boundary - starts[end - 1] > LONGEST_SCAN:
            shared = triangle_between(fading, tree, starts[end - 1], boundary, reference)
            start_from(heads, shared, scaling, layout)
            backwards = Steps(-1, end - 1, first - 1, starts, starts[end - 1], empty + 1)
        if layout.is_wide():
            _grow_whole(fading.rows, chunk, backwards, scaling, layout)
        else:
            if backwards.edge < boundary and fading.has_only_negligible(backwards.edge, reference):
                count_only(heads, backwards, layout)
            else:
                run_scan(heads, fading.rows, scaling, backwards, layout)
            forwards = Steps(1, first, end, stops, boundary, empty)
            run_scan(tails, fading.rows, scaling, forwards, layout)
        for w in range(first, end if len(decay.ticks) else 0):
            setting.growth[0, w] = decay.halvings(reference, stops[w] - 1)
        first = end


@routine
def _has_faint_column(triangle: Triangle) -> bool:
    """Whether a feature varies only in rows so light that Householder steps may have lost some."""
    is_faint = False
    for j in range(1, triangle.moments.terms):
        is_faint |= 0 < triangle.moments.squares[j] < _FAINT_SQUARES
    return is_faint


@kernel
def _fit_carefully(
    fading: Fading, chunk: _Workspace, own: range, plan: WindowPlan, results: Results, f: int
) -> None:
    """Solve the unsound windows of `own` by QR, reusing a triangle of the rows that all share."""
    start = 0
    for w in own:
        start = larger(chunk.starts[w], start)
    stop = chunk.stops[own.start]
    fading.weigh_from(stop - 1)
    core = triangle_between(fading, plan.tree, smaller(start, stop), stop, stop - 1)
    for w in own:
        if chunk.lanes.is_sound[0, w - own.start]:
            continue
        window = fading.rows.between(chunk.starts[w], chunk.stops[w])
        fading.weigh_from(window.stop - 1)
        if start < stop:
            triangle = faded(core, fading.decay, stop - 1, window.stop - 1)
            add_to_triangle(window.between(window.start, start), triangle)
            add_to_triangle(window.between(stop, window.stop), triangle)
        else:
            triangle = triangle_between(
                fading, plan.tree, window.start, window.stop, window.stop - 1
            )
        is_short = (window.stop - window.start) * window.columns <= _MOST_REFINED_VALUES
        design = SerialDesign(window, IF_NEEDED if is_short else NEVER)
        solution = solve_triangle(triangle, design, plan.model)
        solution.is_inexact |= len(plan.decay.ticks) > 0 and _has_faint_column(triangle)
        enter_solution(solution, results, f + w - own.start)


@portable
def _fit_chunk(
    rows: Rows,
    fading: Fading,
    chunk: _Workspace,
    first: int,
    plan: WindowPlan,
    results: Results,
    layout: StateLayout,
) -> None:
    count = smaller(plan.chunk_windows, plan.windows.total - first)
    _list_windows(plan.windows, first, count, chunk)
    sample = rows.between(chunk.stops[0] - 1, smaller(chunk.stops[0] + _SAMPLE_ROWS, rows.stop))
    growth = zero_matrix(1, plan.chunk_windows)
    setting = Setting(plan.model, plan.constant_term, _sampled_scaling(sample), growth)
    _scan_chunk(fading, chunk, count, plan.tree, setting, layout)
    to_growth(growth, plan.decay)
    lanes = chunk.lanes
    heads = chunk.heads.states
    tails = chunk.tails.states
    w = 0
    while w < count:
        w = fit_while_sound(lanes, heads, tails, range(w, count), setting, results, first, layout)
        if w < count:
            own = range(w, smaller(w + LANES, count))
            _fit_carefully(fading, chunk, own, plan, results, first + w)
        w += LANES


@kernel
def fit_windows(
    counters: np.ndarray, rows: Rows, plan: WindowPlan, results: Results, layout: StateLayout
) -> None:
    room = plan.chunk_windows
    heads = new_scan(rows.columns, room, layout)
    tails = new_scan(rows.columns, 0 if layout.is_wide() else room, layout)
    chunk = _Workspace(zero_indexes(room), zero_indexes(room), heads, tails, new_lanes(layout))
    for number in claimed(counters):
        fading = fading_rows(rows, plan.decay)
        _fit_chunk(rows, fading, chunk, number * room, plan, results, layout)
