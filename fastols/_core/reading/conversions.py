"""Instructions that load values of any real dtype as float64 vectors of `x * scale - shift`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastols._jit.decorators import LANES, inlined
from fastols._jit.simd import Simd, keep_first, load_doubles, splat
from fastols._jit.vectors import (
    INT32,
    INT64,
    VECTOR,
    call,
    emit_masked_load,
    instruction,
    math,
    shuffle,
    vector,
)


def dtype_code(dtype: np.dtype) -> int:
    """A dtype as a constant that instructions can be specialised on."""
    return int.from_bytes(dtype.str.encode())


DOUBLES = dtype_code(np.dtype(np.float64))
_SINGLES = dtype_code(np.dtype(np.float32))


def _decode(code: int) -> np.dtype:
    return np.dtype(code.to_bytes(3).decode())


def _emit_half_to_double(builder: Any, bits: Any) -> Any:
    """Widen float16 by moving bits, since not every processor has the instruction."""
    words = ir.VectorType(INT64, LANES)
    wide = builder.zext(bits, words)

    def field(mask: int, by: int) -> Any:
        return builder.shl(builder.and_(wide, words([mask] * LANES)), words([by] * LANES))

    moved = builder.or_(field(0x8000, 48), field(0x7FFF, 42))
    special = builder.icmp_unsigned("==", field(0x7C00, 0), words([0x7C00] * LANES))
    moved = builder.select(special, builder.or_(moved, words([0x7FF << 52] * LANES)), moved)
    return builder.fmul(builder.bitcast(moved, VECTOR), VECTOR([2.0**1008] * LANES))


def _emit_conversion(builder: Any, dtype: np.dtype, bits: Any, scale: Any, shift: Any) -> Any:
    def place(value: Any) -> Any:
        return math(builder, "fmuladd", value, scale, builder.fneg(shift))

    def constant(value: int) -> Any:
        return bits.type([value] * LANES)

    if not dtype.isnative:
        bits = call(builder, f"llvm.bswap.v{LANES}i{8 * dtype.itemsize}", bits.type, bits)
    if dtype.kind == "b":
        return place(builder.uitofp(builder.icmp_unsigned("!=", bits, constant(0)), VECTOR))
    if dtype.kind == "f" and dtype.itemsize == 2:
        return place(_emit_half_to_double(builder, bits))
    if dtype.kind == "f" and dtype.itemsize == 4:
        singles = builder.bitcast(bits, ir.VectorType(ir.FloatType(), LANES))
        return place(builder.fpext(singles, VECTOR))
    if dtype.kind == "f":
        return place(builder.bitcast(bits, VECTOR))
    to_double = builder.sitofp if dtype.kind == "i" else builder.uitofp
    if dtype.itemsize < 8:
        return place(to_double(bits, VECTOR))
    # Past 2**53 the low bits are added after the shift, so that the offset does not round them.
    biased = builder.add(bits, constant(2**53)) if dtype.kind == "i" else bits
    large = builder.icmp_unsigned(">", biased, constant(2**54 if dtype.kind == "i" else 2**53))
    low = builder.select(large, builder.and_(bits, constant(2047)), constant(0))
    high = place(to_double(builder.sub(bits, low), VECTOR))
    return math(builder, "fmuladd", to_double(low, VECTOR), scale, high)


def _emit_masked_load(builder: Any, dtype: np.dtype, address: Any, count: Any) -> Any:
    words = ir.VectorType(ir.IntType(8 * dtype.itemsize), LANES)
    return emit_masked_load(builder, words, address, count)


def _emit_addresses(builder: Any, address: Any, step: Any, count: Any) -> list[Any]:
    """LANES addresses `step` apart; those from `count` on repeat the first."""
    inside = [builder.icmp_signed("<", INT64(k), count) for k in range(LANES)]
    indices = [builder.select(ok, INT64(k), INT64(0)) for k, ok in enumerate(inside)]
    return [builder.add(address, builder.mul(index, step)) for index in indices]


@instruction(vector, specialised=True)
def fetch(builder: Any, code: int, address: Any, count: Any, scale: Any, shift: Any) -> Any:
    """Convert `count` adjacent values."""
    bits = _emit_masked_load(builder, _decode(code), address, count)
    return _emit_conversion(builder, _decode(code), bits, scale, shift)


@instruction(vector, specialised=True)
def fetch_some(builder: Any, code: int, address: Any, count: Any, scale: Any, shift: Any) -> Any:
    """`fetch`, for a count that may be above LANES. Whole vectors are then loaded with no mask."""
    values = cgutils.alloca_once(builder, VECTOR)
    is_whole = builder.icmp_signed(">=", count, INT64(LANES))
    with builder.if_else(is_whole, likely=True) as branches:
        for branch, lanes in zip(branches, (INT64(LANES), count), strict=True):
            with branch:
                bits = _emit_masked_load(builder, _decode(code), address, lanes)
                builder.store(_emit_conversion(builder, _decode(code), bits, scale, shift), values)
    return builder.load(values)


@inlined
def load_floats(size: int, address: int, i: int, count: int, shift: Simd) -> Simd:
    """`x[i : i + LANES] - shift`, zero-padded, where x is `count` floats of `size` 4 or 8 bytes."""
    if size == 8:
        return load_doubles(address + 8 * i, count - i, shift)
    if i + LANES <= count:
        return fetch(_SINGLES, address + 4 * i, LANES, splat(1.0), shift)
    return keep_first(fetch(_SINGLES, address + 4 * i, count - i, splat(1.0), shift), count - i)


@instruction(vector, specialised=True)
def gather(builder: Any, code: int, *arguments: Any) -> Any:
    """Convert `count` values that are `step` bytes apart."""
    address, step, count, scale, shift = arguments
    word = ir.IntType(8 * _decode(code).itemsize)
    bits = ir.VectorType(word, LANES)(None)
    for k, source in enumerate(_emit_addresses(builder, address, step, count)):
        value = builder.load(builder.inttoptr(source, word.as_pointer()), align=1)
        bits = builder.insert_element(bits, value, INT32(k))
    return _emit_conversion(builder, _decode(code), bits, scale, shift)


@instruction(types.void, specialised=True)
def transpose(builder: Any, code: int, *arguments: Any) -> None:
    """Convert up to LANES rows of up to LANES adjacent values, and store them as columns."""
    address, step, rows, columns, scale, shift, out, pitch = arguments
    dtype = _decode(code)
    lines = []
    for source in _emit_addresses(builder, address, step, rows):
        bits = _emit_masked_load(builder, dtype, source, columns)
        lines.append(_emit_conversion(builder, dtype, bits, scale, shift))
    for span in (1, 2, 4)[: LANES.bit_length() - 1]:
        low = [k + LANES - span if k & span else k for k in range(LANES)]
        for k in (k for k in range(LANES) if not k & span):
            pair = lines[k], lines[k + span]
            lines[k] = shuffle(builder, *pair, low)
            lines[k + span] = shuffle(builder, *pair, [index + span for index in low])
    for k, line in enumerate(lines):
        with cgutils.if_likely(builder, builder.icmp_signed("<", INT64(k), columns)):
            target = builder.add(out, builder.mul(INT64(k), pitch))
            builder.store(line, builder.inttoptr(target, VECTOR.as_pointer()), align=8)
