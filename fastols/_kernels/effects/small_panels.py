"""The effects of a small panel, where threads gain more by sharing its columns than its sweeps."""

from typing import NamedTuple

import numpy as np

from fastols._kernels.effects.cells import Cells
from fastols._kernels.effects.descent import Descent, descend
from fastols._kernels.effects.level_sums import round_sums
from fastols._kernels.effects.sweeps import Sweep, multiply_rows, sweep_range
from fastols._kernels.runtime.chunks import claimed
from fastols._kernels.runtime.jit import kernel, portable
from fastols._kernels.runtime.memory import zero_matrix
from fastols._kernels.runtime.quads import QUAD, get_quad, store_quad


class _SerialEquations(NamedTuple):
    """What `descend` asks of equations, with the weights alone as their preconditioner."""

    cells: Cells
    others: np.ndarray  # the cells' as one vector
    per_other_weight: np.ndarray
    per_main_weight: np.ndarray
    patience: int
    sums: np.ndarray

    @portable
    def sweep(self, effects: np.ndarray, means: np.ndarray) -> np.ndarray:
        given = Sweep(effects, self.per_main_weight, means, False)
        sweep_range(self.cells, self.others, 0, len(self.per_main_weight), given, self.sums)
        return self.sums

    @portable
    def image(self, direction: np.ndarray) -> np.ndarray:
        return self.sweep(direction, direction[:0])

    @portable
    def precondition(self, residual: np.ndarray, guess: np.ndarray) -> None:
        multiply_rows(residual, self.per_other_weight, guess)

    @portable
    def hurry(self, descent: Descent) -> bool:
        descent.is_abandoned = True
        return True


@kernel
def solve_quads(
    counters: np.ndarray,
    cells: Cells,
    others: np.ndarray,
    per_weight: np.ndarray,
    patience: int,
    sums: np.ndarray,
    goals: np.ndarray,
    effects: np.ndarray,
) -> None:
    """Chunk c has the columns from 4c on. Their effects go to `effects[1:]`.

    Each of the `goals` becomes the energy reached, if that is larger; or NaN if it was too slow.
    """
    for quad in claimed(counters):
        first_main = len(sums) - (len(cells.starts) - 1)
        own = zero_matrix(len(sums), QUAD)
        round_sums(sums, quad, own)
        of_main = own[first_main:]
        multiply_rows(of_main, per_weight[first_main:], of_main)
        if first_main:
            weights = per_weight[:first_main], per_weight[first_main:]
            scratch = zero_matrix(first_main, QUAD)
            equations = _SerialEquations(cells, others, *weights, patience, scratch)
            descent = descend(equations, own[:first_main], of_main, goals[QUAD * quad :])
            for k in range(QUAD):
                reached = max(descent.energies[k], goals[QUAD * quad + k])
                goals[QUAD * quad + k] = np.nan if descent.is_abandoned else reached
        for level in range(len(own)):
            store_quad(effects, 1 + level, QUAD * quad, get_quad(own, level))
