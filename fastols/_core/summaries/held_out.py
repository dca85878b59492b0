"""The errors of fits on other rows, from those rows' triangle alone."""

import numpy as np

from fastols._core.linalg.products import times_transposed
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.triangle import Triangle


def held_out_rss(triangle: Triangle, scaling: Scaling, slopes: np.ndarray) -> np.ndarray:
    """The (fits, targets) weighted sums of squared errors, in the triangle's own scaling.

    `slopes` is (fits, targets, terms): each target's height and slopes, under `scaling`.
    """
    _, targets, terms = slopes.shape
    columns = terms + targets
    own = triangle.scaling
    ratios = own.scales[:columns] / scaling.scales[:columns]
    moved = own.shifts[:columns] / ratios - scaling.shifts[:columns]
    restated = slopes / ratios[:terms]
    restated[..., 0] = slopes[..., 0] + (slopes[..., 1:] * moved[1:terms]).sum(-1) - moved[terms:]
    restated *= ratios[terms:, None]
    matrix = triangle.factor.matrix
    factor = np.ascontiguousarray(matrix[:terms, :terms].T)
    fitted = times_transposed(restated.reshape(-1, terms), factor).reshape(slopes.shape)
    misfit = fitted - matrix[terms:columns, :terms]
    return np.asarray((misfit**2).sum(axis=-1) + triangle.factor.unexplained[terms:])
