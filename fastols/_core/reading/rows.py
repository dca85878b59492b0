"""A table as the kernels see it: a range of rows, and the pieces of memory that hold them.

Columns are numbered 0 for the weights, 1 to `terms - 1` for the features, and `terms` to
`columns - 1` for the targets. Column 0 also serves as the intercept's term.
"""

from typing import NamedTuple

import numpy as np

from fastols._jit.addresses import unsigned_at
from fastols._jit.decorators import inlined, routine
from fastols._jit.memory import record_loader

NO_PRECISION = -1  # the `precision` of a piece that only marks missing cells


class Piece(NamedTuple):
    """A rectangle of the input. Pieces that follow each other down the same columns are a series.

    For a bitmap, `row_step` is the offset of its first bit. For CSR, `address`, `row_step` and
    `column_step` are the addresses of its data, indptr and indices. For dummies they are the
    addresses of their codes and of their multipliers (or 0), and the code of the first column.
    For a frame's separate columns, `address` is 0, and `column_step` is where their addresses are.
    """

    column: int  # its first column
    width: int
    start: int  # its first row
    stop: int
    series: int  # how many pieces its series has
    reader: int  # an address, or 0 to skip the piece
    address: int
    row_step: int  # in bytes
    column_step: int
    precision: int  # in bits, or 0 for a type that is exact
    # For prefetching: the bytes from row to row if rows are contiguous, minus the bytes of a value
    # if columns are contiguous, or else 0.
    row_bytes: int

    def at_column(self, column: int) -> "Piece":
        return Piece(column, *self[1:])

    def columns_between(self, start: int, stop: int) -> "Piece":
        """Some columns of a piece of plain numbers, whose rows are then no longer contiguous."""
        some = self._replace(width=stop - start, row_bytes=min(self.row_bytes, 0))
        if self.address:
            return some._replace(address=self.address + start * self.column_step)
        return some._replace(column_step=self.column_step + 8 * start)

    @inlined
    def column_address(self, j: int) -> int:
        if self.address:
            return self.address + j * self.column_step
        return unsigned_at(8, self.column_step + 8 * j)


PIECE_WORDS = len(Piece._fields)
PIECE_BYTES = 8 * PIECE_WORDS
piece_at = record_loader(Piece)


class Csr(NamedTuple):
    """A sparse matrix, as SciPy compresses its rows."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


class Rows(NamedTuple):
    """A range of a table's rows. Its creator must keep the pieces and their memory alive."""

    start: int
    stop: int
    block_rows: int  # how many to read at a time
    eager: int  # whether readers prefetch, for a pass with too little arithmetic to overlap with
    terms: int
    columns: int
    weighted: int
    drops: int  # whether a row with a missing value is dropped
    pair_size: int  # float size (4 or 8) if just two contiguous vectors, needing no reader; else 0
    pieces: int  # the address of the first `Piece`
    pieces_end: int
    remainders: int  # the address of as many pieces that give what rounding takes from these; or 0

    @routine
    def between(self, start: int, stop: int) -> "Rows":
        return Rows(start, stop, *self[2:])

    @routine
    def in_blocks_of(self, block_rows: int, eager: int) -> "Rows":
        return Rows(self.start, self.stop, block_rows, eager, *self[4:])

    @routine
    def of_remainders(self) -> "Rows":
        end = self.remainders + self.pieces_end - self.pieces
        return Rows(*self[:9], self.remainders, end, 0)
