"""Checking the index arrays of a compressed sparse matrix, which all other kernels trust."""

import numpy as np

from fastols._kernels.runtime.jit import tuned_kernel

CANONICAL, UNSORTED, BAD_POINTER, BAD_INDEX = range(4)


@tuned_kernel
def check_structure(indptr: np.ndarray, indices: np.ndarray, width: int) -> int:
    """Judge a CSR matrix of `width` columns, whose `indptr` is not empty.

    It is CANONICAL if indices rise within each row, which is so when they fall or repeat only
    where a row starts. Counting those places needs no loop for each row, and so it vectorises.
    """
    falling = indptr[0] != 0
    for row in range(len(indptr) - 1):
        falling |= indptr[row + 1] < indptr[row]
    entries = indptr[-1]
    if falling or entries > len(indices):
        return BAD_POINTER
    if entries == 0:
        return CANONICAL

    lowest = highest = indices[0]
    falls = 0
    for entry in range(entries - 1):
        index = indices[entry + 1]
        lowest = min(lowest, index)
        highest = max(highest, index)
        falls += index <= indices[entry]
    if lowest < 0 or highest >= width:
        return BAD_INDEX

    for row in range(len(indptr) - 1):
        start = indptr[row]
        if 0 < start < indptr[row + 1]:
            falls -= indices[start] <= indices[start - 1]
    return UNSORTED if falls else CANONICAL
