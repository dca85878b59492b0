"""How fastols does each task, through its public API."""

from functools import partial

import fastols
from benchmarks.compare import choosing, flight_cases
from benchmarks.compare.cases import ALPHAS, NEIGHBOR_GRID, Way, estimates, stack
from benchmarks.compare.containers import FRAMES


def _params(fit):
    return stack(fit.intercept, fit.coef)


def simple(data, method="jit_vectorized"):
    x, y = data.stored[:, 0], data.y
    return Way(method, lambda: fastols.simple(x, y, method), lambda f: [f.intercept, f.slope])


def ols(data):
    case, X, y, weights = data.case, data.given, data.y, data.weights
    if case.interface == "estimator":
        model = fastols.Ridge(case.ridge) if case.ridge else fastols.LinearRegression()
        return Way("estimator", lambda: model.fit(X, y, sample_weight=weights), estimates)
    if case.container == "dask":
        import dask.array

        y = dask.array.from_array(y, chunks=(X.chunks[0], *y.shape[1:]))
    if case.interface == "descent":
        descend = partial(fastols.gradient_descent, X, y, tol=0.1**case.right_digits)
        return Way("gradient_descent", descend, _params)
    options = {
        "weights": weights,
        "intercept": case.intercept,
        "ridge": case.ridge,
        "solver": case.solver,
        "missing": "drop" if case.missing else "raise",
    }
    return Way("ols", lambda: fastols.ols(X, y, **options), _params)


def errors(data):
    case, X = data.case, data.given
    options = {"cov_type": case.cov_type}
    if case.cov_type == "cluster":
        options["clusters"] = data.keys
    if case.cov_type == "HAC":
        options["lags"] = case.size
    return Way("ols", lambda: fastols.ols(X, data.y, **options).stderr)


def stream(data):
    if data.case.container in FRAMES:
        frames = data.frames
        return Way("ols", lambda: fastols.ols(data.names, "y0", data=iter(frames)), _params)
    batches = [(data.contained(data.stored[rows]), data.y[rows]) for rows in data.batches]

    def accumulate():
        accumulator = fastols.Accumulator()
        for X, y in batches:
            accumulator.update(X, y)
        return accumulator.solve()

    return Way("Accumulator", accumulate, _params)


def rolling(data):
    case = data.case
    X = data.given
    options = {
        "window": data.window,
        "half_life": case.half_life or None,
        "by": data.keys if case.series > 1 else None,
    }
    if case.duration:
        options["on"] = data.times

    return Way("rolling", lambda: fastols.rolling(X, data.y, **options).params, data.pick)


def grouped(data):
    X, y, keys = data.given, data.y, data.keys
    return Way("grouped", lambda: fastols.grouped(X, y, by=keys).params, data.pick)


def metric(data):
    function, y, guess = getattr(fastols.metrics, data.case.metric), data.y, data.guess
    return Way("metrics", lambda: function(y, guess, sample_weight=data.weights))


def predict(data):
    X, queries = data.contained(data.X), data.contained(data.queries)
    if data.case.interface == "estimator":
        model = fastols.LinearRegression().fit(X, data.y)
    else:
        model = fastols.ols(X, data.y)
    return Way("predict", lambda: model.predict(queries), data.pick)


def ridge_search(data):
    model, X = fastols.RidgeCV(ALPHAS), data.given
    return Way("RidgeCV", lambda: model.fit(X, data.y).best_score_)


def neighbors(data):
    model, X, queries = fastols.KNeighborsRegressor(), *map(data.contained, (data.X, data.queries))
    return Way("KNeighborsRegressor", lambda: model.fit(X, data.y).predict(queries), data.pick)


def neighbor_search(data):
    model, X = fastols.KNeighborsRegressorCV(NEIGHBOR_GRID, cv=5), data.contained(data.X)
    return Way("KNeighborsRegressorCV", lambda: model.fit(X, data.y).best_score_)


def formula(data, table=None):
    table = data.table if table is None else table

    def fit():
        result = fastols.ols(data.formula, data=table)
        return result.params, result.stderr

    return Way("ols", fit)


def effects(data):
    X, cov_type = data.given, data.case.cov_type
    clusters = data.factors[0] if cov_type == "cluster" else None

    def fit():
        result = fastols.ols(X, data.y, absorb=data.factors, cov_type=cov_type, clusters=clusters)
        return result.coef, result.stderr

    return Way("ols", fit)


def iv(data):
    table = data.contained_table

    def fit():
        result = fastols.iv(data.formula, data=table, cov_type=data.case.cov_type)
        return result.params, result.stderr

    return Way("iv", fit)


_ALL = (simple, ols, errors, stream, rolling, grouped, metric, predict, formula, effects, iv)
TASKS = {task.__name__: task for task in (*_ALL, ridge_search, neighbors, neighbor_search)}
TASKS |= choosing.OURS | flight_cases.OURS
TASKS["categories"] = formula  # the same call, beside peers that take no formula
