"""A vector of LANES float64 values as a Numba type, so that kernels spell out their SIMD.

Vectors take `+`, `-`, `*` and unary minus. Nothing is reassociated or contracted behind the
kernel's back, which compensated sums rely on.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastols._kernels.runtime.jit import LANES
from fastols._kernels.runtime.lowering import emit_bounds_check

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
DOUBLE = ir.DoubleType()
VECTOR = ir.VectorType(DOUBLE, LANES)

Emitter = Callable[..., Any]
Simd = Any  # annotates a vector


class ArrayParts(NamedTuple):
    data: Any
    shape: Any


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"fastols.vector{lanes}")
        self.lanes = lanes


vector = VectorType(LANES)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(DOUBLE, numba_type.lanes))


def same(kind: Any) -> Any:
    return kind


def pair(kind: Any) -> Any:
    return types.UniTuple(kind, 2)


def instruction(result: Any, *, specialised: bool = False) -> Callable[[Emitter], Any]:
    """Turn `emit(builder, *arguments)` into a function that kernels can call.

    Arrays arrive as `ArrayParts` and integers as int64. `result` is a Numba type, or
    `same` or `pair` for one or two values of the first argument's type.
    If `specialised`, the first argument is a constant integer, which
    `emit` receives as a Python int.
    """

    def decorate(emit: Emitter) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def unwrap(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    model = context.data_model_manager[kind]
                    return ArrayParts(*(model.get(builder, value, f) for f in ArrayParts._fields))
                if isinstance(kind, types.IntegerLiteral):
                    return kind.literal_value
                if isinstance(kind, types.Integer):
                    return context.cast(builder, value, kind, types.int64)
                return value

            emitted = emit(builder, *map(unwrap, signature.args, values))
            return context.get_dummy_value() if emitted is None else emitted

        def typer(typing_context: Any, *kinds: Any) -> Any:
            plain = [types.unliteral(kind) for kind in kinds]
            if specialised:
                plain[0] = kinds[0]

            def unpack(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                each = cgutils.unpack_tuple(builder, values[0], len(plain))
                return lower(context, builder, types.void(*plain), each)

            kind = result if isinstance(result, types.Type) else result(plain[0])
            return kind(types.StarArgTuple.from_types(plain)), unpack

        typer.__name__ = emit.__name__
        return intrinsic(prefer_literal=specialised)(typer)

    return decorate


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def math(builder: Any, name: str, *values: Any) -> Any:
    """Emit `llvm.<name>` on scalars or vectors."""
    kind = values[0].type
    suffix = "f64" if kind == DOUBLE else f"v{kind.count}f64"
    return call(builder, f"llvm.{name}.{suffix}", kind, *values)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


def spread(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * LANES)


def first_lanes(builder: Any, count: Any) -> Any:
    """Emit the mask of the lanes below `count`."""
    lanes = ir.VectorType(INT64, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, spread(builder, count))


def _unchecked_cell(builder: Any, array: Any, row: Any, column: Any) -> Any:
    pitch = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, pitch), column)])


def cell(builder: Any, array: Any, row: Any, column: Any, kind: Any = VECTOR) -> Any:
    """Emit a pointer to a `kind` at `array[row, column]`; rows are contiguous."""
    emit_bounds_check(builder, row, 1, builder.extract_value(array.shape, 0))
    emit_bounds_check(
        builder, column, getattr(kind, "count", 1), builder.extract_value(array.shape, 1)
    )
    return builder.bitcast(_unchecked_cell(builder, array, row, column), kind.as_pointer())


def masked_cell(builder: Any, array: Any, row: Any, column: Any, kind: Any) -> Any:
    """Like `cell`, for an access whose mask keeps it within the row."""
    emit_bounds_check(builder, row, 1, builder.extract_value(array.shape, 0))
    emit_bounds_check(builder, column, 0, builder.extract_value(array.shape, 1))
    return builder.bitcast(_unchecked_cell(builder, array, row, column), kind.as_pointer())


def emit_prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(2), INT32(1))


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
    return builder.load(cell(builder, array, row, INT64(0)), align=8)


@instruction(types.void)
def put(builder: Any, array: Any, row: Any, value: Any) -> None:
    """`array[row] = value`, likewise."""
    builder.store(value, cell(builder, array, row, INT64(0)), align=8)


@instruction(vector)
def load_at(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, VECTOR.as_pointer()), align=1)


@instruction(types.void)
def store_at(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, VECTOR.as_pointer()), align=8)


@instruction(types.int64)
def address_of(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """The address of `array[row, column]`. It does not keep the array alive."""
    return builder.ptrtoint(_unchecked_cell(builder, array, row, column), INT64)


@instruction(types.int64)
def address_in(builder: Any, vector: Any, index: Any) -> Any:
    """The address of `vector[index]`, likewise."""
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


def emit_masked_load(builder: Any, kind: Any, address: Any, count: Any, rest: Any = None) -> Any:
    """Emit a load of the first `count` lanes that touches no memory past them."""
    element = "f64" if kind == VECTOR else f"i{kind.element.width}"
    pointer = builder.inttoptr(address, kind.as_pointer())
    mask = first_lanes(builder, count)
    name = f"llvm.masked.load.v{LANES}{element}.p0"
    return call(builder, name, kind, pointer, INT32(1), mask, rest or kind(None))


@instruction(vector)
def load_doubles(builder: Any, address: Any, count: Any, shift: Any) -> Any:
    """Up to `count` values at `address` less `shift`, padded with zeros."""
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
    """`min(a, b)` of integers, floats or vectors; `b` if either is NaN. It compiles sooner."""
    compare = builder.icmp_signed if a.type == INT64 else builder.fcmp_ordered
    return builder.select(compare("<", a, b), a, b)


@instruction(same)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """`max(a, b)`, likewise."""
    compare = builder.icmp_signed if a.type == INT64 else builder.fcmp_ordered
    return builder.select(compare(">", a, b), a, b)


@instruction(types.int64)
def round_up(builder: Any, count: Any, step: Any) -> Any:
    """The least multiple of `step`, a power of two, that is not below `count`."""
    return builder.and_(builder.add(count, builder.sub(step, INT64(1))), builder.neg(step))
