"""A fit of one feature, as the few numbers that a line needs."""

from fastols._kernels.reading.rows import Rows
from fastols._kernels.runtime.jit import kernel, routine
from fastols._kernels.solving.problem import AUTO, Model
from fastols._kernels.solving.serial import fit_rows
from fastols._kernels.solving.solution import SOLVED, Solution

LineNumbers = tuple[float, float, tuple[float, float]]


@routine
def line_numbers(solution: Solution) -> LineNumbers:
    """The slope, the intercept, and a point on the line among the data."""
    scales = solution.scaling.scales
    shifts = solution.scaling.shifts
    point = shifts[1] / scales[1], (shifts[2] + solution.slopes[0, 0]) / scales[2]
    return solution.params[0, 1], solution.params[0, 0], point


@kernel
def fit_line(rows: Rows) -> LineNumbers | None:
    """None if the rows have no one best line."""
    solution = fit_rows(rows, Model(True, 0.0, AUTO, True), False)
    return line_numbers(solution) if solution.status == SOLVED and solution.rank == 2 else None
