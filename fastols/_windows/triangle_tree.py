"""The QR triangle of any range of rows, merged from stored triangles of 1, 2, 4, ... leaves.

With a decay, the weights in a triangle are relative to that of its last row. Newer rows always come
first: Householder steps keep the digits of light rows only if those follow the heavy ones.
"""

import math
from typing import NamedTuple

import numpy as np

from fastols._core.reading.rows import Rows
from fastols._core.solving.serial import for_reflectors
from fastols._core.summaries.triangle import (
    Triangle,
    add_to_triangle,
    empty_triangle,
    make_room,
    merge_triangles,
)
from fastols._jit.chunks import claimed
from fastols._jit.decorators import kernel, routine
from fastols._jit.simd import larger, smaller
from fastols._jit.struct_types import assign, duplicate, stacked
from fastols._windows.decay import Decay, Fading, fading_rows

_MOST_HALVINGS = 1000.0  # more would overflow the weights' scale


class TriangleTree(NamedTuple):
    """Node i of tier k covers 2**k leaves from row `i * leaf_rows << k`. No node is partial."""

    leaf_rows: int
    firsts: np.ndarray  # where each tier starts among the nodes
    nodes: np.ndarray  # a stack of triangles; empty if all windows are short


@kernel
def faded(triangle: Triangle, decay: Decay, last: int, reference: int) -> Triangle:
    """A copy of the triangle of rows up to `last`, aged by the time from there to `reference`."""
    triangle = duplicate(triangle)
    if len(decay.ticks) and triangle.moments.nobs:
        halvings = smaller(decay.halvings(last, reference), _MOST_HALVINGS)
        scale = triangle.scaling.scales[0] * math.pow(2.0, halvings)
        triangle.scaling.scales[0] = smaller(scale, 2.0**1022)
        make_room(triangle, 0, 0.0)
    return triangle


@routine
def _add_newest_first(rows: Rows, triangle: Triangle) -> None:
    for stop in range(rows.stop, rows.start, -rows.block_rows):
        add_to_triangle(rows.between(larger(stop - rows.block_rows, rows.start), stop), triangle)


@kernel
def build_leaves(
    counters: np.ndarray, rows: Rows, decay: Decay, tree: TriangleTree, batch: int
) -> None:
    """Fill tier 0 of the tree with the triangle of each leaf, `batch` leaves to a chunk."""
    for chunk in claimed(counters):
        fading = fading_rows(rows, decay)
        for leaf in range(chunk * batch, smaller((chunk + 1) * batch, tree.firsts[1])):
            own = fading.rows.between(leaf * tree.leaf_rows, (leaf + 1) * tree.leaf_rows)
            fading.weigh_from(own.stop - 1)
            triangle = empty_triangle(own)
            _add_newest_first(for_reflectors(own), triangle)
            assign(stacked(tree.nodes, leaf, triangle), triangle)


@kernel
def build_tier(
    counters: np.ndarray, like: Triangle, decay: Decay, tree: TriangleTree, tier: int, batch: int
) -> None:
    count = tree.firsts[tier + 1] - tree.firsts[tier]
    half = tree.leaf_rows << tier - 1
    for chunk in claimed(counters):
        for i in range(chunk * batch, smaller((chunk + 1) * batch, count)):
            left = tree.firsts[tier - 1] + 2 * i
            middle = (2 * i + 1) * half
            node = duplicate(stacked(tree.nodes, left + 1, like))
            older = stacked(tree.nodes, left, like)
            merge_triangles(node, faded(older, decay, middle - 1, middle + half - 1))
            assign(stacked(tree.nodes, tree.firsts[tier] + i, like), node)


@kernel
def triangle_between(
    fading: Fading, tree: TriangleTree, start: int, stop: int, reference: int
) -> Triangle:
    """The triangle of rows `start` to `stop`. `reference` is the row that `fading` weighs from."""
    rows = for_reflectors(fading.rows)
    triangle = empty_triangle(rows)
    leaf = (start + tree.leaf_rows - 1) // tree.leaf_rows
    end = stop // tree.leaf_rows
    if leaf >= end or not len(tree.nodes):
        _add_newest_first(rows.between(start, stop), triangle)
        return triangle
    _add_newest_first(rows.between(end * tree.leaf_rows, stop), triangle)
    while leaf < end:
        tier = 0
        while not end & 1 << tier and end - (2 << tier) >= leaf:
            tier += 1
        node = stacked(tree.nodes, tree.firsts[tier] + (end >> tier) - 1, triangle)
        merge_triangles(triangle, faded(node, fading.decay, end * tree.leaf_rows - 1, reference))
        end -= 1 << tier
    _add_newest_first(rows.between(start, leaf * tree.leaf_rows), triangle)
    return triangle
