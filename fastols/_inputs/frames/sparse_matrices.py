"""SciPy sparse matrices: their index arrays are checked, since kernels trust them, and read as CSR.

SciPy checks little when a matrix is built and nothing when its arrays are changed. Neither its
conversions nor the kernels check bounds, so a matrix is checked before either reads it.
"""

from typing import Any

import numpy as np

from fastols._core.reading.readers import reader
from fastols._core.reading.rows import Csr, Piece
from fastols._core.tables.arrays import PRECISION, Source, from_array, read_only
from fastols._jit.decorators import tuned_kernel

CANONICAL, UNSORTED, BAD_POINTER, BAD_INDEX = range(4)


@tuned_kernel
def check_structure(indptr: np.ndarray, indices: np.ndarray, width: int) -> int:
    """Classify a CSR matrix of `width` columns, whose `indptr` is not empty.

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


def _index_arrays(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """`indptr` and `indices`, contiguous and both int32 or both int64."""
    indptr = np.asarray(matrix.indptr)
    indices = np.asarray(matrix.indices)
    if any(array.ndim != 1 or array.dtype.kind not in "iu" for array in (indptr, indices)):
        raise ValueError("indptr and indices must be vectors of integers")
    dtype = np.int32 if indptr.dtype == indices.dtype == np.int32 else np.int64
    return np.ascontiguousarray(indptr, dtype), np.ascontiguousarray(indices, dtype)


def _check_compressed(matrix: Any) -> bool:
    """Check a CSR, CSC or BSR matrix, and return whether its indices are sorted and distinct."""
    if matrix.data.ndim != (3 if matrix.format == "bsr" else 1):
        raise ValueError(f"data has the shape {matrix.data.shape}")
    lines, width = matrix.shape if matrix.ndim == 2 else (1, *matrix.shape)
    if matrix.format == "csc":
        lines, width = width, lines
    elif matrix.format == "bsr":
        block = matrix.blocksize
        if 0 in block or lines % block[0] or width % block[1]:
            raise ValueError(f"blocks of {block} do not fill the shape {matrix.shape}")
        lines //= block[0]
        width //= block[1]

    indptr, indices = _index_arrays(matrix)
    if len(indptr) != lines + 1:
        raise ValueError(f"indptr has {len(indptr)} entries, not {lines + 1}")
    if len(indices) != len(matrix.data):
        raise ValueError(f"indices has {len(indices)} entries, but data has {len(matrix.data)}")
    verdict = check_structure(read_only(indptr), read_only(indices), width)
    if verdict == BAD_POINTER:
        raise ValueError(f"indptr must start at 0, never fall, and not pass {len(indices)}")
    if verdict == BAD_INDEX:
        index = indices[((indices < 0) | (indices >= width)).argmax()]
        axis = "row" if matrix.format == "csc" else "column"
        raise ValueError(f"the {axis} index {index} is outside 0 to {width - 1}")
    return bool(verdict == CANONICAL)


def _check_lists(matrix: Any) -> None:
    """Check that a LIL matrix has a value for each index, which converting it relies on."""
    lengths = list(map(len, matrix.rows))
    if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
        raise ValueError("rows and data must hold lists of the same length for each row")


def _to_csr(matrix: Any) -> Any:
    """Convert a matrix, after checking what the conversion reads."""
    if matrix.format in ("csc", "bsr"):
        _check_compressed(matrix)
    elif matrix.format == "lil":
        _check_lists(matrix)
    elif matrix.format == "coo":  # this constructor checks in full, as does the next
        matrix = type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format == "dia":
        matrix = type(matrix)((matrix.data, matrix.offsets), shape=matrix.shape)
    return matrix.tocsr()


def canonical_csr(matrix: Any, label: str) -> Any:
    """A sound CSR matrix with sorted, distinct indices: the matrix itself, if it is one."""
    if matrix.ndim > 2:
        raise ValueError(f"{label} must have 1 or 2 dimensions, but its shape is {matrix.shape}")
    try:
        csr = _to_csr(matrix)
        if _check_compressed(csr):  # not `has_canonical_format`, which can be stale
            return csr
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{label} is a malformed sparse matrix: {error}") from None
    csr = type(csr)((csr.data, csr.indices, csr.indptr), shape=csr.shape, copy=True)
    csr.sum_duplicates()
    return csr


def from_sparse(matrix: Any, label: str) -> Source:
    """Describe a SciPy sparse matrix. Formats other than canonical CSR are converted to it."""
    if matrix.ndim == 1:  # SciPy 1.13 has no CSR vectors
        row = canonical_csr(matrix if matrix.format == "csr" else matrix.reshape(1, -1), label)
        return from_array(row.toarray().ravel(), label)
    csr = canonical_csr(matrix, label)
    data = np.ascontiguousarray(from_array(csr.data, label).owner[0])
    indptr, indices = _index_arrays(csr)
    rows, width = csr.shape
    piece = Piece(
        column=0,
        width=width,
        start=0,
        stop=rows,
        series=1,
        reader=reader(f"csr{indices.itemsize}", data.dtype),
        address=data.ctypes.data,
        row_step=indptr.ctypes.data,
        column_step=indices.ctypes.data,
        precision=PRECISION[data.itemsize] if data.dtype.kind == "f" else 0,
        row_bytes=0,
    )
    arrays = Csr(data, indices, indptr)
    return Source(rows, width, False, [piece], arrays, sparse=arrays)
