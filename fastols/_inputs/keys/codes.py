"""Codes, the small integers that stand for a column's values: making them, and sorting by them."""

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._jit.decorators import kernel, routine, tuned_kernel
from fastols._jit.memory import zero_indexes
from fastols._threads import map_on_threads

HASH_MULTIPLIER = -0x61C8864680B583EB  # 2**64 over the golden ratio, as an int64

_PART_ROWS = 2**18  # for a thread at a time
_ALL_ROWS = read_only(np.empty(0, np.uint8))


@tuned_kernel
def rank_tokens(tokens: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Rank integers by table: (lowest, ranks, rows). Token t has the rank `ranks[t - lowest]`.

    `rows` has a row for each rank. Both are empty if the tokens lie too far apart for a table.
    """
    lowest = highest = tokens[0] if len(tokens) else 0
    for i in range(len(tokens)):
        lowest = min(tokens[i], lowest)
        highest = max(tokens[i], highest)
    is_close = 0 <= highest - lowest < 2 * len(tokens)
    ranks = zero_indexes(highest - lowest + 1 if is_close else 0)
    for i in range(len(tokens) if is_close else 0):
        ranks[tokens[i] - lowest] = i + 1
    rows = zero_indexes(len(ranks))
    count = 0
    for place in range(len(ranks)):
        rows[count] = ranks[place] - 1
        is_present = ranks[place] > 0
        ranks[place] = count
        count += is_present
    return lowest, ranks, rows[:count]


@tuned_kernel
def look_up(codes: np.ndarray, lookup: np.ndarray, lowest: int, out: np.ndarray) -> None:
    for i in range(len(codes)):
        out[i] = lookup[codes[i] - lowest]


@kernel
def flag_present(codes: np.ndarray, among: np.ndarray, flags: np.ndarray) -> None:
    """Flag the codes of the rows flagged in `among`, or of all rows if that is empty."""
    left = len(flags)
    for i in range(len(codes)):
        code = codes[i]
        if code >= 0 and not flags[code] and (not len(among) or among[i]):
            flags[code] = 1
            left -= 1
            if not left:
                return


@kernel
def _add_by_code(codes: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's weight, or 1 if there are none, to column `1 + code`. The rows take turns."""
    for i in range(len(codes)):
        sums[i & 3, 1 + codes[i]] += weights[i] if len(weights) else 1.0


@kernel
def number_hashed(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number integers in order of appearance, by hashing: each row's code, and each code's row."""
    codes = np.empty(len(tokens), np.int64)
    rows = np.empty(len(tokens), np.int64)
    bits = 10
    count = 0
    i = 0
    while True:  # each round fills a quarter of a table 4 times as large as the last
        table = np.full((1 << bits, 2), -1, np.int64)
        mask = (1 << bits) - 1
        known = 0
        while i < len(tokens) and 4 * count <= mask:
            token = tokens[rows[known]] if known < count else tokens[i]
            mixed = np.uint64(token) ^ np.uint64(token) >> np.uint64(32)
            slot = np.int64(mixed * np.uint64(HASH_MULTIPLIER) >> np.uint64(64 - bits))
            while table[slot, 1] >= 0 and table[slot, 0] != token:
                slot = slot + 1 & mask
            fresh = known == count
            if table[slot, 1] < 0:
                table[slot, 0] = token
                table[slot, 1] = known
                known = known + 1
                if fresh:
                    rows[count] = i
                    count = count + 1
            if fresh:
                codes[i] = table[slot, 1]
                i = i + 1
        if i == len(tokens):
            return codes, rows[:count].copy()
        bits += 2


@routine
def part_holding(bounds: np.ndarray, i: int) -> int:
    """The k for which `bounds[k] <= i < bounds[k + 1]`."""
    low = 0
    high = len(bounds) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if bounds[middle] <= i:
            low = middle
        else:
            high = middle
    return low


@kernel
def sort_positions(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each group starts after a stable sort by code, and where each row goes.

    Rows of code -1 go last. If no row moves, the second array is empty.
    """
    bounds = np.zeros(count + 2, np.int64)
    in_order = True
    for i in range(len(codes)):
        bounds[codes[i] + 1 if codes[i] >= 0 else count + 1] += 1
        in_order &= codes[i] >= (codes[i - 1] if i else 0)
    for g in range(count):
        bounds[g + 1] += bounds[g]
    positions = np.empty(0 if in_order else len(codes), np.int64)
    filled = bounds.copy()
    for i in range(len(positions)):
        slot = codes[i] if codes[i] >= 0 else count
        positions[i] = filled[slot]
        filled[slot] += 1
    return bounds[: count + 1], positions


def for_kernels(codes: np.ndarray) -> np.ndarray:
    is_usual = codes.dtype.kind in "iu" and codes.dtype.isnative and codes.dtype != np.uint64
    return read_only(
        np.ascontiguousarray(codes) if is_usual and codes.flags.aligned else codes.astype(np.int64)
    )


def recode(codes: np.ndarray, lookup: np.ndarray, lowest: int) -> np.ndarray:
    """`lookup[codes - lowest]`, without NumPy's copy of the codes as int64."""
    out = np.empty(len(codes), lookup.dtype)
    codes = for_kernels(codes)
    parts = [slice(start, start + _PART_ROWS) for start in range(0, len(codes), _PART_ROWS)]
    map_on_threads(lambda part: look_up(codes[part], lookup, lowest, out[part]), parts, len(codes))
    return out


def present_codes(codes: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
    """Flags which of `count` codes occur, in all rows or in those flagged in `among`."""
    flags = np.zeros(count, np.uint8)
    rows = _ALL_ROWS if among is None else read_only(among.view(np.uint8))
    flag_present(for_kernels(codes), rows, flags)
    return flags.view(bool)


def weights_by_code(codes: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
    """The total weight, or the number, of the rows of each of `count` codes."""
    sums = np.zeros((4, 1 + count))
    _add_by_code(for_kernels(codes), read_only(np.empty(0) if weights is None else weights), sums)
    return np.asarray(sums[:, 1:].sum(axis=0))
