"""What one writes with NumPy alone: `lstsq`, the normal equations, and plain expressions."""

from functools import partial
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from benchmarks.compare.cases import TOLERANCES, Way, stack


def _weigh(values, weights):
    return values if weights is None else (values.T * weights).T


def _lstsq(data):
    def fit(make_design):
        design, y, weights = data.complete(make_design())
        roots = None if weights is None else np.sqrt(weights)
        return np.linalg.lstsq(_weigh(design, roots), _weigh(y, roots))[0]

    if not data.case.ridge:
        yield Way("Fortran order", partial(fit, data.design_maker()), data.from_design)


def _lstsq_by_group(data):
    def fit(make_design, keys):
        design = make_design()
        groups = np.split(np.argsort(keys), np.cumsum(np.bincount(keys))[:-1])
        return [np.linalg.lstsq(design[rows], data.y[rows])[0] for rows in groups]

    by_column = data.design_maker()
    by_row = data.maker(lambda: np.ascontiguousarray(by_column()))
    yield Way("a loop", partial(fit, by_row, data.keys), data.pick)


def _sums(X, y, weights, ones):
    """Raw sums and cross-products. A product with ones is several times faster than `sum`."""
    if weights is None:
        ones = ones[: len(X)]
        return len(X), ones @ X, ones @ y, X.T @ X, X.T @ y
    rooted = _weigh(X, np.sqrt(weights))
    return weights.sum(), weights @ X, weights @ y, rooted.T @ rooted, X.T @ _weigh(y, weights)


def _by_cholesky(gram, right):
    return cho_solve(cho_factor(gram, check_finite=False), right, check_finite=False)


# SciPy has a BLAS of its own, whose threads may have to wait for NumPy's to stop spinning.
_SOLVES = {"Cholesky": _by_cholesky, "LU": np.linalg.solve}


def _from_sums(case, solve, total, x_sum, y_sum, gram, moments):
    x_mean, y_mean = x_sum * (case.intercept / total), y_sum * (case.intercept / total)
    gram, moments = gram - np.outer(x_sum, x_mean), moments - np.multiply.outer(x_sum, y_mean)
    if case.ridge:
        gram.flat[:: len(gram) + 1] += case.ridge
    coef = solve(gram, moments)
    return y_mean - x_mean @ coef, coef.T


def _dual_equations(data, make_X, solve):
    """For more columns than rows: the least norm, from the products of the centred rows."""
    X, y, weights = data.complete(make_X())
    x_mean, y_mean = (np.average(each, axis=0, weights=weights) for each in (X, y))
    roots = None if weights is None else np.sqrt(weights)
    X = _weigh(X - x_mean, roots)
    gram = X @ X.T
    gram += 1 if roots is None else np.outer(roots, roots)  # the direction that centring removed
    gram.flat[:: len(gram) + 1] += data.case.ridge
    coef = X.T @ solve(gram, _weigh(y - y_mean, roots))
    return y_mean - x_mean @ coef, coef.T


def _normal_equations(data):
    case = data.case
    ones = np.ones(case.n, data.X.dtype)

    def fit(make_X, solve):
        return _from_sums(case, solve, *_sums(*data.complete(make_X()), ones))

    method = partial(_dual_equations, data) if case.p > case.n else fit
    for label, make_X in () if case.stable else data.matrix_makers():
        for name, solve in _SOLVES.items():
            call = partial(method, make_X, solve)
            yield Way(f"{name}, {label}", call, lambda result: stack(*result))


def _normal_equations_by_batch(data):
    ones = np.ones(data.case.n, data.X.dtype)

    def fit(batches, solve):
        sums = (_sums(*make(), None, ones) for make in batches)
        return _from_sums(data.case, solve, *map(sum, zip(*sums, strict=True)))

    for (label, batches), (name, solve) in product(data.batch_makers(), _SOLVES.items()):
        yield Way(f"{name}, {label}", partial(fit, batches, solve), lambda result: stack(*result))


def _conjugate_gradients(data):
    """SciPy's, on the normal equations, which it never forms."""
    from scipy.sparse.linalg import LinearOperator, cg

    def fit(make_design, tolerance):
        A = make_design()
        products = LinearOperator((A.shape[1],) * 2, lambda v: A.T @ (A @ v), dtype=A.dtype)
        return cg(products, A.T @ data.y, rtol=tolerance)[0]

    for tolerance in TOLERANCES:
        call = partial(fit, data.design_maker(), tolerance)
        yield Way(f"conjugate gradients to {tolerance}", call, data.from_design)


def _dot_products(data):
    y, n = data.y, data.case.n
    make_x = data.maker(partial(data.stored[:, 0].astype, y.dtype, copy=False))

    def fit(total):
        x = make_x()
        x_mean, y_mean = total(x) / n, total(y) / n
        slope = (x @ y - n * x_mean * y_mean) / (x @ x - n * x_mean * x_mean)
        return y_mean - slope * x_mean, slope

    yield Way("dot and sum", partial(fit, np.sum))
    yield Way("dot", partial(fit, np.ones_like(y).dot))


def _metric(data):
    y, guess, weights = data.y, data.guess, data.weights

    def mean(values):
        return values.mean(axis=0) if weights is None else weights @ values / weights.sum()

    def mean_square(values):
        if weights is None and values.ndim == 1:
            return values @ values / len(values)
        return mean(values**2)

    expressions = {
        "mean_squared_error": lambda: mean_square(y - guess),
        "root_mean_squared_error": lambda: np.sqrt(mean_square(y - guess)),
        "mean_absolute_error": lambda: mean(np.abs(y - guess)),
        "r2_score": lambda: 1 - mean_square(y - guess) / mean_square(y - mean(y)),
    }
    yield Way("an expression", expressions[data.case.metric], np.mean)


def _predict(data):
    params = np.linalg.lstsq(data.design, data.y)[0]
    intercept, coef = params[0], params[1:]
    for label, make in data.matrix_makers(data.queries):
        yield Way(label, lambda make=make: make() @ coef + intercept, data.pick)


LSTSQ = {"simple": _lstsq, "ols": _lstsq, "grouped": _lstsq_by_group}
RAW_BLAS = {
    "descent": _conjugate_gradients,
    "simple": _dot_products,
    "ols": _normal_equations,
    "stream": _normal_equations_by_batch,
}
EXPRESSIONS = {"metric": _metric, "predict": _predict}
