"""A stack: the QR triangles of many keys, each packed into one row of a matrix.

A row holds the counts, and then each column's moments and its part of R, without the padding that
arithmetic needs. A row of zeros is a key that has no rows yet.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.rows import Rows
from fastols._core.solving.batch_triangles import is_short, serial_triangle
from fastols._core.solving.serial import for_reflectors
from fastols._core.summaries.rearranging import blank_triangle, rearranged
from fastols._core.summaries.triangle import Triangle, merge_triangles, with_rows
from fastols._jit.chunks import claimed
from fastols._jit.decorators import kernel, portable
from fastols._jit.simd import smaller

_NOBS, _LOG_WEIGHTS, _WEIGHT, _HEAVIEST, _LIGHTER, _COUNTS = range(6)
_SCALE, _SHIFT, _ROUNDOFF, _OFFSET, _SQUARES, _LOWEST, _HIGHEST, _MOMENTS = range(8)


class Stack(NamedTuple):
    values: np.ndarray  # (groups, packed_width)
    terms: int
    columns: int


def packed_width(terms: int, columns: int) -> int:
    """A packed row's length. Term j has j + 1 entries of R; a target has `terms`, and its rss."""
    return _COUNTS + _MOMENTS * columns + terms * (terms + 1) // 2 + (columns - terms) * (terms + 1)


@kernel
def pack(triangle: Triangle, stack: Stack, g: int) -> None:
    values = stack.values
    scaling = triangle.scaling
    moments = triangle.moments
    matrix = triangle.factor.matrix
    values[g, _NOBS] = moments.nobs
    values[g, _LOG_WEIGHTS] = moments.log_weights
    values[g, _WEIGHT] = moments.weight
    values[g, _HEAVIEST] = moments.heaviest
    values[g, _LIGHTER] = moments.lighter
    at = _COUNTS
    for j in range(stack.columns):
        values[g, at + _SCALE] = scaling.scales[j]
        values[g, at + _SHIFT] = scaling.shifts[j]
        values[g, at + _ROUNDOFF] = scaling.roundoff[j]
        values[g, at + _OFFSET] = moments.offsets[j]
        values[g, at + _SQUARES] = moments.squares[j]
        values[g, at + _LOWEST] = moments.lowest[j]
        values[g, at + _HIGHEST] = moments.highest[j]
        at += _MOMENTS
        for i in range(smaller(j + 1, stack.terms)):
            values[g, at] = matrix[j, i]
            at += 1
        if j >= stack.terms:
            values[g, at] = triangle.factor.unexplained[j]
            at += 1


@kernel
def unpack(stack: Stack, g: int, triangle: Triangle) -> None:
    values = stack.values
    scaling = triangle.scaling
    moments = triangle.moments
    matrix = triangle.factor.matrix
    moments.nobs = values[g, _NOBS]
    moments.log_weights = values[g, _LOG_WEIGHTS]
    moments.weight = values[g, _WEIGHT]
    moments.heaviest = values[g, _HEAVIEST]
    moments.lighter = values[g, _LIGHTER]
    at = _COUNTS
    for j in range(stack.columns):
        scaling.scales[j] = values[g, at + _SCALE] if moments.nobs else 1.0
        scaling.shifts[j] = values[g, at + _SHIFT]
        scaling.roundoff[j] = values[g, at + _ROUNDOFF]
        moments.offsets[j] = values[g, at + _OFFSET]
        moments.squares[j] = values[g, at + _SQUARES]
        moments.lowest[j] = values[g, at + _LOWEST]
        moments.highest[j] = values[g, at + _HIGHEST]
        at += _MOMENTS
        for i in range(smaller(j + 1, stack.terms)):
            matrix[j, i] = values[g, at]
            at += 1
        if j >= stack.terms:
            triangle.factor.unexplained[j] = values[g, at]
            at += 1


@portable
def _with_group(triangle: Triangle, rows: Rows) -> Triangle:
    """The triangle with a group's rows added. The one passed in may be changed."""
    if is_short(rows.stop - rows.start, rows.terms, rows.columns):
        return with_rows(triangle, for_reflectors(rows))
    merge_triangles(triangle, serial_triangle(rows, False))
    return triangle


@kernel
def add_to_stack(
    counters: np.ndarray,
    firsts: np.ndarray,
    rows: Rows,
    stack: Stack,
    groups: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """The rows `bounds[k]` to `bounds[k + 1]` join `groups[k]`. Chunk c starts at `firsts[c]`."""
    for chunk in claimed(counters):
        triangle = blank_triangle(stack.terms, stack.columns)
        for k in range(firsts[chunk], firsts[chunk + 1]):
            unpack(stack, groups[k], triangle)
            grown = _with_group(triangle, rows.between(bounds[k], bounds[k + 1]))
            if grown.moments.nobs:
                pack(grown, stack, groups[k])


@portable
def on_columns(triangle: Triangle, places: np.ndarray, terms: int) -> Triangle:
    return rearranged(triangle, places, terms) if len(places) else triangle


@kernel
def merge_stacks(
    counters: np.ndarray,
    firsts: np.ndarray,
    whole: Stack,
    groups: np.ndarray,
    part: Stack,
    places: np.ndarray,
) -> None:
    """Merge `part`'s group k into `whole`'s `groups[k]`, its columns rearranged by any `places`."""
    for chunk in claimed(counters):
        mine = blank_triangle(whole.terms, whole.columns)
        theirs = blank_triangle(part.terms, part.columns)
        for k in range(firsts[chunk], firsts[chunk + 1]):
            if not part.values[k, _NOBS]:
                continue
            unpack(part, k, theirs)
            both = on_columns(theirs, places, whole.terms)
            if whole.values[groups[k], _NOBS]:
                unpack(whole, groups[k], mine)
                merge_triangles(mine, both)
                both = mine
            pack(both, whole, groups[k])
