"""Copies of short batches, which wait to be fitted together."""

import numpy as np

from fastols._core.reading.finite import are_finite
from fastols._core.tables.arrays import FLOAT_SIZES
from fastols._jit.memory import address_of_array

_ROOM_VALUES = 2**15  # values to buffer, which stay in the L2 cache
_LEAST_ROOM = 512  # rows
_FEWEST_BATCHES = 4  # per buffer; copying a longer batch costs more than a fit of its own adds


def _is_checkable(array: np.ndarray) -> bool:
    is_usual = array.dtype in FLOAT_SIZES or array.dtype.kind in "iub"
    return is_usual and array.ndim in (1, 2) and array.size > 0


class _Room:
    """A buffer for the rows of arrays that have one dtype and width."""

    def __init__(self, like: np.ndarray, rows: int) -> None:
        self.values = np.empty((rows, *like.shape[1:]), like.dtype)
        self._address = address_of_array(self.values)
        self._row_bytes = self.values.strides[0]
        self._float_size = FLOAT_SIZES.get(like.dtype, 0)

    def put(self, batch: np.ndarray, start: int, stop: int) -> bool:
        """Copy a batch in. False if its dtype or shape does not fit, or a value is not finite."""
        place = self.values[start:stop]
        if batch.shape != place.shape or batch.dtype != place.dtype:
            return False
        place[...] = batch
        address = self._address + start * self._row_bytes
        return not self._float_size or are_finite(self._float_size, address, place.size)


class HeldBatches:
    def __init__(self, X: np.ndarray, y: np.ndarray, room: int) -> None:
        self.rows = 0
        self._longest = room // _FEWEST_BATCHES
        self._X = _Room(X, room)
        self._y = _Room(y, room)

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> "HeldBatches | None":
        """A new buffer that holds this first batch; None if the batch cannot be held."""
        if not (_is_checkable(X) and _is_checkable(y)):
            return None
        room = max(_ROOM_VALUES * len(X) // (X.size + y.size), _LEAST_ROOM)
        held = cls(X, y, room) if len(X) <= room // _FEWEST_BATCHES else None
        return held if held and held.take(X, y) else None

    def take(self, X: np.ndarray, y: np.ndarray) -> bool:
        """Hold a batch. False if it is long, unlike the first, not finite or finds no room."""
        start = self.rows
        stop = start + (len(X) if X.ndim else 0)
        is_held = stop - start <= self._longest
        is_held = is_held and self._X.put(X, start, stop) and self._y.put(y, start, stop)
        if is_held:
            self.rows = stop
        return is_held

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self._X.values[: self.rows], self._y.values[: self.rows]
