"""Running a pass over a table's rows, in chunks that threads share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastols._core.passes.sharing import Chunking, over_chunks, over_stack
from fastols._core.reading.rows import Rows
from fastols._core.tables.table import Table
from fastols._jit.chunks import share
from fastols._jit.memory import aligned_words
from fastols._jit.structs import Struct
from fastols._progress import show_progress
from fastols._threads import get_num_threads

Result = TypeVar("Result", bound=Struct)

ONE_THREAD = 2**18  # values; about what one thread reads while a helper wakes
LONGEST_CHUNK = 2**16  # rows; it keeps running sums short
_CHUNK_VALUES = 2**15  # fewer would not pay for merging their result
_WAVE_WORDS = 2**20  # the most words of results held at once, but each thread gets one result
_LEAST_BLOCKS = 8  # in a chunk, for its buffers and its merge to cost little
_WORK_PER_VALUE = 32  # so many multiplications take as long as reading one value
CALL_WORK = 2**32  # multiplications for a thread between returns to Python, where Ctrl-C works


def _chunk_rows(rows: Rows, width: int, work: int, least: int) -> int:
    """The rows per chunk. It does not depend on the number of threads, so results do not either."""
    count = rows.stop - rows.start
    wanted = min(64, count // max(least, _CHUNK_VALUES // width, 1))
    if wanted < 4 and count > least // 64:
        wanted = 4 if count > least // 4 else 2
    chunks = 1 << max(wanted, 1).bit_length() - 1
    longest = max(least // 4, min(LONGEST_CHUNK, 2**33 // work), 1)
    return -(-min(-(-count // chunks), longest) // rows.block_rows) * rows.block_rows


def _merge_stack(merge: Any, whole: Struct, stack: np.ndarray) -> None:
    if stack.shape[1] > _WAVE_WORDS // 8:  # one large merge may take long enough for Ctrl-C
        for words in stack:
            merge(whole, whole.over(words))
    elif len(stack):
        over_stack(getattr(merge, "kernel", merge))(whole, stack)


def run_pass(
    table: Table,
    rows: Rows,
    add: Callable[..., None],
    empty: Result,
    merge: Callable[[Result, Result], None],
    *inputs: Any,
    least: int = 0,
    width: int = 0,
    work: int = 0,
) -> Result:
    """Call `add(some rows, a copy of empty, *inputs)` on all `rows`, and merge the copies in order.

    `rows` is a view of `table`. `least` is the chunk length that makes a merge's cost negligible.
    `width` is a row's cost in values read (by default its number of columns), and `work` is its
    cost in multiplications (by default `width` squared).
    """
    count = rows.stop - rows.start
    width = width or rows.columns
    if count * width < ONE_THREAD:
        add(rows, empty, *inputs)
        return empty
    work = work or width**2
    chunk_rows = _chunk_rows(rows, width, work, least)
    call_rows = max(CALL_WORK // work // rows.block_rows, 1) * rows.block_rows
    chunks = -(-count // chunk_rows)
    threads = get_num_threads() if chunks > 1 else 1
    words = -(-len(empty.words) // 8) * 8
    most = min(256, _WAVE_WORDS // words, 4 * threads * call_rows // chunk_rows)
    wave = min(chunks, max(most // threads, 1) * threads)
    stack = aligned_words(wave * words, np.empty).reshape(wave, words)
    whole = empty
    for first in range(0, chunks, wave):
        current = range(first, min(first + wave, chunks))
        for start in range(0, chunk_rows, call_rows):
            chunking = Chunking(chunk_rows, start, min(start + call_rows, chunk_rows))
            arguments = rows, chunking, stack, empty, inputs
            share(over_chunks(add), current, threads, arguments, owner=table)
        if not first:
            whole = empty.over(stack[0, : len(empty.words)]).copy()
        _merge_stack(merge, whole, stack[not first : len(current)])
        if current.stop < chunks:
            show_progress(current.stop * chunk_rows, count)
    return whole


def run_light_pass(
    table: Table, rows: Rows, add: Callable, empty: Result, merge: Callable, *inputs: Any
) -> Result:
    """`run_pass`, tuned for a pass whose cost is mostly that of reading the rows."""
    width = table.columns
    least = _LEAST_BLOCKS * rows.block_rows
    work = _WORK_PER_VALUE * width
    return run_pass(table, rows, add, empty, merge, *inputs, least=least, width=width, work=work)
