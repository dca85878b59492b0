"""Weights that halve with age.

Time is counted in *ticks*, an int64 for each row that may wrap around. Only differences are used,
and only between rows that are a few thousand half-lives apart at most.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastols._core.reading.readers import ReadRequest
from fastols._core.reading.rows import NO_PRECISION, PIECE_BYTES, Piece, Rows, piece_at
from fastols._jit.addresses import doubles_at, unsigned_at
from fastols._jit.decorators import (
    LANES,
    compile_for_address,
    inlined,
    kernel,
    portable,
    routine,
)
from fastols._jit.memory import zero_indexes, zero_matrix, zero_vector
from fastols._jit.simd import (
    Simd,
    address_in,
    larger,
    load,
    load_at,
    prefetch,
    smaller,
    splat,
    store,
    store_at,
)
from fastols._jit.vectors import (
    INT64,
    VECTOR,
    emit_masked_load,
    instruction,
    spread,
    vector,
)
from fastols._jit.vectors import math as emit_math

TICKS = 2**50  # ticks in one half-life
HORIZON = 1075  # half-lives, after which a weight of 1 rounds to 0
NEGLIGIBLE_HALVINGS = 900  # a weight halved more often gives subnormal products, which are slow
LONGEST_GAP = 2048  # half-lives; a longer one counts as this long

_WORDS = ir.VectorType(INT64, LANES)
_SERIES_TERMS = 14
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a whole number
_REFERENCE = Piece._fields.index("column_step") - len(Piece._fields)  # from the end of the pieces


@instruction(vector)
def _power_of_two(builder: Any, whole: Any) -> Any:
    """2**whole, for whole numbers from -1022 to 1023."""
    biased = builder.bitcast(builder.fadd(whole, VECTOR([_ROUNDER + 1023] * LANES)), _WORDS)
    return builder.bitcast(builder.shl(biased, _WORDS([52] * LANES)), VECTOR)


@instruction(vector)
def _power_of_fraction(builder: Any, x: Any) -> Any:
    """2**x for x from -1/2 to 1/2, by its series. Pairs of terms are summed side by side."""
    terms = [VECTOR([math.log(2) ** n / math.factorial(n)] * LANES) for n in range(_SERIES_TERMS)]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [emit_math(builder, "fmuladd", b, x, a) for a, b in pairs] + terms[
            len(terms) & ~1 :
        ]
        x = builder.fmul(x, x)
    return terms[0]


@inlined
def _nearest_whole(x: Simd) -> Simd:
    return (x + splat(_ROUNDER)) - splat(_ROUNDER)


@inlined
def _two_to_the(exponent: Simd) -> Simd:
    exponent = smaller(larger(exponent, splat(-2000.0)), splat(1000.0))
    whole = _nearest_whole(exponent)
    power = _power_of_fraction(exponent - whole)
    half = _nearest_whole(whole * splat(0.5))  # two factors reach the subnormal numbers too
    return power * _power_of_two(half) * _power_of_two(whole - half)


@instruction(vector)
def _ticks_since(builder: Any, reference: Any, ticks: Any, count: Any) -> Any:
    own = emit_masked_load(builder, _WORDS, ticks, count)
    return builder.sitofp(builder.sub(own, spread(builder, reference)), VECTOR)


def _read(request: ReadRequest) -> None:
    """A reader that multiplies each row's weight by 2 ** ((its tick - reference) / TICKS).

    The piece's `row_step` says whether there are weights, and `column_step` is the reference tick.
    """
    piece = piece_at(request.piece)
    ticks = piece.address + 8 * request.first
    scale = splat(doubles_at(request.scales)[0])
    for i in range(0, request.rows, LANES):
        prefetch(ticks + 8 * (i + request.rows))
        since = _ticks_since(piece.column_step, ticks + 8 * i, request.rows - i)
        weights = load_at(request.out + 8 * i) if piece.row_step else scale
        store_at(request.out + 8 * i, weights * _two_to_the(since * splat(1 / TICKS)))


@cache
def decay_reader() -> int:
    """Compile `_read` and return its address."""
    return compile_for_address(_read, "decay")


class Decay(NamedTuple):
    ticks: np.ndarray  # empty if there is no decay
    reader: int

    @inlined
    def halvings(self, earlier: int, later: int) -> float:
        """The number of half-lives from one row to a later one."""
        return (self.ticks[later] - self.ticks[earlier]) / TICKS


class Fading(NamedTuple):
    """One thread's view of the rows, with decay weights relative to the row set by `weigh_from`."""

    rows: Rows
    decay: Decay
    pieces: np.ndarray  # with a decay, a copy of the table's and then one that applies it
    has_all_rows: bool  # whether no row can be dropped or have weight 0

    @routine
    def weigh_from(self, row: int) -> None:
        if len(self.decay.ticks):
            self.pieces[len(self.pieces) + _REFERENCE] = self.decay.ticks[row]

    @routine
    def has_only_negligible(self, stop: int, reference: int) -> bool:
        """Whether the rows before `stop` are all fitted, but too light to be worth reading."""
        if not (len(self.decay.ticks) and self.has_all_rows):
            return False
        return self.decay.halvings(stop, reference) > NEGLIGIBLE_HALVINGS


