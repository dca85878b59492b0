"""Vectors as a Numba type, and the means to define instructions on them in LLVM's terms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fastols._jit.decorators import LANES
from fastols._jit.lowering import INT64, emit_bounds_check

INT32 = ir.IntType(32)
DOUBLE = ir.DoubleType()
VECTOR = ir.VectorType(DOUBLE, LANES)

Emitter = Callable[..., Any]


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


def unchecked_cell(builder: Any, array: Any, row: Any, column: Any) -> Any:
    pitch = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(row, pitch), column)])


def cell(builder: Any, array: Any, row: Any, column: Any, kind: Any = VECTOR) -> Any:
    """Emit a pointer to a `kind` at `array[row, column]`; rows are contiguous."""
    emit_bounds_check(builder, row, 1, builder.extract_value(array.shape, 0))
    emit_bounds_check(
        builder, column, getattr(kind, "count", 1), builder.extract_value(array.shape, 1)
    )
    return builder.bitcast(unchecked_cell(builder, array, row, column), kind.as_pointer())


def masked_cell(builder: Any, array: Any, row: Any, column: Any, kind: Any) -> Any:
    """Like `cell`, for an access whose mask keeps it within the row."""
    emit_bounds_check(builder, row, 1, builder.extract_value(array.shape, 0))
    emit_bounds_check(builder, column, 0, builder.extract_value(array.shape, 1))
    return builder.bitcast(unchecked_cell(builder, array, row, column), kind.as_pointer())


def emit_prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(2), INT32(1))


def only_vector(builder: Any, array: Any, row: Any, kind: Any = VECTOR) -> Any:
    """Emit a pointer to a row that is one vector wide. A constant width saves a multiplication."""
    narrow = array._replace(shape=builder.insert_value(array.shape, INT64(kind.count), 1))
    return cell(builder, narrow, row, INT64(0), kind)


def emit_masked_load(builder: Any, kind: Any, address: Any, count: Any, rest: Any = None) -> Any:
    """Emit a load of the first `count` lanes that touches no memory past them."""
    element = "f64" if kind == VECTOR else f"i{kind.element.width}"
    pointer = builder.inttoptr(address, kind.as_pointer())
    mask = first_lanes(builder, count)
    name = f"llvm.masked.load.v{LANES}{element}.p0"
    return call(builder, name, kind, pointer, INT32(1), mask, rest or kind(None))
