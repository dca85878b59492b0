"""A fit of one feature, as the few numbers that a line needs."""

import numpy as np

from fastols._kernels.reading.rows import ADDRESS_WORD, PIECE_BYTES, PIECE_WORDS, STOP_WORD, Rows
from fastols._kernels.runtime.addresses import data_of, int64s_at
from fastols._kernels.runtime.jit import kernel, routine
from fastols._kernels.runtime.memory import zero_indexes
from fastols._kernels.runtime.simd import address_in
from fastols._kernels.solving.problem import AUTO, Model
from fastols._kernels.solving.serial import fit_rows
from fastols._kernels.solving.solution import SOLVED, Solution

LineNumbers = tuple[float, float, tuple[float, float]]


@routine
def line_numbers(solution: Solution) -> LineNumbers:
    """The slope, the intercept, and a point on the line among the data."""
    scales = solution.scaling.scales
    shifts = solution.scaling.shifts
    point = shifts[1] / scales[1], (shifts[2] + solution.slopes[0, 0]) / scales[2]
    return solution.params[0, 1], solution.params[0, 0], point


@kernel
def _fit_pieces(blank: Rows, count: int, pieces: np.ndarray) -> Solution:
    first = address_in(pieces, 0)
    rows = Rows(0, count, *blank[2:-2], first, first + 2 * PIECE_BYTES)
    return fit_rows(rows, Model(True, 0.0, AUTO, True), False)


@kernel
def fit_line(blank: Rows, count: int, x: int, y: int) -> LineNumbers | None:
    """Of the NumPy vectors with these `id`s, which are laid out as the two pieces of `blank`.

    None if they have no one best line.
    """
    pieces = zero_indexes(2 * PIECE_WORDS)
    for word in range(len(pieces)):
        pieces[word] = int64s_at(blank.pieces)[word]
    pieces[STOP_WORD] = pieces[PIECE_WORDS + STOP_WORD] = count
    pieces[ADDRESS_WORD] = data_of(x)
    pieces[PIECE_WORDS + ADDRESS_WORD] = data_of(y)
    solution = _fit_pieces(blank, count, pieces)
    return line_numbers(solution) if solution.status == SOLVED and solution.rank == 2 else None
