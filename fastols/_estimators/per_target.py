"""The estimators' solves, which may have a different ridge for each target."""

from collections.abc import Callable

import numpy as np

from fastols._core.design import Design
from fastols._core.solving.problem import Model
from fastols._core.solving.solution import Solution
from fastols._core.solving.solve import Solved
from fastols._core.wide import is_wide
from fastols._nonnegative.nonnegative_fit import solve_nonnegative
from fastols._solvers.routes import require_solved, solve_design, solve_summary


def solve_per_target(
    solve: Callable[[Model], Solution], model: Model, ridges: list[float]
) -> Solution:
    """Solve once for each distinct ridge, and take each target from its own solution."""
    largest, *others = sorted(set(ridges), reverse=True)
    whole = solve(model._replace(ridge=largest))
    terms = whole.moments.terms
    for ridge in others:
        part = solve(model._replace(ridge=ridge))
        own = np.equal(ridges, ridge)
        ratios = part.scaling.scales[:terms] / whole.scaling.scales[:terms]  # of a huge ridge
        whole.params[own] = part.params[own]
        whole.slopes[own] = part.slopes[own] * ratios
        whole.rss[own] = part.rss[own]
        whole.error = max(whole.error, part.error)
        whole.is_inexact |= part.is_inexact
    return whole


def solve_design_per_target(
    design: Design, model: Model, ridges: list[float], is_nonnegative: bool
) -> Solved:
    """Fit each target with its own ridge, or raise. Where it is cheap, they share one triangle."""
    table = design.table
    table.require_rows()
    solve = solve_nonnegative if is_nonnegative else solve_design
    if len(ridges) == 1:
        (ridge,) = ridges
        solved = solve(design, model if model.ridge == ridge else model._replace(ridge=ridge))
        require_solved(solved.solution, design)
        return solved
    if design.reads_every_cell and not (is_nonnegative or is_wide(table)):
        triangle = design.triangle()
        solution = solve_per_target(lambda m: solve_summary(triangle, m, design), model, ridges)
        return Solved(solution, None, triangle)
    solves = {ridge: solve(design, model._replace(ridge=ridge)) for ridge in set(ridges)}
    solution = solve_per_target(
        lambda m: require_solved(solves[m.ridge].solution, design), model, ridges
    )
    return solves[min(ridges)]._replace(solution=solution)
