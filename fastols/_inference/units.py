"""From a solution's scaled values to the data's own units, and back.

Arrays have a first axis over the targets. Scales are applied one at a time, since their product can
overflow where the result does not.
"""

import numpy as np

from fastols._core.solving.solution import Solution
from fastols._core.summaries.moments import mean_log_weight


def unscale_rss(solution: Solution) -> np.ndarray:
    scales = solution.target_scales
    with np.errstate(over="ignore"):
        return np.asarray(solution.rss / solution.scaling.scales[0] / scales / scales)


def unscale_log_rss(solution: Solution) -> np.ndarray:
    """The log of the rss, with the weights divided by their geometric mean."""
    moments = solution.moments
    with np.errstate(divide="ignore"):
        logs = np.log(solution.rss) - 2 * np.log(solution.target_scales)
    return np.asarray(logs - mean_log_weight(moments))


def unscale_sigma(solution: Solution, sigma: np.ndarray) -> np.ndarray:
    """Convert sigma to the data's units: the standard deviation of a residual of weight 1."""
    return np.asarray(sigma / np.sqrt(solution.scaling.scales[0]) / solution.target_scales)


def unscale_rows(solution: Solution, differences: np.ndarray) -> None:
    """In place, convert (targets, rows) differences, such as residuals, to the targets' units."""
    differences /= solution.target_scales[:, None]


def scale_rows(solution: Solution, differences: np.ndarray) -> None:
    """The inverse of `unscale_rows`."""
    differences *= solution.target_scales[:, None]


def scale_weights(solution: Solution, weights: np.ndarray | float) -> np.ndarray:
    return np.asarray(weights * solution.scaling.scales[0])


def rss_of_refit(solution: Solution, refit: Solution) -> np.ndarray:
    """The refit's rss in the scaled values of `solution`, whose scaled weights it was given."""
    ratios = solution.target_scales / refit.target_scales
    return np.asarray(refit.rss / refit.scaling.scales[0] * ratios * ratios)
