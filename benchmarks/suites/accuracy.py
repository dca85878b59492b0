"""Error against the exact answer, so that lost digits show as a regression."""

import math

import numpy as np

import fastols

from . import data, exact
from ._define import problem, require, tracked

# Below this, errors move with any harmless change in the order of a sum.
FLOOR = 1e-14
ROWS = 3000  # enough that `ols` refines only where it judges that it must


def _hard_problem(case):
    X, y = problem(f"{ROWS}x6", case if case in data.KINDS else "independent")
    if case == "offset":
        X += 1e9
    elif case == "float32":
        X = (X + 100).astype(np.float32)
    elif case == "polynomial":
        X = np.linspace(1, 2, ROWS)[:, None] ** np.arange(1, 9)
    return X, y


def _floored(error):
    # asv would read NaN as "skipped".
    return max(float(error), FLOOR) if math.isfinite(error) else 1.0


def _coef_error(coef, X, y):
    """The worst coefficient's error, on columns of unit spread."""
    return _floored(exact.solve(X, y).error(coef))


@tracked("relative error", case=["independent", "correlated", "offset", "float32", "polynomial"])
def track_ols(case):
    X, y = _hard_problem(case)
    return lambda: _coef_error(fastols.ols(X, y).coef, X, y)


@tracked("relative error")
def track_simple():
    x, y = data.points(10 * ROWS)
    x += 1e9
    return lambda: _coef_error(fastols.simple(x, y).slope, x[:, None], y)


@tracked("relative error")
def track_r2_score():
    x, y = data.points(10**5)
    y, predicted = y + 1e9, 2 * x + 3 + 1e9
    centred = y - 1e9  # exact, as are the residuals
    total = math.fsum((centred - math.fsum(centred) / len(y)) ** 2)
    expected = 1 - math.fsum((y - predicted) ** 2) / total
    return lambda: _floored(abs(fastols.metrics.r2_score(y, predicted) / expected - 1))


@tracked("relative error", case=["correlated", "offset"])
def track_accumulator(case):
    require("Accumulator")
    X, y = _hard_problem(case)
    accumulator = fastols.Accumulator()
    for rows in np.array_split(np.arange(ROWS), 20):
        accumulator.update(X[rows], y[rows])
    return lambda: _coef_error(accumulator.solve().coef, X, y)


@tracked("relative error")
def track_rolling():
    """The last window, long after an outlier has left."""
    require("rolling")
    X, y = problem(f"{ROWS}x5")
    X[10] = 1e12
    return lambda: _coef_error(fastols.rolling(X, y, window=252).coef[-1], X[-252:], y[-252:])
