"""When an estimate can be told from 0."""

import numpy as np


def t_statistics(estimates: np.ndarray, stderr: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """`estimates / stderr`, and NaN where both are within the estimates' `rounding` error.

    On a perfect fit the ratio for a term that does not matter is one of two rounding errors, and
    could be anything. An estimate of 0 beside real residuals keeps its t of 0.
    """
    undecided = (np.abs(estimates) <= rounding) & (stderr <= rounding)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(undecided, np.nan, estimates / stderr)


def critical_value(df: np.ndarray | float, level: float) -> np.ndarray:
    """The t that a two-sided interval reaches."""
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return np.asarray(-stdtrit(df, (1 - level) / 2))
