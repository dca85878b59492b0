"""The solver's policy: take the cheapest route that keeps the promised accuracy.

It is written once, and runs in two ways. For a large table it is plain Python, and the `design`
shares each pass between threads. For a small table, a group or a window it is compiled.
"""

from typing import Any, NamedTuple

from fastols._core.linalg.cholesky import SHARED_TERMS, SMALLEST_PIVOT, cholesky
from fastols._core.linalg.householder import fold_in_diagonal
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.centring import nearly_fits_constant, triangle_spans_constant
from fastols._core.solving.error_estimates import (
    Factorisation,
    measure_rss,
    solve_factor,
    subtract_penalty,
)
from fastols._core.solving.problem import (
    AUTO,
    CHOLESKY,
    QR,
    SVD,
    UNIT_ROUNDOFF,
    Model,
    Problem,
    apply_model,
)
from fastols._core.solving.rank import UNKNOWN_RANK, all_depend, on_basis, without_skipped
from fastols._core.solving.refinement import (
    IF_NEEDED,
    NEVER,
    NoRows,
    can_refine_dependents,
    refine,
)
from fastols._core.solving.restating import restated_factor, restated_products
from fastols._core.solving.solution import (
    BAD_VALUE,
    ILL_CONDITIONED,
    NO_ROWS,
    SOLVED,
    Solution,
    conclude,
    failure,
)
from fastols._core.summaries.gram import Gram
from fastols._core.summaries.moments import Moments, is_finite
from fastols._core.summaries.settling import settle
from fastols._core.summaries.triangle import Triangle
from fastols._jit.decorators import brief_kernel, compiled_as, portable, portable_kernel

PROMISED_ERROR = 1e-11
ONE_PASS_ERROR = 1e-6  # rows that are read once promise less, and warn only from here
# Past this bound on κ², Cholesky's standard errors lose their eighth digit.
CHOLESKY_LIMIT = 1e-9 / UNIT_ROUNDOFF
_RIDGE_LIMIT = 1e-4 / UNIT_ROUNDOFF  # up to here each step of refinement gains three digits


class Solved(NamedTuple):
    """A solution, and the summaries that were made on the way."""

    solution: Solution
    gram: Gram | None
    triangle: Triangle | None


@brief_kernel
def check_rows(moments: Moments) -> int:
    """The status of a summary's rows: BAD_VALUE, NO_ROWS, or SOLVED if they can be fitted."""
    if not is_finite(moments):
        return BAD_VALUE
    return SOLVED if moments.nobs else NO_ROWS


@brief_kernel
def _suits_cholesky(factored: Factorisation, model: Model, effort: int) -> bool:
    """Whether to go on with Cholesky, which must refine to tell exact from near dependence."""
    estimates = factored.estimates
    if model.ridge:  # a ridge leaves nothing dependent, and no standard errors to spoil
        return estimates.bound <= _RIDGE_LIMIT and len(estimates.rss) == estimates.targets
    can_confirm = model.solver == AUTO and can_refine_dependents(estimates, effort)
    can_confirm &= not factored.problem.has_fine_detail
    is_trusted = estimates.is_full_rank and estimates.bound <= CHOLESKY_LIMIT
    return is_trusted and (can_confirm or not estimates.unconfirmed)


@portable
def _solve_gram(gram: Gram, design: Any, model: Model) -> Solution:
    problem = apply_model(gram.scaling, gram.moments, model)
    status = check_rows(gram.moments)
    if status != SOLVED:
        return failure(problem, status)
    needs_no_restating = problem.has_intercept and not model.ridge
    products = gram.products if needs_no_restating else restated_products(gram, problem)
    factor = cholesky(products, 1 / _RIDGE_LIMIT if model.ridge else SMALLEST_PIVOT)
    if factor.skipped:
        factor = without_skipped(factor)
    factored = solve_factor(problem, factor, False)
    if not _suits_cholesky(factored, model, design.effort):
        return failure(problem, ILL_CONDITIONED)
    if model.ridge:
        subtract_penalty(factored)
    refine(factored, design)
    if factored.estimates.coef_error > PROMISED_ERROR:
        return failure(problem, ILL_CONDITIONED)
    if factored.estimates.unconfirmed and not all_depend(factored):
        return failure(problem, ILL_CONDITIONED)
    return conclude(factored, CHOLESKY, PROMISED_ERROR)


