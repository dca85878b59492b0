"""Numbering the text of an Arrow or Polars column, from its own buffers and on threads."""

from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

import numpy as np

from fastols._kernels.reading.keys import look_up
from fastols._kernels.reading.text import SEPARATOR, VIEW_BYTES, TextRows, join_texts, number_text
from fastols._kernels.runtime.chunks import share
from fastols._kernels.runtime.memory import address_of_array
from fastols._threads import get_num_threads

_ENTRY_BYTES = {"u": 4, "U": 8, "vu": VIEW_BYTES}  # of an offset or a view, by Arrow's format
_THREAD_ROWS = 2**15  # fewer take less time than waking a thread


def _stretches(chunks: list[Any], code: str, cuts: list[int], owners: list) -> Iterator[TextRows]:
    """The chunks, cut so that none crosses a row in `cuts`."""
    start = 0
    for chunk in chunks:
        validity, entries, data, *more = chunk.buffers
        if code == "vu":
            owners.append(np.array([data, *more], np.int64))
            data = address_of_array(owners[-1])
        stop = start + chunk.length
        ends = [start, *(cut for cut in cuts if start < cut < stop), stop]
        for first, last in pairwise(ends):
            yield TextRows(
                start=first,
                stop=last,
                offset=chunk.offset - start,
                validity=validity if chunk.null_count else 0,
                entry_bytes=_ENTRY_BYTES[code],
                entries=entries,
                data=data,
            )
        start = stop


def _decoded(examples: np.ndarray) -> list[str]:
    joined = np.empty(examples[:, 1].sum() + len(examples), np.uint8)
    join_texts(examples, joined)
    return list(map(bytes.decode, joined.tobytes().split(bytes([SEPARATOR]))[:-1]))


def number_arrow_text(column: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's code, or -1 for a null, and the texts in order of their first rows."""
    import nanoarrow

    stream = nanoarrow.c_array_stream(column)
    code = stream.get_schema().format
    owners = [chunk for chunk in stream if chunk.length]
    rows = sum(chunk.length for chunk in owners)
    if not rows:
        return np.empty(0, np.int32), []
    parts = min(get_num_threads(), rows // _THREAD_ROWS) if rows >= 2 * _THREAD_ROWS else 1
    cuts = [rows * part // parts for part in range(parts + 1)]
    stretches = np.array(list(_stretches(owners[:], code, cuts, owners)), np.int64)
    firsts = np.searchsorted(stretches[:, 0], cuts)
    codes = np.empty(rows, np.int32)
    examples = np.empty((rows, 2), np.int64)  # only the pages that are written take memory
    counts = np.zeros(parts, np.int64)
    arguments = stretches, firsts, codes, examples, counts
    share(number_text, range(parts), parts, arguments, owner=owners)

    # Each thread has numbered its own rows.
    texts = _decoded(examples[: counts[0]])
    numbers = dict(zip(texts, count())) if parts > 1 else {}
    for part in range(1, parts):
        own = _decoded(examples[cuts[part] : cuts[part] + counts[part]])
        lookup = [-1, *[numbers.setdefault(text, len(numbers)) for text in own]]
        own_codes = codes[cuts[part] : cuts[part + 1]]
        look_up(own_codes, np.array(lookup, np.int32), -1, own_codes)
    return codes, list(numbers) or texts
