"""The exact minimum of ‖y - A theta‖² / 2 + l1 Σ ratio |theta| + l2 Σ (ratio theta)² / 2.

It is an active-set method (Osborne, Presnell and Turlach 2000). While signs are fixed the loss is
quadratic, so Newton's step finds its minimum on the support. A step stops where a coefficient
reaches 0, and that feature leaves. Features whose gradient exceeds their penalty then enter. The
loss falls at each step, so ties and dependent columns cannot make it cycle.
"""

import numpy as np

from fastols._core.linalg.rows_of_matrices import add_scaled, clear_row, dot
from fastols._core.passes.running import CALL_WORK
from fastols._jit.decorators import kernel, routine
from fastols._jit.simd import larger, smaller
from fastols._jit.structs import Indexes, Matrix, Struct, Vector
from fastols._penalties.support import SLACK, SMALL_PIVOT, STEP, Support, admit, dismiss, find_step
from fastols._penalties.unit_columns import UnitColumns

_ROUNDING = 2.0**-47  # of a gradient, relative to 1 + Σ |theta|
_LEAST_FALL = 0.8  # of l1 at once; further, and many features would enter only to leave again
_ILL_CONDITIONED = 1e-3  # below this squared pivot, two more steps refine each answer
_WORK_PER_VALUE = 8  # these loops wait for memory, unlike the products that `CALL_WORK` counts


class PathState(Struct):
    target: int  # its place among the columns
    done: int  # how many penalties of the path are solved
    work: int  # in this call
    steps: int
    is_positive: bool  # whether no coefficient may be negative
    l1: float  # that `theta` is the minimum for
    tolerance: float  # the most that any answer's optimality conditions may be off by
    gap: float  # the duality gap of `theta`
    size: float  # 1 + Σ |theta|
    signs: Vector  # of the support's coefficients; 0 for the other features
    theta: Vector
    gradient: Vector  # A'(y - A theta)
    is_likely: Indexes  # flags the features that may well enter, which are checked more often
    residual: Matrix  # one row
    gaps: Vector  # these two are for each penalty of the path
    path: Matrix  # its theta


@routine
def _pull(state: PathState, j: int) -> float:
    """How strongly the residual draws feature j into the support."""
    return state.gradient[j] if state.is_positive else abs(state.gradient[j])


@kernel
def _update_gradient(columns: UnitColumns, state: PathState, of_likely: bool) -> None:
    for j in range(len(state.theta)):
        if state.is_likely[j] == of_likely:
            state.gradient[j] = dot(columns.values, j, state.residual, 0, columns.lengths[j])
            state.work += columns.rows


@kernel
def _update_residual(columns: UnitColumns, support: Support, state: PathState) -> float:
    """Returns the loss."""
    residual = state.residual
    clear_row(residual, 0, columns.rows)
    add_scaled(residual, 0, 1.0, columns.values, state.target, columns.rows)
    penalty = 0.0
    for i in range(support.size):
        j = support.members[i]
        add_scaled(residual, 0, -state.theta[j], columns.values, j, columns.lengths[j])
        size = support.ratios[j] * abs(state.theta[j])
        penalty += size * (state.l1 + support.l2 * size / 2)
    return dot(residual, 0, residual, 0, columns.rows) / 2 + penalty


@kernel
def _update_slack(support: Support, state: PathState) -> float:
    """Set each member's gradient less its penalty's. Returns the largest."""
    worst = gap = 0.0
    size = 1.0
    for i in range(support.size):
        j = support.members[i]
        ratio = support.ratios[j]
        penalty = ratio * (state.l1 * state.signs[j] + support.l2 * ratio * state.theta[j])
        slack = support.vectors[SLACK, i] = state.gradient[j] - penalty
        worst = larger(abs(slack), worst)
        gap += abs(slack * state.theta[j])
        size += abs(state.theta[j])
    state.gap = gap
    state.size = size
    return worst


@kernel
def _take_step(columns: UnitColumns, support: Support, state: PathState) -> bool:
    """Go along Newton's step until a coefficient is 0. Returns whether it went all the way."""
    find_step(columns, support)
    vectors = support.vectors
    theta = state.theta
    share = 1.0
    for i in range(support.size):
        j = support.members[i]
        if state.signs[j] * vectors[STEP, i] < 0:
            share = smaller(-theta[j] / vectors[STEP, i], share)
    for i in range(support.size - 1, -1, -1):
        j = support.members[i]
        step = vectors[STEP, i]
        moved = theta[j] + share * step
        is_at_zero = -theta[j] / step <= share or state.signs[j] * moved <= 0
        theta[j] = moved
        vectors[SLACK, i] *= 1 - share
        if state.signs[j] * step < 0 and is_at_zero:
            theta[j] = state.signs[j] = 0.0
            dismiss(columns, support, i)
    state.steps += 1
    state.work += support.size * columns.rows
    return share == 1


