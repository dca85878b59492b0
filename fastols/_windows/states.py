"""A *state*: some rows' means, and their centred cross-products as U' D U with a unit triangle U.

That is a QR factorisation without its square roots (Gentleman 1973). A state is one row of numbers.
Its columns are a table's features and then its targets, counted from 0 and padded to whole quads
(vectors of 4). In order it holds: the total weight, the number of rows, D, the means, and U by row.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from fastols._jit.decorators import inlined
from fastols._jit.quads import QUAD
from fastols._jit.simd import round_up
from fastols._jit.vectors import INT64

WEIGHT = 0
NOBS = 1
DIAGONAL = 2  # where D starts. A target's entry is its unexplained sum of squares

# A join costs p³, and growing a whole window a few times p². They were measured to meet about here.
FEWEST_WIDE = 40

# A feature's entry of D before any row: a ridge so slight that the first row to vary replaces it.
EMPTY_DIAGONAL = 2.0**-500


@intrinsic
def _number(typing_context: Any, count: Any) -> Any:
    """A count that is given as an int, or as a tuple's length, which is a compile-time constant."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence) -> Any:
        return INT64(len(count)) if isinstance(count, types.BaseTuple) else values[0]

    return types.int64(count), emit


class StateLayout(NamedTuple):
    """Offsets into a state. A count given as a tuple of that length is a compile-time constant."""

    given_features: Any
    given_targets: Any

    @inlined
    def features(self) -> int:
        return _number(self.given_features)

    @inlined
    def columns(self) -> int:
        return _number(self.given_features) + _number(self.given_targets)

    @inlined
    def is_wide(self) -> bool:
        """Whether to grow each window whole, and not to join it from a head and a tail."""
        return self.features() >= FEWEST_WIDE

    @inlined
    def width(self) -> int:
        return round_up(self.columns(), QUAD)

    @inlined
    def high(self) -> int:
        """Where the means' high parts start. With low parts, no offset rounds the deviations."""
        return round_up(DIAGONAL + self.columns(), QUAD)

    @inlined
    def low(self) -> int:
        return self.high() + self.width()

    @inlined
    def row(self, j: int) -> int:
        """U[j, k] is at `row(j) + k`, for k > j. Whole quads to the left are not stored."""
        quads = (j + 1) >> 2
        left_out = QUAD * quads * (j - 2 * quads)  # in this row and those above it
        return self.high() + (2 + j) * self.width() - left_out

    @inlined
    def to_next_row(self, j: int) -> int:
        return self.width() - ((j + 2) & -QUAD)

    @inlined
    def words(self) -> int:
        """The length of a state in float64s, rounded up to whole cache lines."""
        return round_up(self.row(self.features() - 1) + self.width(), 8)
