"""Calls of the public API that reach every kernel, each checked against plain NumPy.

Under `guard_pages` every new array touches a guard, so inputs are copies and not slices.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from numpy.testing import assert_allclose

import fastols
from fastols._sparse import sparse_design
from tests import exact, exact_inference
from tests.kernels.memory import naive, panels, tables, windows
from tests.selection.naive import optimality_gap
from tests.trust import states

# Ragged and whole vectors and tiles, one block and several, short rows and long ones.
SHAPES = [(19, 1), (1025, 1), (64, 2), (37, 3), (512, 6), (131, 9), (264, 16), (1301, 21)]
SHAPES += [(600, 30), (2000, 45)]


def close(actual, expected, tolerance=1e-10):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def check_fit(features, X, y, **options):
    """`features` is the array `X` in any container."""
    fit = fastols.ols(features, y, **options)
    expected = naive.fit(X, y, options.get("weights"), options.get("ridge", 0))
    predicted = naive.design(X) @ expected
    close(fit.params.T, expected)
    close(fit.predict(features), predicted)
    close(fit.residuals(features, y), y - predicted)


def thinned(rng, X):
    """X, widened until it is under 10% full."""
    wide = np.zeros((len(X), X.shape[1] + 11))
    wide[np.arange(len(X)), np.arange(len(X)) % wide.shape[1]] = rng.integers(1, 9, len(X))
    wide[::31, : X.shape[1]] += X[::31].round()
    return wide


def layouts(rng, X, y):
    for dtype in (np.float64, np.float32, np.int16):
        stored = (20 * X).astype(dtype)
        strided = np.repeat(stored, 2, axis=1)[:, 1::2]
        for features, solver in product((stored, stored.copy("F"), strided), ("auto", "qr")):
            check_fit(features, stored, y, solver=solver)
        check_fit(stored[::-1], stored[::-1], y[::-1])


def masks_and_arrow(rng, X, y):
    absent = np.arange(len(y)) % 7 == 3
    flags = rng.random(len(y)) < 0.5
    both = np.column_stack([X, flags])
    expected = naive.fit(both[~absent], y[~absent])

    def bitmap(bits):
        return pa.py_buffer(np.packbits(bits, bitorder="little"))

    def column(kind, values):
        return pa.Array.from_buffers(kind, len(y), [bitmap(~absent), values])

    columns = [column(pa.float64(), pa.py_buffer(x.copy())) for x in X.T]
    columns.append(column(pa.bool_(), bitmap(flags)))
    arrow = pa.table(columns, names=[f"x{j}" for j in range(len(columns))])
    masked = np.ma.array(both, mask=np.outer(absent, np.ones(both.shape[1], bool)))
    nullable = pd.DataFrame(masked.filled(np.nan)).astype("Float64")
    chunked = pa.concat_tables([arrow[:5], arrow[5:]])
    for features in (arrow, chunked, masked, nullable):
        close(fastols.ols(features, y, missing="drop").params, expected)
    plain = {f"x{j}": x.copy() for j, x in enumerate(X.T)}
    for features in (pa.table(plain), pd.DataFrame(plain, copy=False)):
        check_fit(features, X, y)


def sparse(rng, X, y):
    for dense, index in product((thinned(rng, X), X), (np.int32, np.int64)):
        csr = scipy.sparse.csr_array(dense)
        csr.data = csr.data.copy()
        csr.indices = csr.indices.astype(index)
        csr.indptr = csr.indptr.astype(index)
        check_fit(csr, dense, y)
        check_fit(csr, dense, y, ridge=2.0, weights=rng.random(len(y)))


def options(rng, X, y):
    targets = np.column_stack([y, X[:, 0] - y, y[::-1]])
    for solver in ("auto", "qr", "svd"):
        check_fit(X, X, targets, solver=solver, weights=rng.random(len(y)))
        check_fit(X, X, y, solver=solver, ridge=3.0)
    close(fastols.ols(X, y, intercept=False).coef, np.linalg.lstsq(X, y)[0])
    close(fastols.ols(X * 1e200, y).coef * 1e200, naive.fit(X, y)[1:])


def dependent_columns(rng, X, y):
    whole = (8 * X).round()
    for extra in (whole[:, :1], 64 * whole, np.ones(len(y))):
        features = np.column_stack([whole, extra])
        for solver in ("auto", "qr", "svd"):
            check_fit(features, features, y, solver=solver)
    dummies = np.column_stack([X, np.eye(3)[np.arange(len(y)) % 3]])
    residuals = y - dummies @ np.linalg.lstsq(dummies, y)[0]
    close(fastols.ols(dummies, y, intercept=False).r2, 1 - residuals.var() / y.var())


def inference(rng, X, y):
    keys = rng.integers(7, size=len(y))
    fit = fastols.ols(X, y)
    close(fit.stderr, naive.classical_errors(X, y))
    close(fit.influence(X, y).leverage, naive.leverage(X))
    close(fit.predict_interval(X).mean(axis=1), fit.predict(X))
    for features in (X, scipy.sparse.csr_array(X)):
        for cov_type, power in [("HC0", 0), ("HC3", 2)]:
            fit = fastols.ols(features, y, cov_type=cov_type)
            close(fit.stderr, naive.white_errors(X, y, power))
        fit = fastols.ols(features, y, cov_type="HAC", lags=3)
        close(fit.stderr, naive.lagged_errors(X, y, 3))
        for clusters in (keys, np.sort(keys)):
            fit = fastols.ols(features, y, cov_type="cluster", clusters=clusters)
            close(fit.stderr, naive.clustered_errors(X, y, clusters))


def batches(rng, X, y):
    parts = np.split(np.arange(len(y)), [9, 10, len(y) - 3])
    total = fastols.Accumulator()
    for rows in parts:
        total.update(X[rows], y[rows])
    close(total.solve().params, naive.fit(X, y))
    twice = fastols.Accumulator().update(X, y).update(X, y)
    close(twice.solve().params, naive.fit(X, y))
    close((total + total).solve(ridge=2.0).params, naive.fit(X, y, ridge=1.0))
    model = fastols.LinearRegression().fit(X[9:].copy(), y[9:].copy())
    close(model.partial_fit(X[:9].copy(), y[:9].copy()).coef_, naive.fit(X, y)[1:])


def many_fits(rng, X, y):
    X = X[:, :10].copy()
    window = 2 * X.shape[1] + 5
    codes = np.arange(len(y)) % 2
    last = np.flatnonzero(codes == codes[-1])
    for features in (X, np.column_stack([X, X[:, 0]])):
        for span in (window, None):
            fits = fastols.rolling(features, y, window=span)
            rows = slice(-(span or len(y)), None)
            close(fits.params[-1], naive.fit(features[rows], y[rows]))
            close(fits.predict(features)[-1], naive.design(features)[-1] @ fits.params[-1])
        fits = fastols.rolling(features, y, window=window, by=codes, weights=y * y)
        rows = last[-window:]
        close(fits.params[-1], naive.fit(features[rows], y[rows], y[rows] ** 2))
        for by in (codes, codes * 10**15, codes / 2, codes.astype(str), pa.array(codes)):
            fits = fastols.grouped(features, y, by=by)
            expected = naive.fit(features[last], y[last])
            close(fits.params[codes[-1]], expected)
            close(fits.predict(features, by=by)[last], naive.design(features[last]) @ expected)


def descent(rng, X, y):
    thin = thinned(rng, X)
    for features, dense in [(X, X), (X.copy("F"), X), (scipy.sparse.csr_array(thin), thin)]:
        for weights in (None, rng.random(len(y))):
            fit = fastols.gradient_descent(features, y, weights=weights, ridge=1.0)
            close(fit.params, naive.fit(dense, y, weights, 1.0), 1e-8)


def choosing_alpha(rng, X, y):
    thin = thinned(rng, X)
    for features, dense in [(X, X), (scipy.sparse.csr_array(thin), thin)]:
        search = fastols.RidgeCV([0.5, 30.0]).fit(features, y)
        close(search.best_score_, -min(naive.left_out_error(dense, y, a) for a in (0.5, 30.0)))
        search = fastols.RidgeCV([0.5, 30.0], cv=3).fit(features, y)
        close(search.coef_, naive.fit(dense, y, ridge=search.alpha_)[1:])


def lines_and_metrics(rng, X, y):
    x = X[:, 0].copy()
    for method in ("jit_loop", "jit_vectorized"):
        close(fastols.simple(x, y, method).slope, naive.fit(x, y)[1])
    for guess, weights in product((x, X[:, 0], x.astype(np.float32)), (None, y * y)):
        error = fastols.metrics.mean_squared_error(y, guess, sample_weight=weights)
        close(error, np.average((guess - y) ** 2, weights=weights))
    singles = x.astype(np.float32), y.astype(np.float32)
    close(fastols.simple(*singles).slope, naive.fit(*map(np.float64, singles))[1])
    close(fastols.metrics.mean_absolute_error(*singles), np.abs(x - y).mean(), 1e-6)


def neighbours(rng, X, y):
    queries = rng.standard_normal((35, X.shape[1]))
    cases = [(np.float64, 2, 3), (np.float32, 2, 9), (np.float64, 1, 17), (np.float64, 1.5, 1)]
    cases.append((np.float64, np.inf, min(len(y), 401)))
    for (dtype, p, k), algorithm in product(cases, ("brute", "kd_tree")):
        rows = X.astype(dtype)
        expected = naive.neighbours_mean(rows, y, queries, k, p)
        model = fastols.KNeighborsRegressor(k, algorithm=algorithm, p=p).fit(rows, y)
        close(model.predict(queries), expected)
        close(model.predict(queries[:1].copy()), expected[:1])


def ill_conditioned(rng):
    for condition in (1e3, 1e8):
        X = exact.conditioned(rng, 100, 6, condition)
        y = X.sum(axis=1) + rng.standard_normal(100)
        truth = exact.solve(X, y)
        assert truth.error(fastols.ols(X, y).coef) < 1e-13
        assert truth.error(fastols.grouped(X, y, by=np.zeros(100)).coef[0]) < 1e-11


def leverage_near_one(rng):
    for n, p in [(10, 2), (19, 6), (16, 7), (7, 9)]:
        X, y = problem(rng, n, p)
        X[:, 0] = 1e8 * (np.arange(n) == 3)
        refits = [exact.solve(X, y, np.arange(n) != i, ridge=2) for i in range(n)]
        guesses = [refit.predict(tuple(X.T))[i] for i, refit in enumerate(refits)]
        close(fastols.RidgeCV([2.0]).fit(X, y).best_score_, -np.mean((y - guesses) ** 2), 1e-8)


def robust_errors_of_outliers(rng):
    for n, p in [(10, 1), (19, 3), (16, 7)]:
        X, y = problem(rng, n, p)
        X[3, 0] = 1e7
        expected = exact_inference.regress(X, y).stderr("HC3")
        assert_allclose(fastols.ols(X, y, cov_type="HC3").stderr, expected, rtol=1e-8)


def robust_errors_of_dummies(rng):
    X = np.eye(301)[np.arange(1505) % 301, 1:]
    y = rng.standard_normal(len(X))
    csr = scipy.sparse.csr_array(X)
    close(fastols.ols(csr, y, cov_type="HC3").stderr, naive.white_errors(X, y, 2))
    for count in (7, 500):
        keys = rng.integers(count, size=len(y))
        fit = fastols.ols(csr, y, cov_type="cluster", clusters=keys)
        close(fit.stderr, naive.clustered_errors(X, y, keys))


def large_integers(rng):
    times = 1_700_000_000_000_000_001 + 3 * np.arange(91)
    y = rng.standard_normal(91)
    truth = exact.solve(times[1::2], y[1::2])
    by = np.arange(91) % 2
    assert truth.error(fastols.ols(times[1::2].copy(), y[1::2].copy()).coef) < 1e-13
    assert truth.error(fastols.grouped(times, y, by=by).coef[1]) < 1e-13
    assert truth.error(fastols.rolling(times, y, window=45, by=by).coef[-2]) < 1e-13


def without_an_intercept(rng):
    """A constant that stands in for it, dummies that nearly or fully do, and times from 1970."""
    X, y = problem(rng, 91, 2)
    with_constant = np.column_stack([np.full(91, 2.0), X])
    close(fastols.ols(with_constant, y, intercept=False).coef * [2, 1, 1], naive.fit(X, y))
    dummies = np.eye(2)[np.arange(91) % 2]
    share = 1 - naive.residuals(dummies, y).var() / y.var()
    for features in (dummies, dummies @ [[1, 1], [1, 1 + 2.0**-24]]):
        for solver in ("auto", "qr"):
            close(fastols.ols(features, y, intercept=False, solver=solver).r2, share)
    times = 2**60 + 2**50 * rng.integers(50, size=91) + np.arange(91)
    truth = exact.solve(times, y, intercept=False)
    assert truth.error(fastols.ols(times, y, intercept=False).coef) < 1e-13
    fits = fastols.grouped(times, y, by=np.zeros(91))
    close(fits.predict(times, by=np.zeros(91)), y - naive.residuals(times / 2**50 - 2**10, y))


def rows_read_again(rng):
    """Huge values, a heavy row far from the others, and a column that only looks constant."""
    X, y = problem(rng, 91, 2)
    close(fastols.Accumulator().update(X * 1e200, y).solve().coef * 1e200, naive.fit(X, y)[1:])
    thin = thinned(rng, X)
    huge = scipy.sparse.csr_array(thin * 1e200)
    close(fastols.ols(huge, y).predict(huge), y - naive.residuals(thin, y))
    close(fastols.gradient_descent(huge, y).predict(huge), y - naive.residuals(thin, y), 1e-8)
    is_last = np.arange(91) == 90
    for features, weights in [
        (X + 1e9 * is_last[:, None] * [1, 0], 1 + 1e9 * is_last),
        (np.column_stack([X, 1 + 2.0**-49 * is_last]), None),
    ]:
        fit = fastols.ols(features, y, weights=weights)
        assert exact.solve(features, y, weights).error(fit.coef) < 1e-11


def few_wide_rows(rng):
    for rows, width in [(2, 49), (8, 128), (9, 129), (17, 300)]:
        X, y = problem(rng, rows, width)
        X[:, 3] = 1
        for targets in (y, rng.normal(size=(rows, 5))):
            close(fastols.ols(X, targets).params.T, naive.fit(X, targets))


def fits_left_blank(rng):
    X, y = problem(rng, 91, 2)
    keys = np.where(np.arange(91) < 3, np.nan, np.arange(91) == 3)
    windows = fastols.rolling(X, y, window=20, by=keys, ridge=2.0, missing="drop")
    close(windows.params[-1], naive.fit(X[-20:], y[-20:], ridge=2.0))
    assert np.isnan(windows.params[:4]).all()
    assert fastols.grouped(X, y, by=keys, missing="drop").nobs.tolist() == [87, 1]


def long_series(rng):
    X, y = problem(rng, 140_001, 1)
    close(fastols.ols(X, y, cov_type="HAC", lags=3).stderr, naive.lagged_errors(X, y, 3))
    lines_and_metrics(rng, X, y)
    X, y = problem(rng, 270_001, 1)  # enough for threads in every pass
    lines_and_metrics(rng, X, y)
    choosing_alpha(rng, X, y)
    close(fastols.gradient_descent(X, y).params, naive.fit(X, y), 1e-8)


def long_keys(rng):
    """Rows are dealt to their keys' cross-products, and if those lose digits, to their factors."""
    for (n, p), closeness in product([(3_077, 1), (3_301, 9), (50_003, 6)], (0, 300)):
        X, y = problem(rng, n, p)
        X += closeness * X[:, :1]
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y, key=rng.integers(3, size=n))
        for k, params in enumerate(fastols.grouped("y ~ .", data=[frame], by="key").params):
            close(params, naive.fit(X[frame.key == k], y[frame.key == k]), 1e-8)


