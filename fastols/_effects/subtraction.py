"""A reader that gives other pieces' values less their effects, so that no such copy is made.

Nothing is rounded until the end, however much larger the effects are than what they leave.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.blocks import read_pieces
from fastols._core.reading.readers import ReadRequest
from fastols._core.reading.rows import piece_at
from fastols._core.reading.scaling import Scaling
from fastols._jit.addresses import doubles_at
from fastols._jit.decorators import LANES, brief_kernel, compile_for_address, inlined
from fastols._jit.memory import record_loader, zero_matrix
from fastols._jit.simd import Simd, load_at, splat, store_at, two_sum
from fastols._jit.vectors import DOUBLE, INT32, INT64, VECTOR, instruction, vector


class Subtraction(NamedTuple):
    """The addresses from which the reader gets raw values and effects, at its first column."""

    pieces: int  # of the raw values
    pieces_end: int
    scales: int  # in which the raw values are read
    shifts: int  # the part of each shift that is subtracted exactly while reading
    centres: int  # the rest of each shift, subtracted in double-double
    units: int  # what turns a scaled value into the result: 1 / scale, or 0 for an absorbed column
    column: int  # the piece's first column in the matrices of effects
    layers: int
    layers_end: int
    gives_remainders: int  # whether to give what rounding takes from each value, in its place


@brief_kernel
def subtraction_vectors(scaling: Scaling, is_absorbed: np.ndarray) -> np.ndarray:
    """A row for each field of `Subtraction` from `scales` to `units`."""
    vectors = zero_matrix(4, len(scaling.scales))
    for j in range(len(scaling.scales)):
        exact_shift = 0.0 if scaling.roundoff[j] else np.floor(scaling.shifts[j])
        is_kept = j >= len(is_absorbed) or not is_absorbed[j]
        vectors[0, j] = scaling.scales[j]
        vectors[1, j] = exact_shift
        vectors[2, j] = scaling.shifts[j] - exact_shift
        vectors[3, j] = 1 / scaling.scales[j] if is_kept else 0.0
    return vectors


class Layer(NamedTuple):
    """One factor's effects from one round of solving."""

    codes: int  # the address of the rows' int32
    effects: int  # the address of a (levels, columns) matrix, with a row -1 for rows with no level
    pitch: int  # in bytes


_LAYER_BYTES = 8 * len(Layer._fields)
_subtraction_at = record_loader(Subtraction)
_layer_at = record_loader(Layer)


@instruction(vector)
def _effects_of(builder: Any, effects: Any, pitch: Any, codes: Any, count: Any) -> Any:
    """The effects of up to `count` rows. Loading them one by one beat the gather instruction."""
    values = VECTOR(None)
    first = builder.inttoptr(codes, INT32.as_pointer())
    for k in range(LANES):
        row = builder.select(builder.icmp_signed("<", INT64(k), count), INT64(k), INT64(0))
        level = builder.sext(builder.load(builder.gep(first, [row])), INT64)
        address = builder.add(effects, builder.mul(level, pitch))
        value = builder.load(builder.inttoptr(address, DOUBLE.as_pointer()))
        values = builder.insert_element(values, value, INT32(k))
    return values


@inlined
def _less_effects(plan: Subtraction, j: int, row: int, count: int, raw: Simd) -> tuple[Simd, Simd]:
    high, low = two_sum(raw, splat(-doubles_at(plan.centres)[j]))
    for address in range(plan.layers, plan.layers_end, _LAYER_BYTES):
        layer = _layer_at(address)
        column = layer.effects + 8 * (plan.column + j)
        high, lost = two_sum(high, -_effects_of(column, layer.pitch, layer.codes + 4 * row, count))
        low += lost
    return two_sum(high, low)


def _read(request: ReadRequest) -> None:
    piece = piece_at(request.piece)
    plan = _subtraction_at(piece.address)
    _, first, rows, out, pitch, scales, shifts, _ = request
    raw = ReadRequest(plan.pieces, first, rows, out, pitch, plan.scales, plan.shifts, 1)
    read_pieces(raw, plan.pieces_end)
    for j in range(piece.width):
        scale = splat(doubles_at(scales)[j] * doubles_at(plan.units)[j])
        shift = splat(doubles_at(shifts)[j])
        for i in range(0, rows, LANES):
            place = out + j * pitch + 8 * i
            if i + LANES <= rows:
                high, low = _less_effects(plan, j, first + i, LANES, load_at(place))
            else:
                high, low = _less_effects(plan, j, first + i, rows - i, load_at(place))
            rest = low * scale
            store_at(place, rest if plan.gives_remainders else (high * scale - shift) + rest)


@cache
def subtracting_reader() -> int:
    """The address of the compiled reader."""
    return compile_for_address(_read, "subtraction")
