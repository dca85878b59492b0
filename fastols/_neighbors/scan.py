"""Exhaustive neighbour search: every row meets every query in the float32 screen.

Rows are converted a block at a time, so the search keeps no copy of X.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastols._jit.chunks import claimed
from fastols._jit.decorators import LANES, routine, tuned_kernel
from fastols._jit.simd import address_of, prefetch, splat
from fastols._jit.vectors import cell, instruction
from fastols._neighbors.distances import (
    Best,
    Metric,
    consider,
    distance,
    finish,
    load_row,
    lowest_bit,
    reset,
)
from fastols._neighbors.screen import (
    HIT_WORDS,
    PANEL,
    TILE_ROWS,
    inflation,
    limit,
    next_hits,
)

_BLOCK_VALUES = 4096  # 16 kB, which leaves room in the first-level cache for a panel
_WIDE = 16  # columns from which a lone query is quicker to measure than to screen in a panel
_AHEAD = 4096  # bytes; the processor's own prefetching lags behind masked loads


@instruction(types.void)
def _store_singles(builder: Any, array: Any, row: Any, column: Any, values: Any) -> None:
    kind = ir.VectorType(ir.FloatType(), LANES)
    builder.store(builder.fptrunc(values, kind), cell(builder, array, row, column, kind), align=4)


@routine
def _pack_rows(
    X: np.ndarray, centre: np.ndarray, scale: float, block: np.ndarray, ahead: int
) -> None:
    """Fill a block with centred, scaled float32 rows, and prefetch those `ahead` rows on."""
    for row in range(len(X)):
        for column in range(0, X.shape[1], LANES):
            prefetch(address_of(X, row + ahead, column))
            centred = load_row(X, row, column) - load_row(centre, 0, column)
            _store_singles(block, row, column, centred * splat(scale))


@routine
def _pack_queries(queries: np.ndarray, centre: np.ndarray, scale: float, panel: np.ndarray) -> None:
    """Fill a panel with centred, scaled queries, and with limits of -inf, which no row meets."""
    width = queries.shape[1]
    for query in range(PANEL):
        present = query < len(queries)
        for column in range(width):
            value = (queries[query, column] - centre[0, column]) * scale if present else 0.0
            panel[column * PANEL + query] = min(max(value, -1e30), 1e30)  # inf - inf would be NaN
        panel[width * PANEL + query] = -np.inf


@routine
def _screen_block(
    X: np.ndarray, offset: int, queries: np.ndarray, metric: Metric, best: Best, work: tuple
) -> None:
    """Search the packed rows X, the first of which is row `offset`, for one panel's queries."""
    block, panel, norms, hits, inflated = work
    p, scale = metric
    width = X.shape[1]
    first = next_hits(block, 0, len(X), panel, p, hits)
    while first < len(X):
        for word in range(HIT_WORDS):
            bits = hits[word]
            while bits:
                bit = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                row = first + bit // PANEL
                query = bit % PANEL
                if row >= len(X) or (
                    best.distances[query, 0] == 0 and best.rows[query, 0] < offset + row
                ):
                    continue
                if consider(best, query, distance(X, row, queries, query, metric), offset + row):
                    radius = best.distances[query, 0] * scale
                    panel[width * PANEL + query] = limit(radius, norms[query], width, p, inflated)
        first = next_hits(block, first + TILE_ROWS, len(X), panel, p, hits)


@routine
def _screen_rows(
    X: np.ndarray,
    offset: int,
    queries: np.ndarray,
    centre: np.ndarray,
    metric: Metric,
    best: Best,
    work: tuple,
) -> None:
    block, panels, norms, hits = work
    p, scale = metric
    width = X.shape[1]
    for first in range(0, len(queries), PANEL):
        panel = panels[first * (width + 1) :]
        _pack_queries(queries[first : first + PANEL], centre, scale, panel)
    blocks = -(-len(X) // len(block))
    inflated = inflation(width, p)
    for query in range(len(queries)):
        norms[query] = distance(centre, 0, queries, query, metric) * scale
        lane = (query // PANEL * (width + 1) + width) * PANEL + query % PANEL
        panels[lane] = limit(best.distances[query, 0] * scale, norms[query], width, p, inflated)
    stride = _scattering_stride(blocks)
    place = 0
    for _ in range(blocks):
        # In their own order, sorted rows would each improve on the last, and all be measured.
        start = place * len(block)
        place = (place + stride) % blocks
        rows = X[start : start + len(block)]
        _pack_rows(rows, centre, scale, block, place * len(block) - start)
        for first in range(0, len(queries), PANEL):
            panel = panels[first * (width + 1) : (first + PANEL) * (width + 1)]
            part = block, panel, norms[first:], hits, inflated
            tail = Best(best.distances[first:], best.rows[first:])
            _screen_block(rows, offset + start, queries[first:], metric, tail, part)


@routine
def _measure_rows(
    X: np.ndarray, offset: int, query: np.ndarray, metric: Metric, best: Best
) -> None:
    for row in range(len(X)):
        for column in range(0, X.shape[1], 8):
            prefetch(address_of(X, row, column) + _AHEAD)
        consider(best, 0, distance(X, row, query, 0, metric), offset + row)


@routine
def _scattering_stride(blocks: int) -> int:
    """A step near the golden section whose multiples reach every block once."""
    stride = int(0.618 * blocks)
    while math.gcd(stride, blocks) != 1:
        stride += 1
    return stride


@tuned_kernel
def scan_chunks(
    counters: np.ndarray,
    X: np.ndarray,
    queries: np.ndarray,
    radii: np.ndarray,
    centre: np.ndarray,
    metric: Metric,
    group: int,
    best: Best,
) -> None:
    """Fill `best`, of shape (slices, queries, k), from equal slices of the rows of X.

    A chunk is one slice against one `group` of queries, a multiple of PANEL. Rows beyond a
    query's radius are left out.
    """
    count, width = X.shape
    slices = len(best.distances)
    pitch = -(-width // LANES) * LANES
    block = np.zeros((min(max(_BLOCK_VALUES // pitch // 16, 2), 8) * 16, pitch), np.float32)
    panels = np.empty(group * (width + 1) + 16, np.float32)
    panels = panels[-np.int64(panels.ctypes.data) % 64 // 4 :]  # start on a cache line
    work = block, panels, np.empty(group), np.empty(HIT_WORDS, np.int64)
    for chunk in claimed(counters):
        part = chunk % slices
        first = chunk // slices * group
        start = count * part // slices
        stop = count * (part + 1) // slices
        some = queries[first : first + group]
        found = Best(best.distances[part][first:], best.rows[part][first:])
        for query in range(len(some)):
            reset(found, query, radii[first + query])
        if len(some) == 1 and width >= _WIDE and metric.p in (1.0, 2.0):
            _measure_rows(X[start:stop], start, some, metric, found)
        else:
            _screen_rows(X[start:stop], start, some, centre, metric, found, work)
        for query in range(len(some)):
            finish(found, query)
