"""Forward selection and backward elimination, by Gram-Schmidt steps on a summary's columns.

Dropping terms raises the rss by the part of Q'y that their rows of R⁻¹ span. So backward
elimination is forward selection on those rows, of the term that explains least.
"""

from collections.abc import Sequence

import numpy as np

from fastols._core.linalg.cholesky import invert
from fastols._core.linalg.factor import RFactor, empty_factor
from fastols._core.linalg.householder import fold_in_diagonal, fold_in_factor
from fastols._core.linalg.rows_of_matrices import add_scaled, clear_row, dot, padded_length
from fastols._core.solving.problem import NOISE_MARGIN
from fastols._jit.decorators import kernel, routine
from fastols._jit.structs import Indexes, Matrix, Struct, Vector
from fastols._penalties.unit_columns import UnitProblem
from fastols._threads import raise_if_cancelled

_LEAST_NORM = 1e-11  # what is left of a dependent column, at most, from rounding
_RIDGE_ROOT = 1e-9  # makes any columns independent, and changes an rss by under 1e-18 of y's


class _Remainders(Struct):
    """What the terms taken so far leave of the columns, and last of the target."""

    bounds: Indexes  # term t has the columns from `bounds[t]` to `bounds[t + 1]`
    is_left: Indexes  # flags the terms not yet taken
    waits: Indexes  # for each term, how many others must be taken first
    floors: Vector  # a column with a smaller sum of squares counts as 0
    squares: Vector
    values: Matrix


@routine
def _project_out(left: _Remainders, j: int, other: int) -> None:
    values = left.values
    if left.squares[other]:
        slope = dot(values, j, values, other, values.shape[1]) / left.squares[other]
        add_scaled(values, j, -slope, values, other, values.shape[1])


@routine
def _gain_of(left: _Remainders, t: int) -> float:
    """Make term t's columns orthogonal, and return how much of the target they explain."""
    values = left.values
    length = values.shape[1]
    gain = 0.0
    for j in range(left.bounds[t], left.bounds[t + 1]):
        for earlier in range(left.bounds[t], j):
            _project_out(left, j, earlier)
        left.squares[j] = dot(values, j, values, j, length)
        if left.squares[j] > left.floors[j]:
            gain += dot(values, j, values, len(values) - 1, length) ** 2 / left.squares[j]
        else:
            left.squares[j] = 0.0
            clear_row(values, j, length)
    return gain


@kernel
def _take_best(left: _Remainders, sign: float) -> int:
    """Take the term whose gain times `sign` is largest, and return it."""
    best = -1
    most = 0.0
    for t in range(len(left.is_left)):
        if left.is_left[t] and not left.waits[t]:
            gain = sign * _gain_of(left, t)
            if best < 0 or gain > most:
                best = t
                most = gain
    left.is_left[best] = 0
    for taken in range(left.bounds[best], left.bounds[best + 1]):
        _project_out(left, len(left.values) - 1, taken)
        for t in range(len(left.is_left)):
            for j in range(left.bounds[t], left.bounds[t + 1] if left.is_left[t] else 0):
                _project_out(left, j, taken)
    return best


def _greedy_order(
    values: np.ndarray,
    floors: np.ndarray,
    widths: np.ndarray,
    followers: Sequence[list[int]],
    sign: float,
    steps: int,
) -> list[int]:
    """The terms in the order that they are taken. Each comes before its `followers`."""
    left = _Remainders(
        bounds=np.append(0, widths.cumsum()),
        is_left=np.ones(len(widths), int),
        waits=np.bincount([t for each in followers for t in each], minlength=len(widths)),
        floors=floors**2,
        squares=len(floors),
        values=values,
    )
    order = []
    for _ in range(steps):
        raise_if_cancelled()
        order.append(_take_best(left, sign))
        for follower in followers[order[-1]]:
            left.waits[follower] -= 1
    return order


def forward_order(
    unit: UnitProblem, widths: np.ndarray, parts: list[list[int]], steps: int
) -> list[int]:
    """The first terms that forward selection takes. Term t has the next `widths[t]` features."""
    containing: list[list[int]] = [[] for _ in parts]
    for term, own in enumerate(parts):
        for part in own:
            containing[part].append(term)
    floors = np.maximum(NOISE_MARGIN * unit.noise, _LEAST_NORM)
    return _greedy_order(unit.columns.values, floors, widths, containing, 1.0, steps)


def regular_factor(unit: UnitProblem, features: np.ndarray) -> RFactor:
    """The R of some features, by their places, and of the target. A tiny ridge keeps it regular."""
    count = len(features)
    rows = empty_factor(unit.columns.rows, count + 1)
    rows.matrix[: count + 1, : rows.terms] = unit.columns.values[[*features, -1], : rows.terms]
    factor = empty_factor(count, count + 1)
    fold_in_factor(factor, rows)
    fold_in_diagonal(factor, np.maximum(NOISE_MARGIN * unit.noise[features], _RIDGE_ROOT))
    return factor


def backward_order(unit: UnitProblem, widths: np.ndarray, parts: list[list[int]]) -> list[int]:
    """All the terms, from the last that backward elimination drops to the first."""
    count = len(unit.features)
    factor = regular_factor(unit, np.arange(count))
    values = np.zeros((count + 1, padded_length(count)))
    values[:count, :count] = invert(factor).matrix[:count, :count]
    values[count, :count] = factor.matrix[count, :count]
    return _greedy_order(values, np.zeros(count), widths, parts, -1.0, len(widths))[::-1]
