"""Which fold each row is in, and which folds each fold is predicted from."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from fastols._by_key.splits import FoldPlan
from fastols._inputs.keys.codes import HASH_MULTIPLIER, number_hashed
from fastols._inputs.keys.growing_keys import GrowingKeys, KeyTuples, distinct_keys
from fastols._inputs.keys.keys import Keys, crossed
from fastols._inputs.times.time_cuts import blocks_between, even_blocks
from fastols._jit.decorators import kernel
from fastols._wording import counted

_MOST_FOLDS = 2**31 - 1
_NO_FOLD = -1  # of a key that only dropped rows have had so far


@kernel
def _deal(first: int, count: int, seed: int, folds: np.ndarray) -> None:
    """Fill in the folds of the items from `first` on. Each `count` in turn get one fold each."""
    order = np.empty(count, np.int32)
    for turn in range(first // count, (first + len(folds) + count - 1) // count):
        state = (seed + turn) * HASH_MULTIPLIER
        state = (state ^ state >> 32) * HASH_MULTIPLIER
        for i in range(count):  # Fisher and Yates's shuffle
            state = (state ^ state >> 29) * HASH_MULTIPLIER + 1
            other = (state >> 33 & _MOST_FOLDS) * (i + 1) >> 31
            order[i] = order[other]
            order[other] = i
        start = turn * count - first
        for i in range(max(-start, 0), min(count, len(folds) - start)):
            folds[start + i] = order[i]


class FoldRule:
    """Numbers the folds of the rows that count in a fit. Batches come to it in order."""

    label = "folds"  # what errors call the `keys`
    keys: Any = None  # the argument that has a key for each row

    @property
    def folds(self) -> int:
        """How many there are so far. Some may have no rows."""
        raise NotImplementedError

    def folds_of(self, keys: list[Keys], rows: int) -> np.ndarray:
        """The folds of the next `rows` rows, which have these keys."""
        raise NotImplementedError

    def require_enough(self, is_filled: np.ndarray, rows: int) -> None:
        """Raise unless the folds are as they were asked for. `is_filled` flags those with rows."""

    def plan(self, is_filled: np.ndarray) -> FoldPlan:
        return FoldPlan.leaving_each_out(len(is_filled), np.flatnonzero(is_filled))


class RandomFolds(FoldRule):
    """Rows are dealt like cards, so folds have equal sizes and span the data, however sorted."""

    noun = "row"

    def __init__(self, count: int, seed: int) -> None:
        self._count = count
        self._seed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> 2)
        self._dealt = 0

    @property
    def folds(self) -> int:
        return self._count

    def restarted(self, offset: int) -> "RandomFolds":
        """A dealer for a partition, which cannot know how many rows came before it."""
        return RandomFolds(self._count, self._seed + offset)

    def _next(self, items: int) -> np.ndarray:
        folds = np.empty(items, np.int32)
        _deal(self._dealt, self._count, self._seed, folds)
        self._dealt += items
        return folds

    def folds_of(self, keys: list[Keys], rows: int) -> np.ndarray:
        return self._next(rows)

    def require_at_least(self, items: int) -> None:
        if items < self._count:
            raise ValueError(
                f"folds={self._count:,} is more than the {counted(items, self.noun)} to fit"
            )

    def require_enough(self, is_filled: np.ndarray, rows: int) -> None:
        self.require_at_least(rows)


def keys_by_appearance(keys: list[Keys]) -> tuple[np.ndarray, KeyTuples]:
    """Each row's place among the distinct keys, and those in the order of their first rows."""
    codes, distinct = distinct_keys(keys)
    places, first_rows = number_hashed(codes)
    return places, distinct._replace(codes=distinct.codes[codes[first_rows]])


