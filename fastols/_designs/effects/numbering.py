"""One range of numbers for the levels of all the absorbed factors."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastols._inputs.factors import Factor
from fastols._kernels.effects.cells import Codes
from fastols._kernels.runtime.memory import address_of_array


class Numbering(NamedTuple):
    """The *main* factor is eliminated exactly. Its levels come after the others'."""

    sizes: tuple[int, ...]  # each factor's number of levels, in the caller's order
    main: int

    @property
    def others(self) -> list[int]:
        return [k for k in range(len(self.sizes)) if k != self.main]

    @property
    def levels(self) -> int:
        return sum(self.sizes)

    @property
    def other_levels(self) -> int:
        return self.levels - self.sizes[self.main]

    @property
    def spans(self) -> list[slice]:
        """The numbers of each factor's levels."""
        firsts = list(accumulate((self.sizes[k] for k in self.others), initial=0))
        firsts.insert(self.main, firsts.pop())
        return [slice(first, first + size) for first, size in zip(firsts, self.sizes, strict=True)]

    def codes(self, factors: Sequence[Factor], which: Sequence[int]) -> Codes:
        """Those of some of the factors, which the caller keeps alive."""
        spans = self.spans
        addresses = [address_of_array(factors[k].codes) for k in which]
        firsts = [spans[k].start for k in which]
        return Codes(np.array(addresses, np.int64), np.array(firsts, np.int64))
