"""Steepest descent and conjugate gradients: one loop, one pass over the rows an iteration.

Each step is an exact line search. A *round* of steps starts from an exact gradient, and updates it
by recurrence.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastols._iterative.descent_steps import Preconditioning, Search, advance
from fastols._iterative.gauge import ErrorGauge
from fastols._iterative.objective import Objective, Point, dots

DEEPEST_FALL = 1e-11  # of a round's first gradient; a recurrence that fell further is rounding


@dataclass
class Descent:
    """Runs rounds of steps until its `budget` of iterations is spent."""

    objective: Objective
    gauge: ErrorGauge
    diagonal: np.ndarray  # sets each feature's unit of distance
    flatness: np.ndarray  # as in `Preconditioning`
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
        objective = self.objective
        gauge = self.gauge
        metric = Preconditioning(
            1 / self.diagonal, gauge.weights, self.flatness, objective.penalties
        )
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
