"""Sharing a kernel between threads: each claims chunks of the work from one atomic counter.

A shared kernel takes the `counters` first, and loops:

    for chunk in claimed(counters):
        ...

Claiming inside the kernel keeps the GIL out of the loop, so chunks can be microseconds long.
A helper thread may start after the caller has returned: touch no input before a claim succeeds.
"""

import sys
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from fastols._jit.decorators import brief_kernel, routine
from fastols._jit.memory import INT64
from fastols._jit.vectors import INT32, instruction
from fastols._progress import for_this_call
from fastols._threads import offer

_NEXT, _STOP, _DONE = range(3)
_SPINS = 50_000  # about 100 µs, twice what sleeping and being woken costs
# The system's function for a short sleep, and its argument. Windows counts in whole milliseconds,
# and takes 0 to mean that any other thread may run.
_SLEEP, _SLEEP_LENGTH = ("Sleep", 0) if sys.platform == "win32" else ("usleep", 100)


def _emit_add(builder: Any, counters: Any, which: int, amount: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters, [INT64(which)]), amount, "seq_cst")


class _Claims(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("fastols.claims", types.int64)


@register_model(_Claims)
class _ClaimsModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        counters = types.CPointer(types.int64)
        held = types.EphemeralPointer(types.int64)  # 1 once this thread has had a chunk
        super().__init__(manager, kind, [("counters", counters), ("held", held)])


@intrinsic
def claimed(typing_context: Any, counters: Any) -> Any:
    """Iterate over chunks that no other thread has taken. Each step marks the previous one done."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        data = context.make_array(counters)(context, builder, values[0]).data
        held = cgutils.alloca_once_value(builder, INT64(0))
        return cgutils.make_anonymous_struct(builder, [data, held])

    return _Claims()(counters), emit


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _claim_next(context: Any, builder: Any, signature: Any, values: Sequence, result: Any) -> None:
    counters, held = cgutils.unpack_tuple(builder, values[0], 2)
    _emit_add(builder, counters, _DONE, builder.load(held))
    builder.store(INT64(1), held)
    chunk = _emit_add(builder, counters, _NEXT, INT64(1))
    stop = builder.load(builder.gep(counters, [INT64(_STOP)]))
    result.set_valid(builder.icmp_signed("<", chunk, stop))
    result.yield_(chunk)


@instruction(types.int64)
def _chunks_done(builder: Any, counters: Any) -> Any:
    return _emit_add(builder, counters.data, _DONE, INT64(0))


@instruction(types.none)
def _sleep(builder: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [INT32])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, _SLEEP), [INT32(_SLEEP_LENGTH)]
    )


@routine
def wait_for(counters: np.ndarray, count: int) -> None:
    """Wait until `count` chunks are done. Some thread has claimed them, so they will be.

    After spinning for a while it sleeps, since that thread may be waiting for this one's core.
    """
    looks = 0
    while _chunks_done(counters) < count:
        looks += 1
        if looks > _SPINS:
            _sleep()


@brief_kernel
def _finishes_soon(counters: np.ndarray) -> bool:
    for _ in range(_SPINS):  # noqa: SIM110
        if _chunks_done(counters) == counters[_STOP]:
            return True
    return False


def _share_wave(shared: Callable, wave: range, threads: int, arguments: tuple, owner: Any) -> None:
    counters = np.array((wave.start, wave.stop, wave.start))
    if threads == 1 or len(wave) == 1:
        shared(counters, *arguments)
        return
    outcomes: SimpleQueue[Exception | None] = SimpleQueue()
    work = [(arguments, owner)]

    def job() -> None:
        try:
            for held, _ in work:
                shared(counters, *held)
            outcomes.put(None)
        except Exception as error:
            outcomes.put(error)

    offer(for_this_call(job), min(threads, len(wave)) - 1)
    try:
        shared(counters, *arguments)
        while not _finishes_soon(counters):
            if error := outcomes.get():
                raise error
    finally:
        work.clear()  # a job still in the queue must not pin the user's data


def share(
    shared: Callable,
    chunks: range,
    threads: int,
    arguments: tuple,
    *,
    wave: int = 0,
    owner: Any = None,
) -> None:
    """Run these chunks of a kernel on up to `threads` threads.

    If `wave` is set, it returns to Python every `wave` chunks, so that Ctrl-C works. `owner`
    holds memory that the kernel reads by address. Helpers keep it alive, since Ctrl-C can end the
    caller before them.
    """
    step = wave or len(chunks) or 1
    for first in range(0, len(chunks), step):
        _share_wave(shared, chunks[first : first + step], threads, arguments, owner)
