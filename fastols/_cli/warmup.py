"""`fastols warmup`: call each feature once, so that its kernels land in the disk cache."""

import multiprocessing
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

import fastols
from fastols._api.simple import SIMPLE_METHODS
from fastols._core.checks import SOLVERS
from fastols._inputs.frames.new_frames import BACKENDS, make_frame
from fastols._jit.disk_cache import cache_folders
from fastols._progress import progress_bar

_DTYPES = ("float64", "float32", "int64", "int32", "uint8", "bool")
# Small problems and long rows take kernels of their own, and large ones are split between threads.
_SHAPES = ((50, 3), (200_000, 3), (5_000, 80))

_MOST_HELPERS = 3  # each takes some hundred MB, and compiles the kernels that all steps share
_IGNORE_CTRL_C = signal.SIGINT, signal.SIG_IGN

_Exercise = Callable[[np.ndarray, np.ndarray], None]


def _solvers(X: np.ndarray, y: np.ndarray) -> None:
    for solver in SOLVERS:
        fastols.ols(X, y, solver=solver)
    for solver in ("auto", "qr"):
        fastols.ols(X[:2], y[:2], solver=solver)  # wide
    fastols.ols(np.column_stack([X[:2], np.ones(2)]), y[:2])  # and with a constant column
    fastols.ols(X, y, weights=np.abs(y), ridge=1.0)
    fastols.ols(X, np.column_stack([y, -y]), intercept=False).predict(X)
    fastols.ols(X, np.where(y > 1, np.nan, y), missing="drop")
    fastols.ols(np.eye(300)[np.arange(900) % 300, 1:], np.arange(900.0))  # factored on threads


def _hard_data(X: np.ndarray, y: np.ndarray) -> None:
    x = X[:, 0]
    rows = np.arange(len(y))
    times = 2**60 + 2**50 * (rows % 50) + rows
    tables = [
        X + 1e6 * X[:, :1],  # ill-conditioned
        np.column_stack([X, x]),  # dependent
        X * 1e200,
        np.column_stack([x, np.ones(len(y))]),
        np.column_stack([x, np.where(rows, 1.0, 1 + 2**-50)]),  # nearly constant
        np.eye(2)[rows % 2],  # a full set of dummies
        np.eye(2)[rows % 2] @ [[1, 1], [1, 1 + 1e-7]],
        times,
    ]
    for features, intercept in product(tables, (True, False)):
        fastols.ols(features, y, intercept=intercept)
    fastols.ols(x + 1e9 * (rows == 1), y, weights=1 + 1e9 * (rows == 1))  # far from its sample
    fastols.ols(np.eye(2)[rows % 2], y, intercept=False, solver="qr")
    fastols.ols(_sparse(X) * 1e200, y)
    fastols.gradient_descent(_sparse(X) * 1e200, y)
    fastols.Accumulator().update(X[:20] * 1e200, y[:20]).solve()
    fastols.grouped(times, y, by=rows % 2).predict(times, by=rows % 2)


def _simple(X: np.ndarray, y: np.ndarray) -> None:
    for method in SIMPLE_METHODS:
        for x in (X[:, 0], X[:, 0].copy()):
            fastols.simple(x, y, method).predict(x)


def _predictions(X: np.ndarray, y: np.ndarray) -> None:
    fit = fastols.ols(X, y)
    fit.predict(X[0])
    fit.residuals(X, y)
    fit.score(X, y)
    fastols.metrics.evaluate(y, fit.predict(X))
    fastols.metrics.evaluate(np.tile(y, 2), np.tile(-y, 2))  # enough for threads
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
    gappy = np.array([None, *X[1:100, 0]])
    columns = {"x": gappy, "flag": X[:100, 1] > 0, "y": y[:100]}
    for library in filter(find_spec, BACKENDS):
        frame = make_frame(columns.items(), library, None)
        fastols.ols(["x", "flag"], "y", data=frame, missing="drop").predict(frame)


