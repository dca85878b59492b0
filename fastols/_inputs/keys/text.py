"""Numbering the text of an Arrow or Polars column from its own buffers, with a hash table."""

from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.keys.codes import HASH_MULTIPLIER, look_up
from fastols._jit.addresses import unsigned_at
from fastols._jit.chunks import claimed, share
from fastols._jit.decorators import inlined, kernel, routine
from fastols._jit.memory import address_of_array, record_loader, zero_indexes
from fastols._jit.simd import address_of, larger, smaller
from fastols._threads import get_num_threads

VIEW_BYTES = 16  # a length, and then up to 12 bytes or else a buffer's number and an offset in it
SEPARATOR = 0xFF  # a byte that UTF-8 never has
_WHOLE = 16  # the longest text, in bytes, that a slot of the hash table holds in full
_PAGE = 4096  # no memory page is smaller

# The words of a slot. For text over _WHOLE bytes, the second is a hash of all but the first 8.
_FIRST, _SECOND, _LENGTH, _CODE = range(4)  # the code is stored plus 1, so 0 is an empty slot
_SLOT = 4


class TextRows(NamedTuple):
    """Some rows of one Arrow array. Row i is its element `i + offset`."""

    start: int
    stop: int
    offset: int
    validity: int  # the address of a bitmap, or 0
    entry_bytes: int  # of an offset into the data, or VIEW_BYTES
    entries: int
    data: int  # for views, the address of the buffers' addresses


_text_rows_at = record_loader(TextRows)


@inlined
def _locate(rows: TextRows, element: int) -> tuple[int, int]:
    """A text's address and length."""
    entry = rows.entries + element * rows.entry_bytes
    if rows.entry_bytes == 8:
        return rows.data + unsigned_at(8, entry), unsigned_at(8, entry + 8) - unsigned_at(8, entry)
    if rows.entry_bytes == 4:
        return rows.data + unsigned_at(4, entry), unsigned_at(4, entry + 4) - unsigned_at(4, entry)
    length = unsigned_at(4, entry)
    if length <= 12:
        return entry + 4, length
    buffer = unsigned_at(8, rows.data + 8 * unsigned_at(4, entry + 8))
    return buffer + unsigned_at(4, entry + 12), length


@inlined
def _first_bytes(word: int, count: int) -> int:
    bits = 4 * larger(smaller(count, 8), 0)
    return word & ~(-1 << bits << bits)  # in two steps, since one cannot shift by 64


@routine
def _bytewise(address: int, count: int) -> int:
    word = 0
    for i in range(smaller(count, 8)):
        word |= unsigned_at(1, address + i) << 8 * i
    return word


@inlined
def _words(address: int, length: int) -> tuple[int, int]:
    """The two 64-bit words that stand for a text in a slot of the hash table."""
    if length > _WHOLE:
        mixed = unsigned_at(8, address + length - 8)
        for i in range(8, length - 8, 8):
            mixed = (mixed ^ mixed >> 29) * HASH_MULTIPLIER + unsigned_at(8, address + i)
        return unsigned_at(8, address), mixed
    if length and address & _PAGE - 1 <= _PAGE - _WHOLE:  # reading on within a page cannot fault
        first = _first_bytes(unsigned_at(8, address), length)
        return first, _first_bytes(unsigned_at(8, address + 8), length - 8)
    return _bytewise(address, length), _bytewise(address + 8, length - 8)


@routine
def _are_equal(first: int, second: int, length: int) -> bool:
    """Whether the texts at two addresses are equal. Their `length` must be over 8 bytes."""
    differences = unsigned_at(8, first + length - 8) ^ unsigned_at(8, second + length - 8)
    for i in range(0, length - 8, 8):
        differences |= unsigned_at(8, first + i) ^ unsigned_at(8, second + i)
    return differences == 0


