"""The right answer to each task, computed without fastols, and how close an answer comes to it."""

import numpy as np

from benchmarks.compare import choosing
from benchmarks.compare.effect_references import with_effects, with_instruments

MOST_DIGITS = 15.0


def correct_digits(answer, truth):
    """Correct digits of the worst entry, measured against the largest true one."""
    answer, truth = np.ravel(answer), np.ravel(truth)
    if answer.shape != truth.shape or not np.isfinite(answer).all():
        return 0.0
    error = float(np.abs(answer - truth).max() / np.abs(truth).max())
    return float(np.clip(-np.log10(max(error, 1e-300)), 0, MOST_DIGITS))


def _inverse_root(centred, ridge):
    """A matrix whose product with its transpose is near the pseudo-inverse of X'X + ridge I."""
    n, p = centred.shape
    if n >= 20 * p:  # tall random data are conditioned well enough for the fast way
        squares, directions = np.linalg.eigh(centred.T @ centred)
        kept = squares + ridge > 1e-12 * squares.max()
    else:
        _, singular, rows = np.linalg.svd(centred, full_matrices=False)
        squares, directions = singular**2, rows.T
        kept = squares + ridge > 1e-20 * squares.max()
    return directions[:, kept] / np.sqrt(squares[kept] + ridge)


def least_squares(X, y, weights=None, ridge=0.0):
    """The intercept and coefficients, and whether they are unique.

    Newton steps: the first two in float64, and the last on residuals in extended precision.
    """
    weights = np.ones(len(X)) if weights is None else weights.astype(float)
    total = weights.sum()
    mean = weights @ X / total
    centred = X - mean
    centred *= np.sqrt(weights)[:, None]
    root = _inverse_root(centred, ridge)
    intercept, coef = 0.0, np.zeros(X.shape[1])
    for precision in (float, float, np.longdouble):
        coef = coef.astype(precision)
        residuals = weights * (y - np.einsum("ij,j->i", X, coef) - intercept)
        gradient = np.einsum("i,ij->j", residuals, X) - mean * residuals.sum() - ridge * coef
        step = root @ (root.T @ gradient.astype(float))
        intercept, coef = intercept + residuals.sum() / total - mean @ step, coef + step
    return np.append(intercept, coef), bool(ridge) or root.shape[1] == len(coef)


def _fit(data):
    X, y, weights = data.complete(data.X)
    params, unique = least_squares(X, y.reshape(len(y), -1)[:, -1], weights, data.case.ridge)
    if unique:
        return lambda answer: correct_digits(answer, params)
    # Many answers fit equally well, so judge the fitted values.
    rows = np.column_stack([np.ones(len(X[:256])), X[:256]])
    return lambda answer: correct_digits(rows @ answer, rows @ params)


def _residuals(data):
    """Of centred columns of one size, since `least_squares` judges the rank by their norms."""
    X = data.X - data.X.mean(axis=0).round().astype(float)
    X = np.ldexp(X, -np.frexp(X.std(axis=0))[1])
    params = least_squares(X, data.y)[0]
    return (data.y - params[0] - np.dot(X, params[1:])).astype(float)


def _move_without(rows, Q, scores):
    return np.linalg.lstsq(np.eye(Q.shape[1]) - Q[rows].T @ Q[rows], scores[rows].sum(axis=0))[0]


def _errors(data):
    case, design = data.case, data.design.astype(float)
    n, k = design.shape
    residuals = _residuals(data)
    Q, R = np.linalg.qr(design)
    if case.cov_type in ("HC2", "HC3"):
        residuals /= (1 - (Q * Q).sum(axis=1)) ** (0.5 if case.cov_type == "HC2" else 1)
    scores = Q * residuals[:, None]
    if case.cov_type == "cluster":
        scores = np.column_stack([np.bincount(data.keys, score) for score in scores.T])
        scores *= np.sqrt(case.size / (case.size - 1) * (n - 1) / (n - k))
    if case.cov_type == "jackknife":
        scores = np.array([_move_without(data.keys == key, Q, scores) for key in range(case.size)])
        scores *= np.sqrt(1 - 1 / case.size)
    meat = scores.T @ scores * (n / (n - k) if case.cov_type == "HC1" else 1)
    if case.cov_type == "classical":
        meat = np.eye(k) * (residuals @ residuals) / (n - k)
    for lag in range(1, case.size + 1 if case.cov_type == "HAC" else 0):
        lagged = scores[lag:].T @ scores[:-lag]
        meat += (1 - lag / (case.size + 1)) * (lagged + lagged.T)
    bread = np.linalg.inv(R)
    return np.sqrt(np.diag(bread @ meat @ bread.T))


