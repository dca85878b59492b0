"""Telling whether a source gave the same rows, in any order, when it was read again.

Keys and levels must agree exactly. Numbers may differ in their last digits, as the sums of a
parallel query do from one run to the next.
"""

import zlib
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from fastols._core.passes.sums import Sums, empty_sums
from fastols._core.reading.blocks import load_block, new_block
from fastols._core.reading.rows import Rows
from fastols._core.reading.scaling import plain_scaling
from fastols._core.tables.arrays import is_real
from fastols._core.tables.table import Table
from fastols._inputs.frames.new_frames import Coded
from fastols._inputs.keys.codes import HASH_MULTIPLIER, for_kernels
from fastols._inputs.keys.distinct import null_flags
from fastols._inputs.keys.levels import key_of
from fastols._jit.decorators import LANES, kernel, routine
from fastols._jit.simd import load, magnitude, splat, total

# Tolerances, relative to the sum of magnitudes. The first is the checksum's own rounding. The rest
# are for each value of a float64 or a narrower column, and average out over the rows.
_OWN_ROUNDING = 2.0**-42
_WIDE_NOISE = 2.0**-28
_NARROW_NOISE = 2.0**-15
_SUMMED_AT_ONCE = 2**16  # rows; it keeps running sums short
_MULTIPLIER = np.uint64(HASH_MULTIPLIER % 2**64)


@kernel
def add_to_checksum(rows: Rows, sums: Sums, marks: np.ndarray) -> None:
    """`sums.values[j]` gains Σ w x, Σ w x y, Σ |w x| and Σ |w x y|, for column x and target y.

    w is a row's weight, times its entry of `marks` if there are any. Column 0 stands for ones, and
    y is the last column.
    """
    scaling = plain_scaling(rows)
    block = new_block(rows.columns, rows.block_rows)
    values = block.values
    for start in range(rows.start, rows.stop, rows.block_rows):
        load_block(rows, start, scaling, block)
        for i in range(block.rows if len(marks) else 0):
            values[0, i] *= marks[start + i]
        for j in range(rows.columns):
            alone = with_target = size_alone = size_with_target = splat(0.0)
            for i in range(0, block.length, LANES):
                x = load(values, 0, i) * (load(values, j, i) if j else splat(1.0))
                xy = x * load(values, rows.columns - 1, i)
                alone += x
                with_target += xy
                size_alone += magnitude(x)
                size_with_target += magnitude(xy)
            sums.values[j, 0] += total(alone)
            sums.values[j, 1] += total(with_target)
            sums.values[j, 2] += total(size_alone)
            sums.values[j, 3] += total(size_with_target)


def other_rows(how: str = "gave other rows when it was read again") -> ValueError:
    return ValueError(
        f"data {how}, as a sample, a limit on unordered rows or an unstable sum can. This fit "
        "reads its rows several times, so collect them first, or write them to a file"
    )


@routine
def _mixed(hashes: Any) -> Any:
    hashes = (hashes ^ hashes >> np.uint64(32)) * _MULTIPLIER
    return hashes ^ hashes >> np.uint64(29)


@kernel
def _add_hashes(codes: np.ndarray, own: np.ndarray, hashes: np.ndarray, marks: np.ndarray) -> None:
    """Add the hash of each row's key. A row with a null key gets the mark 0."""
    for i in range(len(codes)):
        found = own[1 + codes[i]]
        hashes[i] += found
        if not found:
            marks[i] = 0.0


@kernel
def _finish_hashes(hashes: np.ndarray, marks: np.ndarray) -> None:
    """Mix each row's hash, and multiply its mark by a number from 1 to 2 that follows from it."""
    for i in range(len(hashes)):
        hashes[i] = _mixed(hashes[i])
        marks[i] *= 1 + np.int64(hashes[i] >> np.uint64(40)) / 2**24


