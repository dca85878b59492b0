"""Sharing a kernel between threads: each claims chunks from one atomic counter.

A shared kernel takes `tickets` first, and loops:

    chunk = claim(tickets)
    while chunk >= 0:
        ...
        chunk = claim_next(tickets)

Claiming inside the kernel keeps the GIL out of the loop, so chunks can be microseconds long.
A helper may arrive after the caller has returned: touch no input before a claim succeeds.
"""

from queue import SimpleQueue
from typing import Any

import numpy as np
from numba import types

from fastols._kernels.jit import Compiled, brief_kernel, routine
from fastols._kernels.simd import instruction
from fastols._threads import offer

NEXT, STOP, DONE = range(3)
_SPINS = 50_000  # about 100 µs, twice what sleeping and being woken costs


@instruction(types.int64)
def _fetch_add(builder: Any, counters: Any, index: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters.data, [index]), amount, "seq_cst")


@routine
def claim(tickets: np.ndarray) -> int:
    """The number of a chunk that no one has taken, or -1."""
    chunk = _fetch_add(tickets, NEXT, 1)
    return chunk if chunk < tickets[STOP] else -1


@routine
def claim_next(tickets: np.ndarray) -> int:
    """Report the current chunk as done, and claim another."""
    _fetch_add(tickets, DONE, 1)
    return claim(tickets)


@routine
def wait_for(tickets: np.ndarray, count: int) -> None:
    """Spin until `count` chunks are done. Whoever claimed them is running, so they will be."""
    while _fetch_add(tickets, DONE, 0) < count:
        pass


@brief_kernel
def _finishes_soon(tickets: np.ndarray) -> bool:
    for _ in range(_SPINS):  # noqa: SIM110
        if _fetch_add(tickets, DONE, 0) == tickets[STOP]:
            return True
    return False


def share(
    shared: Compiled, first: int, stop: int, threads: int, arguments: tuple, owner: object = None
) -> None:
    """Run chunks `first` to `stop` of a kernel on up to `threads` threads.

    `owner` holds memory that the kernel reads by address. Helpers keep it alive, since Ctrl-C can
    end the caller before them.
    """
    tickets = np.array((first, stop, first))
    if threads == 1 or stop - first == 1:
        shared(tickets, *arguments)
        return
    outcomes: SimpleQueue[Exception | None] = SimpleQueue()
    work = [(arguments, owner)]

    def job() -> None:
        try:
            for held, _ in work:
                shared(tickets, *held)
            outcomes.put(None)
        except Exception as error:
            outcomes.put(error)

    offer(job, min(threads, stop - first) - 1)
    try:
        shared(tickets, *arguments)
        while not _finishes_soon(tickets):
            if error := outcomes.get():
                raise error
    finally:
        work.clear()  # a job still in the queue must not pin the user's data
