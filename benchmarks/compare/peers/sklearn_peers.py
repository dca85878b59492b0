"""scikit-learn, and Intel's extension, which has the same classes in another package."""

from functools import partial
from importlib import import_module
from itertools import product

import fastols
from benchmarks.compare.cases import ALPHAS, NEIGHBOR_GRID, TOLERANCES, Way, estimates


def _linear(package, data):
    case, models = data.case, import_module(f"{package}.linear_model")
    model = models.Ridge(case.ridge) if case.ridge else models.LinearRegression()
    model.set_params(fit_intercept=case.intercept)

    def fit(make_X):
        X, y, weights = data.complete(make_X())
        return model.fit(X, y, sample_weight=weights)

    if package == "sklearn":  # it copies X for LAPACK, which is quickest from LAPACK's order
        label, make_X = data.matrix_makers()[-1]
        yield Way(label, partial(fit, make_X), estimates)
    elif not case.stable:  # Intel's solves the normal equations
        for label, make_X in data.matrix_makers():
            yield Way(label, partial(fit, make_X), estimates)


def _iterative(data):
    """Like `gradient_descent`, these make no p x p matrix."""
    from sklearn.linear_model import Ridge

    _, make_X = data.matrix_makers()[0]
    for solver, tolerance in product(("lsqr", "sparse_cg"), TOLERANCES):
        fit = Ridge(0, solver=solver, tol=tolerance).fit
        yield Way(f"{solver} to {tolerance}", lambda fit=fit: fit(make_X(), data.y), estimates)


def _incremental(data):
    from sklearnex.linear_model import IncrementalLinearRegression

    def fit(batches):
        model = IncrementalLinearRegression()
        for make in batches:
            model.partial_fit(*make())
        return estimates(model)  # it solves when they are first read

    for label, batches in data.batch_makers():
        yield Way(label, partial(fit, batches))


def _predict(package, data):
    model = import_module(f"{package}.linear_model").LinearRegression().fit(data.X, data.y)
    for label, make in data.matrix_makers(data.queries):
        yield Way(label, lambda make=make: model.predict(make()), data.pick)


def _metric(data):
    function = getattr(import_module("sklearn.metrics"), data.case.metric)
    yield Way("metrics", partial(function, data.y, data.guess, sample_weight=data.weights))


def _ridge_search(data):
    from sklearn.linear_model import RidgeCV

    for label, make in data.matrix_makers():
        yield Way(label, lambda make=make: RidgeCV(ALPHAS).fit(make(), data.y).best_score_)


def _neighbors(package, data):
    regressor = import_module(f"{package}.neighbors").KNeighborsRegressor

    _, make_X = data.matrix_makers()[0]
    _, make_queries = data.matrix_makers(data.queries)[0]

    def predict(algorithm, jobs):
        model = regressor(algorithm=algorithm, n_jobs=jobs).fit(make_X(), data.y)
        return model.predict(make_queries())

    # Each loses by far outside its range, and would only take up time.
    if data.case.p <= 8:
        yield Way("k-d tree", partial(predict, "kd_tree", None), data.pick)
        jobs = fastols.get_num_threads()
        yield Way("k-d tree, n_jobs", partial(predict, "kd_tree", jobs), data.pick)
    if data.case.p > 4 or data.case.n < 10_000:
        yield Way("brute force", partial(predict, "brute", None), data.pick)


def _neighbor_search(package, data):
    from joblib import parallel_config
    from sklearn.model_selection import GridSearchCV

    regressor = import_module(f"{package}.neighbors").KNeighborsRegressor()
    # Threads pay only once the distances outweigh the search's own Python.
    jobs = fastols.get_num_threads() if data.case.n >= 1000 else None

    if jobs and package == "sklearnex":  # it supports no threaded search, and takes the longest
        return

    _, make_X = data.matrix_makers()[0]

    def search():
        with parallel_config("threading" if jobs else "sequential"):
            grid = GridSearchCV(regressor, NEIGHBOR_GRID, cv=5, n_jobs=jobs)
            return grid.fit(make_X(), data.y).best_score_

    yield Way("GridSearchCV", search)


def _tasks_of(package):
    shared = {
        "simple": _linear,
        "ols": _linear,
        "predict": _predict,
        "neighbors": _neighbors,
        "neighbor_search": _neighbor_search,
    }
    return {task: partial(ways, package) for task, ways in shared.items()}


SCIKIT_LEARN = {
    **_tasks_of("sklearn"),
    "descent": _iterative,
    "metric": _metric,
    "ridge_search": _ridge_search,
}
INTELEX = {**_tasks_of("sklearnex"), "stream": _incremental}