@routine
def _excess(support: Support, state: PathState, j: int) -> float:
    """By how much a feature outside the support pulls harder than its penalty."""
    return 0.0 if state.signs[j] else _pull(state, j) - state.l1 * support.ratios[j]


@kernel
def _admit_violators(
    columns: UnitColumns, support: Support, state: PathState, limit: float
) -> bool:
    """Admit the features whose excess is over `limit`, the worst first. Returns whether any is.

    One that nearly depends on the support enters only alone, so that it is sure to keep its sign.
    """
    first = -1
    worst = limit
    for j in range(len(state.theta)):
        if _excess(support, state, j) > worst:
            worst = _excess(support, state, j)
            first = j
    for place in range(-1, len(state.theta) if first >= 0 else -1):
        j = first if place < 0 else place
        if _excess(support, state, j) > limit:
            pivot = admit(columns, support, j, 0.0 if place < 0 else SMALL_PIVOT)
            state.work += support.size * columns.rows
            if pivot:
                state.signs[j] = 1.0 if state.gradient[j] > 0 else -1.0
                state.is_likely[j] = 1
            if pivot < SMALL_PIVOT:
                break
    return first >= 0


@kernel
def _minimise(columns: UnitColumns, support: Support, state: PathState, l1: float) -> None:
    for j in range(len(state.theta)):  # the strong rule of Tibshirani and others (2012)
        is_near = _pull(state, j) >= (2 * l1 - state.l1) * support.ratios[j]
        state.is_likely[j] = is_near or state.signs[j] != 0
    state.l1 = l1
    rounding = _ROUNDING
    least_loss = np.inf
    refinements = 0
    while True:
        _update_slack(support, state)
        while not _take_step(columns, support, state):
            pass
        loss = _update_residual(columns, support, state)
        if not loss < least_loss:  # only rounding is left, so ask for less
            rounding *= 2
        least_loss = smaller(loss, least_loss)
        _update_gradient(columns, state, True)
        slack = _update_slack(support, state)
        limit = rounding * state.size
        if slack > limit or _admit_violators(columns, support, state, limit):
            continue
        if support.least_pivot < _ILL_CONDITIONED and refinements < 2:
            refinements += 1
            continue
        _update_gradient(columns, state, False)
        if not _admit_violators(columns, support, state, limit):
            break
    state.tolerance = larger(rounding, state.tolerance)


@routine
def _next_entry(support: Support, state: PathState) -> float:
    """The l1 at which another feature would enter, if the residual stayed as it is."""
    highest = 0.0
    for j in range(len(state.theta)):
        if not state.signs[j] and _pull(state, j) > state.tolerance * state.size:
            highest = larger(_pull(state, j) / support.ratios[j], highest)
    return smaller(highest, state.l1)


@kernel
def start_path(
    columns: UnitColumns, support: Support, target: int, penalties: int, is_positive: bool
) -> PathState:
    """The state where l1 is infinite, and so theta is 0."""
    features = len(support.ratios)
    state = PathState(
        signs=features,
        theta=features,
        gradient=features,
        is_likely=features,
        residual=(1, columns.values.shape[1]),
        gaps=penalties,
        path=(penalties, features),
    )
    state.target = features + target
    state.is_positive = is_positive
    state.l1 = np.inf
    state.tolerance = _ROUNDING
    state.size = 1.0
    _update_residual(columns, support, state)
    _update_gradient(columns, state, False)
    return state


@kernel
def follow_path(
    columns: UnitColumns, support: Support, state: PathState, penalties: np.ndarray
) -> None:
    """Fill in the `path` for falling `penalties`, each a row of l1 and l2.

    It returns after a while, so that Ctrl-C works. Call it again until all are `done`.
    """
    state.work = 0
    while state.done < len(penalties) and _WORK_PER_VALUE * state.work < CALL_WORK:
        wanted = penalties[state.done, 0]
        support.is_stale |= support.l2 != penalties[state.done, 1]
        support.l2 = penalties[state.done, 1]
        l1 = larger(_LEAST_FALL * _next_entry(support, state), wanted)
        _minimise(columns, support, state, l1)
        if l1 == wanted:
            for j in range(len(state.theta)):
                state.path[state.done, j] = state.theta[j]
            state.gaps[state.done] = state.gap
            state.done += 1
