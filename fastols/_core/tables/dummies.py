"""Dummy columns, described by one code for each row and never stored."""

from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.readers import reader
from fastols._core.reading.rows import Piece
from fastols._core.tables.arrays import Source
from fastols._jit.memory import address_of_array


class Dummies(NamedTuple):
    """Row i has `multipliers[i]` (1 if None) in column `codes[i] - first_code`, and 0 elsewhere."""

    codes: np.ndarray  # int32; 0 for a row that has no column
    multipliers: np.ndarray | None  # finite float64
    width: int
    first_code: int = 1
    precision: int = 0  # of the multipliers, in bits

    @property
    def multipliers_address(self) -> int:
        return 0 if self.multipliers is None else address_of_array(self.multipliers)

    def piece(self, column: int) -> Piece:
        return Piece(
            column=column,
            width=self.width,
            start=0,
            stop=len(self.codes),
            series=1,
            reader=reader("dummies", self.codes.dtype),
            address=address_of_array(self.codes),
            row_step=self.multipliers_address,
            column_step=self.first_code,
            precision=self.precision,
            row_bytes=0,
        )

    def column(self, j: int) -> "Dummies":
        return self._replace(width=1, first_code=self.first_code + j)

    def taken(self, rows: np.ndarray | slice) -> "Dummies":
        multipliers = None if self.multipliers is None else self.multipliers[rows]
        return self._replace(codes=self.codes[rows], multipliers=multipliers)


def columns_between(source: Source, start: int, stop: int) -> Source:
    """Columns `start:stop` of a source. None of its pieces or parts may cross either end."""
    pieces = [p.at_column(p.column - start) for p in source.pieces if start <= p.column < stop]
    names = source.names and source.names[start:stop]
    some = replace(source, width=stop - start, pieces=pieces, names=names, encoding=None)
    if source.parts is not None:
        firsts = accumulate((part.width for part in source.parts), initial=0)
        parts = [p for p, first in zip(source.parts, firsts, strict=False) if start <= first < stop]
        some.parts = parts if any(isinstance(part, Dummies) for part in parts) else None
    return some


def side_by_side(
    parts: list[Source | Dummies],
    rows: int,
    names: tuple[str, ...] | None = None,
    index: Any = None,
    backend: str | None = None,
) -> Source:
    """Several sources and sets of dummies as one matrix."""
    parts = [part for part in parts if part.width]
    pieces = []
    width = 0
    for part in parts:
        if isinstance(part, Dummies):
            pieces.append(part.piece(width))
        else:
            pieces += [piece.at_column(width + piece.column) for piece in part.pieces]
        width += part.width
    has_dummies = any(isinstance(part, Dummies) for part in parts)
    source = Source(rows, width, False, pieces, parts, names, index, backend)
    source.parts = parts if has_dummies else None
    return source
