"""Reading memory by its address. Nothing is checked."""

from typing import Any

from llvmlite import ir
from numba import types

from fastols._jit.vectors import DOUBLE, INT32, INT64, instruction


@instruction(types.CPointer(types.float64))
def doubles_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, DOUBLE.as_pointer())


@instruction(types.CPointer(types.int32))
def int32s_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, INT32.as_pointer())


@instruction(types.int64, specialised=True)
def unsigned_at(builder: Any, size: int, address: Any) -> Any:
    """Load an unsigned integer of `size` bytes. The address need not be aligned."""
    value = builder.load(builder.inttoptr(address, ir.IntType(8 * size).as_pointer()), align=1)
    return builder.zext(value, INT64)
