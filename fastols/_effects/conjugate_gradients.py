"""Conjugate gradients for the effects, on four columns at once.

Matrices are (levels, 4). A residual's *energy* is its product with its preconditioned self: an
estimate of the weighted squares of the error in the fitted values.
"""

import math
from typing import Any

import numpy as np

from fastols._jit.decorators import brief_kernel, inlined, kernel
from fastols._jit.memory import zero_matrix
from fastols._jit.quads import QUAD, Quad, get_quad, put_quad, quad_of
from fastols._jit.simd import lane, larger, muladd, smaller
from fastols._jit.structs import Indexes, Matrix, Struct, Vector

_ROUNDING_ZONE = 1e-16  # of the largest energy; below it, one that rises is following rounding
_MOST_STEPS = 3000
_REMEMBERED = 32  # steps kept in `gaps`; must exceed `patience // 16` in `_is_slow`
_SMALLEST = float(np.finfo(float).tiny)


class SearchState(Struct):
    """The state of the iteration. Each vector from `goals` on has an entry for each column."""

    steps: int  # since the latest start
    gaps: Vector  # log of the largest energy / goal, for each recent step (a ring buffer)
    goals: Vector  # the energies to reach
    energies: Vector
    lowest: Vector  # these two are of the energies since the latest start
    highest: Vector
    is_active: Indexes
    residual: Matrix
    guess: Matrix  # the preconditioned residual
    direction: Matrix


@kernel
def _start_descent(sums: np.ndarray, goals: np.ndarray) -> SearchState:
    """A search whose residual is a copy of `sums`. These are zeroed, to hold the effects."""
    shape = len(sums), QUAD
    search = SearchState(
        gaps=_REMEMBERED,
        goals=QUAD,
        energies=QUAD,
        lowest=QUAD,
        highest=QUAD,
        is_active=QUAD,
        residual=shape,
        guess=shape,
        direction=shape,
    )
    for k in range(QUAD):
        search.goals[k] = larger(goals[k], _SMALLEST)
    for level in range(len(sums)):
        put_quad(search.residual, level, get_quad(sums, level))
        put_quad(sums, level, quad_of(0.0))
    return search


@inlined
def _inner(first: np.ndarray, second: np.ndarray) -> Quad:
    total = quad_of(0.0)
    for level in range(len(first)):
        total = muladd(get_quad(first, level), get_quad(second, level), total)
    return total


@inlined
def _add_multiple(first: np.ndarray, factor: Quad, second: np.ndarray, out: np.ndarray) -> None:
    for level in range(len(out)):
        put_quad(out, level, muladd(factor, get_quad(second, level), get_quad(first, level)))


@kernel
def _turn(search: SearchState) -> bool:
    """Choose the next conjugate direction, and return whether any column should go on."""
    starts_anew = not search.steps
    energies = _inner(search.residual, search.guess)
    kept = zero_matrix(1, QUAD)  # the multiple of the last direction in the new one
    farthest = 1.0
    for k in range(QUAD):
        energy = lane(energies, k)
        lowest = search.lowest[k] = energy if starts_anew else smaller(energy, search.lowest[k])
        search.highest[k] = energy if starts_anew else larger(energy, search.highest[k])
        is_astray = energy > 16 * lowest and lowest < _ROUNDING_ZONE * search.highest[k]
        may_go_on = starts_anew or search.is_active[k] != 0
        search.is_active[k] = may_go_on and energy > search.goals[k] and not is_astray
        if search.is_active[k]:
            farthest = larger(energy / search.goals[k], farthest)
            kept[0, k] = 0.0 if starts_anew else energy / search.energies[k]
        search.energies[k] = energy
    _add_multiple(search.guess, get_quad(kept, 0), search.direction, search.direction)
    search.gaps[search.steps % _REMEMBERED] = math.log(farthest)
    return farthest > 1


@brief_kernel
def _is_slow(search: SearchState, patience: int) -> bool:
    """Whether, at its recent pace, the search needs over `patience` more steps (0: no limit)."""
    latest = patience // 16
    if not patience or search.steps < latest:
        return False
    gap = search.gaps[search.steps % _REMEMBERED]
    earlier = search.gaps[(search.steps - latest) % _REMEMBERED]
    return bool(gap * latest > patience * (earlier - gap))


@kernel
def _step_along(search: SearchState, image: np.ndarray, effects: np.ndarray) -> None:
    """Step to the minimum along the direction. `image` is the system's matrix times it."""
    curvatures = _inner(search.direction, image)
    steps = zero_matrix(1, QUAD)
    for k in range(QUAD):
        search.is_active[k] &= lane(curvatures, k) > 0
        if search.is_active[k]:
            steps[0, k] = search.energies[k] / lane(curvatures, k)
    _add_multiple(effects, get_quad(steps, 0), search.direction, effects)
    _add_multiple(search.residual, -get_quad(steps, 0), image, search.residual)
    search.steps += 1


@kernel
def _subtract(image: np.ndarray, search: SearchState) -> None:
    _add_multiple(search.residual, quad_of(-1.0), image, search.residual)


def iterate_to_convergence(
    equations: Any, of_others: np.ndarray, of_main: np.ndarray, goals: np.ndarray
) -> SearchState:
    """Replace the other levels' sums, and the main levels' means, by their effects.

    If convergence is slow, `equations.strengthen` may restart it with a stronger preconditioner.
    """
    search = _start_descent(of_others, goals)
    _subtract(equations.sweep(of_others, of_main), search)
    for _ in range(_MOST_STEPS):
        equations.precondition(search.residual, search.guess)
        if not _turn(search):
            break
        if _is_slow(search, equations.patience) and equations.strengthen(search):
            continue
        _step_along(search, equations.image(search.direction), of_others)
    equations.sweep(of_others, of_main)
    return search
