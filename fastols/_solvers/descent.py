"""Steepest descent and conjugate gradients: one loop, one pass over the rows an iteration.

Each step goes exactly to the bottom of its line. A round of steps updates the gradient by
recurrence, and starts from an exact one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastols._kernels.conjugate import Metric, Search, advance
from fastols._solvers.objective import Objective, Point, dots

DEEPEST_FALL = 1e-11  # of a round's first gradient; a recurrence that fell further is rounding
_MARGIN = 10.0  # on an estimate of the reach, which can only err low


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))


def add_exactly(high: np.ndarray, low: np.ndarray, move: np.ndarray) -> tuple[np.ndarray, ...]:
    """`high + low + move`, again as a high and a low part."""
    low = low + move
    total = high + low
    return total, low - (total - high)


@dataclass
class Gauge:
    """Turns a gradient into the error of the slopes: at most `reach` times its size.

    The reach is learnt from how the slopes and the gradient have changed together, unless the
    ridge bounds it. A direction that the descent has not met is missing from a learnt reach.
    """

    objective: Objective
    weights: np.ndarray  # of the squares in a gradient's size
    reach: float
    learns: bool
    assumed_reach: float = 0.0  # a precaution: the least that errors are estimated with

    @classmethod
    def learning(cls, objective: Objective, diagonal: np.ndarray) -> "Gauge":
        """`diagonal` is the descent's: only in its units are the flat directions the slow ones."""
        return cls(objective, 1 / diagonal, _MARGIN, learns=True)

    @classmethod
    def bounding(cls, objective: Objective) -> "Gauge":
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


@dataclass
class Descent:
    """Runs rounds of steps until its `budget` of iterations is spent."""

    objective: Objective
    gauge: Gauge
    diagonal: np.ndarray  # sets each feature's unit of distance
    flatness: np.ndarray  # as in `Metric`
    budget: int
    conjugate: bool = True
    history: list[np.ndarray] = field(default_factory=list)  # the rss after each iteration

    def _begin(self, start: np.ndarray, point: Point, fall: float) -> Search:
        direction = point.downhill / self.diagonal
        size = self.gauge.size(point.downhill)
        return Search(
            start=start,
            moved=np.zeros_like(start),
            downhill=point.downhill.copy(),
            direction=direction,
            power=dots(point.downhill, direction),
            size=size,
            goal=size / 10,
            floor=size * fall,
            rss=point.rss.copy(),
            active=size > 0,
            stuck=np.zeros(len(start), bool),
        )

    def run(
        self,
        start: np.ndarray,
        point: Point,
        is_unfinished: Callable[[Search], np.ndarray],
        fall: float = DEEPEST_FALL,
        movable: np.ndarray | None = None,
    ) -> Search:
        """One round from `start`, until the gradient is down to `fall` of its size.

        At each tenfold fall, a target stops unless it `is_unfinished`. With `movable`, which flags
        the slopes that may change, the point's gradient must be 0 for the others.
        """
        objective, gauge = self.objective, self.gauge
        metric = Metric(1 / self.diagonal, gauge.weights, self.flatness, objective.penalties)
        search = self._begin(start, point, fall)
        active = search.active
        active &= is_unfinished(search)
        while self.budget and active.any():
            moved = search.moved.copy()
            downhill = search.downhill.copy()
            was_active = active.copy()
            search.goal[:] = search.size / 10
            is_short = True
            while self.budget and is_short:
                self.budget -= 1
                product = objective.curvature(search.direction)
                if movable is not None:
                    product *= movable
                is_short = advance(search, metric, product, self.conjugate)
                self.history.append(search.rss.copy())
            # On the way into a flat direction the slopes run off along it.
            lost = was_active & search.stuck
            search.moved[lost] = moved[lost]
            gauge.learn(search.moved - moved, search.downhill - downhill)
            active &= is_unfinished(search)
        return search
