"""Integers too large for a float64, where no one shift can keep them all exact."""

from dataclasses import replace

import numpy as np

from fastols._inputs.arrays import strided_piece
from fastols._inputs.table import Table
from fastols._kernels.readers import (
    ADDRESS,
    COLUMN,
    COLUMN_STEP,
    READER,
    ROW_STEP,
    START,
    WIDTH,
    dtype_of,
)

LARGEST_EXACT = 2.0**53


def _is_wide_integer(piece: list[int]) -> bool:
    dtype = dtype_of(piece[READER])
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize == 8


def wide_integer_columns(table: Table) -> list[int]:
    """The features and targets that are stored as 64-bit integers."""
    pieces = [piece for piece in table.array[1:].tolist() if _is_wide_integer(piece)]

    return sorted({j for p in pieces for j in range(p[COLUMN], p[COLUMN] + p[WIDTH])} - {0})


def _low_words(piece: list[int]) -> list[int]:
    """A piece of 64-bit integers as one of their lowest 16 bits."""
    dtype = dtype_of(piece[READER])
    if dtype is None or not _is_wide_integer(piece):
        return piece
    address, steps = (
        piece[ADDRESS] + 6 * (dtype.str[0] == ">"),
        (piece[ROW_STEP], piece[COLUMN_STEP]),
    )
    return (
        strided_piece(np.dtype(dtype.str[0] + "u2"), address, steps, 0, piece[WIDTH])[:START]
        + piece[START:]
    )


def split_copy(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """`table.copy()`, and what rounding took from each of its values."""
    X, y = (s and replace(s, pieces=list(map(_low_words, s.pieces))) for s in (table.X, table.y))
    rounded, words = table.copy(), Table(X, y, table.weights).copy()
    lost, columns = np.zeros_like(rounded), wide_integer_columns(table)
    lost[columns] = (words[columns] - rounded[columns] % 2**16 + 2**15) % 2**16 - 2**15
    return rounded, lost


def exact_column(rounded: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """A column of `split_copy` as integers again, masked where it is missing."""
    missing = np.isnan(rounded)
    halves, lost = (np.where(missing, 0, part) for part in (rounded / 2, lost))
    whole = np.floor(halves)  # by halves, since 2**63 and 2**64 do not convert
    kind = np.uint64 if whole.min(initial=0) >= 0 else np.int64
    rest = (2 * (halves - whole) + lost).astype(np.int64)
    return np.ma.array(whole.astype(kind) * kind(2) + rest.astype(kind), mask=missing)
