"""A vector of LANES float64 values as a Numba type, so that kernels spell out their SIMD.

Vectors take `+`, `-`, `*`, `/` and unary minus. Nothing is reassociated or contracted behind the
kernel's back, which compensated sums rely on.
"""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from fastols._jit.decorators import LANES
from fastols._jit.vectors import (
    INT32,
    INT64,
    VECTOR,
    Emitter,
    VectorType,
    cell,
    emit_masked_load,
    emit_prefetch,
    first_lanes,
    instruction,
    math,
    only_vector,
    pair,
    same,
    shuffle,
    spread,
    unchecked_cell,
    vector,
)

Simd = Any  # annotates a vector


def _define_operator(symbols: Sequence[Any], opcode: str, arity: int) -> None:
    def binary(left: Any, right: Any) -> Any:
        return left if isinstance(left, VectorType) and left == right else None

    def unary(value: Any) -> Any:
        return value if isinstance(value, VectorType) else None

    for symbol in symbols:
        type_callable(symbol)(lambda context: binary if arity == 2 else unary)
        lower_builtin(symbol, *[VectorType] * arity)(
            lambda context, builder, signature, values: getattr(builder, opcode)(*values)
        )


_define_operator([operator.add, operator.iadd], "fadd", 2)
_define_operator([operator.sub, operator.isub], "fsub", 2)
_define_operator([operator.mul, operator.imul], "fmul", 2)
_define_operator([operator.truediv], "fdiv", 2)
_define_operator([operator.neg], "fneg", 1)

splat = instruction(vector)(spread)
prefetch = instruction(types.void)(emit_prefetch)


@instruction(vector)
def load(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`."""
    return builder.load(cell(builder, array, row, column), align=8)


@instruction(types.void)
def store(builder: Any, array: Any, row: Any, column: Any, value: Any) -> None:
    """`array[row, column : column + LANES] = value`."""
    builder.store(value, cell(builder, array, row, column), align=8)


@instruction(vector)
def get(builder: Any, array: Any, row: Any) -> Any:
    """`array[row]`, of a matrix that is LANES wide."""
    return builder.load(only_vector(builder, array, row), align=8)


@instruction(types.void)
def put(builder: Any, array: Any, row: Any, value: Any) -> None:
    """`array[row] = value`, for a matrix that is LANES wide."""
    builder.store(value, only_vector(builder, array, row), align=8)


@instruction(vector)
def load_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, VECTOR.as_pointer()), align=1)


@instruction(types.void)
def store_at(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, VECTOR.as_pointer()), align=8)


@instruction(types.int64)
def address_of(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """The address of `array[row, column]`. It does not keep the array alive."""
    return builder.ptrtoint(unchecked_cell(builder, array, row, column), INT64)


@instruction(types.int64)
def address_in(builder: Any, vector: Any, index: Any) -> Any:
    """The address of `vector[index]`. It does not keep the array alive."""
    return builder.ptrtoint(builder.gep(vector.data, [index]), INT64)


@instruction(same)
def muladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can."""
    return math(builder, "fmuladd", a, b, c)


@instruction(same)
def magnitude(builder: Any, value: Any) -> Any:
    return math(builder, "fabs", value)


@instruction(same)
def root(builder: Any, value: Any) -> Any:
    return math(builder, "sqrt", value)


@instruction(same)
def if_nan(builder: Any, value: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_unordered("uno", value, value), then, otherwise)


@instruction(same)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@instruction(vector)
def keep_first(builder: Any, value: Any, count: Any) -> Any:
    """Zero the lanes from `count` on."""
    return builder.select(first_lanes(builder, count), value, VECTOR(None))


@instruction(types.float64)
def lane(builder: Any, value: Any, index: Any) -> Any:
    return builder.extract_element(value, index)


def _emit_reduction(builder: Any, value: Any, combine: Emitter) -> Any:
    while (count := value.type.count) > 1:
        halves = (range(count // 2), range(count // 2, count))
        value = combine(*(shuffle(builder, value, value, half) for half in halves))
    return builder.extract_element(value, INT32(0))


@instruction(types.float64)
def total(builder: Any, value: Any) -> Any:
    """The sum of the lanes, pairwise."""
    return _emit_reduction(builder, value, builder.fadd)


@instruction(types.float64)
def least(builder: Any, value: Any) -> Any:
    """The smallest of the lanes."""
    return _emit_reduction(
        builder, value, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
    )


@instruction(pair)
def split_exponent(builder: Any, value: Any) -> Any:
    """`(m, e)` with `value = m * 2**e` and m in [1, 2), for positive normal values."""
    words = ir.VectorType(INT64, LANES)
    bits = builder.bitcast(value, words)
    fraction = builder.or_(
        builder.and_(bits, words([2**52 - 1] * LANES)), words([1023 << 52] * LANES)
    )
    exponent = builder.sub(builder.lshr(bits, words([52] * LANES)), words([1023] * LANES))
    parts = [builder.bitcast(fraction, VECTOR), builder.sitofp(exponent, VECTOR)]
    return cgutils.pack_array(builder, parts)


@instruction(vector)
def load_doubles(builder: Any, address: Any, count: Any, shift: Any) -> Any:
    """Load `min(count, LANES)` float64 values and subtract `shift`. The other lanes are 0."""
    values = cgutils.alloca_once(builder, VECTOR)
    whole = builder.icmp_signed(">=", count, INT64(LANES))
    with builder.if_else(whole, likely=True) as (then, otherwise):
        with then:
            pointer = builder.inttoptr(address, VECTOR.as_pointer())
            builder.store(builder.load(pointer, align=1), values)
        with otherwise:
            builder.store(emit_masked_load(builder, VECTOR, address, count, shift), values)
    return builder.fsub(builder.load(values), shift)


def _emit_two_sum(builder: Any, a: Any, b: Any) -> list[Any]:
    rounded = builder.fadd(a, b)
    from_b = builder.fsub(rounded, a)
    lost = builder.fadd(builder.fsub(a, builder.fsub(rounded, from_b)), builder.fsub(b, from_b))
    return [rounded, lost]


@instruction(pair)
def two_sum(builder: Any, a: Any, b: Any) -> Any:
    """`a + b` rounded, and exactly what the rounding lost (Knuth)."""
    return cgutils.pack_array(builder, _emit_two_sum(builder, a, b))


@instruction(pair)
def add_product(builder: Any, high: Any, low: Any, x: Any, y: Any, y_low: Any) -> Any:
    """`(high + low) + x * (y + y_low)` in double-double."""
    product = builder.fmul(x, y)
    lost = math(builder, "fma", x, y, builder.fneg(product))
    high, carry = _emit_two_sum(builder, high, product)
    small = builder.fadd(math(builder, "fmuladd", x, y_low, lost), carry)
    return cgutils.pack_array(builder, [high, builder.fadd(low, small)])


@instruction(same)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """`min(a, b)` of integers, floats or vectors; `b` if either is NaN. Quick to compile."""
    compare = builder.icmp_signed if a.type == INT64 else builder.fcmp_ordered
    return builder.select(compare("<", a, b), a, b)


@instruction(same)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """`max(a, b)` of integers, floats or vectors; `b` if either is NaN."""
    compare = builder.icmp_signed if a.type == INT64 else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


@instruction(types.int64)
def round_up(builder: Any, count: Any, step: Any) -> Any:
    """The least multiple of `step`, a power of two, that is not below `count`."""
    return builder.and_(builder.add(count, builder.sub(step, INT64(1))), builder.neg(step))
