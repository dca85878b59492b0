"""Cross-validation by refitting each fold from its rows. It never imports fastols."""

import warnings
from itertools import combinations

import numpy as np
from sklearn.linear_model import ElasticNet


def least_squares(X, y, w, intercept=True):
    """The intercept, and the coefficients of least norm."""
    x_mean = np.average(X, axis=0, weights=w) if intercept and X.size else np.zeros(X.shape[1])
    y_mean = np.average(y, weights=w) * intercept
    roots = np.sqrt(w)
    coef = np.linalg.lstsq((X - x_mean) * roots[:, None], (y - y_mean) * roots, rcond=1e-12)[0]
    return y_mean - x_mean @ coef, coef


def spreads(X, w, intercept=True):
    centre = np.average(X, axis=0, weights=w) * intercept
    found = np.sqrt(np.average((X - centre) ** 2, axis=0, weights=w))
    return np.where(found > 1e-12, found, 1.0)


def penalised(X, y, w, alpha, l1_ratio, is_numeric=True, intercept=True):
    scales = np.where(is_numeric, spreads(X, w, intercept), 1.0)
    if not l1_ratio:
        x_mean = np.average(X, axis=0, weights=w) * intercept
        y_mean = np.average(y, weights=w) * intercept
        A = (X - x_mean) / scales
        gram = A.T * w @ A / w.sum() + alpha * np.eye(X.shape[1])
        coef = np.linalg.solve(gram, A.T * w @ (y - y_mean) / w.sum()) / scales
        return y_mean - x_mean @ coef, coef
    model = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-15, max_iter=10**5)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X / scales, y, w)
    return model.intercept_, model.coef_ / scales


def optimality_gap(X, y, w, intercept, coef, alpha, l1_ratio, scales=1.0, positive=False):
    """The worst breach of the optimality conditions, over the gradient's natural size."""
    X, y = X.astype(np.longdouble), y.astype(np.longdouble)
    centred = X - np.average(X, axis=0, weights=w) * (intercept is not None)
    residuals = y - np.average(y, weights=w) * (intercept is not None) - centred @ coef
    gradient = w * residuals @ centred / w.sum() / scales - alpha * (1 - l1_ratio) * coef * scales
    pull = gradient if positive else np.abs(gradient)
    l1 = alpha * l1_ratio
    breach = np.where(coef != 0, np.abs(gradient - l1 * np.sign(coef)), (pull - l1).clip(0))
    size = spreads(centred, w, False) * spreads(y[:, None], w, intercept is not None) / scales
    return float((breach / size).max())


def rss_of(blocks, chosen, y, w, intercept=True):
    X = np.column_stack([np.empty((len(y), 0)), *(blocks[t] for t in chosen)])
    constant, coef = least_squares(X, y, w, intercept)
    return w @ (y - constant - X @ coef) ** 2


def choices(search, blocks, y, w, parts=None, intercept=True):
    """The terms of each size, from none to all. Term t has the columns `blocks[t]`."""
    terms = range(len(blocks))

    def best(options):
        allowed = [o for o in options if all(set((parts or {}).get(t, ())) <= set(o) for t in o)]
        return sorted(min(allowed, key=lambda chosen: rss_of(blocks, chosen, y, w, intercept)))

    if search == "subsets":
        return [best(combinations(terms, size)) for size in range(len(blocks) + 1)]
    if search == "forward":
        found = [[]]
        for _ in terms:
            found.append(best([*found[-1], t] for t in terms if t not in found[-1]))
        return found
    found = [list(terms)]
    for _ in terms:
        found.append(best([t for t in found[-1] if t != out] for out in found[-1]))
    return found[::-1]


def leaving_out(folds):
    return [(folds != k, folds == k) for k in np.unique(folds)]


def scores(predict, y, w, splits):
    """mse, its standard error and R², where `predict(train, test)` gives (candidates, rows)."""
    errors = [np.average((predict(a, b) - y[b]) ** 2, axis=-1, weights=w[b]) for a, b in splits]
    weights = [w[test].sum() for _, test in splits]
    mse = np.average(errors, axis=0, weights=weights)
    variance = np.average((errors - mse) ** 2, axis=0, weights=weights)
    scored = np.any([test for _, test in splits], axis=0)
    total = spreads(y[scored, None], w[scored])[0] ** 2
    return mse, np.sqrt(variance / (len(splits) - 1)), 1 - mse / total
