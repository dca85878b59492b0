"""The degrees of freedom that absorbed factors take, in whatever order they are written.

That is their levels, less the relations among their dummies. Each component of two factors gives a
relation, since either factor's dummies add up to its indicator. Relations that need three factors
at once are not looked for, so the count is an upper bound.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastols._effects.components import Components, count_joint_components


class AbsorbedDegrees(NamedTuple):
    """The degrees of freedom that effects take, and those of them that clustered errors ignore."""

    absorbed: int
    nested: int
    nested_by_key: tuple[int, ...] = ()  # the same, if each cluster key were the only one


NOTHING_ABSORBED = AbsorbedDegrees(0, 0)


def _uncontained(sizes: Sequence[int], pairs: Sequence[Components]) -> list[int]:
    """The factors that no other contains (industry:year contains year). Ties keep the first."""
    contained = set()
    for (earlier, later), components, _ in pairs:
        if components == sizes[later]:
            contained.add(later)
        elif components == sizes[earlier]:
            contained.add(earlier)
    return [k for k in range(len(sizes)) if k not in contained]


def _along_tree(components: np.ndarray, start: Sequence[int]) -> int:
    """The most relations gained by joining the remaining factors to `start`, each to one factor.

    `components[j, k]` counts the components of a pair. This is Prim's maximum spanning tree.
    """
    joined = list(start)
    relations = 0
    while len(joined) < len(components):
        offers = components[joined].max(axis=0)
        offers[joined] = -1
        joined.append(int(offers.argmax()))
        relations += int(offers.max())
    return relations


def _free_effects(sizes: Sequence[int], pairs: Sequence[Components], among: list[int]) -> int:
    """The degrees of freedom that the factors listed in `among` take."""
    if not among:
        return 0
    by_places = {
        tuple(map(among.index, pair.factors)): pair
        for pair in pairs
        if set(pair.factors) <= set(among)
    }
    components = np.zeros((len(among), len(among)), np.int64)
    for (j, k), pair in by_places.items():
        components[j, k] = components[k, j] = pair.size
    relations = _along_tree(components, [0])
    # A tree misses the third side of a triangle, such as a:b + a:c + b:c. Of the relations of
    # three pairs, one is redundant for each component that all three factors form.
    for triangle in combinations(range(len(among)), 3):
        sides = [by_places[side] for side in combinations(triangle, 2)]
        if all(side.size > 1 for side in sides):
            own = sum(side.size for side in sides) - count_joint_components(sides[0], sides[1])
            relations = max(relations, own + _along_tree(components, triangle))
    return sum(sizes[k] for k in among) - relations


def count_degrees(
    sizes: Sequence[int], pairs: Sequence[Components], is_nested: np.ndarray | None
) -> AbsorbedDegrees:
    """Count the effects' degrees of freedom. `is_nested[factor, key]` flags nesting in clusters."""
    factors = _uncontained(sizes, pairs)
    absorbed = _free_effects(sizes, pairs, factors)
    if is_nested is None:
        return AbsorbedDegrees(absorbed, 0)

    def ignored(flags: np.ndarray) -> int:
        counted = _free_effects(sizes, pairs, [k for k in factors if not flags[k]])
        constant = 1  # which counts even if every factor is nested
        return absorbed - (counted or constant)

    in_any_key = np.asarray(is_nested.any(axis=1))
    return AbsorbedDegrees(absorbed, ignored(in_any_key), tuple(map(ignored, is_nested.T)))
