"""Components: the sets of two factors' levels that rows connect. Each leaves one effect free."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastols._effects.cells import Cells
from fastols._effects.panel import Panel
from fastols._jit.decorators import inlined, kernel
from fastols._threads import map_on_threads

MAIN = -1  # stands for the main factor, among the columns of `Cells.others`

# A link lighter than this share of all the weight could go unseen by a diagonal preconditioner.
_WEAK_LINK = 1e-10


@inlined
def _root(parents: np.ndarray, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@inlined
def _join(parents: np.ndarray, one: int, other: int) -> bool:
    """Merge two levels' sets in the union-find forest, and return whether they were apart."""
    one = _root(parents, one)
    other = _root(parents, other)
    parents[max(one, other)] = min(one, other)
    return one != other


@kernel
def connect(
    cells: Cells, first: int, second: int, lightest: float, apart: int, parents: np.ndarray
) -> int:
    """Count the components of columns `first` and `second` of `cells.others`, by union-find.

    `apart` is the number of levels to join. It excludes the main factor's, each of which only links
    the levels that its cells have. A cell that is lighter than `lightest` joins nothing.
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
    """Make each level's parent its root. One pass does it, as parents precede their children."""
    for level in range(len(parents)):
        parents[level] = parents[parents[level]]


@kernel
def note_clusters(
    levels: np.ndarray, clusters: np.ndarray, is_fitted: np.ndarray, owners: np.ndarray
) -> bool:
    """Whether each level's rows are all in one cluster, noted in `owners` (-1 on entry)."""
    for i in range(len(levels)):
        if (not len(is_fitted) or is_fitted[i]) and owners[levels[i]] != clusters[i]:
            if owners[levels[i]] >= 0:
                return False
            owners[levels[i]] = clusters[i]
    return True


class Components(NamedTuple):
    """The sets of two factors' levels that rows connect."""

    factors: tuple[int, int]  # the earlier one first
    size: int  # how many sets there are
    labels: tuple[np.ndarray, np.ndarray] | None  # each level's set, by factor; None if one set


def _components(panel: Panel, pair: tuple[int, int], lightest: float = 0.0) -> Components:
    numbering, _, cells = panel
    others = [k for k in pair if k != numbering.main]
    columns = [MAIN, *map(numbering.others.index, others)][-2:]
    parents = np.arange(numbering.other_levels, dtype=np.int32)
    apart = sum(numbering.sizes[k] for k in others)
    size = connect(cells, columns[0], columns[1], lightest, apart, parents)
    if size == 1 or lightest:
        return Components(pair, size, None)
    point_to_roots(parents)
    spans = numbering.spans
    first, second = (
        parents[spans[k] if k in others else cells.others[cells.starts[:-1], columns[1]]]
        for k in pair
    )
    return Components(pair, size, (first, second))


def find_components(panel: Panel) -> list[Components]:
    """The components of each pair of factors."""
    pairs = list(combinations(range(len(panel.numbering.sizes)), 2))
    return map_on_threads(partial(_components, panel), pairs, len(panel.cells.others))


def has_weak_links(panel: Panel, pairs: list[Components]) -> bool:
    """Whether some levels are connected only by rows of almost no weight."""
    weights = panel.cells.weights
    if not (len(weights) and pairs):
        return False
    lightest = _WEAK_LINK * weights.sum()
    if weights.min() >= lightest:
        return False
    return any(_components(panel, pair.factors, lightest).size > pair.size for pair in pairs)


def count_joint_components(one: Components, other: Components) -> int:
    """Count three factors' components, from two labelled pairs with the same earlier factor."""
    assert one.labels is not None
    assert other.labels is not None
    _, in_one = np.unique(one.labels[0], return_inverse=True)
    _, in_other = np.unique(other.labels[0], return_inverse=True)
    links = np.column_stack([in_one, one.size + in_other]).astype(np.int32)
    cells = Cells(np.array([0, len(links)]), links, np.empty(0))
    apart = one.size + other.size
    return int(connect(cells, 0, 1, 0.0, apart, np.arange(apart, dtype=np.int32)))


def most_components(pairs: Sequence[Components], k: int) -> Components:
    """Of the pairs of factor k > 0 with an earlier factor, the one with the most components."""
    return max((pair for pair in pairs if pair.factors[1] == k), key=lambda pair: pair.size)
