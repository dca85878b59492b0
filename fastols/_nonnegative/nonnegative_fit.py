"""Which route a non-negative fit takes: a factor of the rows, or descent.

The intercept stays free, and `rank` counts the terms that are not 0.
"""

import numpy as np

from fastols._core.checks import WIDEST_FACTOR, require_sound_rows
from fastols._core.design import Design
from fastols._core.linalg.factor import RFactor
from fastols._core.solving.problem import Model, Problem, apply_model
from fastols._core.solving.solution import Solution, from_slopes
from fastols._core.solving.solve import Solved, penalised_factor
from fastols._core.summaries.triangle import Triangle
from fastols._core.wide import factor_problem
from fastols._nonnegative.active_set import is_inexact, refine_nonnegative, solve_on_factor
from fastols._nonnegative.projected import count_terms, descend_nonnegative

_FEW_TERMS = 256  # terms; up to here a factor and its solution take some milliseconds


def _centred_features(problem: Problem, factor: RFactor) -> np.ndarray:
    """The features' columns of R, without its row of means. A constant feature's is exactly 0."""
    terms = problem.moments.terms
    varies = np.isfinite(problem.noise[1:terms])
    return np.ascontiguousarray(factor.matrix[1:terms, 1 : factor.terms].T * varies)


def _solve_factor(problem: Problem, factor: RFactor) -> Solution:
    terms = problem.moments.terms
    columns = len(factor.order)
    features = _centred_features(problem, factor)
    targets = factor.matrix[terms:columns, 1 : factor.terms]
    slopes = np.zeros((len(targets), terms - 1))
    for t in range(len(targets) if features.size else 0):
        slopes[t] = solve_on_factor(features, targets[t])
    means = factor.matrix[:columns, 0] / factor.matrix[0, 0]
    heights = means[terms:] - slopes @ means[1:terms]
    loss = factor.unexplained[terms:] + ((targets - slopes @ features.T) ** 2).sum(axis=1)
    rss = (loss - slopes**2 @ problem.roots[1:terms] ** 2).clip(0)
    rank = count_terms(problem, slopes)
    return from_slopes("nnls", problem, np.column_stack([heights, slopes]), rss, rank)


def solve_nonnegative_triangle(
    triangle: Triangle, model: Model, design: Design | None = None
) -> Solution:
    """Fit from a triangle, and refine on the rows of `design`, if given, when accuracy needs it."""
    require_sound_rows(triangle.moments, design)
    problem = apply_model(triangle.scaling, triangle.moments, model)
    factor = penalised_factor(triangle, problem)
    solution = _solve_factor(problem, factor)
    features = _centred_features(problem, factor)
    if design and is_inexact(features):
        return refine_nonnegative(design, model, features, solution)
    return solution


def solve_nonnegative(design: Design, model: Model) -> Solved:
    """Fit non-negative slopes to rows in memory."""
    table = design.table
    is_wide = table.terms > table.rows
    if table.terms > _FEW_TERMS and (not design.reads_every_cell or (is_wide and model.ridge)):
        solution = descend_nonnegative(design, model)
        if not solution.is_inexact or table.terms > WIDEST_FACTOR:
            return Solved(solution, None, None)
    if is_wide and not model.ridge:
        problem, factor = factor_problem(design, model)
        require_sound_rows(problem.moments, design)
        return Solved(_solve_factor(problem, factor), None, None)
    triangle = design.triangle()
    return Solved(solve_nonnegative_triangle(triangle, model, design), None, triangle)
