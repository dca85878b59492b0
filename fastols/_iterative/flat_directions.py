"""Finding the directions that curve too little for a gradient to show an error along them.

A descent can look converged while it is far off in such a direction. So it is first tried on a
problem whose answer is known, a *probe*: recovering random slopes from their fitted values.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.solving.problem import NOISE_FLOOR, NOISE_MARGIN
from fastols._iterative.descent import Descent
from fastols._iterative.descent_steps import Search
from fastols._iterative.objective import Objective, Point, dots

_FOUND = 1e-5  # error left in standard normal slopes; about the chance of missing a flat direction
_INVOLVED = 1e-7  # a column's share of a dependence, above what rounding leaves in the others
LEAST_VARIATION = 1e-8  # of a column's norm; under it, an offset can pass for a dependence


def flatness(objective: Objective, by_dtype: bool) -> np.ndarray:
    """The curvature, for each feature, below which the rank rule calls a direction a dependence.

    Unless `by_dtype`, the stored values count as exact.
    """
    if objective.ridge:
        return np.zeros_like(objective.norms)
    noise = (
        objective.problem.noise[1 : objective.terms] if by_dtype else NOISE_FLOOR * objective.norms
    )
    return np.asarray((NOISE_MARGIN * np.where(objective.free, noise, 0)) ** 2)


class Probe(NamedTuple):
    missed: np.ndarray  # flags the features whose slopes were not found again
    is_dependence: bool  # whether they were missed only along directions that are quite flat


def probe(descent: Descent) -> Probe:
    """Try the descent on random slopes, which teaches its gauge every direction that it finds."""
    objective = descent.objective
    norms = np.sqrt(np.where(objective.free, descent.diagonal, 0))
    draws = np.random.default_rng(0).standard_normal((1, len(norms)))
    missed = np.divide(draws, norms, out=np.zeros_like(draws), where=norms > 0)

    def is_unfinished(search: Search) -> np.ndarray:
        left = (search.start + search.moved) * norms
        return np.asarray(dots(left, left) > _FOUND**2)

    # Two rounds find a curvature of 1e-22, and the third all that rounding allows.
    for _ in range(3 if objective.ridge else 2):
        point = Point(-objective.curvature(missed), np.zeros(1), np.zeros(1))
        search = descent.run(missed, point, is_unfinished)
        missed = missed + search.moved
        if not is_unfinished(search).any():
            return Probe(np.zeros_like(objective.free), True)
    curvature = dots(missed, objective.curvature(missed))
    is_flat = bool((curvature <= dots(missed * descent.flatness, missed)).all())
    return Probe(np.abs(missed[0]) * norms > _INVOLVED, is_flat)
