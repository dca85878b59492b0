"""Sets of dummies as the kernels see them.

A *set* is the dummies that share one code for each row, and has a *slot* for each code. Its first
slot is for the rows that are 0 in all of its columns, so that no loop needs a branch.
"""

import numpy as np

from fastols._jit.addresses import doubles_at, int32s_at
from fastols._jit.decorators import LANES, routine
from fastols._jit.simd import (
    load_doubles,
    round_up,
    splat,
    store,
)
from fastols._jit.structs import Indexes, Struct


class DummySets(Struct):
    """The addresses of each set's arrays, which the struct's creator must keep alive."""

    codes: Indexes  # for each set, the address of its int32 codes
    multipliers: Indexes  # likewise, of float64; 0 if they are all 1
    starts: Indexes  # each set's first slot, and then the number of slots


@routine
def codes_from(sets: DummySets, which: int, row: int) -> np.ndarray:
    return int32s_at(sets.codes[which] + 4 * row)


@routine
def load_multipliers(sets: DummySets, which: int, row: int, count: int, out: np.ndarray) -> None:
    """Fill `out[which]`, in whole vectors."""
    address = sets.multipliers[which]
    zero = splat(0.0)
    for i in range(0, round_up(count, LANES), LANES):
        values = load_doubles(address + 8 * (row + i), count - i, zero) if address else splat(1.0)
        store(out, which, i, values)


@routine
def multiplier(sets: DummySets, which: int, row: int) -> float:
    address = sets.multipliers[which]
    return doubles_at(address)[row] if address else 1.0
