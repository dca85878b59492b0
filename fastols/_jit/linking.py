"""Calls from one kernel to another, by address.

The callee is compiled, or loaded from the disk cache, when the call is first reached. So it is
compiled once for all its callers, and a rare branch costs nothing until some data take it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_ADDRESS = ir.IntType(64)


def emit_call(context: Any, builder: Any, address: Any, signature: Any, values: Sequence) -> Any:
    """Emit a call of the compiled function at `address`, passing its exceptions on."""
    result_type = signature.return_type
    argument_types = signature.args
    convention = context.call_conv
    kind = convention.get_function_type(result_type, argument_types)
    function = builder.inttoptr(address, kind.as_pointer())
    status, result = convention.call_function(
        builder, function, result_type, argument_types, values
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


@intrinsic
def call_at(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `Kernel.address`, which returns nothing, with a tuple of arguments."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        each = cgutils.unpack_tuple(builder, values[1])
        return emit_call(context, builder, values[0], types.void(*arguments), each)

    return types.void(types.int64, arguments), emit


def _python_caller(context: Any, module: Any, pickled_type: Any) -> Any:
    """Emit a function that gets an address from a pickled callable, or 0 if the call raises."""
    kind = ir.FunctionType(_ADDRESS, [pickled_type])
    function = cgutils.get_or_insert_function(module, kind, "fastols_ask_python")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        function.attributes.add("cold")
        builder = ir.IRBuilder(function.append_basic_block())
        python = context.get_python_api(builder)
        address = cgutils.alloca_once_value(builder, _ADDRESS(0))
        lock = python.gil_ensure()
        finder = python.unserialize(function.args[0])
        with builder.if_then(cgutils.is_not_null(builder, finder)):
            found = python.call_function_objargs(finder, ())
            python.decref(finder)
            with builder.if_then(cgutils.is_not_null(builder, found)):
                builder.store(python.long_as_ulonglong(found), address)
                python.decref(found)
        python.gil_release(lock)
        builder.ret(builder.load(address))
    return function


def emit_address(context: Any, builder: Any, find: Callable[[], int]) -> Any:
    """Emit code that gets an address from `find` on first use and keeps it. `find` must pickle."""
    known = cgutils.add_global_variable(builder.module, _ADDRESS, "fastols_address")
    known.linkage = "internal"
    known.initializer = _ADDRESS(0)
    is_unknown = cgutils.is_null(builder, builder.load_atomic(known, "acquire", 8))
    with cgutils.if_unlikely(builder, is_unknown):
        pickled = context.get_python_api(builder).serialize_object(find)
        found = builder.call(_python_caller(context, builder.module, pickled.type), [pickled])
        with builder.if_then(cgutils.is_null(builder, found)):
            context.call_conv.return_exc(builder)
        builder.store_atomic(found, known, "release", 8)
    return builder.load_atomic(known, "acquire", 8)
