"""Fitting each group of rows as `ols` would fit it alone."""

import numpy as np

from fastols._by_key.stacks import Stack, on_columns, unpack
from fastols._core.reading.blocks import prefetch_rows
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import plain_scaling
from fastols._core.solving.problem import Model
from fastols._core.solving.refinement import NEVER, NoRows
from fastols._core.solving.serial import fit_rows
from fastols._core.solving.solve import solve_triangle
from fastols._core.summaries.gram import add_to_gram, empty_gram
from fastols._core.summaries.rearranging import blank_triangle
from fastols._groups.many_results import Results, enter_solution, leave_blank
from fastols._jit.chunks import claimed
from fastols._jit.decorators import kernel

_CACHED_VALUES = 2**15  # so many stay in the L2 cache


@kernel
def _count_rows(rows: Rows) -> int:
    gram = empty_gram(plain_scaling(rows), rows.terms, rows.columns)
    add_to_gram(rows, gram)
    return gram.moments.nobs


@kernel
def fit_groups(
    counters: np.ndarray,
    rows: Rows,
    model: Model,
    results: Results,
    bounds: np.ndarray,
    firsts: np.ndarray,
    most_rows: int,
) -> None:
    """Group g is the rows `bounds[g]` to `bounds[g + 1]`, and chunk c starts at group `firsts[c]`.

    Groups of more than `most_rows` rows are left out, to be fitted on all threads.
    """
    for chunk in claimed(counters):
        for g in range(firsts[chunk], firsts[chunk + 1]):
            group = rows.between(bounds[g], bounds[g + 1])
            if group.stop - group.start > most_rows:
                continue
            if (group.stop - group.start) * rows.columns <= _CACHED_VALUES:
                prefetch_rows(group)
            if group.stop - group.start < results.min_rows:
                leave_blank(results, g, _count_rows(group))
            else:
                enter_solution(fit_rows(group, model, True), results, g)


@kernel
def solve_stack(
    counters: np.ndarray,
    firsts: np.ndarray,
    stack: Stack,
    groups: np.ndarray,
    places: np.ndarray,
    model: Model,
    results: Results,
) -> None:
    """Solve group `groups[f]` as fit f. Unless it is empty, `places` rearranges the columns."""
    for chunk in claimed(counters):
        triangle = blank_triangle(stack.terms, stack.columns)
        for f in range(firsts[chunk], firsts[chunk + 1]):
            unpack(stack, groups[f], triangle)
            if triangle.moments.nobs < results.min_rows:
                leave_blank(results, f, triangle.moments.nobs)
            else:
                final = on_columns(triangle, places, results.terms)
                enter_solution(solve_triangle(final, NoRows(NEVER), model), results, f)
