"""Heads and tails: states that grow a row at a time, by rotations that need no square root."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.blocks import Block, load_block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.triangle import Triangle
from fastols._jit.decorators import inlined, kernel, routine, tuned_kernel
from fastols._jit.memory import row_of
from fastols._jit.quads import QUAD, load_quad, quad_down, quad_of, store_quad
from fastols._jit.simd import address_of, larger, muladd, smaller
from fastols._jit.structs import Indexes, Matrix, Struct
from fastols._windows.decay import NEGLIGIBLE_HALVINGS
from fastols._windows.states import DIAGONAL, EMPTY_DIAGONAL, NOBS, WEIGHT, StateLayout

_BLOCK_ROWS = 128
_NEGLIGIBLE_WEIGHT = 2.0**-NEGLIGIBLE_HALVINGS
_LARGEST_NEGLIGIBLE = 2.0**150  # a larger value may count in spite of such a weight
_SMALLEST_DIAGONAL = 2.0**-1000


class Growth(Struct):
    """The heads or the tails of a chunk's windows, and the block of rows that they last read."""

    first: int  # the block holds the rows from `first` to `stop`
    stop: int
    block: Block
    deviations: Matrix  # scratch, for one row
    edges: Indexes  # scratch, with an entry for each window
    states: Matrix  # one for each window, then an empty one, then one for `start_from`


class Steps(NamedTuple):
    """A scan of a stretch's windows, backwards for heads and forwards for tails."""

    step: int  # -1 or 1
    first: int  # the windows are range(first, end, step)
    end: int
    edges: np.ndarray  # each window's start, or its stop
    edge: int  # the edge at which the scan starts
    state: int  # the row of `Scan.states` that it starts from


@kernel
def new_scan(columns: int, windows: int, layout: StateLayout) -> Growth:
    block = new_block(columns + QUAD, _BLOCK_ROWS)
    scan = Growth(
        block=block,
        deviations=(1, layout.width()),
        edges=windows,
        states=(windows + 2, layout.words()),
    )
    for j in range(layout.features()):
        scan.states[windows, DIAGONAL + j] = EMPTY_DIAGONAL
    return scan


@inlined
def _move_means(
    values: np.ndarray,
    i: int,
    source: np.ndarray,
    target: np.ndarray,
    x: np.ndarray,
    layout: StateLayout,
) -> float:
    """Add row i to the means, leave its deviations from the old ones in x, return their weight."""
    weight = values[0, i]
    earlier = source[0, WEIGHT]
    per_total = 1 / (earlier + weight)
    target[0, WEIGHT] = earlier + weight
    for k in range(0, layout.width(), QUAD):
        own = quad_down(values, 1 + k, i)
        high = load_quad(source, 0, layout.high() + k)
        low = load_quad(source, 0, layout.low() + k)
        deviation = (own - high) - low
        store_quad(x, 0, k, deviation if earlier else quad_of(0.0))
        if weight > earlier:  # the new mean is nearer to this row, so less is rounded from there
            high = own
            low = deviation * quad_of(-earlier * per_total)
        else:
            low = muladd(deviation, quad_of(weight * per_total), low)
        if not i & 7:  # often enough for the low part to stay small
            rounded = high + low
            low -= rounded - high
            high = rounded
        store_quad(target, 0, layout.high() + k, high)
        store_quad(target, 0, layout.low() + k, low)
    return weight * (earlier * per_total) if earlier else 1.0


@inlined
def _rotate(
    source: np.ndarray, target: np.ndarray, x: np.ndarray, weight: float, layout: StateLayout
) -> None:
    """Fold the deviations x into the U and D of `source`, and write the result to `target`.

    Each column lowers the row's weight. Tracking 1 / weight keeps divisions out of that chain.
    """
    per_weight = 1 / weight
    for j in range(layout.features()):
        old = source[0, DIAGONAL + j]
        target[0, DIAGONAL + j] = muladd(weight * x[0, j], x[0, j], old)
        ratio = x[0, j] * (1 / old)
        before = per_weight
        per_weight = muladd(ratio, x[0, j], per_weight)
        weight = 1 / per_weight
        kept = before * weight
        gain = ratio * weight
        pivot = quad_of(-x[0, j])
        row = layout.row(j)
        for k in range((j + 1) & -QUAD, layout.width(), QUAD):
            entries = load_quad(source, 0, row + k)
            rest = load_quad(x, 0, k)
            store_quad(x, 0, k, muladd(pivot, entries, rest))
            store_quad(target, 0, row + k, muladd(quad_of(kept), entries, quad_of(gain) * rest))
    weight = muladd(per_weight, 0.0, weight)  # NaN after an overflow
    for k in range(layout.features(), layout.columns()):
        target[0, DIAGONAL + k] = muladd(weight * x[0, k], x[0, k], source[0, DIAGONAL + k])


@inlined
def _copy_state(source: np.ndarray, target: np.ndarray, layout: StateLayout) -> None:
    is_in_place = address_of(source, 0, 0) == address_of(target, 0, 0)
    for k in range(0, 0 if is_in_place else layout.words(), QUAD):
        store_quad(target, 0, k, load_quad(source, 0, k))


