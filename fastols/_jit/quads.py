"""A *quad*: four float64 values as one vector, on every processor.

A vector of `simd.py` runs along the rows of one column. A quad runs across four columns of one row,
for work that jumps from row to row. It takes the same operators, and every instruction that gives
back its argument's type.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastols._jit.vectors import (
    DOUBLE,
    INT32,
    INT64,
    VectorType,
    cell,
    instruction,
    only_vector,
    shuffle,
)

QUAD = 4
Quad = Any  # the annotation for a quad

_MACHINE_QUAD = ir.VectorType(DOUBLE, QUAD)
_quad = VectorType(QUAD)


@instruction(_quad)
def quad_of(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(_MACHINE_QUAD(None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * QUAD)


@instruction(_quad)
def load_quad(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + 4]`."""
    return builder.load(cell(builder, array, row, column, _MACHINE_QUAD), align=8)


@instruction(types.void)
def store_quad(builder: Any, array: Any, row: Any, column: Any, value: Any) -> None:
    builder.store(value, cell(builder, array, row, column, _MACHINE_QUAD), align=8)


@instruction(_quad)
def get_quad(builder: Any, array: Any, row: Any) -> Any:
    """`array[row]`, of a matrix that is 4 wide."""
    return builder.load(only_vector(builder, array, row, _MACHINE_QUAD), align=8)


@instruction(types.void)
def put_quad(builder: Any, array: Any, row: Any, value: Any) -> None:
    builder.store(value, only_vector(builder, array, row, _MACHINE_QUAD), align=8)


@instruction(types.void)
def add_quad(builder: Any, array: Any, row: Any, value: Any) -> None:
    """`array[row] += value`, for a matrix that is 4 wide."""
    place = only_vector(builder, array, row, _MACHINE_QUAD)
    builder.store(builder.fadd(builder.load(place, align=8), value), place, align=8)


@instruction(_quad)
def quad_down(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row : row + 4, column]`."""
    quad = _MACHINE_QUAD(None)
    for k in range(QUAD):
        value = builder.load(cell(builder, array, builder.add(row, INT64(k)), column, DOUBLE))
        quad = builder.insert_element(quad, value, INT32(k))
    return quad
