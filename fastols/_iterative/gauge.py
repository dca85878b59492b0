"""How far some slopes may be from the answer, judged by their gradient."""

from dataclasses import dataclass

import numpy as np

from fastols._iterative.objective import Objective, dots, ratio

_MARGIN = 10.0  # on an estimate of the reach, which can only err low


@dataclass
class ErrorGauge:
    """Bounds the error of the slopes by the gradient's size times a factor, the `reach`.

    The reach is learnt from how the slopes and the gradient have changed together, unless the
    ridge bounds it. A direction that the descent has not met is missing from a learnt reach.
    """

    objective: Objective
    weights: np.ndarray  # of the squares in a gradient's size
    reach: float
    learns: bool
    assumed_reach: float = 0.0  # a precaution: a floor on the reach when estimating errors

    @classmethod
    def learning(cls, objective: Objective, diagonal: np.ndarray) -> "ErrorGauge":
        """Learn the reach in the descent's units: only there are the flat directions slow ones."""
        return cls(objective, 1 / diagonal, _MARGIN, learns=True)

    @classmethod
    def bounding(cls, objective: Objective) -> "ErrorGauge":
        """No direction curves less than the penalties P, so ‖P^½ error‖ <= ‖P^-½ gradient‖."""
        penalties = np.maximum(objective.penalties, 1e-100 * objective.diagonal).clip(1e-300)
        reach = (objective.norms / np.sqrt(penalties)).max(initial=0)
        return cls(objective, 1 / penalties, float(reach), learns=False)

    def size(self, gradient: np.ndarray) -> np.ndarray:
        return np.sqrt(dots(gradient * self.weights, gradient))

    def length(self, slopes: np.ndarray) -> np.ndarray:
        return np.asarray((np.abs(slopes) * self.objective.norms).max(axis=1, initial=0))

    def learn(self, moved: np.ndarray, change: np.ndarray) -> None:
        if self.learns:
            roots = np.sqrt(self.weights)
            distance = ratio(np.abs(moved), roots).max(axis=1, initial=0)
            # The same distance along the largest column would be the largest error.
            length = distance * (self.objective.norms * roots).max(initial=0)
            seen = ratio(length, self.size(change)).max()
            self.reach = max(self.reach, _MARGIN * float(seen))

    def scales(self, slopes: np.ndarray) -> np.ndarray:
        """What each target's error is relative to: its own norm, or its largest scaled slope."""
        return np.asarray(np.maximum(self.objective.target_norms, self.length(slopes)))

    def error(self, size: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return ratio(max(self.reach, self.assumed_reach) * size, self.scales(slopes))
