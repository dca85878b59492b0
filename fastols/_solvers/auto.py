"""Which route a fit takes to the one solve of `_kernels.solving`, and the errors it raises."""

import numpy as np

from fastols._designs.choice import design_of
from fastols._designs.dense import Design, suits_one_call
from fastols._inputs.table import Table
from fastols._kernels.linalg.cholesky import SHARED_TERMS
from fastols._kernels.solving import solve
from fastols._kernels.solving.problem import CHOLESKY, SVD, Model
from fastols._kernels.solving.refinement import NoRows
from fastols._kernels.solving.serial import fit_rows, fit_rows_keeping_summaries, fit_triangle
from fastols._kernels.solving.solution import BAD_VALUE, ILL_CONDITIONED, SOLVED, Solution
from fastols._kernels.solving.solve import Solved
from fastols._kernels.summaries.triangle import Triangle
from fastols._solvers.iterative.route import solve_by_iteration
from fastols._solvers.model import require_terms, require_weight
from fastols._solvers.svd import solve_by_svd
from fastols._solvers.wide import is_wide, solve_wide


def _too_ill_conditioned() -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        'X is too ill-conditioned for solver="cholesky", or its columns are dependent. '
        'Use solver="qr", or "auto"'
    )


def require_solved(solution: Solution, design: Design | None) -> Solution:
    status = solution.status
    if status == SOLVED:
        return solution
    if status == BAD_VALUE and design:
        design.refuse_bad_value()
    require_weight(solution.moments)
    assert status == ILL_CONDITIONED
    raise _too_ill_conditioned()


def _is_one_call(design: Design) -> bool:
    table = design.table
    is_usual = design.reads_every_cell and not design.has_own_gradient
    return is_usual and suits_one_call(table) and not is_wide(table)


def _needs_svd(solution: Solution, model: Model) -> bool:
    return model.solver == SVD and solution.status == ILL_CONDITIONED


def _solve_without_summary(design: Design, model: Model) -> Solution | None:
    """By iteration, or from the side of the rows; None where a p x p summary is better."""
    if solution := solve_by_iteration(design, model):
        return solution
    return solve_wide(design, model) if is_wide(design.table) else None


def solve_design(design: Design, model: Model) -> Solved:
    """The solution, which may have failed, and any summaries that more rows could be added to."""
    if _is_one_call(design):
        solved = fit_rows_keeping_summaries(design.table.view, model)
    elif solution := _solve_without_summary(design, model):
        return Solved(solution, None, None)
    else:
        solved = solve.solve_rows(design, model)
    if solved.triangle and _needs_svd(solved.solution, model):
        return solved._replace(solution=solve_by_svd(solved.triangle, design, model))
    return solved


def solve_in_memory(design: Design, model: Model) -> Solution:
    """Fit a design that has rows, or raise."""
    if _is_one_call(design):
        solution = fit_rows(design.table.view, model, False)
        if not _needs_svd(solution, model):
            return require_solved(solution, design)
    return require_solved(solve_design(design, model).solution, design)


def solve_table(table: Table, model: Model) -> Solution:
    table.require_rows()
    require_terms(model, table.terms)
    return solve_in_memory(design_of(table), model)


def solve_triangle(triangle: Triangle, model: Model, design: Design | None = None) -> Solution:
    """Fit from a triangle or raise, refining on its rows if they are still at hand."""
    if design is None and triangle.factor.terms < SHARED_TERMS:
        solution = fit_triangle(triangle, model)
    else:
        solution = solve.solve_triangle(triangle, design or NoRows(), model)
    if _needs_svd(solution, model):
        solution = solve_by_svd(triangle, design or NoRows(), model)
    require_solved(solution, design)
    if model.solver == CHOLESKY:  # a stream, whose batches were factored as each one needed
        varies = solution.moments.squares[solution.dependent].any()
        if varies or solution.bound > solve.CHOLESKY_LIMIT:
            raise _too_ill_conditioned()
        solution.solver = CHOLESKY
    return solution
