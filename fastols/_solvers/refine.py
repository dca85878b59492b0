"""Iterative refinement: passes over the rows that remove a factor's rounding error."""

import math

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels import refinement
from fastols._kernels.blocks import plain_units
from fastols._kernels.triangles import UNIT_ROUNDOFF
from fastols._solvers.factored import Factored
from fastols._summaries.passes import gradient

_MOST_PASSES = 16  # well-conditioned data take one, κ = 1e9 three


def refine(
    factored: Factored,
    table: Table,
    intercept: bool,
    penalties: np.ndarray | None,
    tolerance: float,
    dependents: bool = True,
) -> None:
    """Refine in place until the estimated error is below `tolerance`, or stops falling."""
    f, solved = factored, len(factored.coef) // 2
    rows = None if dependents else [*range(f.targets), *range(solved, solved + f.targets)]
    coef = f.coef if rows is None else f.coef[rows]
    penalties = np.zeros(f.terms) if penalties is None else penalties[f.order[: f.terms]]
    reading = plain_units(table.array)
    shifts = refinement.split_shifts(f.triangle, f.units, f.norms, f.order, reading)
    condition = math.sqrt(f.bound)
    # A step leaves this share of the error in the fitted values, with a wide margin.
    contraction = min(1.0, 32 * UNIT_ROUNDOFF * (f.bound if f.solver == "cholesky" else condition))
    previous = math.inf
    for _ in range(_MOST_PASSES):
        sums = gradient(table, reading, f.order, coef, shifts)
        step = refinement.correct(f.triangle, sums, shifts, penalties, intercept, f.norms, coef)
        stalled = step > previous / 2
        f.coef_error, previous = step * condition * (1.0 if stalled else contraction), step
        if stalled or f.coef_error <= tolerance:
            break
    if rows is not None:
        f.coef[rows] = coef
