"""Error against the exact answer, so that lost digits show as a regression."""

import math
from contextlib import suppress
from itertools import product

import numpy as np

import fastols

from . import data, exact, panels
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


@tracked("relative error", design=["random", "ring", "movers 5%"], size=[1, 2**20])
def track_absorb(design, size):
    """Effects of about that size are added to columns that are known to have none."""
    require("ols", "absorb")
    keys, X, y = panels.panel(design, 10 * ROWS)
    # Each row has a twin of the opposite sign, so every level sums to 0. Whole numbers add exactly.
    half = np.round(2**10 * np.column_stack([X, y]))
    within = np.vstack([half, -half])
    keys = [np.tile(key, 2) for key in keys]
    rng = np.random.default_rng(0)
    columns = within + sum(rng.integers(2**10 * size, size=(k.max() + 1, 3))[k] for k in keys)

    def error():
        coef = fastols.ols(columns[:, :2], columns[:, 2], absorb=keys).coef
        return _coef_error(coef, within[:, :2], within[:, 2])

    return error


@tracked("relative error", case=["strong", "weak", "offset"])
def track_iv(case):
    """With one instrument, the slope is its coefficient for y over that for the regressor."""
    require("iv")
    X, Z, y = data.instrumented(ROWS, 3, instruments=1, strength=0.01 if case == "weak" else 1)
    if case == "offset":
        X += 1e9
    given = np.column_stack([X[:, :-1], Z])
    slope = exact.solve(given, y).coef[-1] / exact.solve(given, X[:, -1]).coef[-1]
    formula = data.iv_formula(X, Z)
    columns = data.iv_columns(X, Z, y)
    return lambda: _floored(abs(fastols.iv(formula, data=columns).coef[-1] / slope - 1))


@tracked("relative error")
def track_worst():
    """The largest error of all the above that this commit can run, in one process."""
    benchmarks = [track_ols, track_simple, track_r2_score, track_accumulator, track_rolling]
    errors = []
    for benchmark in [*benchmarks, track_absorb, track_iv]:
        with suppress(NotImplementedError):
            errors += [benchmark(*case) for case in product(*benchmark.params)]
    return lambda: max(errors)
