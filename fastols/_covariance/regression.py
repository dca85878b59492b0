"""What inference is handed about a fit."""

from typing import NamedTuple

import numpy as np

from fastols._core.reading.scaling import Scaling
from fastols._core.solving.quality import residual_degrees
from fastols._core.solving.solution import Solution
from fastols._covariance.bread import Bread


class Regression(NamedTuple):
    """The parts of a sandwich. With absorbed effects, the rows are the within columns."""

    solution: Solution  # the estimates, their sums of squares and their dependences
    bread: Bread | None  # None if there is no factor
    scaling: Scaling  # in which the rows give the solution's scaled values
    absorbed: int  # the degrees of freedom that absorbed effects take
    nested: int  # those of them that clustered errors do not count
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
