"""When sparse X is better iterated on than factored."""

from fastols._inputs.table import Table
from fastols._solvers.iterative import MOST_ITERATIONS, solve_iteratively
from fastols._solvers.model import Model
from fastols._solvers.solution import Solution
from fastols._summaries.passes import is_sparse

WIDEST_FACTOR = 4097  # terms; the factor and its inverse then take 270 MB and a second
TOLERANCE = 1e-12  # the error that an iteration aims for
PROMISED = 1e-11  # and the largest that is accepted

_FEWEST_ITERATIONS = 50  # a smaller budget is seldom enough
_QUICK_FACTOR = 2e7  # ns; a wait that is worth it for the exact rank


def _iterations_for_a_factor(table: Table, model: Model) -> int:
    """The iterations that take half as long as factoring, or 0 if only a factor will do."""
    assert table.X is not None
    n, p = table.rows, table.terms
    # Rough times in nanoseconds, as measured on two cores.
    factoring = n * p * (10 + n / 100) if p > n else p**3 / 100
    iteration = (1.5 * len(table.X.sparse[0]) + 5 * p) * (table.columns - p) + 30_000
    if not model.ridge:
        if p <= n or factoring < _QUICK_FACTOR:  # standard errors need a factor
            return 0
        factoring *= 10  # dependent rows, which are usual in sparse X, rule out Cholesky
    return int(factoring / iteration / 2)


def solve_sparse(table: Table, model: Model) -> Solution | None:
    """The fit of a sparse X by iteration, or None to have X factored."""
    if model.solver != "auto" or not (table.X and table.X.sparse):
        return None
    if table.terms > WIDEST_FACTOR:
        return solve_iteratively(table, model, tol=TOLERANCE, minimum_norm=True)
    budget = min(_iterations_for_a_factor(table, model), MOST_ITERATIONS)
    if budget < _FEWEST_ITERATIONS or not is_sparse(table):
        return None
    solution = solve_iteratively(table, model, tol=TOLERANCE, max_iter=budget, minimum_norm=True)
    return solution if solution.error <= PROMISED else None
