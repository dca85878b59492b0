"""The errors of fits on other rows, from those rows' summary alone."""

from typing import Any

import numpy as np

from fastols._core.linalg.products import times_transposed
from fastols._core.reading.scaling import Scaling


def held_out_rss(summary: Any, scaling: Scaling, slopes: np.ndarray) -> np.ndarray:
    """The (fits, targets) weighted sums of squared errors, in the summary's own scaling.

    `slopes` is (fits, targets, terms): each target's height and slopes, under `scaling`.
    """
    _, targets, terms = slopes.shape
    columns = terms + targets
    own = summary.scaling
    ratios = own.scales[:columns] / scaling.scales[:columns]
    moved = own.shifts[:columns] / ratios - scaling.shifts[:columns]
    restated = slopes / ratios[:terms]
    restated[..., 0] = slopes[..., 0] + (slopes[..., 1:] * moved[1:terms]).sum(-1) - moved[terms:]
    restated *= ratios[terms:, None]
    matrix = summary.factor.matrix
    rows = summary.factor.terms
    factor = np.ascontiguousarray(matrix[:terms, :rows].T)
    fitted = times_transposed(restated.reshape(-1, terms), factor).reshape(-1, targets, rows)
    misfit = fitted - matrix[terms:columns, :rows]
    return np.asarray((misfit**2).sum(axis=-1) + summary.factor.unexplained[terms:])
