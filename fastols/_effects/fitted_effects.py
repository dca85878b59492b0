"""The effects that a fit keeps, from each column's effects and the fit's slopes.

A solution's column j is the raw table's column `places[j]`.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.scaling import Scaling
from fastols._core.solving.solution import Solution
from fastols._core.summaries.moments import Moments
from fastols._effects.components import Components
from fastols._formula.terms import Term, name_of
from fastols._inputs.frames.new_frames import distinct_names
from fastols._inputs.keys.key_sets import KeySet
from fastols._jit.decorators import brief_kernel, kernel
from fastols._jit.memory import zero_vector
from fastols._wording import counted, listed


@kernel
def add_fitted_effects(
    solution: Solution, raw: Scaling, places: np.ndarray, effects: np.ndarray, out: np.ndarray
) -> None:
    """Add each target's `effects[1:]`, less the features' times its coefficients, to a column."""
    targets, terms = solution.params.shape
    shares = zero_vector(terms)
    for t in range(targets):
        for j in range(1, terms):
            shares[j] = solution.params[t, j] / raw.scales[places[j]]
        target = places[terms + t]
        unit = 1 / raw.scales[target]
        for level in range(len(out)):
            explained = 0.0
            for j in range(1, terms):
                explained += effects[1 + level, places[j] - 1] * shares[j]
            out[level, t] += effects[1 + level, target - 1] * unit - explained


def origins_of(raw: Scaling, places: np.ndarray) -> np.ndarray:
    """The shifts of the raw features and then the targets, in the data's own units."""
    return np.asarray(raw.shifts[places[1:]] / raw.scales[places[1:]])


@brief_kernel
def whole_r_squared(
    solution: Solution, raw: Scaling, moments: Moments, places: np.ndarray
) -> np.ndarray:
    """What the terms and the effects explain together of the raw targets."""
    scales = solution.scaling.scales
    shares = zero_vector(len(solution.rss))
    for t in range(len(shares)):
        j = places[solution.moments.terms + t]
        ratio = raw.scales[j] / scales[solution.moments.terms + t]
        rss = solution.rss[t] * (raw.scales[0] / scales[0]) * ratio * ratio
        shares[t] = 1 - rss / moments.squares[j] if moments.squares[j] > 0 else 1.0
    return shares


class FactorEffects(NamedTuple):
    term: Term
    levels: KeySet
    values: np.ndarray  # (levels, targets), in the data's own units
    weights: np.ndarray | None  # in proportion to each level's; None in older files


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

    @property
    def names(self) -> list[str]:
        """The factors' names, made distinct."""
        return distinct_names(name_of(factor.term) for factor in self.factors)

    def of_target(self, t: int) -> "Effects":
        """The effects that a fit of target t alone would have."""
        features = len(self.origins) - len(self.r2)
        return self._replace(
            factors=tuple(each._replace(values=each.values[:, t : t + 1]) for each in self.factors),
            origins=np.append(self.origins[:features], self.origins[features + t]),
            r2=self.r2[t : t + 1],
        )

    def subtitle(self, full: bool) -> str:
        """The line above a summary's table."""
        named = zip(self.names, self.factors, strict=True)
        factors = [f"{name} ({counted(len(each.levels), 'level')})" for name, each in named]
        left_out = f"; {counted(self.singletons, 'singleton')} left out" if self.singletons else ""
        return f"Absorbed: {listed(factors, full)}{left_out}"
