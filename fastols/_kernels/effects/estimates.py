"""From every column's effects and a solution on the within columns, the effects of the fit."""

import numpy as np

from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.runtime.jit import brief_kernel, kernel
from fastols._kernels.runtime.memory import zero_vector
from fastols._kernels.solving.solution import Solution
from fastols._kernels.summaries.moments import Moments


@kernel
def add_fitted_effects(
    solution: Solution, raw: Scaling, first_target: int, effects: np.ndarray, out: np.ndarray
) -> None:
    """Add each target's `effects[1:]`, less the features' times its coefficients, to a column."""
    targets, terms = solution.params.shape
    shares = zero_vector(terms)
    for t in range(targets):
        for j in range(1, terms):
            shares[j] = solution.params[t, j] / raw.scales[j]
        unit = 1 / raw.scales[first_target + t]
        for level in range(len(out)):
            explained = 0.0
            for j in range(1, terms):
                explained += effects[1 + level, j - 1] * shares[j]
            out[level, t] += effects[1 + level, first_target + t - 1] * unit - explained


@brief_kernel
def origins_of(solution: Solution, raw: Scaling, first_target: int) -> np.ndarray:
    """The raw shifts of its features and then its targets, in the data's own units."""
    targets, terms = solution.params.shape
    origins = zero_vector(terms - 1 + targets)
    for place in range(len(origins)):
        j = place + 1 if place < terms - 1 else first_target + place - (terms - 1)
        origins[place] = raw.shifts[j] / raw.scales[j]
    return origins


@brief_kernel
def whole_r_squared(solution: Solution, raw: Scaling, moments: Moments) -> np.ndarray:
    """What the terms and the effects explain together of the raw targets."""
    scales = solution.scaling.scales
    shares = zero_vector(len(solution.rss))
    for t in range(len(shares)):
        j = moments.terms + t
        ratio = raw.scales[j] / scales[solution.moments.terms + t]
        rss = solution.rss[t] * (raw.scales[0] / scales[0]) * ratio * ratio
        shares[t] = 1 - rss / moments.squares[j] if moments.squares[j] > 0 else 1.0
    return shares
