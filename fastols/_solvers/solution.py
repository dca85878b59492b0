"""A solution that has no factor, and so no standard errors."""

from collections.abc import Sequence

import numpy as np

from fastols._kernels.solving.problem import Problem
from fastols._kernels.solving.solution import SOLVER_NAMES, Solution, empty_solution, find_params


def from_slopes(
    solver: str,
    problem: Problem,
    slopes: np.ndarray,
    rss: np.ndarray,
    rank: int,
    dependent: Sequence[int] | np.ndarray = (),
    losses: Sequence[float] | np.ndarray = (),
) -> Solution:
    """From each target's level and slopes in the problem's scaling."""
    solution = empty_solution(problem, 0, 0, len(losses))
    solution.solver = SOLVER_NAMES.index(solver)
    solution.rank = rank
    solution.slopes[:] = slopes
    solution.rss[:] = rss
    solution.involved[np.asarray(dependent, int)] = 1
    solution.losses[:] = losses
    find_params(solution)
    return solution
