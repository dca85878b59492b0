"""Register tiles: TILE columns against TILE columns, vectorised along the rows.

A block is stored column by column: `block[j]` is column j, zero-padded to whole vectors. So a
tile wastes nothing on narrow data, and each lane sums only a LANES-th of the rows.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastols._core.reading.blocks import TILE
from fastols._jit.decorators import LANES
from fastols._jit.vectors import (
    DOUBLE,
    INT64,
    VECTOR,
    cell,
    emit_prefetch,
    instruction,
    math,
    shuffle,
    spread,
)

_TILE_VECTOR = ir.VectorType(DOUBLE, TILE)
# Sixteen sums and their operands need AVX-512's 32 registers; with 16, a tile takes two sweeps.
_SWEEPS = [range(TILE)] if LANES == 8 else [range(2), range(2, TILE)]


def _pointers(builder: Any, side: Any, offset: Any, kind: Any = VECTOR) -> list[Any]:
    array, first = side
    return [cell(builder, array, builder.add(first, INT64(c)), offset, kind) for c in range(TILE)]


def _each_vector(builder: Any, start: Any, stop: Any) -> Any:
    return cgutils.for_range_slice(builder, start, stop, INT64(LANES))


def _lane_sums(builder: Any, vectors: list[Any]) -> list[Any]:
    """Sum the lanes of each of TILE * TILE vectors. Returns TILE vectors of TILE sums."""
    while len(vectors) * LANES > TILE * TILE:
        vectors = [
            builder.fadd(*(shuffle(builder, a, b, range(odd, 2 * LANES, 2)) for odd in (0, 1)))
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    starts = range(0, LANES, TILE)
    return [shuffle(builder, v, v, range(s, s + TILE)) for v in vectors for s in starts]


def _prefetch_in_order(builder: Any, ahead: Any, row: Any, stop: Any) -> None:
    """Prefetch one run in the first half of a sweep, and the other in the second.

    Memory was measured to deliver one ascending stream 1.6 times as fast as two interleaved.
    """
    first, second = cgutils.unpack_tuple(builder, ahead)
    offset = builder.mul(row, INT64(16))
    length = builder.mul(stop, INT64(8))
    run = builder.select(
        builder.icmp_signed("<", offset, length), first, builder.sub(second, length)
    )
    for line in range(0, 16 * LANES, 64):
        emit_prefetch(builder, builder.add(run, builder.add(offset, INT64(line))))


def _emit_products(
    builder: Any, target: Any, left: Any, right: Any, start: Any, stop: Any, ahead: Any
) -> None:
    symmetric = left is right
    sums: dict[tuple[int, int], Any] = {}
    for sweep in [range(TILE)] if symmetric else _SWEEPS:
        pairs = [(a, b) for a, b in product(sweep, range(TILE)) if b <= a or not symmetric]
        sums |= {pair: cgutils.alloca_once_value(builder, VECTOR(None)) for pair in pairs}
        with _each_vector(builder, start, stop) as (row, _):
            if 0 in sweep and len(ahead.type):
                _prefetch_in_order(builder, ahead, row, stop)
            lefts, rights = (
                [builder.load(p, align=8) for p in _pointers(builder, side, row)]
                for side in (left, right)
            )
            for a, b in pairs:
                updated = math(builder, "fmuladd", lefts[a], rights[b], builder.load(sums[a, b]))
                builder.store(updated, sums[a, b])
    ordered = [sums.get((a, b)) or sums[b, a] for a, b in product(range(TILE), repeat=2)]
    quads = _lane_sums(builder, [builder.load(pointer) for pointer in ordered])
    for pointer, quad in zip(
        _pointers(builder, target[:2], target[2], _TILE_VECTOR), quads, strict=True
    ):
        builder.store(builder.fadd(builder.load(pointer, align=8), quad), pointer, align=8)


@instruction(types.void)
def add_products(builder: Any, *arguments: Any) -> None:
    """`out[r + a, c + b] += left[i + a, start:stop] @ right[j + b, start:stop]` for a, b < TILE.

    `ahead` is empty, or two addresses from each of which a column's worth of bytes is prefetched.
    """
    out, r, c, left, i, right, j, start, stop, ahead = arguments
    _emit_products(builder, (out, r, c), (left, i), (right, j), start, stop, ahead)


@instruction(types.void)
def add_own_products(builder: Any, *arguments: Any) -> None:
    """`add_products` of columns i to i + TILE with themselves, in 10 products instead of 16."""
    out, r, c, block, i, stop, ahead = arguments
    side = (block, i)
    _emit_products(builder, (out, r, c), side, side, INT64(0), stop, ahead)


@instruction(types.void)
def subtract_multiples(builder: Any, *arguments: Any) -> None:
    """`out[i + a, :stop] -= factors[a, :TILE] @ block[j : j + TILE, :stop]` for a < TILE."""
    out, i, factors, block, j, stop = arguments
    for sweep in _SWEEPS:
        weights = {
            (a, b): spread(
                builder,
                builder.fneg(builder.load(cell(builder, factors, INT64(a), INT64(b), DOUBLE))),
            )
            for a, b in product(sweep, range(TILE))
        }
        with _each_vector(builder, INT64(0), stop) as (row, _):
            sources = [builder.load(p, align=8) for p in _pointers(builder, (block, j), row)]
            targets = _pointers(builder, (out, i), row)
            for a in sweep:
                value = builder.load(targets[a], align=8)
                for b, source in enumerate(sources):
                    value = math(builder, "fmuladd", weights[a, b], source, value)
                builder.store(value, targets[a], align=8)


@instruction(types.void)
def clear_tile(builder: Any, tile: Any) -> None:
    """`tile[:TILE, :TILE] = 0`."""
    for pointer in _pointers(builder, (tile, INT64(0)), INT64(0), _TILE_VECTOR):
        builder.store(_TILE_VECTOR(None), pointer, align=8)
