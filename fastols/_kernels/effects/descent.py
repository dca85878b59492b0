"""The steps of conjugate gradients between sweeps, on four columns at once.

Matrices are (levels, 4). A residual's *energy* is its product with its preconditioned self: an
estimate of the weighted squares of the error in the fitted values.
"""

import math

import numpy as np

from fastols._kernels.runtime.jit import inlined, kernel
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.quads import QUAD, Quad, get_quad, put_quad, quad_of
from fastols._kernels.runtime.simd import lane, larger, muladd, smaller
from fastols._kernels.runtime.structs import Indexes, Matrix, Struct, Vector

_ROUNDING_ZONE = 1e-16  # of the largest energy; below it, one that rises is following rounding
_SMALLEST = float(np.finfo(float).tiny)


class Descent(Struct):
    """Each vector has an entry for each column."""

    goals: Vector  # the energies to reach
    energies: Vector
    lowest: Vector  # these two are of the energies since the latest start
    highest: Vector
    is_active: Indexes
    residual: Matrix
    guess: Matrix  # the preconditioned residual
    direction: Matrix


@kernel
def start_descent(sums: np.ndarray, goals: np.ndarray) -> Descent:
    """Its residual is the `sums`, which become the effects and start at 0."""
    shape = len(sums), QUAD
    descent = Descent(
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
        descent.goals[k] = larger(goals[k], _SMALLEST)
    for level in range(len(sums)):
        put_quad(descent.residual, level, get_quad(sums, level))
        put_quad(sums, level, quad_of(0.0))
    return descent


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
def turn(descent: Descent, starts_anew: bool) -> float:
    """Choose the direction from a new guess.

    Returns the logarithm of the largest energy over its goal, or 0 if no column should go on.
    """
    energies = _inner(descent.residual, descent.guess)
    kept = zero_matrix(1, QUAD)  # of the last direction
    farthest = 1.0
    for k in range(QUAD):
        energy = lane(energies, k)
        lowest = descent.lowest[k] = energy if starts_anew else smaller(energy, descent.lowest[k])
        descent.highest[k] = energy if starts_anew else larger(energy, descent.highest[k])
        is_astray = energy > 16 * lowest and lowest < _ROUNDING_ZONE * descent.highest[k]
        may_go_on = starts_anew or descent.is_active[k] != 0
        descent.is_active[k] = may_go_on and energy > descent.goals[k] and not is_astray
        if descent.is_active[k]:
            farthest = larger(energy / descent.goals[k], farthest)
            kept[0, k] = 0.0 if starts_anew else energy / descent.energies[k]
        descent.energies[k] = energy
    _add_multiple(descent.guess, get_quad(kept, 0), descent.direction, descent.direction)
    return math.log(farthest)


@kernel
def step_along(descent: Descent, image: np.ndarray, effects: np.ndarray) -> None:
    """Go to the lowest point along the direction, whose sweep is the `image`."""
    curvatures = _inner(descent.direction, image)
    steps = zero_matrix(1, QUAD)
    for k in range(QUAD):
        descent.is_active[k] &= lane(curvatures, k) > 0
        if descent.is_active[k]:
            steps[0, k] = descent.energies[k] / lane(curvatures, k)
    _add_multiple(effects, get_quad(steps, 0), descent.direction, effects)
    _add_multiple(descent.residual, -get_quad(steps, 0), image, descent.residual)
