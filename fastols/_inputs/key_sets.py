"""The levels of an absorbed factor, which are matched by value, whatever type holds them."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fastols._inputs.encoding.levels import Key, key_of

_MOST_SPREAD = 16  # integers in a range for each that occurs, for a table to be worth its size


def _listed(values: np.ndarray) -> list[Any]:
    """`tolist` would turn nanoseconds into integers."""
    return list(values) if values.dtype.kind in "mM" else list(values.tolist())


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind == second.dtype.kind or not len(first):
        return np.concatenate([first, second]) if len(first) else second
    return np.fromiter(_listed(first) + _listed(second), object, len(first) + len(second))


class _Lookup:
    """Finds the first place of each value in an array, or -1."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values, and their places. A stable sort would take several times as long."""
        order = np.argsort(self._values)
        values = self._values[order]
        (firsts,) = np.nonzero(np.append(True, values[1:] != values[:-1]))
        return values[firsts], np.minimum.reduceat(order, firsts)

    @cached_property
    def _table(self) -> tuple[int, np.ndarray] | None:
        """For integers that lie close together: the lowest, and a place for each from there on."""
        if self._values.dtype.kind != "i":
            return None
        lowest = int(self._values.min())
        span = int(self._values.max()) + 1 - lowest
        if span > _MOST_SPREAD * len(self._values):
            return None
        places = np.full(span + 1, -1)  # the last is for all other values
        places[self._values[::-1] - np.int64(lowest)] = np.arange(len(self._values))[::-1]
        return lowest, places

    def _of_same_kind(self, wanted: np.ndarray) -> np.ndarray:
        if self._table is not None:
            lowest, places = self._table
            steps = (wanted - np.int64(lowest)).view(np.uint64)
            return np.asarray(places[steps.clip(max=len(places) - 1).view(np.int64)])
        values, places = self._sorted
        order = np.argsort(wanted)  # searches in order stay in the cache
        nearest = np.empty_like(order)
        nearest[order] = np.searchsorted(values, wanted[order]).clip(max=len(values) - 1)
        return np.where(values[nearest] == wanted, places[nearest], -1)

    @cached_property
    def _places(self) -> dict[Key, int]:
        keys = map(key_of, reversed(_listed(self._values)))
        return dict(zip(keys, reversed(range(len(self._values))), strict=True))

    def __call__(self, wanted: np.ndarray) -> np.ndarray:
        if len(self._values) and wanted.dtype.kind == self._values.dtype.kind != "O":
            return self._of_same_kind(wanted)
        places = self._places
        return np.array([places.get(key_of(value), -1) for value in _listed(wanted)], np.int64)


class KeySet:
    """Distinct keys in any order. Each has a value in all `parts`, of which state:month has two."""

    def __init__(self, *parts: np.ndarray, types: tuple[Any, ...] = ()) -> None:
        self.parts = parts
        self.types = types or (None,) * len(parts)  # as in `Keys`
        self._of_parts = [_Lookup(part) for part in parts]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __reduce__(self) -> tuple:
        return partial(KeySet, types=self.types), self.parts

    def _paired(self, so_far: np.ndarray, j: int, values: np.ndarray) -> np.ndarray:
        """One number for the earlier parts and part j."""
        own = self._of_parts[j](values)
        return np.where((so_far < 0) | (own < 0), -1, so_far * len(self) + own)

    @cached_property
    def _of_pairs(self) -> list[_Lookup]:
        lookups = []
        places = self._of_parts[0](self.parts[0])
        for j in range(1, len(self.parts)):
            pairs = self._paired(places, j, self.parts[j])
            lookups.append(_Lookup(pairs))
            places = lookups[-1](pairs)
        return lookups

    def places_of(self, other: "KeySet") -> np.ndarray:
        """Where each of the other's keys is here, or -1."""
        places = self._of_parts[0](other.parts[0])
        for j in range(1, len(self.parts)):
            places = self._of_pairs[j - 1](self._paired(places, j, other.parts[j]))
        return places

    def taken(self, which: np.ndarray) -> "KeySet":
        return KeySet(*(part[which] for part in self.parts), types=self.types)

    def joined(self, other: "KeySet") -> "KeySet":
        new = other.taken(self.places_of(other) < 0)
        if not len(new):
            return self
        types = self.types if self.types == other.types else ()
        return KeySet(*map(_joined, self.parts, new.parts), types=types)
