"""The float32 screen, which proves most rows too far from a query without measuring them exactly.

A *tile* holds `sum(|row - query| ** p)` for TILE_ROWS rows and a *panel* of PANEL queries in
registers, one query to a lane. Both sides are centred, scaled and rounded to float32. `limit`
bounds what the tile can compute for a row within a given distance, so a row whose sum exceeds it is
certainly farther. Any other row is a *hit*.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

from fastols._jit.decorators import LANES, inlined, routine
from fastols._jit.vectors import INT32, INT64, call, instruction, shuffle
from fastols._neighbors.distances import as_bits

_SINGLE_LANES = 2 * LANES
PANEL = 2 * _SINGLE_LANES
TILE_ROWS = LANES  # the sums fill half of the registers: 16 of 32 with AVX-512, else 8 of 16
HIT_WORDS = TILE_ROWS * PANEL // 64

SQUARES, MAGNITUDES, LARGEST_SINGLE, POWERS = range(4)

_FLOAT = ir.FloatType()
_FLOATS = ir.VectorType(_FLOAT, _SINGLE_LANES)
_WORDS = ir.VectorType(INT32, _SINGLE_LANES)
_ROUNDING = 2.0**-23  # twice float32's, which also covers the float64 steps


def _cubic(function: Callable[[np.ndarray], np.ndarray]) -> list[float]:
    cubic = Chebyshev.interpolate(function, 3, (1, 2)).convert(kind=Polynomial)
    return list(map(float, cubic.coef))


# On [1, 2] these are off by at most LOG_ERROR, and by a factor of at most 2 ** EXP_ERROR.
LOG2 = _cubic(np.log2)
EXP2 = _cubic(lambda mantissa: 2 ** (mantissa - 1))
LOG_ERROR = 1e-3
EXP_ERROR = 3e-4


def _filled(value: float, kind: Any = _FLOATS) -> Any:
    return kind([value] * _SINGLE_LANES)


def _spread(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(_FLOATS(None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * _SINGLE_LANES)


def _math(builder: Any, name: str, *values: Any) -> Any:
    return call(builder, f"llvm.{name}.v{_SINGLE_LANES}f32", _FLOATS, *values)


def _pick(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _at_mantissa(builder: Any, coefficients: list[float], bits: Any) -> Any:
    """Emit a polynomial of the mantissa, in [1, 2), of the floats with these bits."""
    fraction = builder.and_(bits, _filled(2**23 - 1, _WORDS))
    mantissa = builder.bitcast(builder.or_(fraction, _filled(127 << 23, _WORDS)), _FLOATS)
    value = _filled(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = _math(builder, "fmuladd", value, mantissa, _filled(coefficient))
    return value


def _add_power(builder: Any, sums: Any, sizes: Any, p: Any) -> Any:
    """Emit `sums + 2 ** (p * log2(sizes))`, with the exponent clipped to ±126."""
    bits = builder.bitcast(sizes, _WORDS)
    exponent = builder.sitofp(builder.lshr(bits, _filled(23, _WORDS)), _FLOATS)
    logarithm = builder.fadd(exponent, _at_mantissa(builder, [LOG2[0] - 127, *LOG2[1:]], bits))
    # In fixed point with 23 binary places, the whole part lands on a float's exponent field.
    one = 2.0**23
    fixed = _math(builder, "fmuladd", logarithm, builder.fmul(p, _filled(one)), _filled(127 * one))
    fixed = _pick(builder, "<", _pick(builder, ">", fixed, _filled(one)), _filled(253 * one))
    bits = builder.fptosi(fixed, _WORDS)
    whole = builder.bitcast(builder.and_(bits, _filled(255 << 23, _WORDS)), _FLOATS)
    return _math(builder, "fmuladd", whole, _at_mantissa(builder, EXP2, bits), sums)


def _add_term(builder: Any, kind: int, sums: Any, gaps: Any, p: Any) -> Any:
    if kind == SQUARES:
        return _math(builder, "fmuladd", gaps, gaps, sums)
    sizes = _math(builder, "fabs", gaps)
    if kind == MAGNITUDES:  # p is 1; multiplying by it moves the addition to an idle unit
        return _math(builder, "fmuladd", sizes, p, sums)
    if kind == LARGEST_SINGLE:
        return _pick(builder, ">", sums, sizes)
    return _add_power(builder, sums, sizes, p)


def _load_panel_row(builder: Any, panel: Any, index: Any) -> list[Any]:
    start = builder.gep(panel.data, [builder.mul(index, INT64(PANEL))])
    vectors = builder.bitcast(start, _FLOATS.as_pointer())
    return [builder.load(builder.gep(vectors, [INT64(half)]), align=4) for half in range(2)]


def _within(builder: Any, sums: Any, limits: Any) -> Any:
    """Emit a word with a bit set for each lane that does not exceed its limit."""
    return as_bits(builder, builder.fcmp_ordered("<=", sums, limits))


def _report(builder: Any, sums: list[Any], limits: list[Any], hits: Any) -> Any:
    """Emit one cheap test for any hit in the tile, and only then the bits that locate them."""
    least = sums[:2]
    for index in range(2, len(sums)):
        least[index % 2] = _pick(builder, "<", least[index % 2], sums[index])
    either = builder.or_(*(_within(builder, *pair) for pair in zip(least, limits, strict=True)))
    found = builder.icmp_unsigned("!=", either, INT64(0))
    with builder.if_then(found, likely=False):
        words = [INT64(0)] * HIT_WORDS
        for index, each in enumerate(sums):
            word, shift = divmod(index * _SINGLE_LANES, 64)
            bits = builder.shl(_within(builder, each, limits[index % 2]), INT64(shift))
            words[word] = builder.or_(words[word], bits)
        for index, bits in enumerate(words):
            builder.store(bits, builder.gep(hits.data, [INT64(index)]))
    return found


@instruction(types.boolean, specialised=True)
def _tile(
    builder: Any, kind: int, block: Any, first: Any, panel: Any, width: Any, p: Any, hits: Any
) -> Any:
    pitch = builder.extract_value(block.shape, 1)
    starts = [builder.mul(builder.add(first, INT64(row)), pitch) for row in range(TILE_ROWS)]
    sums = [cgutils.alloca_once_value(builder, _filled(0.0)) for _ in range(2 * TILE_ROWS)]
    power = _spread(builder, builder.fptrunc(p, _FLOAT))
    with cgutils.for_range(builder, width) as column:
        queries = _load_panel_row(builder, panel, column.index)
        for slot, (start, query) in zip(sums, product(starts, queries), strict=True):
            value = builder.load(builder.gep(block.data, [builder.add(start, column.index)]))
            gaps = builder.fsub(query, _spread(builder, value))
            builder.store(_add_term(builder, kind, builder.load(slot), gaps, power), slot)
    limits = _load_panel_row(builder, panel, width)
    return _report(builder, [builder.load(slot) for slot in sums], limits, hits)


@inlined
def _kind(p: float) -> int:
    if p > 16:  # the powers would leave float32, and the largest difference is a close bound
        return LARGEST_SINGLE
    return SQUARES if p == 2 else MAGNITUDES if p == 1 else POWERS


@routine
def next_hits(
    block: np.ndarray, first: int, stop: int, panel: np.ndarray, p: float, hits: np.ndarray
) -> int:
    """The first row of the next tile in `block[first:stop]` with a hit, or at least `stop`.

    `panel` holds PANEL values for each column, and then PANEL limits. Bit `row * PANEL + query`
    of `hits` says that this row of the tile may be within that query's limit.
    """
    width = len(panel) // PANEL - 1
    kind = _kind(p)
    while first < stop:
        if kind == SQUARES:
            found = _tile(SQUARES, block, first, panel, width, p, hits)
        elif kind == MAGNITUDES:
            found = _tile(MAGNITUDES, block, first, panel, width, p, hits)
        elif kind == LARGEST_SINGLE:
            found = _tile(LARGEST_SINGLE, block, first, panel, width, p, hits)
        else:
            found = _tile(POWERS, block, first, panel, width, p, hits)
        if found:
            break
        first += TILE_ROWS
    return first


@routine
def inflation(width: int, p: float) -> float:
    """The largest factor by which a tile's own arithmetic can overstate a sum."""
    approximation = 2 ** (p * LOG_ERROR + EXP_ERROR) if _kind(p) == POWERS else 1.0
    return approximation * np.exp((width + 64) * _ROUNDING)


@inlined
def limit(radius: float, norm: float, width: int, p: float, inflated: float) -> float:
    """The largest sum for a row within `radius` of a query that is `norm` from the centre.

    In scaled units, rounding moves a difference t by at most u (2 |q| + |t|), as |x| <= |q| + |t|.
    The triangle inequality carries that to the norm, or to its p-th power if p < 1.
    """
    if not radius + norm < 1e30:
        return np.inf
    drift = 2 * _ROUNDING * norm
    kind = _kind(p)
    reach = radius + drift + width * 2.0**-120  # the last term, and the one below, for underflow
    if p < 1:
        reach = radius**p + drift**p + width * 2.0 ** (-120 * p)
    elif kind == SQUARES:
        reach *= reach
    elif kind == POWERS:
        reach **= p
    return reach * inflated + width * 2.0**-120
