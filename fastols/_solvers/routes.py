"""Which design a table gets, and which route it takes to a solution."""

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign, suits_levels
from fastols._core.checks import require_terms, require_weight
from fastols._core.design import Design, suits_one_call
from fastols._core.linalg.cholesky import SHARED_TERMS
from fastols._core.solving import solve
from fastols._core.solving.problem import CHOLESKY, SVD, Model
from fastols._core.solving.refinement import NoRows
from fastols._core.solving.serial import fit_rows, fit_rows_keeping_summaries, fit_triangle
from fastols._core.solving.solution import BAD_VALUE, ILL_CONDITIONED, SOLVED, Solution
from fastols._core.solving.solve import Solved
from fastols._core.solving.svd import solve_by_svd
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.table import Table
from fastols._core.wide import is_wide, solve_wide
from fastols._iterative.iterated_fit import solve_by_iteration
from fastols._sparse.sparse_design import SparseDesign, suits_sparse_passes


def design_of(table: Table) -> Design:
    """The design whose passes over this table are quickest."""
    X = None if table.is_dense else table.X
    if X is not None and X.sparse is not None and suits_sparse_passes(table):
        return SparseDesign(table)
    if X is not None and X.parts is not None and suits_levels(table):
        return CategoricalDesign(table)
    return Design(table)


def design_to_predict(table: Table) -> Design:
    """`design_of`, but with dummies it is the same for any number of rows, and so are the bits."""
    has_dummies = table.X is not None and table.X.parts is not None
    return CategoricalDesign(table) if has_dummies else design_of(table)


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
    """Fit by iteration, or from the side of the rows; None where a p x p summary is better."""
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


def solve_summary(triangle: Triangle, model: Model, design: Design | None = None) -> Solution:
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
