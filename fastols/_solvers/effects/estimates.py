"""What a fit keeps of the effects that it absorbed."""

from typing import NamedTuple

import numpy as np

from fastols._inputs.encoding.terms import Term
from fastols._inputs.key_sets import KeySet
from fastols._solvers.effects.components import Components


class FactorEffects(NamedTuple):
    term: Term
    levels: KeySet
    values: np.ndarray  # (levels, targets), in the data's own units


class Effects(NamedTuple):
    """A fitted value is y's origin, plus `coef` times X less its origins, plus the effects.

    So an offset in the data rounds nothing. The effects are any one of the least-squares solutions.
    """

    factors: tuple[FactorEffects, ...]
    pairs: tuple[Components, ...]
    rank: int  # the degrees of freedom that they take
    origins: np.ndarray  # of the features and then the targets, in the data's own units
    r2: np.ndarray  # for each target, of the whole model
    dropped: int  # rows, for a missing value; the solution counts the singletons too
    singletons: int