def _fit_with_categories(data):
    """Newton steps on residuals in extended precision."""
    design = data.one_hot()
    inverse = np.linalg.inv((design.T @ design).toarray())
    design = design.astype(np.longdouble)
    params = np.zeros(len(inverse), np.longdouble)
    for _ in range(3):
        residuals = data.y - design @ params
        params += inverse @ (design.T @ residuals)
    variance = (residuals**2).sum() / (len(residuals) - len(params))
    return params, np.sqrt(variance * np.diag(inverse))


def _window(data, last):
    rows = data.rows_of(last)
    X = data.design[rows, 1:].astype(float)
    return least_squares(X, data.y[rows].astype(float), data.decay(len(rows)))[0]


def _rolling(data):
    """An answer has a row for each window: the slope, or the parameters."""
    truth = np.array([_window(data, last) for last in data.checked])
    return lambda answer: correct_digits(answer, truth[:, 1] if answer.ndim == 1 else truth)


def _grouped(data):
    groups = [data.keys == key for key in data.checked]
    return [least_squares(data.X[rows], data.y[rows])[0] for rows in groups]


def _metric(data):
    y = data.y.astype(np.longdouble).reshape(data.case.n, -1)
    errors = y - data.guess.reshape(y.shape)

    def mean(values):
        return np.average(values, axis=0, weights=data.weights)

    formulas = {
        "mean_squared_error": lambda: mean(errors**2),
        "root_mean_squared_error": lambda: np.sqrt(mean(errors**2)),
        "mean_absolute_error": lambda: mean(np.abs(errors)),
        "r2_score": lambda: 1 - mean(errors**2) / mean((y - mean(y)) ** 2),
    }
    return formulas[data.case.metric]().mean()


def _predict(data):
    params = least_squares(data.X, data.y)[0]
    return params[0] + np.dot(data.queries[data.checked], params[1:])


def _neighbors(data):
    X, y = data.X.astype(float), data.y.astype(np.longdouble)
    distances = (((X - query) ** 2).sum(axis=1) for query in data.queries[data.checked])
    return [y[np.argpartition(each, 4)[:5]].mean() for each in distances]


_TRUTHS = {
    "errors": _errors,
    "study": lambda data: _errors(data)[1:4],
    "scoring": lambda data: np.mean(_residuals(data) ** 2),
    "grouped": _grouped,
    "metric": _metric,
    "predict": _predict,
    "neighbors": _neighbors,
}
# These give the estimates and then any standard errors, which an answer may leave out.
_TRUTHS_WITH_ERRORS = {
    "categories": _fit_with_categories,
    "formula": _fit_with_categories,
    "effects": with_effects,
    "iv": with_instruments,
}


def judge(data, answers):
    """A function from an answer to its correct digits.

    scikit-learn defines the cross-validated searches, so its entry in `answers` is their truth.
    """
    task = data.case.task
    if task in _TRUTHS_WITH_ERRORS:
        truths = _TRUTHS_WITH_ERRORS[task](data)
        return lambda answer: min(map(correct_digits, np.atleast_2d(answer), truths))
    if task in ("simple", "ols", "stream"):
        return _fit(data)
    if task == "rolling":
        return _rolling(data)
    if task in choosing.BY_OPTIMALITY:
        return choosing.judge(data)
    truth = _TRUTHS[task](data) if task in _TRUTHS else answers.get("scikit-learn", np.nan)
    return lambda answer: correct_digits(answer, truth)
