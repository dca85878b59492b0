"""`fastols warmup`: call each feature once, so that its kernels land in the disk cache."""

import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

import fastols
from fastols._fitting.simple import METHODS
from fastols._kernels.jit import cache_folder
from fastols._solvers.model import SOLVERS

_DTYPES = ("float64", "float32", "int64", "int32", "uint8", "bool")
# Small problems and long rows take kernels of their own, and large ones are split between threads.
_SHAPES = ((50, 3), (200_000, 3), (5_000, 80))

Step = Callable[[np.ndarray, np.ndarray], None]


def _solvers(X: np.ndarray, y: np.ndarray) -> None:
    for solver in SOLVERS:
        fastols.ols(X, y, solver=solver)
    for solver in ("auto", "qr"):
        fastols.ols(X[:2], y[:2], solver=solver)  # wide
    fastols.ols(X, y, weights=np.abs(y), ridge=1.0)
    fastols.ols(X, np.column_stack([y, -y]), intercept=False).predict(X)
    fastols.ols(X, np.where(y > 1, np.nan, y), missing="drop")
    fastols.ols(X + 1e6 * X[:, :1], y)  # ill-conditioned
    fastols.ols(np.column_stack([X, X[:, 0]]), y)  # dependent
    fastols.ols(X * 1e200, y)  # rescaled


def _simple(X: np.ndarray, y: np.ndarray) -> None:
    for method in METHODS:
        for x in (X[:, 0], X[:, 0].copy()):
            fastols.simple(x, y, method).predict(x)


def _predictions(X: np.ndarray, y: np.ndarray) -> None:
    fit = fastols.ols(X, y)
    fit.predict(X[0])
    fit.residuals(X, y)
    fit.score(X, y)
    fastols.metrics.evaluate(y, fit.predict(X))
    fastols.metrics.evaluate(y, -y, sample_weight=np.abs(y))


def _sparse(X: np.ndarray) -> Any:
    """A sparse matrix. From standard normals it is under 10% full, and takes its own kernels."""
    from scipy.sparse import csr_array

    return csr_array(X * (X > 1.5))


def _layouts(X: np.ndarray, y: np.ndarray) -> None:
    for dtype in _DTYPES:
        typed = (X > 0).astype(dtype)
        for view in (typed, np.asfortranarray(typed), typed[:, ::2]):
            fastols.ols(view, y).predict(view)
    for sparse in (_sparse(X), _sparse(X).astype("float32"), _sparse(X + 2)):
        fastols.ols(sparse, y).predict(sparse)
    fastols.ols(np.ma.masked_greater(X, 3), y, missing="drop")


def _frames(X: np.ndarray, y: np.ndarray) -> None:
    import narwhals

    columns = {"x": [None, *X[1:100, 0].tolist()], "flag": X[:100, 1] > 0, "y": y[:100]}
    for library in filter(find_spec, ("pandas", "polars", "pyarrow")):
        frame = narwhals.from_dict(columns, backend=library).to_native()  # type: ignore[arg-type]
        fastols.ols(["x", "flag"], "y", data=frame, missing="drop").predict(frame)


def _inference(X: np.ndarray, y: np.ndarray) -> None:
    fit, keys = fastols.ols(X, y), np.arange(len(y)) % 7
    fit.summary()
    fit.predict_interval(X)
    fit.influence(X, y)
    for cov_type in ("HC1", "HC3"):
        fastols.ols(X, y, cov_type=cov_type).summary()
    fastols.ols(X, y, cov_type="HAC", lags=2).summary()
    for clusters in (keys, np.column_stack([keys, np.arange(len(y)) % 5])):
        fastols.ols(X, y, cov_type="cluster", clusters=clusters).conf_int()


def _streams(X: np.ndarray, y: np.ndarray) -> None:
    easy, hard = fastols.Accumulator(), fastols.Accumulator()
    easy.update(X, y).update(X[:9], y[:9])
    hard.update(X + 1e6 * X[:, :1], y, weights=np.abs(y))
    (easy + hard).solve().summary()
    easy.solve(ridge=1.0)


def _many(X: np.ndarray, y: np.ndarray) -> None:
    X, keys = X[:, :12], np.arange(len(y)) % 3
    for window in (20, None):
        fastols.rolling(X, y, window=window).residuals(X, y, lag=1)
    for by in (keys, keys * 10**12, keys / 2, keys.astype(str)):
        fastols.grouped(X, y, by=by).predict(X, by=by)
    fastols.rolling(X, y, window=15, by=keys, weights=np.abs(y))
    dependent = X[:500, [0, 0, 1]]
    fastols.rolling(dependent, y[:500], window=20)
    fastols.grouped(dependent, y[:500], by=keys[:500])


def _descent(X: np.ndarray, y: np.ndarray) -> None:
    for features in (X, np.asfortranarray(X), _sparse(X)):
        fastols.gradient_descent(features, y)
    fastols.gradient_descent(X, y, method="steepest", weights=np.abs(y), tol=1e-2)


def _estimators(X: np.ndarray, y: np.ndarray) -> None:
    for model in (fastols.LinearRegression(), fastols.Ridge(), fastols.RidgeCV()):
        for features in (X, _sparse(X)):
            model.fit(features, y).predict(features)


def _neighbors(X: np.ndarray, y: np.ndarray) -> None:
    X, y = X[:5_000], y[:5_000]
    for rows, algorithm, p in product((X, X.astype("float32")), ("brute", "kd_tree"), (1, 2, 1.5)):
        model = fastols.KNeighborsRegressor(weights="distance", algorithm=algorithm, p=p)
        model.fit(rows, y).predict(rows[:40])
    fastols.KNeighborsRegressorCV({"n_neighbors": [1, 5], "p": [1, 2]}).fit(X[:500], y[:500])


_STEPS: dict[str, Step] = {
    "solvers": _solvers,
    "simple": _simple,
    "predictions and metrics": _predictions,
    "dtypes and layouts": _layouts,
    "frames": _frames,
    "inference": _inference,
    "streams": _streams,
    "rolling and grouped": _many,
    "gradient descent": _descent,
    "linear estimators": _estimators,
    "nearest neighbours": _neighbors,
}


def run() -> int:
    if (folder := cache_folder()) is None:
        raise OSError("no folder is writable for the kernel cache; set NUMBA_CACHE_DIR to one")
    rng = np.random.default_rng(0)
    problems = [(rng.standard_normal(shape), rng.standard_normal(shape[0])) for shape in _SHAPES]
    with warnings.catch_warnings(action="ignore", category=fastols.RankWarning):
        for name, step in _STEPS.items():
            start = time.perf_counter()
            for X, y in problems:
                step(X, y)
            print(f"{name:<26}{time.perf_counter() - start:5.1f} s", flush=True)
    print(f"The kernels are cached in {folder}")
    return 0
