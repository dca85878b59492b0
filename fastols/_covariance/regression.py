"""The parts of a fit from which its covariance and tests are computed."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.scaling import Scaling
from fastols._core.solving.quality import residual_degrees
from fastols._core.solving.solution import Solution
from fastols._covariance.bread import Bread


class Regression(NamedTuple):
    """A solution, its bread and its degrees of freedom; with effects, of the within columns."""

    solution: Solution  # the estimates, their sums of squares and their dependences
    bread: Bread | None  # None if the solution has no R⁻¹
    scaling: Scaling  # turns the rows into the solution's scaled values
    absorbed: int  # the degrees of freedom that absorbed effects take
    nested: int  # how many of those are nested in clusters, and so not counted by clustered errors
    nested_by_key: tuple[int, ...]  # the same under each cluster key alone; empty without effects

    @classmethod
    def of(
        cls,
        solution: Solution,
        absorbed: int = 0,
        nested: int = 0,
        nested_by_key: tuple[int, ...] = (),
    ) -> "Regression":
        bread = Bread(solution) if len(solution.basis) else None
        return cls(solution, bread, solution.scaling, absorbed, nested, nested_by_key)

    @property
    def slopes(self) -> np.ndarray:
        return self.solution.slopes

    @property
    def df_resid(self) -> int:
        return max(residual_degrees(self.solution) - self.absorbed, 0)

    @property
    def nobs(self) -> int:
        return self.solution.moments.nobs

    @property
    def has_errors(self) -> bool:
        """Whether to report standard errors. An exact fit of minimum norm reports NaN."""
        return self.bread is not None or (self.solution.is_dependent and not self.df_resid)

    @property
    def residual_variance(self) -> np.ndarray:
        """Each target's σ² in scaled values; NaN if no degree of freedom is left."""
        return self.solution.rss / (self.df_resid or np.nan)
