"""Finding a record batch's columns through Arrow's C data interface."""

from typing import NamedTuple

from fastols._kernels.runtime.addresses import int64s_at
from fastols._kernels.runtime.jit import brief_kernel
from fastols._kernels.runtime.memory import record_loader


class _ArrowArray(NamedTuple):
    """The start of the interface's struct of that name."""

    length: int
    null_count: int  # -1 if it is not known
    offset: int
    n_buffers: int
    n_children: int
    buffers: int  # the address of their addresses: the validity's, and then the values'
    children: int  # likewise


_array_at = record_loader(_ArrowArray)


@brief_kernel
def find_arrow_columns(batch_address: int, places: int, count: int, listed: int) -> bool:
    """Of the `count` columns at some `places`, replace each item size at `listed` by its address.

    False if any may have nulls.
    """
    batch = _array_at(batch_address)
    out = int64s_at(listed)
    for j in range(count):
        column = _array_at(int64s_at(batch.children)[int64s_at(places)[j]])
        if column.null_count:
            return False
        out[j] = int64s_at(column.buffers)[1] + (batch.offset + column.offset) * out[j]
    return True
