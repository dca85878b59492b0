"""The largest and smallest singular values of a triangular matrix."""

from collections.abc import Callable

import numpy as np

# Smallest over largest eigenvalue: below SINGULAR it may be rounding, and REGULAR leaves 8 digits.
SINGULAR = 1e-13
REGULAR = 1e-5
MOST_DECOMPOSED = 512  # columns; a full decomposition takes 30 ms here, and 10 s at 4,000
_TOLERANCE = 1e-3  # of Lanczos' residual; the value itself is then much closer


def _norm_of(apply: Callable[..., np.ndarray], lower: np.ndarray) -> float:
    """The 2-norm of `lower` (`apply` is dtrmv) or of its inverse (dtrsv), by Lanczos' method."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def squared(vector: np.ndarray) -> np.ndarray:
        return apply(lower, apply(lower, vector, lower=1), lower=1, trans=1)

    operator = LinearOperator(lower.shape, squared, dtype=float)
    start = np.random.default_rng(0).standard_normal(len(lower))
    (largest,) = eigsh(operator, 1, v0=start, tol=_TOLERANCE, return_eigenvectors=False)
    return float(largest**0.5)


def extreme_singular_values(upper: np.ndarray) -> tuple[float, float]:
    """The largest and the smallest; to about 4 digits beyond MOST_DECOMPOSED columns."""
    if len(upper) <= MOST_DECOMPOSED:
        values = np.linalg.svd(upper, compute_uv=False)
        return float(values[0]), float(values[-1])
    from scipy.linalg.blas import dtrmv, dtrsv

    lower = np.asfortranarray(upper.T)
    return _norm_of(dtrmv, lower), 1 / _norm_of(dtrsv, lower)