@portable
def fading_rows(rows: Rows, decay: Decay) -> Fading:
    words = (rows.pieces_end - rows.pieces) // 8
    pieces = zero_indexes(words + PIECE_BYTES // 8)
    has_all_rows = not (rows.weighted or rows.drops)
    if not len(decay.ticks):
        return Fading(rows, decay, pieces, has_all_rows)
    for word in range(words):
        pieces[word] = unsigned_at(8, rows.pieces + 8 * word)
    ticks = address_in(decay.ticks, 0)
    last = Piece(0, 1, 0, rows.stop, 1, decay.reader, ticks, rows.weighted, 0, NO_PRECISION, 0)
    for word in range(len(last)):
        pieces[words + word] = last[word]
    first = address_in(pieces, 0)
    weighted = Rows(*rows[:6], 1, rows.drops, 0, first, first + 8 * len(pieces), 0)
    return Fading(weighted, decay, pieces, has_all_rows)


@kernel
def to_growth(halvings: np.ndarray, decay: Decay) -> None:
    """Replace a row of exponents by their powers of 2. Without a decay they are all 0."""
    for i in range(0, halvings.shape[1], LANES):
        store(halvings, 0, i, _two_to_the(load(halvings, 0, i)) if len(decay.ticks) else splat(1.0))


@kernel
def count_ticks(times: np.ndarray, bounds: np.ndarray, half_life: float, ticks: np.ndarray) -> None:
    """Fill `ticks` (viewed as uint64) from the sorted times of each series (uint64 or float64).

    Fractions of a tick are summed separately, so that rounding them does not drift.
    """
    whole = np.uint64(0)
    fractions = 0.0
    for series in range(len(bounds) - 1):
        first = bounds[series]
        for i in range(first, bounds[series + 1]):
            halvings = (times[i] - times[i - 1]) / half_life if i > first else math.inf
            step = min(halvings, LONGEST_GAP) * TICKS
            whole += np.uint64(int(step))
            fractions += step - int(step)
            ticks[i] = whole + np.uint64(int(fractions))
    for i in range(bounds[-1], len(ticks)):  # rows of no series
        ticks[i] = whole + np.uint64(int(fractions))


@routine
def _left_after(ticks: np.ndarray, ages: np.ndarray, earlier: int, later: int) -> float:
    """The share of its weight that row `earlier` still has at row `later`."""
    if earlier == later:
        return 1.0
    is_near = ages[later] - ages[earlier] < HORIZON - 1
    return np.exp2((ticks[earlier] - ticks[later]) / TICKS) if is_near else 0.0


@kernel
def add_up_decay(
    ticks: np.ndarray, is_fitted: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray
) -> None:
    """For each window, `(Σw)² / Σw²` and `Σw` of the decay weights of its fitted rows.

    The sums up to a row are kept relative to the latest fitted one, so they never underflow. Rows
    before a window are lighter than any in it, so subtracting them loses next to nothing.
    """
    sums = zero_matrix(len(ticks) + 1, 2)
    latest = zero_indexes(len(ticks) + 1)
    ages = zero_vector(len(ticks))  # rougher than ticks, but they cannot wrap around
    for i in range(len(ticks)):
        ages[i] = ages[i - 1] + (ticks[i] - ticks[i - 1]) / TICKS if i else 0.0
        is_counted = not len(is_fitted) or is_fitted[i] > 0
        left = _left_after(ticks, ages, latest[i], i) if is_counted else 1.0
        sums[i + 1, 0] = sums[i, 0] * left + is_counted
        sums[i + 1, 1] = sums[i, 1] * left * left + is_counted
        latest[i + 1] = i if is_counted else latest[i]
    for w in range(len(stops)):
        last = latest[stops[w]]
        left = _left_after(ticks, ages, latest[starts[w]], last)
        total = sums[stops[w], 0] - left * sums[starts[w], 0]
        out[0, w] = total * total / (sums[stops[w], 1] - left * left * sums[starts[w], 1])
        out[1, w] = total * _left_after(ticks, ages, last, stops[w] - 1)
