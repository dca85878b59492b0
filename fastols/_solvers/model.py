"""Checking what a caller asks to fit, and whether it could be."""

import numpy as np

from fastols._kernels.solving.problem import Model
from fastols._kernels.solving.solution import SOLVER_NAMES
from fastols._kernels.summaries.moments import Moments

SOLVERS = SOLVER_NAMES[:4]
WIDEST_FACTOR = 4097  # terms; a square factor and its inverse then take 270 MB and a second
_NUMBERS = float, int, np.floating, np.integer


def checked_model(
    intercept: bool = True, ridge: float = 0.0, solver: str = "auto", adopts_constant: bool = True
) -> Model:
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {solver!r}")
    if intercept not in (True, False):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")
    if not isinstance(ridge, _NUMBERS):
        raise TypeError(f"ridge must be a number, not {ridge!r}")
    if not 0 <= ridge < np.inf:
        raise ValueError(f"ridge must be finite and not negative, not {ridge!r}")
    return Model(bool(intercept), float(ridge), SOLVERS.index(solver), adopts_constant)


def require_terms(model: Model, terms: int) -> None:
    if terms == 1 and not model.intercept:
        raise ValueError("there is nothing to fit: X has no columns, and intercept is False")


def require_weight(moments: Moments) -> None:
    if not moments.nobs:
        has_missing = "every row has a missing value or weight 0"
        cause = has_missing if moments.dropped else "all weights are zero"
        raise ValueError(f"there are no rows to fit: {cause}")
