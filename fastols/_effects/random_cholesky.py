"""A sparse Cholesky factor that is near a graph's Laplacian, from eliminating its nodes in turn."""

from typing import NamedTuple

import numpy as np

from fastols._effects.graphs import Edges, Star, add_neighbour, close_star, tree_edge
from fastols._jit.decorators import inlined, kernel
from fastols._jit.quads import add_quad, get_quad, put_quad, quad_of
from fastols._jit.simd import muladd

NO_EDGE = -1
_FAR_END, _NEXT = range(2)  # what `Edges.ends` holds of an edge that is in a list


class GraphFactor(NamedTuple):
    """L D L', where column v of L is 1 at v and `-shares` at its `neighbours`.

    Nodes are numbered in the order of their elimination.
    """

    starts: np.ndarray  # of each node's entries
    neighbours: np.ndarray
    shares: np.ndarray
    pivots: np.ndarray  # D; 0 for the last node of a component


@inlined
def _list_edge(edges: Edges, edge: int, one: int, other: int, heads: np.ndarray) -> None:
    """An edge is listed with whichever end is eliminated first."""
    near_end = min(one, other)
    edges.ends[edge, _FAR_END] = max(one, other)
    edges.ends[edge, _NEXT] = heads[near_end]
    heads[near_end] = edge


@kernel
def list_edges(edges: Edges, turns: np.ndarray, heads: np.ndarray) -> None:
    """Renumber the nodes by their `turns`, and link each one's edges in a list, in place."""
    for edge in range(len(edges.weights)):
        _list_edge(edges, edge, turns[edges.ends[edge, 0]], turns[edges.ends[edge, 1]], heads)


@kernel
def eliminate_nodes(
    edges: Edges, heads: np.ndarray, star: Star, first: int, factor: GraphFactor
) -> int:
    """Eliminate nodes from the `first` on, while there is sure to be room. Returns the next one."""
    for node in range(first, len(heads)):
        entry = factor.starts[node]
        if entry + len(heads) - node > len(factor.shares):
            return node
        count = 0
        edge = heads[node]
        while edge != NO_EDGE:
            count = add_neighbour(star, count, edges.ends[edge, _FAR_END], edges.weights[edge])
            edge = edges.ends[edge, _NEXT]
        close_star(star, count)
        factor.starts[node + 1] = entry + count
        factor.pivots[node] = star.running[count - 1] if count else 0.0
        for i in range(count):
            factor.neighbours[entry + i] = star.neighbours[i]
            factor.shares[entry + i] = star.weights[i] / factor.pivots[node]
        edge = heads[node]
        for i in range(count - 1):  # the tree's edges take the places of the star's
            following = edges.ends[edge, _NEXT]
            other, edges.weights[edge] = tree_edge(star, count, i, -entry - i - 2)
            _list_edge(edges, edge, star.neighbours[i], other, heads)
            edge = following
    return len(heads)


class Placement(NamedTuple):
    """The level and the sign that each node of a `GraphFactor` stands for."""

    levels: np.ndarray
    signs: np.ndarray
    per_pivot: np.ndarray  # 1 over D, or 0


@kernel
def add_solution(
    factor: GraphFactor, placement: Placement, given: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Add the x of `L D L' x = given` to `out`. `given`, `work` and `out` have four columns."""
    starts, neighbours, shares, _ = factor
    levels, signs, per_pivot = placement
    for node in range(len(levels)):
        put_quad(work, node, get_quad(given, levels[node]) * quad_of(signs[node]))
    for node in range(len(levels)):
        own = get_quad(work, node)
        for entry in range(starts[node], starts[node + 1]):
            add_quad(work, neighbours[entry], own * quad_of(shares[entry]))
    for node in range(len(levels) - 1, -1, -1):
        own = get_quad(work, node) * quad_of(per_pivot[node])
        for entry in range(starts[node], starts[node + 1]):
            own = muladd(get_quad(work, neighbours[entry]), quad_of(shares[entry]), own)
        put_quad(work, node, own)
        add_quad(out, levels[node], own * quad_of(signs[node]))
