"""A triangle for each key of a stream, updated batch by batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastols._by_key.key_triangles import are_long, triangles_by_key
from fastols._by_key.stacks import (
    Stack,
    add_to_stack,
    merge_stacks,
    pack,
    packed_width,
    unpack,
)
from fastols._core.summaries.rearranging import blank_triangle
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.table import Table, fitted_rows
from fastols._errors import require_memory
from fastols._inputs.keys.codes import sort_positions
from fastols._inputs.keys.growing_keys import GrowingKeys, KeyTuples, distinct_keys
from fastols._inputs.keys.keys import Keys
from fastols._inputs.streams.streams import Batches
from fastols._jit.chunks import share
from fastols._solvers.copies import reordered
from fastols._solvers.merging import BatchColumns
from fastols._solvers.routes import design_of
from fastols._threads import get_num_threads

_CHUNK_VALUES = 2**14
_WAVE_CHUNKS = 64  # chunks for each thread between returns to Python


def chunks_of_groups(bounds: np.ndarray, columns: int) -> np.ndarray:
    """Each chunk's first group, then the number of groups. Chunks have about equally many rows."""
    step = max(_CHUNK_VALUES // columns, 64)
    if bounds[-1] <= step:
        return np.array([0, len(bounds) - 1])
    starts = np.arange(0, bounds[-1], step)
    return np.unique(np.append(np.searchsorted(bounds, starts), len(bounds) - 1))


def _share_chunks(kernel: Callable, firsts: np.ndarray, *arguments: Any, owner: Any = None) -> None:
    threads = get_num_threads()
    chunks = range(len(firsts) - 1)
    share(kernel, chunks, threads, (firsts, *arguments), wave=threads * _WAVE_CHUNKS, owner=owner)


def _even_chunks(stack: Stack, groups: int) -> np.ndarray:
    step = max(_CHUNK_VALUES // stack.values.shape[1], 1)
    return np.append(np.arange(0, groups, step), groups)


def _empty_stack(columns: BatchColumns, groups: int) -> Stack:
    terms = 1 + columns.features
    width = packed_width(terms, terms + columns.targets)
    _require_room(groups, width)
    return Stack(np.zeros((groups, width)), terms, terms + columns.targets)


def _require_room(groups: int, width: int) -> None:
    require_memory(groups * width, f"summarising {groups:,} groups", "Fit fewer at once.")


def _places(wanted: BatchColumns, own: BatchColumns) -> np.ndarray:
    """The index in `own` of each wanted column; empty if the columns are the same."""
    features, targets = wanted.places_in(own)
    places = np.array([0, *features, *targets])
    return places[:0] if features == list(range(1, 1 + own.features)) else places


def _add_rows(stack: Stack, groups: np.ndarray, table: Table, bounds: np.ndarray) -> None:
    firsts = chunks_of_groups(bounds, table.columns)
    _share_chunks(add_to_stack, firsts, table.view, stack, groups, bounds, owner=table)


class KeySummaries:
    """The groups seen so far. Row g of the stack belongs to key number g; spare rows may follow."""

    def __init__(self, for_penalty: bool = False) -> None:
        self._for_penalty = for_penalty  # as in `triangle_of`
        self.keys = GrowingKeys()
        self.columns: BatchColumns | None = None
        self._stack = Stack(np.zeros((0, 0)), 0, 0)
        self._has_rows = False  # whether any row so far counts in a fit

    def add(self, table: Table, keys: list[Keys]) -> "KeySummaries":
        """Add a batch in place and return self. Raises for a bad value."""
        table.require_rows()
        columns = BatchColumns.of(table)
        codes, distinct = distinct_keys(keys)
        if are_long(table, len(distinct.codes)):
            return self._add_long(table, codes, distinct, columns)
        bounds, positions = sort_positions(codes, len(distinct.codes))
        fitted = fitted_rows(table)
        if len(positions):
            table = reordered(table, positions)
        else:
            design_of(table).survey()
        has_rows = fitted is None or bool(fitted.any())
        groups = self._make_room(distinct, columns, has_rows)
        if has_rows:
            self._add_sorted(groups, table, bounds, columns)
        return self

    def _add_long(
        self, table: Table, codes: np.ndarray, distinct: KeyTuples, columns: BatchColumns
    ) -> "KeySummaries":
        triangles = triangles_by_key(table, codes, len(distinct.codes), self._for_penalty)
        part = _empty_stack(columns, len(triangles))
        for k, triangle in enumerate(triangles):
            pack(triangle, part, k)
        has_rows = any(triangle.moments.nobs for triangle in triangles)
        groups = self._make_room(distinct, columns, has_rows)
        if has_rows:
            self._merge_in(groups, part, columns)
        return self

    def _add_sorted(
        self, groups: np.ndarray, table: Table, bounds: np.ndarray, columns: BatchColumns
    ) -> None:
        assert self.columns is not None
        if len(_places(self.columns, columns)):
            part = _empty_stack(columns, len(groups))
            _add_rows(part, np.arange(len(groups)), table, bounds)
            self._merge_in(groups, part, columns)
        else:
            _add_rows(self._stack, groups, table, bounds)

    def merged(self, other: "KeySummaries") -> "KeySummaries":
        """The summaries of both together. Neither changes, since Dask may use a result again."""
        if other is self:
            return self
        both = KeySummaries()
        for part in (self, other):
            assert part.columns is not None
            groups = both._make_room(part.keys.combinations(), part.columns, part._has_rows)
            if part._has_rows:
                both._merge_in(groups, part._stack, part.columns)
        return both

    def _merge_in(self, groups: np.ndarray, part: Stack, columns: BatchColumns) -> None:
        assert self.columns is not None
        firsts = _even_chunks(self._stack, len(groups))
        _share_chunks(
            merge_stacks, firsts, self._stack, groups, part, _places(self.columns, columns)
        )

    def _make_room(self, keys: KeyTuples, columns: BatchColumns, has_rows: bool) -> np.ndarray:
        """Grow the stack for new keys and dummy columns. Returns each key's group number."""
        if self.columns is None or not self._has_rows:
            self.columns = columns
            self._stack = _empty_stack(columns, 0)
        elif has_rows:  # else a column may have nothing but nulls, and so no type
            self._widen(self.columns, self.columns.merged(columns))
        self._has_rows |= has_rows
        groups = self.keys.numbers_of(keys)
        room, width = self._stack.values.shape
        if len(self.keys) > room:
            room = max(len(self.keys), room + room // 4)
            _require_room(room, width)
            self._stack.values.resize((room, width), refcheck=False)  # in place, with zeros
        return groups

    def _widen(self, old: BatchColumns, new: BatchColumns) -> None:
        self.columns = new
        if len(_places(new, old)):
            narrow = self._stack
            self._stack = _empty_stack(new, len(self.keys))
            self._merge_in(np.arange(len(self.keys)), narrow, old)

    def triangles(self) -> list[Triangle]:
        """Each key's triangle, in the order of their numbers."""
        triangles = [
            blank_triangle(self._stack.terms, self._stack.columns) for _ in range(len(self.keys))
        ]
        for number, triangle in enumerate(triangles):
            unpack(self._stack, number, triangle)
        return triangles

    def run(
        self, kernel: Callable, groups: np.ndarray, columns: BatchColumns, *inputs: Any
    ) -> None:
        """Share `kernel(counters, firsts, stack, groups, places, *inputs)` between threads.

        Chunk c starts at `groups[firsts[c]]`. Unless it is empty, `places` picks the `columns`.
        """
        assert self.columns is not None
        firsts = _even_chunks(self._stack, len(groups))
        _share_chunks(kernel, firsts, self._stack, groups, _places(columns, self.columns), *inputs)


def _stack_of(table: Table, keys: list[Keys]) -> KeySummaries:
    return KeySummaries().add(table, keys)


def summarise_by_key(batches: Batches) -> KeySummaries:
    """Read all batches: a stream into one stack, partitions into one each, which then merge."""
    measure = KeySummaries().add if batches.is_sequential else _stack_of
    stack, _ = batches.reduce(measure, KeySummaries.merged)
    if stack is None:
        raise ValueError("there are no rows to fit: the data is empty, or a spent stream")
    return stack
