"""Repeating a pass until its sums show that the scaling was *sound*: in range and well centred.

There is no checking pass. A bad value, an overflow or a poor shift shows in the sums, and only then
are the rows surveyed or read again.
"""

import math
from collections.abc import Callable
from typing import Any

from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.moments import Moments, is_constant
from fastols._core.summaries.ranges import Ranges, choose_scales
from fastols._jit.decorators import brief_kernel, portable, routine
from fastols._jit.simd import larger

# Flags for the faults of a pass. A column of zeros is OUT_OF_RANGE, since underflow looks the same.
OUT_OF_RANGE = 1
OFF_CENTRE = 2
MAYBE_CONSTANT = 4

SMALLEST = 1e-120  # sums of squares between these two leave room for their own squares
LARGEST = 1e120
MOST_READINGS = 32  # each improves a shift by 15 digits; ordinary data take one
_MOST_CANCELLATION = 16.0


@routine
def judge_column(weight: float, shift: float, offset: float, squares: float) -> int:
    """OUT_OF_RANGE, OFF_CENTRE or 0, from a column's moments."""
    from_offset = weight * offset * offset
    size = squares + from_offset + weight * shift * shift
    if not (SMALLEST < size < LARGEST and SMALLEST < weight < LARGEST):
        return OUT_OF_RANGE
    can_move = shift + offset != shift
    return OFF_CENTRE if can_move and from_offset > _MOST_CANCELLATION * squares else 0


@routine
def set_moments(moments: Moments, j: int, total: float, squares: float) -> None:
    """Set column j's moments from the weighted sums of its scaled values and of their squares."""
    offset = total / moments.weight if moments.weight else total
    moments.offsets[j] = offset
    moments.squares[j] = larger(0.0, squares - offset * total)


@routine
def _faults(scaling: Scaling, moments: Moments) -> int:
    faults = 0
    for j in range(1, len(moments.offsets)):
        offset = moments.offsets[j]
        faults |= judge_column(moments.weight, scaling.shifts[j], offset, moments.squares[j])
        spread = math.sqrt(moments.squares[j] / moments.weight)
        moments.lowest[j] = offset - spread
        moments.highest[j] = offset + spread
        looks_constant = is_constant(scaling, moments, j) or spread < 1e-6 * abs(offset)
        if j < moments.terms and looks_constant and (spread or offset):
            faults |= MAYBE_CONSTANT
    return faults


@brief_kernel
def find_faults(scaling: Scaling, moments: Moments) -> int:
    """Return a pass's fault flags, and set each column's range to mean ± standard deviation."""
    return _faults(scaling, moments)


@brief_kernel
def _move_to_means(scaling: Scaling, moments: Moments) -> None:
    for j in range(1, len(moments.offsets)):
        offset = moments.offsets[j]
        if (
            judge_column(moments.weight, scaling.shifts[j], offset, moments.squares[j])
            == OFF_CENTRE
        ):
            scaling.shifts[j] += offset


@brief_kernel
def _adopt_ranges(ranges: Ranges, scaling: Scaling, moments: Moments) -> None:
    """Use the surveyed ranges: a few differing rows make a column vary, however tiny its spread."""
    for j in range(1, moments.terms):
        lowest = ranges.lowest[j] * scaling.scales[j] - scaling.shifts[j]
        highest = ranges.highest[j] * scaling.scales[j] - scaling.shifts[j]
        spread = moments.highest[j] - moments.offsets[j]
        # The survey reads without shifts, so it may have rounded the range of large integers.
        if scaling.roundoff[j] or spread < 1e-6 * abs(moments.offsets[j]):
            moments.lowest[j] = lowest
            moments.highest[j] = highest


@portable
def settle(design: Any, read: Callable) -> Any:
    """Call `read(design, scaling)` until the scaling is sound, and return its last summary."""
    scaling = design.plain_scaling()
    design.sample_shifts(scaling)
    is_surveyed = False
    readings = 0
    while True:
        summary = read(design, scaling)
        readings += 1
        faults = find_faults(summary.scaling, summary.moments)
        if faults & OUT_OF_RANGE and not is_surveyed:
            is_surveyed = True
            if choose_scales(design.survey(), scaling):
                design.sample_shifts(scaling)
                continue
        if not faults & OFF_CENTRE or readings >= MOST_READINGS:
            break
        _move_to_means(scaling, summary.moments)
    if faults & MAYBE_CONSTANT:
        _adopt_ranges(design.survey(), summary.scaling, summary.moments)
    return summary
