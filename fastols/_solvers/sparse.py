"""When sparse X is better iterated on than factored."""

from fastols._inputs.table import Table
from fastols._solvers.iterative import iterate_if_quicker, solve_iteratively
from fastols._solvers.model import Model
from fastols._solvers.solution import Solution

_WIDEST_SPARSE = 4097  # terms; the factor and its inverse then take 270 MB and a second


def solve_sparse(table: Table, model: Model) -> Solution | None:
    """The fit of a sparse X by iteration, or None to have X factored."""
    if model.solver != "auto" or not (table.X and table.X.sparse):
        return None
    if table.terms > _WIDEST_SPARSE:
        return solve_iteratively(
            table, model.intercept, model.ridge, tol=1e-12, minimum_norm=True, anchors=model.anchors
        )
    return iterate_if_quicker(table, model.intercept, model.ridge)