def choosing_models(rng):
    for n, p in [(23, 1), (40, 7), (41, 8), (64, 17), (9, 15), (16, 51), (25, 64)]:
        X, y = problem(rng, n, p)
        X[:, -1] = X[:, 0] + X[:, p // 2]
        for l1_ratio in (1.0, 0.2):
            model = fastols.ElasticNet(1e-3, l1_ratio=l1_ratio).fit(X, y)
            answer = model.intercept_, model.coef_
            assert optimality_gap(X, y, np.ones(n), *answer, 1e-3, l1_ratio) < 1e-10
        for search in ("forward", "backward", "subsets")[: 3 if n > p else 1]:
            first = fastols.cross_validate(X, y, search=search, weights=np.ones(n))[1]
            residuals = (naive.residuals(column, y) for column in X.T)
            assert search == "backward" or first.rss < min(r @ r for r in residuals) * (1 + 1e-9)


def wide_nets_of_unlike_scales(rng):
    for n, p in [(9, 31), (16, 64)]:
        X, y = problem(rng, n, p)
        X *= np.geomspace(1e-3, 1e3, p)
        model = fastols.ElasticNet(1e-3, l1_ratio=0.1).fit(X, y)
        assert optimality_gap(X, y, np.ones(n), model.intercept_, model.coef_, 1e-3, 0.1) < 1e-9


def splines_and_counts(rng):
    for n, df in [(23, 3), (64, 8), (301, 9)]:
        x, y = rng.standard_normal((2, n))
        counts = rng.integers(1, 4, n)
        options = {"X": f"y ~ bs(x, df={df})", "cov_type": "HC1"}
        fit = fastols.ols(data={"x": x, "y": y}, counts=counts, **options)
        repeated = fastols.ols(data={"x": x.repeat(counts), "y": y.repeat(counts)}, **options)
        close(fit.stderr, repeated.stderr, 1e-8)


def errors_from_refits(rng):
    for n, p, count in [(37, 1, 5), (131, 7, 9), (4100, 9, 3), (21_003, 2, 70), (515, 17, 101)]:
        X, y = problem(rng, n, p)
        keys = np.arange(n) % count
        fit = fastols.ols(X, y, cov_type="jackknife", clusters=keys)
        close(fit.cov, states.jackknife(naive.design(X), y, keys), 1e-8)
        X[:, 0] = np.arange(n) == 3
        for kind in ({"cov_type": "HC3"}, {"cov_type": "HAC", "lags": 2}):
            fits = fastols.grouped(X, y, by=np.zeros(n, int), **kind)
            close(fits.stderr[0], fastols.ols(X, y, **kind).stderr, 1e-8)


def large_shapes(rng):
    """Threads, the shared Cholesky, a large group, and more columns than rows."""
    for n, p in [(360_001, 1), (40_003, 7), (1_403, 211), (21, 67), (203, 250), (5, 9)]:
        X, y = problem(rng, n, p)
        for solver, ridge in product(("auto", "qr"), (0.0, 1.0)):
            check_fit(X, X, y, solver=solver, ridge=ridge)
        if n > p:
            close(fastols.grouped(X, y, by=np.zeros(n, int)).params[0], naive.fit(X, y))
            close(fastols.Accumulator().update(X, y).solve().params, naive.fit(X, y))
        else:
            close(fastols.RidgeCV([2.0]).fit(X, y).best_score_, -naive.left_out_error(X, y, 2.0))
            X[-1] = X[0]
            check_fit(X, X, y)


AT_EVERY_SHAPE = [
    layouts,
    masks_and_arrow,
    sparse,
    options,
    dependent_columns,
    inference,
    batches,
    many_fits,
    descent,
    choosing_alpha,
    lines_and_metrics,
    neighbours,
    panels.absorbed_effects,
]
ONCE = [
    ill_conditioned,
    leverage_near_one,
    robust_errors_of_outliers,
    robust_errors_of_dummies,
    large_integers,
    without_an_intercept,
    rows_read_again,
    fits_left_blank,
    few_wide_rows,
    windows.models,
    windows.many_columns,
    windows.half_lives,
    windows.times,
    tables.categories,
    tables.text_keys,
    tables.groups_that_lack_levels,
    panels.singletons_and_components,
    panels.barely_connected_levels,
    panels.long_panels,
    panels.panels_in_batches,
    panels.instruments,
    long_series,
    long_keys,
    choosing_models,
    wide_nets_of_unlike_scales,
    splines_and_counts,
    errors_from_refits,
    large_shapes,
]


def problem(rng, n, p):
    X = rng.standard_normal((n, p)) + rng.uniform(-3, 3, p)
    return X, X @ rng.standard_normal(p) + rng.standard_normal(n) + 2


def run():
    """Prints each step first, so that a crash shows where it was."""
    rng = np.random.default_rng(0)
    fastols.set_num_threads(2)
    sparse_design._FEWEST_TERMS = 0  # so that small shapes reach those kernels
    warnings.simplefilter("ignore", fastols.RankWarning)
    warnings.simplefilter("error", fastols.AccuracyWarning)
    for step, shape in product(AT_EVERY_SHAPE, SHAPES):
        print(step.__name__, shape, flush=True)
        step(rng, *problem(rng, *shape))
    for step in ONCE:
        print(step.__name__, flush=True)
        step(rng)
