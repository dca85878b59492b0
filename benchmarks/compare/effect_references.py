"""The right slopes and standard errors with absorbed effects, and with instruments."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from benchmarks.compare.machine import installed

_TOLERANCE = 1e-13
_MOST_ITERATIONS = 100_000


def _demeaned_by_within(keys, columns):
    import within

    codes = np.array(keys, np.uint32).T
    options = within.LsmrOptions(tol=_TOLERANCE, maxiter=_MOST_ITERATIONS)
    result = within.solve_batch(codes, np.asfortranarray(columns), options=options)
    if not all(result.converged):
        raise ArithmeticError("the reference did not converge")
    return result.demeaned


def _demeaned_by_scipy(keys, columns):
    """It needs no peer, but takes minutes on a large panel that is barely connected."""
    rows = np.arange(len(columns))
    unit_dummies = [sparse.csr_array((np.bincount(key)[key] ** -0.5, (rows, key))) for key in keys]
    dummies = sparse.hstack(unit_dummies, format="csr")
    options = {"atol": _TOLERANCE, "btol": 0, "conlim": 0, "maxiter": _MOST_ITERATIONS}
    return np.column_stack([c - dummies @ lsmr(dummies, c, **options)[0] for c in columns.T])


def _sandwich(X, scores):
    bread = np.linalg.inv(X.T @ X)
    return np.diag(bread @ (scores.T @ scores) @ bread)


def _classical(X, residuals, df):
    return np.diag(np.linalg.inv(X.T @ X)) * (residuals @ residuals) / df


def with_effects(data):
    """The slopes, and their errors if those are part of the work. Singletons change no slope."""
    demean = _demeaned_by_within if installed("within-py") else _demeaned_by_scipy
    columns = demean(data.factors, np.column_stack([data.X, data.y]))
    X, y = columns[:, :-1], columns[:, -1]
    slopes = np.linalg.solve(X.T @ X, X.T @ y)
    if not data.has_errors:
        return [slopes]
    n, p = X.shape
    residuals = y - X @ slopes
    workers, *others = (len(np.unique(key)) for key in data.factors)
    other_effects = sum(levels - 1 for levels in others)
    if data.case.cov_type == "classical":
        return [slopes, np.sqrt(_classical(X, residuals, n - p - workers - other_effects))]
    # The workers are the clusters, so their effects count as one constant.
    scores = np.column_stack([np.bincount(data.factors[0], x * residuals) for x in X.T])
    correction = workers / (workers - 1) * (n - 1) / (n - p - 1 - other_effects)
    return [slopes, np.sqrt(correction * _sandwich(X, scores))]


def with_instruments(data):
    """The estimates of two-stage least squares, and their errors."""
    n, k = data.design.shape
    basis = np.linalg.qr(np.column_stack([data.design[:, :-1], data.instruments]))[0]
    fitted = basis @ (basis.T @ data.design)
    params = np.linalg.lstsq(basis.T @ data.design, basis.T @ data.y)[0]
    residuals = data.y - data.design @ params
    if data.case.cov_type == "classical":
        return [params, np.sqrt(_classical(fitted, residuals, n - k))]
    return [params, np.sqrt(n / (n - k) * _sandwich(fitted, fitted * residuals[:, None]))]
