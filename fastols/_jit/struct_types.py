"""What Numba needs to know about the structs of `structs.py`."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    box,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from fastols._jit.calls import declared_type
from fastols._jit.memory import CACHE_LINE, INT64, emit_allocation, emit_array

_WORDS = types.Array(types.int64, 1, "C")


class StructMemory(NamedTuple):
    """A struct's base class: a named tuple, which Numba types several times faster than others."""

    words: np.ndarray


@typeof_impl.register(StructMemory)
def _type_of(instance: Any, context: Any) -> Any:
    return instance._numba_type_


class StructClass(type):
    """The metaclass of structs. It lets compiled code call a struct's class to make one."""

    constructor_type: Any


@typeof_impl.register(StructClass)
def _type_of_class(python_class: StructClass, context: Any) -> Any:
    return python_class.constructor_type


class Field(NamedTuple):
    name: str
    slot: int  # its first word in the header
    item: Any  # int, float, bool or a struct's class
    dimensions: int  # 0 for a number, 1 for a vector or a struct, 2 for a matrix

    @property
    def is_struct(self) -> bool:
        return self.item not in (int, float, bool)

    @property
    def is_aligned(self) -> bool:
        return self.dimensions == 2 or self.is_struct

    @property
    def numba_type(self) -> Any:
        item = declared_type(self.item)
        is_array = self.dimensions and not self.is_struct
        return types.Array(item, self.dimensions, "C") if is_array else item


class StructType(types.Type):
    def __init__(self, python_class: Any) -> None:
        self.python_class = python_class
        super().__init__(f"{python_class.__module__}.{python_class.__name__}")

    def field(self, name: str) -> Field | None:
        return next((field for field in self.python_class.fields if field.name == name), None)


@register_model(StructType)
class _StructModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        owner = types.MemInfoPointer(types.int64)
        super().__init__(manager, kind, [("owner", owner), ("words", types.CPointer(types.int64))])


def _pack(builder: Any, owner: Any, data: Any) -> Any:
    words = builder.bitcast(data, INT64.as_pointer())
    return cgutils.make_anonymous_struct(builder, [owner, words])


def _word(builder: Any, value: Any, index: Any) -> Any:
    """Emit a pointer to one of a struct's words."""
    offset = INT64(index) if isinstance(index, int) else index
    return builder.gep(builder.extract_value(value, 1), [offset])


def _number(context: Any, builder: Any, value: Any, field: Field) -> Any:
    kind = context.get_data_type(field.numba_type)
    return builder.bitcast(_word(builder, value, field.slot), kind.as_pointer())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        field = kind.field(name)
        return field and field.numba_type


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    field = kind.field(name)
    if not field.dimensions:
        return context.unpack_value(
            builder, field.numba_type, _number(context, builder, value, field)
        )
    slots = range(field.slot, field.slot + 1 + field.dimensions)
    offset, *shape = (builder.load(_word(builder, value, slot)) for slot in slots)
    owner = builder.extract_value(value, 0)
    data = _word(builder, value, offset)
    if field.is_struct:
        part = _pack(builder, owner, data)
    else:
        part = emit_array(context, builder, field.numba_type, owner, data, shape)
    return impl_ret_borrowed(context, builder, field.numba_type, part)


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, values: Sequence, name: str) -> None:
    field = signature.args[0].field(name)
    if field.dimensions:
        raise TypeError(f"{name} is part of a struct's memory, and cannot be replaced")
    number = context.cast(builder, values[1], signature.args[1], field.numba_type)
    pointer = _number(context, builder, values[0], field)
    context.pack_value(builder, field.numba_type, number, pointer)


def _emit_copy(builder: Any, target: Any, source: Any) -> None:
    count = builder.load(_word(builder, source, 0))
    cgutils.raw_memcpy(builder, target, _word(builder, source, 0), count, 8)


def _construct(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
    python_class = signature.return_type.python_class
    parts = [field for field in python_class.fields if field.dimensions]
    count = INT64(python_class.header_words)
    header: dict[int, Any] = {}
    for field, value in zip(parts, values, strict=True):
        if field.is_struct:
            shape = [builder.load(_word(builder, value, 0))]
        else:
            shape = cgutils.unpack_tuple(builder, value) if field.dimensions == 2 else [value]
        if field.is_aligned:
            line = CACHE_LINE // 8
            count = builder.and_(builder.add(count, INT64(line - 1)), INT64(-line))
        header |= dict(enumerate([count, *shape], field.slot))
        count = builder.add(count, builder.mul(*shape) if len(shape) == 2 else shape[0])
    made = _pack(builder, *emit_allocation(context, builder, count))
    for slot, word in ({0: count} | header).items():
        builder.store(word, _word(builder, made, slot))
    for field, value in zip(parts, values, strict=True):
        if field.is_struct:
            _emit_copy(builder, _word(builder, made, header[field.slot]), value)
    return made


def register_struct(python_class: Any) -> None:
    """Give a struct's instances their type, and let compiled code call its class."""
    kind = python_class._numba_type_ = StructType(python_class)
    parts = [field for field in python_class.fields if field.dimensions]
    shapes = {1: types.int64, 2: types.UniTuple(types.int64, 2)}
    given = [field.numba_type if field.is_struct else shapes[field.dimensions] for field in parts]
    keywords = [inspect.Parameter(f.name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for f in parts]

    class Constructor(AbstractTemplate):
        key = python_class

        def generic(self, *arguments: Any) -> Any:
            return kind(*given).replace(pysig=inspect.Signature(keywords))

    python_class.constructor_type = types.Function(Constructor)
    lower_builtin(python_class, *given)(_construct)


@unbox(StructType)
def _from_python(kind: Any, instance: Any, c: Any) -> Any:
    words = c.pyapi.tuple_getitem(instance, 0)
    array = c.context.make_array(_WORDS)(c.context, c.builder, c.unbox(_WORDS, words).value)
    return NativeValue(_pack(c.builder, array.meminfo, array.data))


@box(StructType)
def _to_python(kind: Any, value: Any, c: Any) -> Any:
    owner, data = cgutils.unpack_tuple(c.builder, value, 2)
    array = emit_array(c.context, c.builder, _WORDS, owner, data, [c.builder.load(data)])
    named_tuple = types.NamedUniTuple(_WORDS, 1, kind.python_class)
    return c.box(named_tuple, cgutils.pack_array(c.builder, [array]))


@intrinsic
def duplicate(typing_context: Any, kind: Any) -> Any:
    """A copy of a struct."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        count = builder.load(_word(builder, values[0], 0))
        made = _pack(builder, *emit_allocation(context, builder, count))
        _emit_copy(builder, _word(builder, made, 0), values[0])
        return made

    return kind(kind), emit


@intrinsic
def assign(typing_context: Any, target: Any, source: Any) -> Any:
    """Overwrite a struct with another of the same shapes."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        _emit_copy(builder, _word(builder, values[0], 0), values[1])
        return context.get_dummy_value()

    return types.void(target, target), emit


@intrinsic
def stacked(typing_context: Any, stack: Any, row: Any, like: Any) -> Any:
    """A matrix's row, seen as a struct of the type of `like`. It does not keep the matrix alive."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        matrix = context.make_array(stack)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(matrix.shape, 1))
        no_owner = ir.Constant(matrix.meminfo.type, None)
        return _pack(builder, no_owner, builder.gep(matrix.data, [offset]))

    return like(stack, types.int64, like), emit
