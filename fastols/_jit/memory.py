"""Zeroed memory that starts on a cache line: a vector across two lines loads at half speed."""

import ctypes
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastols._jit.lowering import INT64

CACHE_LINE = 64
_AFTER_HEADERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_uint64))
_HUGE = 2**22  # bytes; NumPy also asks for huge pages from this size: they fault in far faster


def _emit_huge_page_advice(builder: Any, data: Any, size: Any) -> None:
    integer = ir.IntType(32)
    kind = ir.FunctionType(integer, [INT64, INT64, integer])
    advise = cgutils.get_or_insert_function(builder.module, kind, "madvise")
    with cgutils.if_unlikely(builder, builder.icmp_signed(">=", size, INT64(_HUGE))):
        page = builder.and_(builder.ptrtoint(data, INT64), INT64(-mmap.PAGESIZE))
        builder.call(advise, [page, size, integer(mmap.MADV_HUGEPAGE)])


def emit_allocation(context: Any, builder: Any, words: Any) -> tuple[Any, Any]:
    """Emit an allocation of `words` zeroed 8-byte words. Returns its MemInfo and its address."""
    size = builder.mul(words, INT64(8))
    owner = context.nrt.meminfo_alloc_aligned(builder, size, CACHE_LINE)
    data = context.nrt.meminfo_data(builder, owner)
    if hasattr(mmap, "MADV_HUGEPAGE"):
        _emit_huge_page_advice(builder, data, size)
    cgutils.memset(builder, data, size, 0)
    return owner, data


def emit_array(context: Any, builder: Any, kind: Any, owner: Any, data: Any, shape: list) -> Any:
    """Emit a C-ordered array of 8-byte values at `data`."""
    model = context.data_model_manager[kind]
    is_matrix = len(shape) == 2
    members = {
        "meminfo": owner,
        "nitems": builder.mul(*shape) if is_matrix else shape[0],
        "itemsize": INT64(8),
        "data": builder.bitcast(data, context.get_value_type(model.get_type("data"))),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(
            builder, [builder.mul(shape[1], INT64(8)), INT64(8)] if is_matrix else [INT64(8)]
        ),
    }
    array = model.get_value_type()(None)
    for name, value in members.items():
        array = model.set(builder, array, value, name)
    return array


def _allocator(dtype: Any, dimensions: int) -> Any:
    kind = types.Array(dtype, dimensions, "C")

    def emit(context: Any, builder: Any, signature: Any, shape: list) -> Any:
        words = builder.mul(*shape) if dimensions == 2 else shape[0]
        return emit_array(context, builder, kind, *emit_allocation(context, builder, words), shape)

    def matrix(typing_context: Any, rows: Any, pitch: Any) -> Any:
        return kind(types.int64, types.int64), emit

    def vector(typing_context: Any, length: Any) -> Any:
        return kind(types.int64), emit

    return intrinsic(matrix if dimensions == 2 else vector)


# For compiled code. They compile in a fraction of the time of `np.zeros`.
zero_matrix = _allocator(types.float64, 2)
zero_vector = _allocator(types.float64, 1)
zero_indexes = _allocator(types.int64, 1)


@intrinsic
def row_of(typing_context: Any, matrix: Any, row: Any) -> Any:
    """`matrix[row : row + 1]`, unchecked. It does not keep the matrix alive."""

    def emit(context: Any, builder: Any, signature: Any, values: list) -> Any:
        whole = context.make_array(matrix)(context, builder, values[0])
        pitch = builder.extract_value(whole.shape, 1)
        data = builder.gep(whole.data, [builder.mul(values[1], pitch)])
        return emit_array(
            context, builder, matrix, whole.meminfo.type(None), data, [INT64(1), pitch]
        )

    return matrix(matrix, types.int64), emit


def address_of_array(array: np.ndarray) -> int:
    """`array.ctypes.data`, ten times as fast. In NumPy's ABI it follows the object's header."""
    address: int = _AFTER_HEADERS[id(array) // 8]
    return address


def aligned_words(count: int, allocate: Callable = np.zeros) -> np.ndarray:
    """An int64 vector that starts on a cache line. Not for compiled code."""
    spare = allocate(count + CACHE_LINE // 8, np.int64)
    skip = -address_of_array(spare) % CACHE_LINE // 8
    return spare[skip : skip + count]


def aligned_matrix(rows: int, columns: int, allocate: Callable = np.zeros) -> np.ndarray:
    """A float64 matrix that starts on a cache line. Not for compiled code."""
    return aligned_words(rows * columns, allocate).view(float).reshape(rows, columns)


def record_loader(record_class: Any) -> Any:
    """A function for compiled code that reads a named tuple of integers from an address."""
    kind = types.NamedUniTuple(types.int64, len(record_class._fields), record_class)

    def emit(context: Any, builder: Any, signature: Any, values: list) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(kind).as_pointer()))

    return intrinsic(lambda typing_context, address: (kind(types.int64), emit))
