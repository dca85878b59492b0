"""What a caller asks a solver to fit."""

from dataclasses import dataclass

import numpy as np

from fastols._summaries.summary import Summary

SOLVERS = ("auto", "cholesky", "qr", "svd")


@dataclass(slots=True)
class Model:
    """What to fit. With `anchors`, a constant column stands in for an absent intercept."""

    intercept: bool = True
    ridge: float = 0.0
    solver: str = "auto"
    anchors: bool = True

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {self.solver!r}")
        if self.intercept not in (True, False):
            raise TypeError(f"intercept must be True or False, not {self.intercept!r}")
        if not isinstance(self.ridge, float | int | np.floating | np.integer):
            raise TypeError(f"ridge must be a number, not {self.ridge!r}")
        if not 0 <= self.ridge < np.inf:
            raise ValueError(f"ridge must be finite and not negative, not {self.ridge!r}")

    def require_terms(self, terms: int) -> None:
        if terms == 1 and not self.intercept:
            raise ValueError("there is nothing to fit: X has no columns, and intercept is False")


class NoRowsError(ValueError):
    """Every row is dropped or has weight 0."""


def require_weight(summary: Summary) -> None:
    if not summary.nobs:
        cause = (
            "every row has a missing value or weight 0"
            if summary.dropped
            else "all weights are zero"
        )
        raise NoRowsError(f"there are no rows to fit: {cause}")
