"""The one chunk loop of all passes over a table's rows.

A *pass* is a kernel `add(rows, out, *inputs)` that adds what it finds in some rows to a struct, and
knows nothing of threads. To share it, each chunk of the rows gets a copy of the empty struct.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.rows import Rows
from fastols._jit.chunks import claimed
from fastols._jit.decorators import Kernel
from fastols._jit.simd import smaller
from fastols._jit.struct_types import assign, stacked


class Chunking(NamedTuple):
    """Each chunk has `rows` rows, of which one call covers those from `start` to `stop`."""

    rows: int
    start: int
    stop: int


def _specialised(function: Callable, to: Any) -> Kernel:
    return Kernel(function, f"{to.__qualname__}_", nogil=True)


@cache
def over_chunks(add: Any) -> Kernel:
    """A kernel for threads that runs `add` on each chunk c, into `stack[c % len(stack)]`."""

    def run(
        counters: np.ndarray,
        rows: Rows,
        chunking: Chunking,
        stack: np.ndarray,
        empty: Any,
        inputs: tuple,
    ) -> None:
        for chunk in claimed(counters):
            out = stacked(stack, chunk % len(stack), empty)
            if not chunking.start:
                assign(out, empty)
            first = rows.start + chunk * chunking.rows
            stop = smaller(first + chunking.stop, rows.stop)
            if first + chunking.start < stop:
                add(rows.between(first + chunking.start, stop), out, *inputs)

    return _specialised(run, add)


@cache
def over_stack(merge: Any) -> Kernel:
    """A kernel that merges the structs of a stack into a whole, in order."""

    def run(whole: Any, stack: np.ndarray) -> None:
        for row in range(len(stack)):
            merge(whole, stacked(stack, row, whole))

    return _specialised(run, merge)
