"""Which slopes of a wide ridge fit are positive, by Newton's method on the residuals.

With residuals r, the best non-negative slopes are `max(A'W r, 0) / penalties`, and the right r
minimises `r'W r / 2 - r'W y + max(A'W r, 0)² / penalties / 2`. A Newton step on that is an ordinary
ridge fit of the features with `A'W r > 0`. r is stored as slopes b, with `r = y - A b`.
"""

import numpy as np
from scipy.optimize import brentq

from fastols._iterative.descent import Descent
from fastols._iterative.descent_steps import Search
from fastols._iterative.objective import Point, add_exactly, dots

_MOST_STEPS = 30  # 5 to 20 are usual; more mean that X is hardly wide, where projection does well

_SHARPNESS = 1e-6  # the error allowed in A'W r, relative to its size
_MOST_ROUNDS = 3


def _fit_some(descent: Descent, origin: Point, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ridge fit of the `chosen` features, and A'W r for all of them."""
    objective = descent.objective
    high = low = np.zeros_like(origin.downhill)
    point = origin

    def is_unfinished(search: Search) -> np.ndarray:
        pull = objective.penalties * (search.start + search.moved)
        return search.size > _SHARPNESS * descent.gauge.size(pull)

    for _ in range(_MOST_ROUNDS):
        start = point._replace(downhill=point.downhill * chosen)
        move = descent.run(high, start, is_unfinished, movable=chosen).moved
        if not move.any():
            break
        high, low = add_exactly(high, low, move)
        point = objective.examine(high, low)
    return high, point.downhill + objective.penalties * high


def _step_length(
    slopes: np.ndarray,
    move: np.ndarray,
    pull: np.ndarray,
    change: np.ndarray,
    penalties: np.ndarray,
) -> float:
    """The best share of one target's `move`. All of it lowers `pull`, or A'W r, by `change`."""

    def derivative(share: float) -> float:
        implied = np.maximum(pull - share * change, 0) / penalties
        return float(dots(change, slopes + share * move - implied))

    return float(brentq(derivative, 0, 1)) if derivative(0) < 0 < derivative(1) else 1.0


def guess_nonnegative(descent: Descent) -> np.ndarray:
    """Nearly optimal slopes to start from, or zeros if the positive set does not settle."""
    objective = descent.objective
    penalties = objective.penalties.clip(1e-300)
    slopes = zeros = objective.zeros()
    origin = objective.examine(zeros, zeros)
    pull = origin.downhill
    for _ in range(_MOST_STEPS):
        positive = pull > 0
        fitted, fitted_pull = _fit_some(descent, origin, positive)
        if not descent.budget:
            break
        if ((fitted_pull > 0) == positive).all():
            return np.asarray(fitted.clip(0))
        move = fitted - slopes
        change = pull - fitted_pull
        targets = zip(slopes, move, pull, change, strict=True)
        shares = np.array([[_step_length(*target, penalties)] for target in targets])
        slopes = slopes + shares * move
        pull = fitted_pull + (1 - shares) * change
    return zeros
