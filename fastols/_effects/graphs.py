"""Weighted graphs on the levels, and the random step that eliminates a node from one.

A node and its neighbours form a *star*. Eliminating the node joins every pair of the neighbours. A
random tree on them has the same Laplacian on average, with far fewer edges (Kyng and Sachdeva 2016;
Gao, Kyng and Spielman 2023).
"""

from typing import NamedTuple

import numpy as np

from fastols._effects.cells import Cells
from fastols._inputs.keys.codes import HASH_MULTIPLIER
from fastols._jit.decorators import inlined, kernel, routine
from fastols._jit.memory import zero_indexes, zero_vector

MOST_EXACT = 5  # neighbours up to which all pairs are joined: at most two edges per neighbour


class Edges(NamedTuple):
    ends: np.ndarray  # (edges, 2), int32
    weights: np.ndarray  # all positive


class Star(NamedTuple):
    """Workspace for one node's neighbours. Each array has room for all the nodes."""

    by_node: np.ndarray  # each neighbour's weight while they are gathered; else 0
    neighbours: np.ndarray
    weights: np.ndarray  # in the order of the neighbours
    running: np.ndarray  # the cumulative sums of `weights`


@inlined
def add_neighbour(star: Star, count: int, node: int, weight: float) -> int:
    """Add an edge's weight to the star, and return the new count of neighbours."""
    is_new = star.by_node[node] == 0 and weight > 0
    star.neighbours[count] = node
    star.by_node[node] += weight
    return count + is_new


@routine
def close_star(star: Star, count: int) -> None:
    """Shell-sort the neighbours by weight, which makes the best trees, and fill in `running`."""
    neighbours = star.neighbours
    weights = star.weights
    for i in range(count):
        weights[i] = star.by_node[neighbours[i]]
        star.by_node[neighbours[i]] = 0.0
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            node = neighbours[i]
            weight = weights[i]
            place = i
            while place >= gap and weights[place - gap] > weight:
                neighbours[place] = neighbours[place - gap]
                weights[place] = weights[place - gap]
                place -= gap
            neighbours[place] = node
            weights[place] = weight
        gap //= 3
    total = 0.0
    for i in range(count):
        total += weights[i]
        star.running[i] = total


@inlined
def _uniform(seed: int) -> float:
    """A number in [0, 1) that depends on the seed alone."""
    mixed = (seed + 1) * HASH_MULTIPLIER
    mixed = (mixed ^ mixed >> 31) * HASH_MULTIPLIER
    mixed = (mixed ^ mixed >> 29) * HASH_MULTIPLIER
    return (mixed >> 32 & 0xFFFFFFFF) / 2.0**32


@inlined
def tree_edge(star: Star, count: int, i: int, seed: int) -> tuple[int, float]:
    """Draw the edge from neighbour i to a later one, by weight: its other end and its weight."""
    running = star.running
    later = running[count - 1] - running[i]
    drawn = running[i] + _uniform(seed) * later
    low = i + 1
    span = count - low
    while span > 1:
        half = span >> 1
        low += half * (running[low + half - 1] <= drawn)
        span -= half
    return star.neighbours[low], star.weights[i] * (later / running[count - 1])


@kernel
def eliminate_main(cells: Cells, column: int, first: int, star: Star, edges: Edges) -> int:
    """Write the edges that eliminating the main factor leaves between another factor's levels.

    Nodes are the levels in `cells.others[:, column]`, less `first`. Returns the number of edges.
    A main level that has only one of those levels adds none.
    """
    made = 0
    for level in range(len(cells.starts) - 1):
        count = 0
        for cell in range(cells.starts[level], cells.starts[level + 1]):
            node = cells.others[cell, column] - first
            count = add_neighbour(star, count, node, cells.weight(cell))
        close_star(star, count)
        if count <= MOST_EXACT:
            for i in range(count):
                for j in range(i):
                    edges.ends[made, 0] = star.neighbours[i]
                    edges.ends[made, 1] = star.neighbours[j]
                    edges.weights[made] = (
                        star.weights[i] / star.running[count - 1] * star.weights[j]
                    )
                    made += 1
            continue
        for i in range(count - 1):
            edges.ends[made, 0] = star.neighbours[i]
            edges.ends[made, 1], edges.weights[made] = tree_edge(star, count, i, made)
            made += 1
    return made


@kernel
def merge_parallel(edges: Edges, star: Star, degrees: np.ndarray) -> int:
    """Merge edges with the same ends in place, fill in `degrees`, and return how many are left."""
    ends = edges.ends
    stops = zero_indexes(len(degrees) + 1)
    for edge in range(len(ends)):
        stops[1 + min(ends[edge, 0], ends[edge, 1])] += 1
    for node in range(len(degrees)):
        stops[node + 1] += stops[node]
    higher = zero_indexes(len(ends))
    weights = zero_vector(len(ends))
    for edge in range(len(ends)):
        lower = min(ends[edge, 0], ends[edge, 1])
        higher[stops[lower]] = max(ends[edge, 0], ends[edge, 1])
        weights[stops[lower]] = edges.weights[edge]
        stops[lower] += 1

    made = 0
    for node in range(len(degrees)):
        count = 0
        for edge in range(stops[node - 1] if node else 0, stops[node]):
            count = add_neighbour(star, count, higher[edge], weights[edge])
        degrees[node] += count
        for i in range(count):
            other = star.neighbours[i]
            ends[made, 0] = node
            ends[made, 1] = other
            edges.weights[made] = star.by_node[other]
            star.by_node[other] = 0.0
            degrees[other] += 1
            made += 1
    return made
