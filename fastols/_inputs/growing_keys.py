"""Numbering the keys of a stream as they appear."""

from functools import reduce

import numpy as np

from fastols._inputs.key_sets import KeySet


class GrowingKeys:
    """They are kept in sets of falling size, so a new key does not rebuild the lookup of all."""

    def __init__(self) -> None:
        self._sets: list[KeySet] = []

    def __len__(self) -> int:
        return sum(map(len, self._sets))

    def whole(self) -> KeySet:
        """All of them, in the order of their numbers."""
        return reduce(KeySet.joined, self._sets)

    def numbers_of(self, keys: KeySet) -> np.ndarray:
        """The number of each of these distinct keys. New ones get the next that are free."""
        numbers = np.empty(len(keys), np.int64)
        unseen = np.arange(len(keys))
        count = 0
        for known in self._sets:
            places = known.places_of(keys.taken(unseen))
            numbers[unseen] = count + places
            unseen = unseen[places < 0]
            count += len(known)
        numbers[unseen] = count + np.arange(len(unseen))
        if len(unseen) or not self._sets:
            self._append(keys.taken(unseen))
        return numbers

    def _append(self, new: KeySet) -> None:
        while self._sets and len(self._sets[-1]) <= 2 * len(new):
            new = self._sets.pop().joined(new)
        self._sets.append(new)
