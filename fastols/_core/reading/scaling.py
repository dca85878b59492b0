"""The units that kernels work in, where nothing overflows and offsets have cancelled."""

import math

from fastols._core.reading.rows import NO_PRECISION, PIECE_BYTES, Rows, piece_at
from fastols._jit.decorators import brief_kernel, kernel, routine
from fastols._jit.structs import Struct, Vector

SPARE_COLUMNS = 8  # for readers that load whole vectors; the same on every processor
_SAFE_SIZE = 2.0**100  # values within this factor of 1 can be squared twice


class Scaling(Struct):
    """Column j is read as `x * scales[j] - shifts[j]`: its *scaled* value.

    A scale is a power of 4, so it rounds nothing, and a shift is near the column's mean.
    """

    scales: Vector
    shifts: Vector
    roundoff: Vector  # the relative precision of each column's stored type; 0 for integers


@brief_kernel
def plain_scaling(rows: Rows) -> Scaling:
    """A scaling that leaves values as they are: every scale is 1, and every shift 0."""
    length = rows.columns + SPARE_COLUMNS
    scaling = Scaling(scales=length, shifts=length, roundoff=length)
    _fill_in(scaling, rows)
    return scaling


@routine
def _fill_in(scaling: Scaling, rows: Rows) -> None:
    for j in range(rows.columns + SPARE_COLUMNS):
        scaling.scales[j] = 1.0
    for address in range(rows.pieces, rows.pieces_end, PIECE_BYTES):
        piece = piece_at(address)
        if piece.precision != NO_PRECISION:
            for j in range(piece.column, piece.column + piece.width):
                scaling.roundoff[j] = 1.0 / (1 << piece.precision) if piece.precision else 0.0


@routine
def is_safe_size(size: float) -> bool:
    return size == 0 or 1 / _SAFE_SIZE <= size <= _SAFE_SIZE


@routine
def scale_for(size: float) -> float:
    """The scale that brings values of at most this size into a safe range."""
    if is_safe_size(size) or not 0 < size < math.inf:
        return 1.0
    exponent = math.frexp(size)[1] // 2 * 2
    return math.ldexp(1.0, min(max(-exponent, -1022), 1022))


@kernel
def side_scaling(side: Rows, scaling: Scaling, terms: int) -> Scaling:
    """The weights' and targets' part of `scaling`, for `side`: the same rows without features."""
    part = plain_scaling(side)
    for j in range(side.columns):
        part.scales[j] = scaling.scales[terms - 1 + j if j else 0]
        part.shifts[j] = scaling.shifts[terms - 1 + j if j else 0]
    return part
