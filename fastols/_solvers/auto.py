"""Which route a fit takes to the one solve of `_kernels.solving`, and the errors it raises."""

import numpy as np

from fastols._designs.choice import design_of
from fastols._designs.dense import Design, suits_one_call
from fastols._inputs.plain import PlainRows
from fastols._inputs.table import Table
from fastols._kernels.solving import solve
from fastols._kernels.solving.problem import CHOLESKY, SVD, Model
from fastols._kernels.solving.refinement import NoRows
from fastols._kernels.solving.serial import fit_rows, fit_rows_keeping_summaries
from fastols._kernels.solving.solution import BAD_VALUE, ILL_CONDITIONED, SOLVED, Solution
from fastols._kernels.solving.solve import Solved
from fastols._kernels.summaries.triangle import Triangle
from fastols._solvers.iterative.route import solve_by_iteration
from fastols._solvers.model import require_terms, require_weight
from fastols._solvers.svd import solve_by_svd
from fastols._solvers.wide import is_wide, solve_small_wide, solve_wide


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


def _is_one_call(design: Design, model: Model) -> bool:
    is_usual = design.reads_every_cell and model.solver != SVD and not is_wide(design.table)
    return is_usual and suits_one_call(design.table) and not design.has_own_gradient


def solve_design(design: Design, model: Model) -> Solved:
    """The solution, which may have failed, and any summaries that more rows could be added to."""
    if _is_one_call(design, model):
        return fit_rows_keeping_summaries(design.table.view, model)
    if solution := solve_by_iteration(design, model):
        return Solved(solution, None, None)
    if is_wide(design.table) and (solution := solve_wide(design, model)):
        return Solved(solution, None, None)
    if model.solver == SVD:
        triangle = design.triangle()
        return Solved(solve_by_svd(triangle, design, model), None, triangle)
    return solve.solve_rows(design, model)


def solve_in_memory(design: Design, model: Model) -> Solution:
    """Fit a design that has rows, or raise."""
    if _is_one_call(design, model):
        return require_solved(fit_rows(design.table.view, model, False), design)
    return require_solved(solve_design(design, model).solution, design)


def solve_table(table: Table, model: Model) -> Solution:
    table.require_rows()
    require_terms(model, table.terms)
    return solve_in_memory(design_of(table), model)


def solve_plain(plain: PlainRows, model: Model) -> Solution | None:
    """A shortcut for what `solve_table` would do in one compiled call; None if that fails."""
    if is_wide(plain):
        return solve_small_wide(plain, model)
    if model.solver == SVD or not suits_one_call(plain):
        return None
    solution = fit_rows(plain.view, model, False)
    return solution if solution.status == SOLVED else None


def solve_triangle(triangle: Triangle, model: Model, design: Design | None = None) -> Solution:
    """Fit from a triangle or raise, refining on its rows if they are still at hand."""
    method = solve_by_svd if model.solver == SVD else solve.solve_triangle
    solution = require_solved(method(triangle, design or NoRows(), model), design)
    if model.solver == CHOLESKY:  # a stream, whose batches were factored as each one needed
        varies = solution.moments.squares[solution.dependent].any()
        if varies or solution.bound > solve.CHOLESKY_LIMIT:
            raise _too_ill_conditioned()
        solution.solver = CHOLESKY
    return solution