def _formulas(X: np.ndarray, y: np.ndarray) -> None:
    X = X[:70_000]  # enough for threads
    y = y[:70_000]
    rows = np.arange(len(y))
    columns = {"x": X[:, 0], "y": y, "g": rows % 40, "text": (rows % 3).astype(str).astype(object)}
    formula = "y ~ x * C(text) + C(g)"
    for cov_type in ("classical", "HC1", "HC3"):
        fastols.ols(formula, data=columns, cov_type=cov_type, missing="drop").predict(columns)
    fastols.ols(formula, data=columns, solver="qr").test_term("g")
    clustered = fastols.ols("y ~ x + C(g)", data=columns, cov_type="cluster", clusters=rows % 7)
    clustered.predict_interval(columns)
    curve = fastols.ols("y ~ bs(x) * C(text)", data=columns, counts=1 + rows % 2, cov_type="HC1")
    curve.margins(columns, ["x", "text"], by="g", weights=1 + rows % 2)
    total = fastols.Accumulator().update(formula, data=columns).fade(0.5)
    total.update(formula, data=columns).solve().evaluate([columns, columns], unseen="average")
    fastols.grouped(formula, data=columns, by=rows % 4).predict(columns, by=rows % 4)
    first_rows = {name: column[:2] for name, column in columns.items()}  # more levels come later
    fastols.grouped("y ~ x + C(text)", data=[first_rows, columns, first_rows], by="g")
    for dtype in ("int8", "int16", "int32", "uint8", "uint16", "uint32"):  # as frames hold codes
        codes = (2 * columns["g"]).astype(dtype)
        fastols.ols("y ~ C(g)", data=columns | {"g": codes}, cov_type="cluster", clusters=rows % 7)
        fastols.grouped(X[:, 0], y, by=codes // 2)
    for library in filter(find_spec, BACKENDS):
        fastols.ols(formula, data=[make_frame(columns.items(), library, None)])


def _effects(X: np.ndarray, y: np.ndarray) -> None:
    X = X[:70_000, :5]  # enough for threads
    y = y[:70_000]
    rows = np.arange(len(y))
    workers = rows // 5
    firms = workers + rows % 2  # a chain, which needs a graph's factor
    for factors in ([workers], [workers, firms], [rows % 4, rows % 6, np.minimum(rows, 1)]):
        for weights in (None, np.abs(y)):
            fit = fastols.ols(X, y, absorb=factors, weights=weights)
            fit.predict(X, absorb=factors)
        fastols.ols(X, y, absorb=factors, cov_type="cluster", clusters=rows % 4).summary()
    fastols.ols(X + 1e6 * workers[:, None], y, absorb=workers, cov_type="HC3")  # more rounds
    fastols.ols(X, X[:, 0] + 1e-12 * y, absorb=workers)  # in double-double
    weak_link = np.where(rows[:50] // 5 == 4, 1e-13, 1.0)
    fastols.ols(X[:50], y[:50], absorb=[workers[:50], firms[:50]], weights=weak_link)
    columns = {"x": X[:, 0], "y": y, "firm": rows % 4, "year": rows % 3}
    fastols.ols("y ~ x | firm + year", data=[columns, columns])
    if find_spec("dask"):
        from dask.array import from_array

        fastols.ols(from_array(X, (len(y) // 2, -1)), y, absorb=columns["firm"])


def _instruments(X: np.ndarray, y: np.ndarray) -> None:
    columns = {"x": X[:, 0], "z": X[:, 1], "price": X[:, 1] + X[:, 2], "y": y}
    columns["firm"] = np.arange(len(y)) % 7
    for effects, cov_type in product(("", "| firm"), ("classical", "HC1")):
        fastols.iv(f"y ~ x + [price ~ z] {effects}", data=columns, cov_type=cov_type).summary()


def _inference(X: np.ndarray, y: np.ndarray) -> None:
    fit = fastols.ols(X, y)
    keys = np.arange(len(y)) % 7
    fit.summary()
    fit.predict_interval(X)
    fit.influence(X, y)
    for cov_type in ("HC1", "HC3"):
        fastols.ols(X, y, cov_type=cov_type).summary()
    fastols.ols(X, y, cov_type="HAC", lags=2).summary()
    for clusters in (keys, np.column_stack([keys, np.arange(len(y)) % 5])):
        fastols.ols(X, y, cov_type="cluster", clusters=clusters).conf_int()
    for clusters in (keys, np.arange(len(y)) % 100):
        fit = fastols.ols(X, y, cov_type="jackknife", clusters=clusters)
        fit.bootstrap_test("x0", X, y, clusters=clusters, draws=999)
    fastols.grouped(X[:, :2], y, by=np.arange(len(y)) // 50, cov_type="HC3")
    fastols.ols([1, 2, 3, 1e9], y[:4], cov_type="HC3")  # in double-double
    dummies = np.eye(100)[np.arange(300) % 100]
    fastols.ols(_sparse(2 * dummies[:, 1:]), np.sin(np.arange(300)), cov_type="HC3")


def _streams(X: np.ndarray, y: np.ndarray) -> None:
    easy = fastols.Accumulator()
    hard = fastols.Accumulator()
    for count in (len(y), 9, 9, 2_000):
        easy.update(X[:count], y[:count])
    hard.update(X + 1e6 * X[:, :1], y, weights=np.abs(y))
    (easy + hard).solve().summary()
    easy.solve(ridge=1.0)
    for x in (X[:, 0], X[:, 1] + 1e-6 * X[:, 0]):  # few keys, by cross-products and by QR
        columns = {"x": x, "z": X[:, 1], "y": y, "key": np.arange(len(y)) % 3}
        fastols.grouped("y ~ x + z", data=[columns], by="key")


def _many(X: np.ndarray, y: np.ndarray) -> None:
    X = X[:, :12]
    keys = np.arange(len(y)) % 3
    for window in (20, None):
        fastols.rolling(X, y, window=window).residuals(X, y, lag=1)
    for by in (keys, keys * 10**12, keys / 2, keys.astype(str)):
        fastols.grouped(X, y, by=by).predict(X, by=by)
    gappy = np.where(y > 1, np.nan, keys)
    fastols.rolling(X, y, window=15, by=gappy, weights=np.abs(y), ridge=1.0, missing="drop")
    fastols.grouped(X[:9], y[:9], by=np.arange(9))  # too small to fit
    dependent = X[:500, [0, 0, 1]]
    fastols.rolling(dependent, y[:500], window=20)
    fastols.rolling(np.eye(50, 40), y[:50], window=45)  # so many columns are grown whole
    fastols.grouped(dependent, y[:500], by=keys[:500])


def _windows(X: np.ndarray, y: np.ndarray) -> None:
    y = y[:5_000]  # enough for a tree
    days = np.arange(len(y)) * 7 % 400
    for features in (X[:5_000, :1], X[:5_000, :3]):  # one feature has kernels of its own
        for window, half_life in product((20, None), (None, 0.5, 4)):
            fastols.rolling(features, y, window=window, half_life=half_life).conf_int()
        fastols.rolling(features, features[:, 0], window=None)  # a perfect fit
        with_constant = np.column_stack([np.ones(len(y)), features[:, 1:]])
        for terms, ridge in product((features, with_constant), (0.0, 1.0)):
            fastols.rolling(terms, y, window=20, intercept=False, ridge=ridge)
        for on in (days, days / 2):
            fits = fastols.rolling(features, y, on=on, window=30, half_life=10)
            fits.residuals(features, y, lag=1)
        fastols.rolling(features, y, on=days.astype("datetime64[D]"), window="1mo")


def _descent(X: np.ndarray, y: np.ndarray) -> None:
    for features in (X, np.asfortranarray(X), _sparse(X)):
        fastols.gradient_descent(features, y)
        fastols.gradient_descent(features, y, method="steepest", weights=np.abs(y), tol=1e-2)


def _estimators(X: np.ndarray, y: np.ndarray) -> None:
    for model in (fastols.LinearRegression(), fastols.Ridge(), fastols.RidgeCV()):
        for features in (X, _sparse(X)):
            model.fit(features, y).predict(features)
    fastols.RidgeCV(cv=3).fit(X, y)
    fastols.RidgeCV().fit([[1, 0], [2, 1], [3, 0], [1e9, 1]], y[:4])  # in double-double
    fastols.LinearRegression().fit(X, y).partial_fit(X, y)
    fastols.LinearRegression(positive=True).fit(X, y)


def _choosing(X: np.ndarray, y: np.ndarray) -> None:
    from sklearn.model_selection import KFold

    X = X[:, :20]
    keys = np.arange(len(y)) % 7
    for search in (None, "ridge", "lasso", "forward", "backward", "subsets"):
        fastols.cross_validate(X, y, search=search).best.predict(X)
    for options in ({"folds": keys}, {"groups": keys}, {"on": keys}, {"weights": np.abs(y)}):
        fastols.cross_validate(X, y, **options)
    columns = {"x": X[:, 0], "y": y, "g": keys}
    fastols.cross_validate("y ~ x + C(g)", data=[columns], search="lasso")
    wide = np.sin(np.outer(np.arange(10), np.arange(60)) ** 2)
    for features, target in ((X, y), (wide, y[:10])):
        for cv in (None, KFold(2, shuffle=True)):
            fastols.ElasticNetCV(l1_ratio=[0.1, 1], cv=cv).fit(features, target)
    fastols.ElasticNet(1e-3, l1_ratio=0.1).fit(wide * np.geomspace(1e-3, 1e3, 60), y[:10])


def _neighbors(X: np.ndarray, y: np.ndarray) -> None:
    X = X[:5_000]
    y = y[:5_000]
    for rows, algorithm, p in product((X, X.astype("float32")), ("brute", "kd_tree"), (1, 2, 1.5)):
        model = fastols.KNeighborsRegressor(weights="distance", algorithm=algorithm, p=p)
        model.fit(rows, y).predict(rows[:40])
    fastols.KNeighborsRegressorCV({"n_neighbors": [1, 5], "p": [1, 2]}).fit(X[:500], y[:500])


_STEPS: dict[str, _Exercise] = {
    "solvers": _solvers,
    "hard data": _hard_data,
    "simple": _simple,
    "predictions and metrics": _predictions,
    "dtypes and layouts": _layouts,
    "frames": _frames,
    "formulas and categories": _formulas,
    "absorbed effects": _effects,
    "instruments": _instruments,
    "inference": _inference,
    "streams": _streams,
    "rolling and grouped": _many,
    "times and half-lives": _windows,
    "gradient descent": _descent,
    "linear estimators": _estimators,
    "choosing a model": _choosing,
    "nearest neighbours": _neighbors,
}


def _run_step(name: str) -> None:
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"), progress_bar(False):
        for shape in _SHAPES:
            _STEPS[name](rng.standard_normal(shape), rng.standard_normal(shape[0]))


@contextmanager
def _helpers_working_backwards() -> Iterator[None]:
    """Other processes start on the last steps, whose kernels this one will then only load."""
    count = min(fastols.get_num_threads() - 1, _MOST_HELPERS)
    if not count:
        yield
        return
    with multiprocessing.get_context("spawn").Pool(count, signal.signal, _IGNORE_CTRL_C) as pool:
        pool.map_async(_run_step, list(reversed(_STEPS)), chunksize=1)
        yield


@contextmanager
def _at_least_two_threads() -> Iterator[None]:
    """Sharing work has a kernel too, and the cache may serve a machine with more CPUs."""
    fastols.set_num_threads(max(fastols.get_num_threads(), 2))
    try:
        yield
    finally:
        fastols.set_num_threads(None)


def run() -> int:
    if (folder := cache_folders().writable) is None:
        raise OSError("no folder is writable for the kernel cache; set NUMBA_CACHE_DIR to one")
    with _helpers_working_backwards(), _at_least_two_threads():
        for name in _STEPS:
            start = time.perf_counter()
            _run_step(name)
            print(f"{name:<26}{time.perf_counter() - start:5.1f} s", flush=True)
    print(f"The kernels are cached in {folder}")
    return 0