def _number_for(value: Any) -> float:
    """A number to hash for a key: the same in every process, and for equal keys of any type."""
    if type(value) is str:
        return zlib.crc32(value.encode(errors="replace"))
    if isinstance(value, tuple):
        return sum(place * _number_for(part) for place, part in enumerate(value, 2))
    key = key_of(value)
    if not isinstance(key, tuple):
        return _number_for(key) if isinstance(key, str) else float(key)
    if key[0] == "time":
        return float(np.datetime64(str(key[1]), "us").astype(np.int64))
    return float(key[1]) if key[0] == "duration" else _number_for(key[1])


def _hashes_of(values: np.ndarray, name: str) -> np.ndarray:
    """A hash for the code -1, and then one for each value. A null's hash is 0."""
    (places,) = np.nonzero(~null_flags(values))
    present = values[places]
    if values.dtype.kind in "mM":
        present = present.astype("M8[us]" if values.dtype.kind == "M" else "m8[ns]").view(np.int64)
    elif not is_real(values.dtype):
        present = np.fromiter(map(_number_for, present.tolist()), float, len(present))
    bits = (present + np.float64(0)).astype(float).view(np.uint64)  # -0.0 + 0.0 is 0.0
    hashes = np.zeros(len(values) + 1, np.uint64)
    salt = np.uint64(zlib.crc32(name.encode(errors="replace")))
    hashes[1 + places] = _mixed(_mixed(bits) + salt)
    return hashes


class Checksum(NamedTuple):
    """Sums over some rows that do not depend on their order, or on how they were batched."""

    rows: int = 0
    of_keys: int = 0  # the sum of a hash of each row's keys
    of_numbers: tuple[np.ndarray, ...] = ()  # for each column, as in `add_to_checksum`
    noise: float = _WIDE_NOISE

    @classmethod
    def of(cls, numbers: Table, keys: Mapping[str, Coded]) -> "Checksum":
        """Checksum rows. A hash of each row's keys weights its numbers, to tie the two."""
        hashes = np.zeros(numbers.rows if keys else 0, np.uint64)
        marks = np.ones(len(hashes))
        for name, column in keys.items():
            _add_hashes(for_kernels(column.codes), _hashes_of(column.values, name), hashes, marks)
        if keys:
            _finish_hashes(hashes, marks)
        total = np.zeros((numbers.columns, 4))
        for start in range(0, numbers.rows, _SUMMED_AT_ONCE):
            sums = empty_sums(numbers.columns, 4)
            stop = min(start + _SUMMED_AT_ONCE, numbers.rows)
            add_to_checksum(numbers.eager_view.between(start, stop), sums, marks)
            with np.errstate(all="ignore"):
                total += sums.values
        is_narrow = plain_scaling(numbers.view).roundoff.max() > _WIDE_NOISE
        noise = _NARROW_NOISE if is_narrow else _WIDE_NOISE
        return cls(numbers.rows, int(hashes.sum()), tuple(total) if total.any() else (), noise)

    def merged(self, other: "Checksum") -> "Checksum":
        with np.errstate(all="ignore"):
            pairs = zip_longest(self.of_numbers, other.of_numbers, fillvalue=np.zeros(4))
            of_numbers = tuple(mine + theirs for mine, theirs in pairs)
        of_keys = (self.of_keys + other.of_keys) % 2**64
        return Checksum(self.rows + other.rows, of_keys, of_numbers, max(self.noise, other.noise))

    def require_same(self, again: "Checksum") -> None:
        if self.rows != again.rows:
            raise other_rows(
                f"had {self.rows:,} rows when first read, but {again.rows:,} when read again"
            )
        if self.of_keys != again.of_keys or len(self.of_numbers) != len(again.of_numbers):
            raise other_rows()
        first = np.reshape(self.of_numbers, (-1, 4))
        tolerance = _OWN_ROUNDING + self.noise / self.rows**0.5
        margins = tolerance * np.tile(first[:, 2:], 2) + np.finfo(float).tiny
        with np.errstate(all="ignore"):
            are_close = np.abs(np.reshape(again.of_numbers, (-1, 4)) - first) <= margins
        if not (are_close | ~np.isfinite(margins)).all():  # products may have overflowed
            raise other_rows()