@brief_kernel
def _solve_gram_unrefined(gram: Gram, model: Model) -> Solution:
    return _solve_gram(gram, NoRows(NEVER), model)


@compiled_as(_solve_gram)
def solve_gram(gram: Gram, design: Any, model: Model) -> Solution:
    """Solve by Cholesky and refine, or report ILL_CONDITIONED."""
    if design.effort == IF_NEEDED and design.table.terms < SHARED_TERMS:
        solution = _solve_gram_unrefined(gram, model)  # one call where Python would make eight
        if solution.is_final:
            return solution
    return _solve_gram(gram, design, model)


@portable_kernel
def _gram_spans_constant(gram: Gram, design: Any, solution: Solution) -> bool:
    with_intercept = solve_gram(gram, design, Model(True, 0.0, AUTO, False))
    if with_intercept.status == SOLVED:
        return with_intercept.rank <= solution.rank
    return triangle_spans_constant(design.triangle(), solution)


@portable
def penalised_factor(triangle: Triangle, problem: Problem) -> Any:
    """The triangle's factor, restated for the problem and with any penalty folded in."""
    if problem.has_intercept and not problem.ridge:
        return triangle.factor
    factor = restated_factor(triangle, problem)
    if problem.ridge:
        fold_in_diagonal(factor, problem.roots)
    return factor


@portable
def finish_qr(factored: Factorisation, design: Any, solver: int) -> Solution:
    """Refine if the rows are at hand, and conclude."""
    refine(factored, design)
    return conclude(factored, solver, ONE_PASS_ERROR if design.effort == NEVER else PROMISED_ERROR)


@portable
def finish_triangle(
    triangle: Triangle, factored: Factorisation, design: Any, solver: int
) -> Solution:
    problem = factored.problem
    if problem.ridge:
        measure_rss(factored, restated_factor(triangle, problem))
    solution = finish_qr(factored, design, solver)
    if not problem.has_intercept and nearly_fits_constant(solution):
        solution.is_centred = triangle_spans_constant(triangle, solution)
    return solution


@portable_kernel
def solve_triangle(triangle: Triangle, design: Any, model: Model) -> Solution:
    """Solve by substitution, after the rank rule unless the rank is clearly full.

    `rank_by_svd` is not compiled, so where it is needed this reports ILL_CONDITIONED.
    """
    problem = apply_model(triangle.scaling, triangle.moments, model)
    status = check_rows(triangle.moments)
    if status != SOLVED:
        return failure(problem, status)
    factor = penalised_factor(triangle, problem)
    factored = solve_factor(problem, factor, True)
    if not factored.estimates.is_full_rank:
        if model.solver == SVD:
            return failure(problem, ILL_CONDITIONED)
        factored = solve_factor(problem, on_basis(problem, factor, UNKNOWN_RANK), True)
    return finish_triangle(triangle, factored, design, SVD if model.solver == SVD else QR)


@portable
def read_gram(design: Any, scaling: Scaling) -> Gram:
    return design.gram(scaling)


@portable
def solve_rows(design: Any, model: Model) -> Solved:
    """Fit rows in memory: cross-products first, then refinement or QR as the estimates demand."""
    gram = triangle = None
    is_solved = False
    if model.solver == AUTO or model.solver == CHOLESKY:
        gram = settle(design, read_gram)
        solution = solve_gram(gram, design, model)
        if not solution.has_intercept and nearly_fits_constant(solution):
            solution.is_centred = _gram_spans_constant(gram, design, solution)
        is_solved = solution.status != ILL_CONDITIONED or model.solver == CHOLESKY
    if not is_solved:
        triangle = design.triangle()
        solution = solve_triangle(triangle, design, model)
    return Solved(solution, gram, triangle)
