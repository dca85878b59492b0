"""Components: the sets of two factors' levels that rows connect. They are found by union-find."""

import numpy as np

from fastols._kernels.effects.cells import Cells
from fastols._kernels.runtime.jit import inlined, kernel

MAIN = -1  # stands for the main factor, among the columns of `Cells.others`


@inlined
def _root(parents: np.ndarray, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@inlined
def _join(parents: np.ndarray, one: int, other: int) -> bool:
    """Returns whether they were apart."""
    one = _root(parents, one)
    other = _root(parents, other)
    parents[max(one, other)] = min(one, other)
    return one != other


@kernel
def connect(
    cells: Cells, first: int, second: int, lightest: float, apart: int, parents: np.ndarray
) -> int:
    """Count the components of two columns, which start as so many levels `apart`.

    The main factor's levels are not among those: each only joins the levels that its cells have.
    A cell that is lighter than `lightest` joins nothing.
    """
    others = cells.others
    for level in range(len(cells.starts) - 1):
        previous = -1
        for cell in range(cells.starts[level], cells.starts[level + 1]):
            if cells.weight(cell) < lightest:
                continue
            one = previous if first == MAIN else others[cell, first]
            other = previous = others[cell, second]
            if one >= 0 and parents[one] != parents[other]:
                apart -= _join(parents, one, other)
                if apart == 1:
                    return 1
    return apart


@kernel
def point_to_roots(parents: np.ndarray) -> None:
    """A parent never has a higher number than its child, so one pass does it."""
    for level in range(len(parents)):
        parents[level] = parents[parents[level]]


@kernel
def note_clusters(
    levels: np.ndarray, clusters: np.ndarray, is_fitted: np.ndarray, owners: np.ndarray
) -> bool:
    """Whether all the rows of each level are in one cluster: its `owners` entry, at first -1."""
    for i in range(len(levels)):
        if (not len(is_fitted) or is_fitted[i]) and owners[levels[i]] != clusters[i]:
            if owners[levels[i]] >= 0:
                return False
            owners[levels[i]] = clusters[i]
    return True
