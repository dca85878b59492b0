"""Each window fitted on its own, with NumPy."""

from typing import NamedTuple

import numpy as np


class Fresh(NamedTuple):
    params: np.ndarray
    stderr: np.ndarray
    sigma: np.ndarray
    r2: np.ndarray
    df_resid: float


def fit_afresh(X, y, weights=None, decay=None, ridge=0.0):
    """With an intercept. The errors count Kish's effective rows of the decay."""
    decay = np.ones(len(y)) if decay is None else decay
    weights = decay if weights is None else decay * weights
    terms = np.column_stack([np.ones(len(y)), X])
    count = terms.shape[1]
    root = np.sqrt(weights)
    inverse = np.linalg.pinv(np.vstack([terms * root[:, None], ridge**0.5 * np.eye(count)[1:]]))
    inverse = inverse[:, : len(y)] * root
    params = inverse @ y
    rss = weights @ (y - terms @ params) ** 2
    tss = weights @ (y - np.average(y, axis=0, weights=weights)) ** 2
    effective = decay.sum() ** 2 / (decay**2).sum()
    df_resid = effective - count
    variance = rss / df_resid if df_resid > 0 else rss * np.nan
    unit_variances = np.diag(np.linalg.pinv(terms.T * weights @ terms))
    stderr = np.sqrt(np.multiply.outer(variance, unit_variances))
    sigma = np.sqrt(variance * effective / decay.sum())
    return Fresh(params.T, stderr, sigma, 1 - rss / tss, df_resid)


def assert_same_fit(fits, row, fresh, errors=True):
    np.testing.assert_allclose(fits.params[row], fresh.params, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(fits.r2[row], fresh.r2, rtol=1e-9, atol=1e-11)
    if errors:
        np.testing.assert_allclose(fits.df_resid[row], max(fresh.df_resid, 0), atol=1e-9)
        np.testing.assert_allclose(fits.stderr[row], fresh.stderr, rtol=1e-8)
        np.testing.assert_allclose(fits.sigma[row], fresh.sigma, rtol=1e-8)
