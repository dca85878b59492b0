"""Lowering kernels to LLVM code, which differs from Numba's own lowering in two ways.

`array[i]` and `array[i, j]` are plain address arithmetic, as in C. Numba's own indexing tests for
counting from the end on every access, and takes long to compile. Here only a literal index may be
negative. With NUMBA_BOUNDSCHECK set, every index is checked.

A kernel borrows its arguments: it counts no references to them, which would be atomic operations.
So a kernel that other kernels call must not return any part of an argument.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from fastols._jit.boxing import with_own_boxing

INT64 = ir.IntType(64)


def emit_bounds_check(builder: Any, index: Any, span: int, length: Any) -> None:
    """Stop the process unless `0 <= index <= length - span`, if Numba is set to check bounds."""
    if numba.config.BOUNDSCHECK:
        is_below = builder.icmp_signed("<", index, INT64(0))
        is_above = builder.icmp_signed(">", builder.add(index, INT64(span)), length)
        with cgutils.if_unlikely(builder, builder.or_(is_below, is_above)):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "abort"), [])


def _is_cell(array: Any, index: Any) -> bool:
    """Whether an index picks one number of a C-ordered array, counting from its start."""
    parts = list(index) if isinstance(index, types.BaseTuple) else [index]
    is_plain = type(array) is types.Array and array.layout == "C" and array.aligned
    return (
        is_plain
        and isinstance(array.dtype, types.Integer | types.Float)
        and len(parts) == array.ndim
        and all(isinstance(part, types.Integer) for part in parts)
        and all(getattr(part, "literal_value", 0) >= 0 for part in parts)
    )


class _Lower(Lower):
    def _cell(self, array_variable: Any, index_variable: Any) -> Any:
        builder = self.builder
        model = self.context.data_model_manager[self.typeof(array_variable.name)]
        array = self.loadvar(array_variable.name)
        kind = self.typeof(index_variable.name)
        index = self.loadvar(index_variable.name)
        is_tuple = isinstance(kind, types.BaseTuple)
        parts = zip(cgutils.unpack_tuple(builder, index), kind) if is_tuple else [(index, kind)]  # noqa: B905
        offset = None
        for axis, (value, part_kind) in enumerate(parts):
            place = self.context.cast(builder, value, types.unliteral(part_kind), types.int64)
            length = builder.extract_value(array, [model.get_field_position("shape"), axis])
            emit_bounds_check(builder, place, 1, length)
            offset = builder.add(builder.mul(offset, length), place) if axis else place
        return builder.gep(model.get(builder, array, "data"), [offset], inbounds=True)

    def lower_getitem(
        self, result: Any, expression: Any, array: Any, index: Any, *rest: Any
    ) -> Any:
        if not _is_cell(self.typeof(array.name), self.typeof(index.name)):
            return super().lower_getitem(result, expression, array, index, *rest)
        value = self.builder.load(self._cell(array, index))
        return self.context.cast(self.builder, value, self.typeof(array.name).dtype, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        kind = self.typeof(array.name)
        if not _is_cell(kind, self.typeof(index.name)):
            super().lower_setitem(array, index, value, signature)
            return
        given = self.loadvar(value.name)
        number = self.context.cast(self.builder, given, self.typeof(value.name), kind.dtype)
        self.builder.store(number, self._cell(array, index))


class _LowerBorrowing(_Lower):
    def _borrowed(self, kind: Any, value: Any) -> Any:
        builder = self.builder
        if not self.context.data_model_manager[kind].contains_nrt_meminfo():
            return value
        if isinstance(kind, types.BaseTuple):
            for place, part in enumerate(kind):
                borrowed = self._borrowed(part, builder.extract_value(value, place))
                value = builder.insert_value(value, borrowed, place)
            return value
        no_owner = value.type.elements[0](None)  # the first member of an array, and of a struct
        return builder.insert_value(value, no_owner, 0)

    def extract_function_arguments(self) -> Any:
        values = super().extract_function_arguments()
        if not isinstance(self.fndesc.restype, types.Array | types.BaseTuple):
            self.fnargs = list(map(self._borrowed, self.fndesc.argtypes, values))
        return self.fnargs

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        with_own_boxing(self.context).create_cpython_wrapper(
            self.library, self.fndesc, self.env, self.call_helper, release_gil
        )


@register_pass(mutates_CFG=True, analysis_only=False)
class RoutineLowering(NativeLowering):
    _name = "fastols_routine_lowering"
    lowering_class = _Lower


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(NativeLowering):
    _name = "fastols_kernel_lowering"
    lowering_class = _LowerBorrowing
