"""A different ridge for each target."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE
from fastols._solvers.auto import solve_triangle
from fastols._solvers.model import Model
from fastols._solvers.solution import Solution
from fastols._summaries.passes import summarise

Solver = Callable[[Model], Solution]

_ACCURATE = 1e-13  # an estimated error that needs no refinement


def sharing_one_pass(table: Table) -> Solver:
    """A solver for several models of one table, which rereads the rows only if it must."""
    summary = summarise(table, triangular=True)

    def solve(model: Model) -> Solution:
        solution = solve_triangle(summary.copy(), model)
        accurate = solution.error <= _ACCURATE
        return solution if accurate else solve_triangle(summary.copy(), model, table)

    return solve


def solve_per_target(solve: Solver, model: Model, ridges: np.ndarray) -> Solution:
    """Solve once for each distinct ridge, and take each target from its own solution."""
    first, *others = np.unique(ridges)
    whole = solve(replace(model, ridge=first))
    for ridge in others:
        part, own, m = solve(replace(model, ridge=ridge)), ridges == ridge, whole.slopes.shape[1]
        ratios = part.units[SCALE, :m] / whole.units[SCALE, :m]  # a huge ridge changes the scales
        whole.params[own], whole.rss[own] = part.params[own], part.rss[own]
        whole.slopes[own] = part.slopes[own] * ratios
        whole.error, whole.inverse, whole.dependent = max(whole.error, part.error), None, ()
    return whole
