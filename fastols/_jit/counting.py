"""Reference counting without atomic operations, which would take a fifth of a small fit's time.

No count is shared between threads: each call from Python wraps its arguments anew, and threads
only borrow what their caller holds.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from fastols._jit.memory import INT64

COUNTERS = {"NRT_incref": 1, "NRT_decref": -1}  # Numba's functions, and what each adds
_OF_OWNER = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])


def define_counters(module: Any) -> None:
    """Define non-atomic incref and decref in an LLVM module. The count is MemInfo's first word."""
    destroy = ir.Function(module, _OF_OWNER, "NRT_MemInfo_call_dtor")
    for name, change in COUNTERS.items():
        function = ir.Function(module, _OF_OWNER, name)
        function.attributes.add("noinline")  # so that Numba's pass can cancel pairs of calls
        builder = ir.IRBuilder(function.append_basic_block())
        (owner,) = function.args
        with builder.if_then(cgutils.is_not_null(builder, owner)):
            place = builder.bitcast(owner, INT64.as_pointer())
            count = builder.add(builder.load(place), INT64(change))
            builder.store(count, place)
            with builder.if_then(cgutils.is_null(builder, count)):
                builder.call(destroy, [owner])
        builder.ret_void()
