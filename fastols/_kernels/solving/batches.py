"""A batch's triangle: from cross-products where those are as good, since they are quicker."""

from typing import Any

import numpy as np

from fastols._kernels.linalg.cholesky import SMALLEST_PIVOT, cholesky
from fastols._kernels.linalg.factor import Factor
from fastols._kernels.reading.rows import Rows
from fastols._kernels.runtime.jit import LANES, brief_kernel, kernel, portable, routine
from fastols._kernels.runtime.simd import address_in, load_doubles, muladd, splat, store_at, total
from fastols._kernels.runtime.struct_types import duplicate
from fastols._kernels.solving.estimates import solve_factor
from fastols._kernels.solving.problem import AUTO, UNIT_ROUNDOFF, Model, apply_model
from fastols._kernels.solving.refinement import NEVER
from fastols._kernels.solving.serial import SerialDesign, for_reflectors
from fastols._kernels.solving.solution import SOLVED
from fastols._kernels.solving.solve import check_rows, read_gram
from fastols._kernels.summaries.gram import Gram
from fastols._kernels.summaries.moments import is_finite
from fastols._kernels.summaries.settling import settle
from fastols._kernels.summaries.triangle import Triangle, merge_triangles, with_rows

# Cholesky may stand in for Householder steps while it loses under 3 digits in any direction of the
# features and targets together: no batch that comes later can make that loss larger.
_MOST_LOSS = 1000.0
_FEW_VALUES = 2**12  # up to here Householder steps cost less than finding out


@routine
def is_short(rows: Rows) -> bool:
    count = rows.stop - rows.start
    return count * rows.columns <= _FEW_VALUES or count < 2 * rows.terms


@kernel
def _as_triangle(gram: Gram, factor: Factor) -> Triangle:
    return Triangle(scaling=gram.scaling, moments=gram.moments, factor=factor)


@portable
def triangle_from_gram(gram: Gram, design: Any) -> Triangle:
    """A design's triangle, by Householder steps only if Cholesky would lose digits."""
    factor = cholesky(gram.products, SMALLEST_PIVOT)
    if check_rows(gram.moments) == SOLVED and not factor.skipped:
        problem = apply_model(gram.scaling, gram.moments, Model(True, 0.0, AUTO, False))
        estimates = solve_factor(problem, factor, False).estimates
        if estimates.bound <= _MOST_LOSS and estimates.rss_error <= _MOST_LOSS * UNIT_ROUNDOFF:
            return _as_triangle(gram, factor)
    return design.triangle()


@kernel
def serial_triangle(rows: Rows) -> Triangle:
    design = SerialDesign(rows, NEVER)
    return triangle_from_gram(settle(design, read_gram), design)


@kernel
def with_batch(triangle: Triangle, rows: Rows) -> Triangle | None:
    """A new triangle that has these rows too, or None if they hold a bad value."""
    if is_short(rows):
        whole = with_rows(triangle, for_reflectors(rows))
    else:
        whole = duplicate(triangle)
        merge_triangles(whole, serial_triangle(rows))
    return whole if is_finite(whole.moments) else None


@brief_kernel
def copy_if_finite(source: int, count: int, target: np.ndarray, start: int) -> bool:
    """Copy float64 values from an address to `target[start:]`, and up to a vector of zeros more."""
    zero = poison = splat(0.0)
    for i in range(0, count, LANES):
        values = load_doubles(source + 8 * i, count - i, zero)
        store_at(address_in(target, start + i), values)
        poison = muladd(values, zero, poison)
    return total(poison) == 0
