"""Predictions from neighbours that are already found."""

from collections.abc import Callable

import numpy as np

from fastols._inputs.arrays import read_only
from fastols._kernels.neighbors.distances import Best, average

Weights = str | Callable[[np.ndarray], np.ndarray] | None


def neighbor_means(best: Best, k: int, weights: Weights, y: np.ndarray) -> np.ndarray:
    """The weighted mean of `y`, (n,) or (n, t), over each query's first k neighbours."""
    distances, rows = best
    if callable(weights):
        shares = np.asarray(weights(distances[:, :k].copy()), np.float64)
        if shares.shape != (len(rows), k):
            raise ValueError(f"weights must return shape {(len(rows), k)}, not {shares.shape}")
        return np.einsum("qk,qk...->q...", shares / shares.sum(1, keepdims=True), y[rows[:, :k]])
    means = np.empty((len(rows), *y.shape[1:]))
    targets = read_only(y.reshape(len(y), -1))
    average(best, k, weights == "distance", targets, means.reshape(len(rows), -1))
    return means
