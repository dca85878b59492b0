"""The two races of `fastols bench`: one feature four ways, and many features by each solver."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import fastols
from fastols._api.simple import SIMPLE_METHODS
from fastols._core.checks import SOLVERS
from fastols._threads import single_threaded

_SECONDS_EACH = 0.3
_FEWEST_CALLS = 3
_MOST_CALLS = 2000
# BLAS's workers spin for about 0.1 s after a call, and would take a core from the next runner.
_PAUSE = 0.15
_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Lap:
    """One runner's result."""

    name: str
    threads: int | None
    seconds: float  # the median
    noise: float  # the spread of the middle half of the calls, over the median
    compile_seconds: float | None  # what the first call took beyond the median
    intercept: float
    coef: list[float]


def _clock(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _lap(name: str, threads: int | None, fit: Callable[[], Any], compiled: bool) -> Lap:
    """Time `fit`, which returns the intercept and the coefficients."""
    time.sleep(_PAUSE)
    first, (intercept, coef) = _clock(fit)
    times = [_clock(fit)[0] for _ in range(_FEWEST_CALLS)]
    while sum(times) < _SECONDS_EACH and len(times) < _MOST_CALLS:
        times.append(_clock(fit)[0])
    lower, median, upper = statistics.quantiles(times, method="inclusive")
    noise = (upper - lower) / median
    compiling = max(first - median, 0.0) if compiled else None
    return Lap(name, threads, median, noise, compiling, float(intercept), np.ravel(coef).tolist())


def race_simple(rows: int) -> list[Lap]:
    """Fit y = 2x + 3 + noise by each method of `simple`, the last on one thread and on all."""
    rng = np.random.default_rng(0)
    x = rng.random(rows)
    y = 2 * x + 3 + rng.standard_normal(rows)

    def fit(method: str) -> tuple[float, float]:
        line = fastols.simple(x, y, method)
        return line.intercept, line.slope

    laps = []
    with single_threaded():
        for method in SIMPLE_METHODS:
            threads = None if method == "vectorized" else 1  # NumPy's BLAS chooses its own
            laps.append(_lap(method, threads, partial(fit, method), method.startswith("jit")))
    if (threads := fastols.get_num_threads()) > 1:
        laps.append(
            _lap(SIMPLE_METHODS[-1], threads, partial(fit, SIMPLE_METHODS[-1]), compiled=True)
        )
    return laps


def race_solvers(rows: int, features: int) -> list[Lap]:
    """Fit y = 3 + X @ (1, 2, ...) + noise by NumPy, scikit-learn and each solver of `ols`."""
    from sklearn.linear_model import LinearRegression

    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, features))
    y = 3 + X @ np.arange(1.0, features + 1) + rng.standard_normal(rows)
    design = np.ones((rows, features + 1), order="F")  # LAPACK's layout, made off the clock
    design[:, 1:] = X

    def by_numpy() -> tuple[float, np.ndarray]:
        params = np.linalg.lstsq(design, y)[0]
        return params[0], params[1:]

    def by_scikit_learn() -> tuple[float, np.ndarray]:
        model = LinearRegression().fit(design[:, 1:], y)
        return model.intercept_, model.coef_

    def by_fastols(solver: str) -> tuple[float, np.ndarray]:
        fit = fastols.ols(X, y, solver=solver)
        return fit.intercept, fit.coef

    threads = fastols.get_num_threads()
    return [
        _lap("numpy lstsq", None, by_numpy, compiled=False),
        _lap("scikit-learn", None, by_scikit_learn, compiled=False),
        *(_lap(solver, threads, partial(by_fastols, solver), compiled=True) for solver in SOLVERS),
    ]


def agree(laps: list[Lap]) -> bool:
    """Whether every runner found the first one's answer, to 8 digits of its largest parameter."""
    params = np.array([[lap.intercept, *lap.coef] for lap in laps])
    return bool(np.abs(params - params[0]).max() <= _TOLERANCE * np.abs(params[0]).max())
