"""Fitting each group of rows as `ols` would fit it alone."""

import numpy as np

from fastols._kernels.many.results import Results, enter_solution, leave_blank
from fastols._kernels.reading.blocks import prefetch_rows
from fastols._kernels.reading.rows import Rows
from fastols._kernels.reading.scaling import plain_scaling
from fastols._kernels.runtime.chunks import claimed
from fastols._kernels.runtime.jit import kernel
from fastols._kernels.solving.problem import Model
from fastols._kernels.solving.serial import fit_rows
from fastols._kernels.summaries.gram import add_to_gram, empty_gram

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
