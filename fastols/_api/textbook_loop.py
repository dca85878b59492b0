"""The textbook loop for a line. `loop.py_func` is the same code, uncompiled."""

import numpy as np

from fastols._jit.decorators import kernel


@kernel
def loop(x: np.ndarray, y: np.ndarray, x_mean: float, y_mean: float) -> tuple[float, float]:
    """Σ (x - x̄)(y - ȳ) and Σ (x - x̄)², one point at a time."""
    covariation = variation = 0.0
    for x_i, y_i in zip(x, y):  # noqa: B905
        covariation += (x_i - x_mean) * (y_i - y_mean)
        variation += (x_i - x_mean) ** 2
    return covariation, variation
