"""The Gram matrix: cross-products of the weighted columns, which is the quickest summary."""

from fastols._core.linalg.products import (
    Products,
    add_block_products,
    add_up_products,
    empty_products,
)
from fastols._core.reading.blocks import new_block, plan_prefetch
from fastols._core.reading.conversions import load_floats
from fastols._core.reading.rows import PIECE_BYTES, Rows, piece_at
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.moments import (
    Moments,
    add_counts,
    count_plain_rows,
    empty_moments,
    load_weighed,
)
from fastols._core.summaries.settling import set_moments
from fastols._jit.decorators import LANES, brief_kernel, inlined, kernel, routine, tuned_kernel
from fastols._jit.simd import muladd, smaller, splat, total
from fastols._jit.structs import Struct

_PAIR_BLOCK = 128 * LANES  # rows summed in registers at a time


class Gram(Struct):
    scaling: Scaling
    moments: Moments
    products: Products


@kernel
def empty_gram(scaling: Scaling, terms: int, columns: int) -> Gram:
    moments = empty_moments(terms, columns)
    return Gram(scaling=scaling, moments=moments, products=empty_products(terms, columns))


@inlined
def _add_floats(size: int, rows: Rows, gram: Gram) -> None:
    """Add one unscaled feature and target, floats of `size` bytes, straight from memory."""
    x_address = piece_at(rows.pieces).address
    y_address = piece_at(rows.pieces + PIECE_BYTES).address
    x_shift = splat(gram.scaling.shifts[1])
    y_shift = splat(gram.scaling.shifts[2])
    out = gram.products.matrix
    for start in range(rows.start, rows.stop, _PAIR_BLOCK):
        sx = sy = sxx = sxy = syy = splat(0.0)
        for i in range(start, smaller(start + _PAIR_BLOCK, rows.stop), LANES):
            x = load_floats(size, x_address, i, rows.stop, x_shift)
            y = load_floats(size, y_address, i, rows.stop, y_shift)
            sx += x
            sy += y
            sxx = muladd(x, x, sxx)
            sxy = muladd(x, y, sxy)
            syy = muladd(y, y, syy)
        out[1, 0] += total(sx)
        out[2, 0] += total(sy)
        out[1, 1] += total(sxx)
        out[2, 1] += total(sxy)
        gram.products.squares[2] += total(syy)
    out[0, 0] += rows.stop - rows.start
    count_plain_rows(gram.moments, rows.stop - rows.start)


@kernel
def _add_plain_pair(rows: Rows, gram: Gram) -> None:
    if rows.pair_size == 8:  # each size gets a loop of its own
        _add_floats(8, rows, gram)
    else:
        _add_floats(4, rows, gram)


@kernel
def add_to_gram(rows: Rows, gram: Gram) -> None:
    scaling = gram.scaling
    if rows.pair_size and scaling.scales[1] == 1 and scaling.scales[2] == 1:
        _add_plain_pair(rows, gram)
        return
    block = new_block(rows.columns, smaller(rows.block_rows, rows.stop - rows.start))
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_weighed(rows, start, scaling, block, gram.moments)
        plan_prefetch(rows, start, block)
        add_block_products(gram.products, block)


@tuned_kernel
def merge_grams(whole: Gram, part: Gram) -> None:
    """Add `part` to `whole`. They must share a scaling, and `measure_gram` must follow."""
    add_counts(whole.moments, part.moments)
    add_up_products(whole.products, part.products)


@routine
def _measure(products: Products, moments: Moments) -> None:
    matrix = products.matrix
    moments.weight = matrix[0, 0]
    for j in range(1, len(moments.offsets)):
        squares = matrix[j, j] if j < products.terms else products.squares[j]
        set_moments(moments, j, matrix[j, 0], squares)


@brief_kernel
def measure_gram(gram: Gram) -> None:
    """Fill in the moments, once all rows have been added."""
    _measure(gram.products, gram.moments)
