"""Numbering the keys of a stream as they appear."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from fastols._inputs.keys.key_sets import KeySet, require_one_spelling
from fastols._inputs.keys.keys import Keys, crossed

_PAIR_BASE = 2**32  # more than the keys that memory could hold


class KeyTuples(NamedTuple):
    """Distinct keys of one or more columns. Key i has the value at `codes[i, j]` in column j."""

    columns: list[KeySet]
    codes: np.ndarray


def distinct_keys(columns: list[Keys]) -> tuple[np.ndarray, KeyTuples]:
    """Each row's index among the distinct key tuples, and those tuples."""
    both = crossed(columns)
    values = [KeySet(column.values, types=column.types) for column in columns]
    return both.codes, KeyTuples(values, both.values)


class _GrowingValues:
    """Numbers one column's values.

    They are kept in sets of falling size, so a new value does not rebuild the lookup of all.
    """

    def __init__(self) -> None:
        self._sets: list[KeySet] = []

    def __len__(self) -> int:
        return sum(map(len, self._sets))

    def whole(self) -> KeySet:
        """All the values, in the order of their numbers."""
        return reduce(KeySet.followed_by, self._sets)

    def numbers_of(self, values: KeySet) -> np.ndarray:
        """The number of each of these distinct values. New ones get the next free numbers."""
        numbers = np.empty(len(values), np.int64)
        unseen = np.arange(len(values))
        count = 0
        for known in self._sets:
            places = known.places_of(values.taken(unseen))
            numbers[unseen] = count + places
            unseen = unseen[places < 0]
            count += len(known)
        numbers[unseen] = count + np.arange(len(unseen))
        if len(unseen) or not self._sets:
            self._append(values.taken(unseen))
        return numbers

    def _append(self, new: KeySet) -> None:
        while self._sets and len(self._sets[-1]) <= 2 * len(new):
            new = self._sets.pop().followed_by(new)
        self._sets.append(new)


class GrowingKeys:
    """Numbers the combinations of some columns' values.

    Text is slow to look up, so each column's distinct values are numbered first. Each later column
    is then paired with those before it, as one integer.
    """

    def __init__(self) -> None:
        self._columns: list[_GrowingValues] = []
        self._pairs: list[_GrowingValues] = []  # for each column but the first

    def __len__(self) -> int:
        return len((self._pairs or self._columns)[-1])

    def combinations(self) -> KeyTuples:
        """All the keys as codes into each column's values, in the order of their numbers."""
        numbers = np.arange(len(self))
        later: list[np.ndarray] = []
        for pairs in reversed(self._pairs):
            (packed,) = pairs.whole().parts
            numbers, own = np.divmod(packed[numbers], _PAIR_BASE)
            later.insert(0, own)
        columns = [column.whole() for column in self._columns]
        return KeyTuples(columns, np.column_stack([numbers, *later]))

    def whole(self) -> KeySet:
        """All the keys as values, in the order of their numbers."""
        columns, codes = self.combinations()
        parts = [column.parts[0][codes[:, j]] for j, column in enumerate(columns)]
        return KeySet(*parts, types=tuple(column.types[0] for column in columns))

    def require_one_spelling(self, label: str) -> None:
        """Raise if batches gave one key in two ways, as "7" and 7."""
        for column in self._columns:
            require_one_spelling(column.whole().parts[0], label)

    def numbers_of(self, keys: KeyTuples) -> np.ndarray:
        """The number of each key. New ones get the next free numbers."""
        if not self._columns:
            self._columns = [_GrowingValues() for _ in keys.columns]
            self._pairs = [_GrowingValues() for _ in keys.columns[1:]]
        numbers, *later = (
            known.numbers_of(values)[codes]
            for known, values, codes in zip(self._columns, keys.columns, keys.codes.T, strict=True)
        )
        for pairs, own in zip(self._pairs, later, strict=True):
            packed, places = np.unique(numbers * _PAIR_BASE + own, return_inverse=True)
            numbers = pairs.numbers_of(KeySet(packed))[places]
        return numbers
