"""Textbook formulas in NumPy, for well-conditioned data. It never imports fastols."""

import numpy as np


def design(X):
    return np.column_stack([np.ones(len(X)), X])


def fit(X, y, weights=None, ridge=0):
    """The intercept, and then the coefficients of minimum norm."""
    X = design(X)[:, 1:]
    weights = np.ones(len(y)) if weights is None else weights
    x_mean = np.average(X, axis=0, weights=weights)
    y_mean = np.average(y, axis=0, weights=weights)
    roots = np.sqrt(weights)
    A = np.vstack([((X - x_mean).T * roots).T, np.sqrt(ridge) * np.eye(X.shape[1])])
    b = np.concatenate([((y - y_mean).T * roots).T, np.zeros((X.shape[1], *y.shape[1:]))])
    coef = np.linalg.lstsq(A, b, rcond=1e-10)[0]
    return np.concatenate([[y_mean - x_mean @ coef], coef])


def residuals(X, y, ridge=0):
    return y - design(X) @ fit(X, y, ridge=ridge)


def leverage(X, ridge=0):
    A = design(X)
    penalty = ridge * np.diag(np.arange(A.shape[1]) > 0)
    return (A * np.linalg.solve(A.T @ A + penalty, A.T).T).sum(axis=1)


def left_out_error(X, y, ridge):
    return np.mean((residuals(X, y, ridge) / (1 - leverage(X, ridge))) ** 2)


def classical_errors(X, y):
    variance = np.sum(residuals(X, y) ** 2) / (len(y) - X.shape[1] - 1)
    return np.sqrt(variance) * np.linalg.norm(np.linalg.pinv(design(X)), axis=1)


def _pulls(X, y):
    """How each row's residual moves the estimates, (n, terms)."""
    return (np.linalg.pinv(design(X)) * residuals(X, y)).T


def white_errors(X, y, power):
    return np.linalg.norm(_pulls(X, y).T / (1 - leverage(X)) ** (power / 2), axis=1)


def lagged_errors(X, y, lags):
    pulls = _pulls(X, y)
    variances = (pulls**2).sum(axis=0)
    for lag in range(1, lags + 1):
        variances += 2 * (1 - lag / (lags + 1)) * (pulls[lag:] * pulls[:-lag]).sum(axis=0)
    return np.sqrt(variances)


def clustered_errors(X, y, keys):
    pulls = _pulls(X, y)
    sums = [pulls[keys == key].sum(axis=0) for key in np.unique(keys)]
    n, terms = pulls.shape
    factor = len(sums) / (len(sums) - 1) * (n - 1) / (n - terms)
    return np.sqrt(factor) * np.linalg.norm(sums, axis=0)


def neighbours_mean(X, y, queries, k, p):
    distances = [np.linalg.norm(X - query, p, axis=1) for query in queries]
    return y[np.argsort(distances, axis=1, kind="stable")[:, :k]].mean(axis=1)
