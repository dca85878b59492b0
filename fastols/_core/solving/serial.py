"""A single-threaded design for small dense tables, which lets one compiled call do a whole fit."""

from typing import NamedTuple

from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import Scaling, plain_scaling
from fastols._core.reading.shifts import sample_shifts
from fastols._core.solving.gradient import Candidate, Gradient, add_to_gradient, empty_gradient
from fastols._core.solving.problem import Model
from fastols._core.solving.refinement import IF_NEEDED, NEVER, NoRows, effort_for
from fastols._core.solving.solution import Solution
from fastols._core.solving.solve import Solved, solve_rows, solve_triangle
from fastols._core.summaries.gram import Gram, add_to_gram, empty_gram, measure_gram
from fastols._core.summaries.ranges import Ranges, add_to_ranges, empty_ranges
from fastols._core.summaries.triangle import Triangle, add_to_triangle, empty_triangle
from fastols._jit.decorators import kernel, portable, routine


@routine
def for_reflectors(rows: Rows) -> Rows:
    """The rows in longer blocks, to amortise the scalar work of Householder steps on each tile."""
    return rows.in_blocks_of(256 if rows.columns > 8 else 512, 0)


class SerialDesign(NamedTuple):
    """The passes that `solve_rows` asks of a design, each on the calling thread."""

    rows: Rows
    effort: int

    @portable
    def sample_shifts(self, scaling: Scaling) -> None:
        sample_shifts(self.rows, scaling)

    @portable
    def plain_scaling(self) -> Scaling:
        return plain_scaling(self.rows)

    @portable
    def survey(self) -> Ranges:
        ranges = empty_ranges(self.rows.columns)
        add_to_ranges(self.rows, ranges)
        return ranges

    @portable
    def gram(self, scaling: Scaling) -> Gram:
        gram = empty_gram(scaling, self.rows.terms, self.rows.columns)
        add_to_gram(self.rows, gram)
        measure_gram(gram)
        return gram

    @portable
    def triangle(self) -> Triangle:
        triangle = empty_triangle(self.rows)
        add_to_triangle(for_reflectors(self.rows), triangle)
        return triangle

    @portable
    def gradient(self, candidate: Candidate) -> Gradient:
        gradient = empty_gradient(candidate)
        add_to_gradient(self.rows, gradient, candidate)
        return gradient


@kernel
def fit_rows(rows: Rows, model: Model, is_one_of_many: bool) -> Solution:
    """Fit the rows in one call. With `is_one_of_many`, no pass is spent on the last digit alone."""
    effort = IF_NEEDED if is_one_of_many else effort_for(rows)
    return solve_rows(SerialDesign(rows, effort), model).solution


@kernel
def fit_rows_keeping_summaries(rows: Rows, model: Model) -> Solved:
    return solve_rows(SerialDesign(rows, effort_for(rows)), model)


@kernel
def fit_triangle(triangle: Triangle, model: Model) -> Solution:
    """Fit from a triangle alone, without refinement, since its rows are not available."""
    return solve_triangle(triangle, NoRows(NEVER), model)
