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
    others: list[int]
    levels: int
    other_levels: int
    spans: list[slice]  # the numbers of each factor's levels

    @classmethod
    def of(cls, sizes: Sequence[int], main: int) -> "Numbering":
        others = [k for k in range(len(sizes)) if k != main]
        firsts = list(accumulate([sizes[k] for k in others], initial=0))
        firsts.insert(main, firsts.pop())
        spans = [slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
        return cls(tuple(sizes), main, others, sum(sizes), firsts[main], spans)

    def codes(self, factors: Sequence[Factor], which: Sequence[int]) -> Codes:
        """Those of some of the factors, which the caller keeps alive."""
        addresses = [address_of_array(factors[k].codes) for k in which]
        firsts = [self.spans[k].start for k in which]
        return Codes(np.array(addresses, np.int64), np.array(firsts, np.int64))
