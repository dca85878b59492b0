"""When X is better iterated on than factored."""

from fastols._designs.dense import Design
from fastols._kernels.solving.problem import AUTO, Model
from fastols._kernels.solving.solution import Solution
from fastols._solvers.iterative.fitting import MOST_ITERATIONS, solve_iteratively
from fastols._solvers.model import WIDEST_FACTOR

TOLERANCE = 1e-12  # the error that an iteration aims for, a tenth of the promised one

_FEWEST_ITERATIONS = 50  # a smaller budget is seldom enough
_QUICK_FACTOR = 2e7  # ns; a wait that is worth it for the exact rank


def _iterations_for_a_factor(design: Design, model: Model) -> int:
    """The iterations that take half as long as factoring, or 0 if only a factor will do."""
    rows = design.table.rows
    terms = design.table.terms
    targets = design.table.columns - terms
    # Rough times in nanoseconds, as measured on two cores.
    factoring = rows * terms * (10 + rows / 100) if terms > rows else terms**3 / 100
    iteration = (1.5 * design.stored_values + 5 * terms) * targets + 30_000
    if not model.ridge:
        if terms <= rows or factoring < _QUICK_FACTOR:  # standard errors need a factor
            return 0
        factoring *= 10  # dependent rows, which are usual in sparse X, rule out Cholesky
    return int(factoring / iteration / 2)


def solve_by_iteration(design: Design, model: Model) -> Solution | None:
    """The fit by conjugate gradients, or None to have X factored."""
    if model.solver != AUTO:
        return None
    if design.table.terms > WIDEST_FACTOR and design.is_compressed:
        return solve_iteratively(design, model, tol=TOLERANCE, minimum_norm=True)
    if design.reads_every_cell or not design.is_compressed:
        return None
    budget = min(_iterations_for_a_factor(design, model), MOST_ITERATIONS)
    if budget < _FEWEST_ITERATIONS:
        return None
    solution = solve_iteratively(design, model, tol=TOLERANCE, max_iter=budget, minimum_norm=True)
    return None if solution.is_inexact else solution
