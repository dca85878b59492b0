"""Approximate inverses of the other levels' equations, from the cheapest to the strongest."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from fastols._effects.graphs import Edges, Star, eliminate_main, merge_parallel
from fastols._effects.panel import Numbering, Panel
from fastols._effects.random_cholesky import (
    NO_EDGE,
    GraphFactor,
    Placement,
    add_solution,
    eliminate_nodes,
    list_edges,
)
from fastols._effects.sweeps import multiply_rows
from fastols._jit.memory import aligned_matrix
from fastols._jit.quads import QUAD

Preconditioner = Callable[[np.ndarray, np.ndarray], None]  # from a residual, into a guess

_FEW_LEVELS = 32  # without a graph, each level of a factor costs at most one more iteration
# Relative to a level's weight. A smaller pivot would magnify the rounding errors of a sweep.
_SMALLEST_PIVOT = 2.0**-44
SMALLEST_WEAK_PIVOT = 2.0**-84  # with weak links, whose sweeps are more careful
_ENTRIES_AT_ONCE = 2**22  # of a Cholesky factor, between returns to Python


def _empty_star(nodes: int) -> Star:
    room = nodes + 1
    return Star(np.zeros(nodes), np.empty(room, np.int64), np.empty(room), np.empty(room))


def _factorise(edges: Edges, star: Star, turns: np.ndarray) -> GraphFactor:
    nodes = len(turns)
    heads = np.full(nodes, NO_EDGE, np.int32)
    list_edges(edges, turns, heads)
    starts = np.zeros(nodes + 1, np.int64)
    factor = GraphFactor(starts, np.empty(0, np.int32), np.empty(0), np.zeros(nodes))
    node = 0
    while node < nodes:
        room = starts[node] + nodes + min(_ENTRIES_AT_ONCE, 4 * len(edges.weights))
        factor.neighbours.resize(room, refcheck=False)
        factor.shares.resize(room, refcheck=False)
        node = eliminate_nodes(edges, heads, star, node, factor)
    return factor


class _GraphSolver:
    """Approximately solves the Laplacian system of a graph on some of the other levels."""

    def __init__(
        self, edges: Edges, levels: np.ndarray, signs: np.ndarray, least_pivots: np.ndarray
    ) -> None:
        star = _empty_star(len(levels))
        degrees = np.zeros(len(levels), np.int64)
        count = merge_parallel(edges, star, degrees)
        order = np.argsort(degrees.clip(max=2**16 - 1).astype(np.uint16), kind="stable")
        turns = np.empty_like(order)
        turns[order] = np.arange(len(order))
        self.factor = _factorise(Edges(edges.ends[:count], edges.weights[:count]), star, turns)
        pivots = self.factor.pivots
        per_pivot = (pivots > 0) / np.maximum(pivots, least_pivots[levels[order]])
        self.placement = Placement(levels[order], signs[order], per_pivot)
        self.work = aligned_matrix(len(levels), QUAD)


def _through_main(panel: Panel, k: int, least_pivots: np.ndarray) -> _GraphSolver:
    """A solver for factor k, whose levels the main levels link, as workers link firms."""
    span = panel.numbering.spans[k]
    levels = np.arange(span.start, span.stop)
    most = 2 * len(panel.cells.others)
    edges = Edges(np.empty((most, 2), np.int32), np.empty(most))
    column = panel.numbering.others.index(k)
    count = eliminate_main(panel.cells, column, span.start, _empty_star(len(levels)), edges)
    edges = Edges(edges.ends[:count], edges.weights[:count])
    return _GraphSolver(edges, levels, np.ones(len(levels)), least_pivots)


def _between(panel: Panel, pair: tuple[int, int], least_pivots: np.ndarray) -> _GraphSolver:
    """A solver for two other factors. Negating the second's effects makes theirs a Laplacian."""
    numbering, _, cells = panel
    first, second = (numbering.spans[k] for k in pair)
    ends = np.ascontiguousarray(cells.others[:, list(map(numbering.others.index, pair))])
    ends -= np.array([first.start, second.start - numbering.sizes[pair[0]]], np.int32)
    weights = cells.weights.copy() if len(cells.weights) else np.ones(len(ends))
    signs = np.repeat([1.0, -1.0], [numbering.sizes[k] for k in pair])
    return _GraphSolver(Edges(ends, weights), np.r_[first, second], signs, least_pivots)


def _sum_of(solvers: list[_GraphSolver], per_weight: np.ndarray) -> Preconditioner:
    def precondition(residual: np.ndarray, guess: np.ndarray) -> None:
        multiply_rows(residual, per_weight, guess)
        for each in solvers:
            add_solution(each.factor, each.placement, residual, each.work, guess)

    return precondition


def large_factors(numbering: Numbering) -> list[int]:
    """The other factors whose graphs may be worth solving."""
    return [k for k in numbering.others if numbering.sizes[k] > _FEW_LEVELS]


def preconditioners(
    panel: Panel, level_weights: np.ndarray, has_weak_links: bool
) -> Iterator[Preconditioner]:
    """Yield ever stronger preconditioners, built on demand. Weak links get only the strongest."""
    numbering = panel.numbering
    per_weight = 1 / level_weights[: numbering.other_levels]
    if not has_weak_links:
        yield _sum_of([], per_weight.copy())
    large = numbering.others if has_weak_links else large_factors(numbering)
    smallest = SMALLEST_WEAK_PIVOT if has_weak_links else _SMALLEST_PIVOT
    least_pivots = (smallest * level_weights).clip(np.finfo(float).tiny)
    solvers = [_through_main(panel, k, least_pivots) for k in large]
    for k in large:
        per_weight[numbering.spans[k]] = 0
    if large and not has_weak_links:
        yield _sum_of(solvers, per_weight)
    if has_weak_links or len(large) > 1:
        pairs = [_between(panel, pair, least_pivots) for pair in combinations(large, 2)]
        yield _sum_of(solvers + pairs, per_weight)
