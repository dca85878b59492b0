"""What inference is handed about a fit."""

from typing import NamedTuple

import numpy as np

from fastols._inference.bread import Bread
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.solving.quality import residual_degrees
from fastols._kernels.solving.solution import Solution


class Regression(NamedTuple):
    """The parts of a sandwich, which need not all come from one least-squares solution.

    A row is read in the `scaling`. Its residual is its target less `slopes @ terms`, and its score
    is its weighted residual times `score_columns @ terms`.
    """

    solution: Solution  # the estimates, their sums of squares and their dependences
    df_resid: int
    bread: Bread | None  # None if there is no factor
    scaling: Scaling
    slopes: np.ndarray  # (targets, terms)
    score_columns: np.ndarray | None = None  # (the bread's terms, terms); None if they are the same

    @classmethod
    def of(cls, solution: Solution) -> "Regression":
        """That of plain least squares."""
        bread = Bread(solution) if len(solution.basis) else None
        return cls(solution, residual_degrees(solution), bread, solution.scaling, solution.slopes)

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