@inlined
def _first_place(first: int, second: int, mask: int) -> int:
    mixed = first + second * HASH_MULTIPLIER
    return ((mixed ^ mixed >> 32) * HASH_MULTIPLIER >> 30) & mask


@routine
def _number_rows(
    rows: TextRows,
    start: int,
    table: np.ndarray,
    codes: np.ndarray,
    examples: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Number rows until the table is a quarter full. Returns the row reached and texts found."""
    mask = len(table) - _SLOT
    for i in range(start, rows.stop):
        element = i + rows.offset
        if (
            rows.validity
            and not unsigned_at(1, rows.validity + (element >> 3)) >> (element & 7) & 1
        ):
            codes[i] = -1
            continue
        address, length = _locate(rows, element)
        first, second = _words(address, length)
        slot = _first_place(first, second, mask)
        while table[slot + _CODE]:
            differences = table[slot + _FIRST] ^ first | table[slot + _SECOND] ^ second
            if not differences | table[slot + _LENGTH] ^ length:
                known = table[slot + _CODE] - 1
                if length <= _WHOLE or _are_equal(address, examples[known, 0], length):
                    break
            slot = slot + _SLOT & mask
        if not table[slot + _CODE]:
            if 4 * _SLOT * count >= len(table):
                return i, count
            examples[count, 0] = address
            examples[count, 1] = length
            count += 1
            table[slot + _FIRST] = first
            table[slot + _SECOND] = second
            table[slot + _LENGTH] = length
            table[slot + _CODE] = count
        codes[i] = table[slot + _CODE] - 1
    return rows.stop, count


@routine
def _move_slots(old: np.ndarray, new: np.ndarray) -> None:
    mask = len(new) - _SLOT
    for source in range(0, len(old), _SLOT):
        if old[source + _CODE]:
            slot = _first_place(old[source + _FIRST], old[source + _SECOND], mask)
            while new[slot + _CODE]:
                slot = slot + _SLOT & mask
            for word in range(_SLOT):
                new[slot + word] = old[source + word]


@kernel
def number_text(
    counters: np.ndarray,
    stretches: np.ndarray,
    firsts: np.ndarray,
    codes: np.ndarray,
    examples: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Number each part's texts separately. Part p is `stretches[firsts[p]:firsts[p + 1]]`.

    A stretch is a `TextRows`. From the part's first row on, `examples` gets the address and length
    of each of its `counts[p]` distinct texts.
    """
    for part in claimed(counters):
        table = zero_indexes(_SLOT << 11)
        own = examples[stretches[firsts[part], 0] :]
        count = 0
        for stretch in range(firsts[part], firsts[part + 1]):
            rows = _text_rows_at(address_of(stretches, stretch, 0))
            row = rows.start
            while row < rows.stop:
                row, count = _number_rows(rows, row, table, codes, own, count)
                if row < rows.stop:
                    larger_table = zero_indexes(4 * len(table))
                    _move_slots(table, larger_table)
                    table = larger_table
        counts[part] = count


@kernel
def join_texts(examples: np.ndarray, out: np.ndarray) -> None:
    """Copy the texts at these addresses and lengths into `out`, each followed by the SEPARATOR."""
    place = 0
    for text in range(len(examples)):
        for i in range(examples[text, 1]):
            out[place + i] = unsigned_at(1, examples[text, 0] + i)
        place += examples[text, 1] + 1
        out[place - 1] = SEPARATOR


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

    # Each part was numbered separately, so renumber the later ones to agree with the first.
    texts = _decoded(examples[: counts[0]])
    numbers = dict(zip(texts, count())) if parts > 1 else {}
    for part in range(1, parts):
        own = _decoded(examples[cuts[part] : cuts[part] + counts[part]])
        lookup = [-1, *[numbers.setdefault(text, len(numbers)) for text in own]]
        own_codes = codes[cuts[part] : cuts[part + 1]]
        look_up(own_codes, np.array(lookup, np.int32), -1, own_codes)
    return codes, list(numbers) or texts
