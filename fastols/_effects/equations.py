"""The normal equations of the dummies alone, which give any column's effects from its level sums.

The main factor is eliminated exactly. Conjugate gradients solve for the other levels, on four
columns at once.
"""

from functools import cached_property

import numpy as np

from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._effects.cells import Cells
from fastols._effects.conjugate_gradients import SearchState, iterate_to_convergence
from fastols._effects.level_sums import round_sums
from fastols._effects.panel import Panel
from fastols._effects.preconditioners import (
    SMALLEST_WEAK_PIVOT,
    Preconditioner,
    large_factors,
    preconditioners,
)
from fastols._effects.sweeps import (
    Sweep,
    add_up_chunks,
    multiply_rows,
    sweep_chunks,
)
from fastols._jit.chunks import share
from fastols._jit.memory import aligned_matrix
from fastols._jit.quads import QUAD
from fastols._progress import show_progress
from fastols._threads import get_num_threads

_GAIN = 1e-11  # a solve's error relative to its input; rounding can leave a tenth of that
_CHUNK_CELLS = 2**14  # fewer take less time than waking a thread
_CELLS_PER_LEVEL = 16  # in a chunk, for clearing and adding up its sums to cost little
_MOST_CHUNKS = 64
_PATIENCE = 48  # iterations that cost as much as a stronger preconditioner and its own iterations

_NO_MEANS = np.empty((0, QUAD))


def _chunk_bounds(panel: Panel) -> np.ndarray:
    """The main levels at which chunks start. They do not depend on the threads."""
    starts = panel.cells.starts
    cells = int(starts[-1])
    fewest = max(_CHUNK_CELLS, _CELLS_PER_LEVEL * panel.numbering.other_levels)
    wanted = min(max(cells // fewest, 1 + (cells > 2 * _CHUNK_CELLS)), _MOST_CHUNKS)
    chunks = 1 << wanted.bit_length() - 1
    if chunks == 1:
        return np.array([0, len(starts) - 1])
    return np.searchsorted(starts, np.arange(chunks + 1) * cells // chunks)


def _gain_over_weak_links(cells: Cells, level_weights: np.ndarray) -> float:
    """By how much a round can shrink the errors, where a light cell links heavy levels."""
    lightest = max(cells.weights.min() / level_weights.max(), SMALLEST_WEAK_PIVOT)
    return float(max(4 * UNIT_ROUNDOFF / np.sqrt(lightest), _GAIN))


class Equations:
    """Solves for the effects. `iterate_to_convergence` calls the first three methods."""

    def __init__(self, panel: Panel, has_weak_links: bool) -> None:
        self.cells = panel.cells
        self.level_weights = panel.level_weights()
        self.has_weak_links = has_weak_links
        self.gain = _GAIN
        if has_weak_links:
            self.gain = _gain_over_weak_links(self.cells, self.level_weights)
        self.others = panel.numbering.other_levels
        self.per_weight = 1 / self.level_weights
        self.bounds = _chunk_bounds(panel)
        self.stronger = preconditioners(panel, self.level_weights, has_weak_links)
        self.patience = _PATIENCE if large_factors(panel.numbering) and not has_weak_links else 0
        self.iterations = 0

    @cached_property
    def precondition(self) -> Preconditioner:
        return next(self.stronger)

    @cached_property
    def _sums(self) -> np.ndarray:
        return aligned_matrix((len(self.bounds) - 1) * self.others, QUAD)

    @cached_property
    def _threads(self) -> int:
        return get_num_threads()

    def sweep(self, effects: np.ndarray, means: np.ndarray) -> np.ndarray:
        chunks = len(self.bounds) - 1
        given = Sweep(effects, self.per_weight[self.others :], means, self.has_weak_links)
        arguments = self.cells, self.cells.others.ravel(), self.bounds, given, self._sums
        share(sweep_chunks, range(chunks), self._threads, arguments)
        if chunks > 1:
            add_up_chunks(self._sums, self.others)
        return self._sums[: self.others]

    def image(self, direction: np.ndarray) -> np.ndarray:
        self.iterations += 1
        show_progress(self.iterations, None, "iterations")
        return self.sweep(direction, _NO_MEANS)

    def strengthen(self, search: SearchState) -> bool:
        """Restart with a stronger preconditioner, and return whether there was one left."""
        stronger = next(self.stronger, None)
        self.patience = 3 * self.patience if stronger else 0
        if stronger:
            self.precondition = stronger
            search.steps = 0
        return stronger is not None

    def _solve_quad(self, sums: np.ndarray, goals: np.ndarray) -> None:
        """Replace the sums of four columns by their effects."""
        of_main = sums[self.others :]
        multiply_rows(of_main, self.per_weight[self.others :], of_main)
        if self.others:
            search = iterate_to_convergence(self, sums[: self.others], of_main, goals)
            np.maximum(goals, search.energies, out=goals)

    def solve(self, sums: np.ndarray, goals: np.ndarray, gain: float) -> np.ndarray:
        """All columns' effects, as (1 + levels, padded columns), from their `read_level_sums`.

        A column aims for an energy: its goal or, if larger, `gain²` times the sum of squares that
        the factors explain singly. `goals` are raised to the energies reached. Row 0 is spare.
        """
        parts = []
        for quad, own in enumerate(goals.reshape(-1, QUAD)):
            parts.append(aligned_matrix(1 + len(sums), QUAD))
            rounded = parts[-1][1:]
            round_sums(sums, quad, rounded)
            if gain:
                between = np.einsum("lk,lk->k", rounded, rounded / self.level_weights[:, None])
                np.maximum(own, gain**2 * between, out=own)
            self._solve_quad(rounded, own)
        return np.hstack(parts) if len(parts) > 1 else parts[0]
