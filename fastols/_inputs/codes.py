"""Arrays of small integers that stand for the values of a column."""

import numpy as np

from fastols._inputs.arrays import read_only
from fastols._kernels.reading.keys import flag_present, look_up

_ALL_ROWS = read_only(np.empty(0, np.uint8))


def for_kernels(codes: np.ndarray) -> np.ndarray:
    is_usual = codes.dtype.kind in "iu" and codes.dtype.isnative and codes.dtype != np.uint64
    return read_only(
        np.ascontiguousarray(codes) if is_usual and codes.flags.aligned else codes.astype(np.int64)
    )


def recode(codes: np.ndarray, lookup: np.ndarray, lowest: int) -> np.ndarray:
    """`lookup[codes - lowest]`, without NumPy's copy of the codes as int64."""
    out = np.empty(len(codes), lookup.dtype)
    look_up(for_kernels(codes), lookup, lowest, out)
    return out


def present_codes(codes: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
    """Flags those of `count` codes that a row has, or one of the rows flagged in `among`."""
    flags = np.zeros(count, np.uint8)
    rows = _ALL_ROWS if among is None else read_only(among.view(np.uint8))
    flag_present(for_kernels(codes), rows, flags)
    return flags.view(bool)