@inlined
def _pass_over(values: np.ndarray, i: int, state: np.ndarray, layout: StateLayout) -> None:
    """Leave out a row of negligible weight. If it may matter, the state becomes unsound."""
    for k in range(layout.columns()):
        if abs(values[1 + k, i]) > _LARGEST_NEGLIGIBLE:
            state[0, WEIGHT] = np.nan


@tuned_kernel
def _add_rows(scan: Growth, steps: Steps, w: int, edge: int, last: int, layout: StateLayout) -> int:
    """Add the block's rows from `edge` to `last` to window w. A finished state starts the next.

    Returns the window that is then under way.
    """
    states = scan.states
    values = scan.block.values
    x = scan.deviations
    step = steps.step
    i = edge - scan.first - (step < 0)
    source = target = row_of(states, w)
    nobs = source[0, NOBS]
    while True:
        while edge == steps.edges[w]:
            target[0, NOBS] = nobs
            w += step
            if w == steps.end:
                return w
            target = row_of(states, w)
            if edge == steps.edges[w]:
                _copy_state(source, target, layout)
        if edge == last:
            _copy_state(source, target, layout)
            target[0, NOBS] = nobs
            return w
        if values[0, i] > _NEGLIGIBLE_WEIGHT:
            _rotate(source, target, x, _move_means(values, i, source, target, x, layout), layout)
            nobs += 1
        else:
            _copy_state(source, target, layout)
            if values[0, i] > 0:
                _pass_over(values, i, target, layout)
                nobs += 1
        source = target
        edge += step
        i += step


@routine
def run_scan(scan: Growth, rows: Rows, scaling: Scaling, steps: Steps, layout: StateLayout) -> None:
    """Give each window the state of the one before it, with the rows between their edges added."""
    w = steps.first
    _copy_state(row_of(scan.states, steps.state), row_of(scan.states, w), layout)
    edge = steps.edge
    final = steps.edges[steps.end - steps.step]
    while w != steps.end:
        row = edge - (steps.step < 0)
        if edge != final and not scan.first <= row < scan.stop:
            scan.first = row if steps.step > 0 else larger(final, edge - _BLOCK_ROWS)
            load_block(
                rows.in_blocks_of(_BLOCK_ROWS, 1 * (steps.step > 0)),
                scan.first,
                scaling,
                scan.block,
            )
            scan.stop = scan.first + scan.block.rows
        last = scan.stop if steps.step > 0 else scan.first
        w = _add_rows(scan, steps, w, edge, last, layout)
        edge = last


@kernel
def grow(
    scan: Growth,
    rows: Rows,
    scaling: Scaling,
    source: int,
    target: int,
    edge: int,
    to_edge: int,
    layout: StateLayout,
) -> None:
    """Set one state to another, with the rows between two edges added. It reads only those."""
    step = 1 if edge < to_edge else -1
    scan.edges[target] = to_edge
    between = rows.between(smaller(edge, to_edge), larger(edge, to_edge))
    steps = Steps(step, target, target + step, scan.edges, edge, source)
    run_scan(scan, between, scaling, steps, layout)


@kernel
def count_only(scan: Growth, steps: Steps, layout: StateLayout) -> None:
    """Like `run_scan`, but only count the rows, which are all fitted and of negligible weight."""
    source = row_of(scan.states, steps.state)
    for w in range(steps.first, steps.end, steps.step):
        _copy_state(source, row_of(scan.states, w), layout)
        scan.states[w, NOBS] += abs(steps.edges[w] - steps.edge)


@kernel
def start_from(scan: Growth, triangle: Triangle, scaling: Scaling, layout: StateLayout) -> None:
    """Convert a triangle from its own scaling to `scaling`, and store it as the last state."""
    state = scan.states[len(scan.states) - 1]
    matrix = triangle.factor.matrix
    own = triangle.scaling
    of_weights = scaling.scales[0] / own.scales[0]
    state[WEIGHT] = triangle.moments.weight * of_weights
    state[NOBS] = triangle.moments.nobs
    for k in range(layout.columns()):
        ratio = scaling.scales[1 + k] / own.scales[1 + k]
        state[layout.high() + k] = own.shifts[1 + k] * ratio - scaling.shifts[1 + k]
        state[layout.low() + k] = triangle.moments.offsets[1 + k] * ratio
        if k >= layout.features():
            state[DIAGONAL + k] = triangle.factor.unexplained[1 + k] * ratio * ratio * of_weights
            continue
        pivot = matrix[1 + k, 1 + k] * ratio
        state[DIAGONAL + k] = pivot * pivot * of_weights
        if state[DIAGONAL + k] < _SMALLEST_DIAGONAL:
            state[DIAGONAL + k] = np.nan if pivot else EMPTY_DIAGONAL
        for later in range(k + 1, layout.columns()):
            entry = matrix[1 + later, 1 + k] * (scaling.scales[1 + later] / own.scales[1 + later])
            state[layout.row(k) + later] = entry / pivot if entry else 0.0