class GroupFolds(RandomFolds):
    """Keys are dealt in the order that they appear, and their rows follow them."""

    label = "groups"
    noun = "group"

    def __init__(self, keys: Any, count: int, seed: int) -> None:
        super().__init__(count, seed)
        self.keys = keys
        self._known = GrowingKeys()
        self._of_keys = np.empty(0, np.int32)

    def folds_of_keys(self, keys: KeyTuples) -> np.ndarray:
        numbers = self._known.numbers_of(keys)
        if more := len(self._known) - len(self._of_keys):
            self._of_keys = np.append(self._of_keys, np.full(more, _NO_FOLD, np.int32))
        if len(new := numbers[self._of_keys[numbers] == _NO_FOLD]):
            self._of_keys[new] = self._next(len(new))
        return np.asarray(self._of_keys[numbers])

    def folds_of(self, keys: list[Keys], rows: int) -> np.ndarray:
        places, distinct = keys_by_appearance(keys)
        return np.asarray(self.folds_of_keys(distinct)[places])

    def require_enough(self, is_filled: np.ndarray, rows: int) -> None:
        self._known.require_one_spelling(self.label)
        self.require_at_least(self._dealt)


class GivenFolds(FoldRule):
    """Each key is a fold."""

    def __init__(self, keys: Any) -> None:
        self.keys = keys
        self._count = 0

    @property
    def folds(self) -> int:
        return self._count

    def folds_of(self, keys: list[Keys], rows: int) -> np.ndarray:
        both = crossed(keys)
        self._count = len(both.values)
        return both.codes

    def require_enough(self, is_filled: np.ndarray, rows: int) -> None:
        if np.count_nonzero(is_filled) < 2:
            raise ValueError("folds must have at least two different keys among the fitted rows")


class TimeFolds(FoldRule):
    """Blocks of time, each of which but the first is predicted from the earlier ones."""

    label = "on"

    def __init__(self, keys: Any, cuts: int | list[Any]) -> None:
        self.keys = keys
        self.cuts = cuts  # the first time of each later block, or how many such blocks there are

    @property
    def folds(self) -> int:
        return 1 + (self.cuts if isinstance(self.cuts, int) else len(self.cuts))

    def folds_of(self, keys: list[Keys], rows: int) -> np.ndarray:
        if len(keys) > 1:
            raise ValueError(f"on must be one column, not {len(keys)}")
        (times,) = keys
        if isinstance(self.cuts, int):
            return np.asarray(even_blocks(times, self.cuts)[times.codes])
        return np.asarray(blocks_between(times, self.cuts)[times.codes])

    def require_enough(self, is_filled: np.ndarray, rows: int) -> None:
        if not is_filled.all() and not isinstance(self.cuts, int):
            k = int(is_filled.argmin())
            where = f"from {self.cuts[k - 1]} to the next cut" if k else f"before {self.cuts[0]}"
            raise ValueError(f"folds leaves a block of time empty: no row to fit is {where}")

    def plan(self, is_filled: np.ndarray) -> FoldPlan:
        return FoldPlan(len(is_filled), range(1, len(is_filled)), np.arange)


def _lists_splits(folds: Any) -> bool:
    """Whether these are scikit-learn's pairs of row numbers."""
    first = folds[0] if isinstance(folds, list) and folds else None
    return isinstance(first, tuple) and all(isinstance(rows, list | np.ndarray) for rows in first)


def checked_fold_rule(folds: Any, groups: Any, on: Any, seed: Any) -> FoldRule:
    """The rule that the arguments of `cross_validate` ask for."""
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(f"seed must be a whole number that is not negative, not {seed!r}")
    if groups is not None and on is not None:
        raise ValueError("groups and on each decide the folds, so pass only one of them")
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        least = 2 if on is None else 1
        if not least <= int(folds) < _MOST_FOLDS:
            raise ValueError(f"folds must be at least {least}, and at most the rows, not {folds}")
        if on is not None:
            return TimeFolds(on, int(folds))
        if groups is not None:
            return GroupFolds(groups, int(folds), int(seed))
        return RandomFolds(int(folds), int(seed))
    is_listed = hasattr(folds, "__len__") and not hasattr(folds, "get_n_splits")
    if on is not None:
        if isinstance(folds, str) or not isinstance(folds, Iterable) or not (cuts := list(folds)):
            raise TypeError(f"with on, folds must be a count or a list of times, not {folds!r}")
        return TimeFolds(on, cuts)
    if groups is not None:
        raise TypeError("with groups, folds must be a count")
    if not is_listed or _lists_splits(folds):
        given = "pairs of training and held-out rows" if is_listed else repr(folds)
        raise TypeError(
            f"folds must be a count, a column's name or a key for each row, not {given}"
        )
    return GivenFolds(folds)
