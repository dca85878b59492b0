"""The normal equations of the dummies alone, which give any column's effects from its level sums.

The main factor is eliminated exactly. Conjugate gradients solve for the other levels, on four
columns at once.
"""

import numpy as np

from fastols._designs.effects.panel import Panel
from fastols._kernels.effects.cells import Cells
from fastols._kernels.effects.descent import Descent, start_descent, step_along, turn
from fastols._kernels.effects.sweeps import (
    Sweep,
    add_up_chunks,
    multiply_rows,
    sweep,
)
from fastols._kernels.runtime.chunks import share
from fastols._kernels.runtime.memory import aligned_matrix
from fastols._kernels.runtime.quads import QUAD
from fastols._kernels.solving.problem import UNIT_ROUNDOFF
from fastols._progress import show_progress
from fastols._solvers.effects.preconditioners import SMALLEST_WEAK_PIVOT, preconditioners
from fastols._threads import get_num_threads

_GAIN = 1e-11  # the share of its input that a solve leaves; rounding can leave a tenth of that
_CHUNK_CELLS = 2**14  # fewer take less time than waking a thread
_CELLS_PER_LEVEL = 16  # in a chunk, for clearing and adding up its sums to cost little
_MOST_CHUNKS = 64
_PATIENCE = 48  # iterations that cost as much as a stronger preconditioner and its own iterations
_MOST_ITERATIONS = 3000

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


def _is_slow(gaps: list[float], patience: int) -> bool:
    """From the logarithms of the energy over its goal, at the pace of the latest iterations."""
    latest = patience // 16
    return len(gaps) > latest and gaps[-1] * latest > patience * (gaps[-1 - latest] - gaps[-1])


def _gain_over_weak_links(cells: Cells, level_weights: np.ndarray) -> float:
    """The rounding errors in a heavy level's sums may have to flow through the lightest cell."""
    lightest = max(cells.weights.min() / level_weights.max(), SMALLEST_WEAK_PIVOT)
    return float(max(4 * UNIT_ROUNDOFF / np.sqrt(lightest), _GAIN))


class Equations:
    def __init__(self, panel: Panel, has_weak_links: bool) -> None:
        self.cells = panel.cells
        self.level_weights = panel.level_weights()
        self.has_weak_links = has_weak_links
        self.gain = _GAIN
        if has_weak_links:
            self.gain = _gain_over_weak_links(self.cells, self.level_weights)
        self.others = panel.numbering.other_levels
        self.per_main_weight = 1 / self.level_weights[self.others :]
        self.bounds = _chunk_bounds(panel)
        self.threads = get_num_threads() if len(self.bounds) > 2 else 1
        self.sums = aligned_matrix((len(self.bounds) - 1) * self.others, QUAD)
        self.stronger = preconditioners(panel, self.level_weights, has_weak_links)
        self.precondition = next(self.stronger)
        self.patience = _PATIENCE
        self.iterations = 0

    def _strengthen(self) -> bool:
        """False, with a patience of 0 from then on, if there is nothing stronger."""
        stronger = next(self.stronger, None)
        self.precondition = stronger or self.precondition
        self.patience = 3 * self.patience if stronger else 0
        return stronger is not None

    def _sweep(self, effects: np.ndarray, means: np.ndarray = _NO_MEANS) -> np.ndarray:
        chunks = len(self.bounds) - 1
        given = Sweep(effects, self.per_main_weight, means, self.has_weak_links)
        arguments = self.cells, self.cells.others.ravel(), self.bounds, given, self.sums
        share(sweep, range(chunks), self.threads, arguments)
        if chunks > 1:
            add_up_chunks(self.sums, self.others)
        return self.sums[: self.others]

    def _descend(self, descent: Descent, effects: np.ndarray) -> None:
        """Improve the other levels' effects in place."""
        gaps: list[float] = []
        for _ in range(_MOST_ITERATIONS):
            self.precondition(descent.residual, descent.guess)
            if not (gap := turn(descent, not gaps)):
                break
            gaps.append(gap)
            if self.patience and _is_slow(gaps, self.patience) and self._strengthen():
                gaps = []
                continue
            step_along(descent, self._sweep(descent.direction), effects)
            self.iterations += 1
            show_progress(self.iterations, None, "iterations")

    def between_squares(self, sums: np.ndarray) -> np.ndarray:
        """What each factor alone would explain of four columns, added up."""
        return np.asarray(np.einsum("lk,lk->k", sums, sums / self.level_weights[:, None]))

    def solve(self, sums: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Replace the sums of four columns by their effects. Returns their energies."""
        of_others = sums[: self.others]
        of_main = sums[self.others :]
        multiply_rows(of_main, self.per_main_weight, of_main)
        if not self.others:
            return np.zeros(QUAD)
        descent = start_descent(of_others, goals)
        descent.residual[:] -= self._sweep(of_others, of_main)
        self._descend(descent, of_others)
        self._sweep(of_others, of_main)
        return descent.energies
