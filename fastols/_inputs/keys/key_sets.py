"""Keys from several batches or calls, which are matched by value, whatever type holds them."""

from collections.abc import Callable, Collection, Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastols._inputs.keys.key_types import KeyType, joined_types
from fastols._inputs.keys.levels import key_of
from fastols._inputs.keys.unlike_keys import refuse_two_spellings

_MOST_SPREAD = 16  # the largest ratio of range to count at which a lookup table is worth its size


def as_scalars(values: np.ndarray) -> list[Any]:
    """`tolist`, but times and narrow floats stay NumPy scalars, which keep their unit or width."""
    keeps_type = values.dtype.kind in "mM" or values.dtype in (np.float16, np.float32)
    return list(values) if keeps_type else list(values.tolist())


def joined_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Concatenate keys. Unlike types become objects, for `require_one_spelling` to tell apart."""
    if not (len(first) and len(second)):
        return first if len(first) else second
    kind = first.dtype.kind
    if kind == second.dtype.kind and (kind != "f" or first.itemsize == second.itemsize):
        return np.concatenate([first, second])
    return np.fromiter(as_scalars(first) + as_scalars(second), object, len(first) + len(second))


def _comparable(value: Any) -> Hashable:
    """`key_of`, but tuples match by their parts, and unknown types by equality and not by text."""
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    key = key_of(value)
    return value if isinstance(key, tuple) and key[0] == "other" else key


def _mixed_parts(values: Collection[Any]) -> list[Collection[Any]]:
    """`[values]` if they have several types, else []. Tuples are judged position by position."""
    types: set[Any] = set(map(type, values))
    if types == {tuple}:
        return [mixed for part in zip(*values, strict=False) for mixed in _mixed_parts(part)]
    if types <= {np.datetime64, np.timedelta64}:  # before NumPy 2.2, their units hash apart
        types = {value.dtype for value in values}
    return [values] if len(types) > 1 else []


def is_mixed(values: np.ndarray) -> bool:
    """Whether some of these objects could be equal keys though Python tells them apart."""
    return bool(_mixed_parts(values))


def require_one_spelling(values: np.ndarray, label: str) -> None:
    """Raise if one of these keys may stand for another, as "7" does for 7."""
    for part in _mixed_parts(values) if values.dtype.kind == "O" else ():
        refuse_two_spellings(list(map(key_of, part)), label)


class _Lookup:
    """Finds the first place of each value in an array, or -1."""

    def __init__(self, values: np.ndarray, key: Callable[[Any], Hashable] = key_of) -> None:
        self._values = values
        self._key = key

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
    def _places(self) -> dict[Hashable, int]:
        keys = map(self._key, reversed(as_scalars(self._values)))
        return dict(zip(keys, reversed(range(len(self._values))), strict=True))

    def __call__(self, wanted: np.ndarray) -> np.ndarray:
        if len(self._values) and wanted.dtype.kind == self._values.dtype.kind != "O":
            return self._of_same_kind(wanted)
        places = self._places
        return np.array(
            [places.get(self._key(value), -1) for value in as_scalars(wanted)], np.int64
        )


class KeySet:
    """Distinct keys in any order, with an array in `parts` for each column: two for state:month.

    Objects of unknown types match by their text, since that is all that a saved fit keeps of them.
    Keys that are never saved can match `by_equality`, and may then be tuples.
    """

    def __init__(
        self, *parts: np.ndarray, types: tuple[KeyType, ...] = (), by_equality: bool = False
    ) -> None:
        self.parts = parts
        self.types = types or (KeyType(),) * len(parts)
        self._of_parts = [_Lookup(part, _comparable if by_equality else key_of) for part in parts]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __reduce__(self) -> tuple:
        return partial(KeySet, types=self.types), self.parts

    def _paired(self, so_far: np.ndarray, j: int, values: np.ndarray) -> np.ndarray:
        """Combine the places `so_far` with those of `values` in part j, as one integer or -1."""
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
        joined_types(self.types, other.types)  # raises if they cannot be matched
        places = self._of_parts[0](other.parts[0])
        for j in range(1, len(self.parts)):
            places = self._of_pairs[j - 1](self._paired(places, j, other.parts[j]))
        return places

    def places_of_new(self, new: "KeySet", label: str) -> np.ndarray:
        """`places_of`, but it raises for a key that is unknown only because of its type."""
        places = self.places_of(new)
        if (places < 0).any():
            for own, given in zip(self.parts, new.parts, strict=True):
                require_one_spelling(joined_keys(own, given), label)
        return places

    def taken(self, which: np.ndarray) -> "KeySet":
        return KeySet(*(part[which] for part in self.parts), types=self.types)

    def joined(self, other: "KeySet") -> "KeySet":
        """These keys, followed by those of `other` that are not among them."""
        return self.followed_by(other.taken(self.places_of(other) < 0))

    def followed_by(self, new: "KeySet") -> "KeySet":
        """These keys, followed by `new`, none of which may be among them."""
        if not len(new):
            return self
        types = joined_types(self.types, new.types)
        return KeySet(*map(joined_keys, self.parts, new.parts), types=types)
