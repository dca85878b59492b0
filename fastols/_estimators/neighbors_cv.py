"""A grid search over `KNeighborsRegressor` that shares each neighbour search."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from fastols import metrics
from fastols._errors import warn
from fastols._estimators.neighbors import KNeighborsRegressor, training_arrays
from fastols._inputs.frames.dask_graphs import require_fixed_order
from fastols._neighbors.distances import Best
from fastols._neighbors.index import Index, neighbor_means
from fastols._public import public

# These need only the predictions, which spares scikit-learn's checks on every candidate and fold.
_DIRECT: dict[str | None, tuple[Callable[..., Any], int]] = {
    None: (metrics.r2_score, 1),
    "r2": (metrics.r2_score, 1),
    "neg_mean_squared_error": (metrics.mean_squared_error, -1),
    "neg_root_mean_squared_error": (metrics.root_mean_squared_error, -1),
    "neg_mean_absolute_error": (metrics.mean_absolute_error, -1),
}


class _Searched(KNeighborsRegressor):
    """A fitted model to hand to a scorer. It already knows the neighbours of the held-out rows."""

    held_out: Any
    best: Best

    def _searches(self, X: Any, k: int) -> Iterator[Best]:
        if X is self.held_out and k == self.n_neighbors:
            return iter([Best(self.best.distances[:, :k].copy(), self.best.rows[:, :k].copy())])
        return super()._searches(X, k)


def _candidate(params: dict[str, Any]) -> KNeighborsRegressor:
    try:
        model = KNeighborsRegressor(**params)
    except TypeError:
        model = KNeighborsRegressor().set_params(**params)  # its error lists the valid names
    model._check_parameters()
    return model


def _parameter_columns(grid: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """A column for each parameter, masked where a candidate does not set it."""
    columns = {}
    for name in dict.fromkeys(name for params in grid for name in params):
        places = [place for place, params in enumerate(grid) if name in params]
        values = np.array([grid[place][name] for place in places])
        column = np.ma.masked_all(len(grid), object if values.dtype.kind == "U" else values.dtype)
        column[places] = values
        columns[f"param_{name}"] = column
    return columns


def _results(grid: list[dict[str, Any]], measures: np.ndarray) -> dict[str, Any]:
    """GridSearchCV's `cv_results_`, from (fit times, score times, scores) by candidate and fold."""

    def summary(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}

    fit_times, score_times, scores = measures
    losses = -scores.mean(axis=1)  # NaN sorts last
    if not np.isfinite(losses).all():
        warn(
            f"{np.sum(~np.isfinite(losses))} of the {len(grid)} candidates have a non-finite test "
            "score. One cause is n_neighbors above the number of training rows in a fold",
            UserWarning,
        )
    return {
        **summary("fit_time", fit_times),
        **summary("score_time", score_times),
        **_parameter_columns(grid),
        "params": grid,
        **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
        **summary("test_score", scores),
        "rank_test_score": np.searchsorted(np.sort(losses), losses).astype(np.int32) + 1,
    }


@public
class KNeighborsRegressorCV(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`GridSearchCV(KNeighborsRegressor(), param_grid)`, with one search for each fold and `p`.

    Parameters
    ----------
    param_grid : dict or list of dicts
        Lists of values for `KNeighborsRegressor`'s parameters.
    cv : int, splitter or iterable of (train, test)
    scoring : str, callable or None
        One scikit-learn scorer; R² by default.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_, scorer_,
    refit_time_
        As in `GridSearchCV`.

    Examples
    --------
    >>> X = np.arange(20.0).reshape(-1, 1)
    >>> KNeighborsRegressorCV({"n_neighbors": [1, 5]}, cv=2).fit(X, X[:, 0]).best_params_
    {'n_neighbors': 1}
    """

    def __init__(self, param_grid: Any, cv: Any = 5, scoring: Any = None) -> None:
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Score every candidate on every fold, and refit the best on all rows."""
        grid = list(ParameterGrid(self.param_grid))
        candidates = [_candidate(params) for params in grid]
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or callable, not {self.scoring!r}")
        self.scorer_ = check_scoring(KNeighborsRegressor(), self.scoring)
        arrays = training_arrays(self, X, y)
        folds = list(check_cv(self.cv).split(*arrays, groups))
        if not folds or not grid:
            raise ValueError("nothing to search: cv gave no folds, or param_grid no candidates")
        measures = [self._measure_fold(candidates, (X, y), arrays, *fold) for fold in folds]
        self.n_splits_ = len(folds)
        self.cv_results_ = _results(grid, np.stack(measures, axis=-1))
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = grid[self.best_index_]
        self.best_score_ = self.cv_results_["mean_test_score"][self.best_index_]
        started = perf_counter()
        self.best_estimator_ = candidates[self.best_index_].fit(X, y)
        self.refit_time_ = perf_counter() - started
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predictions of `best_estimator_`."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `best_estimator_` under `scoring`."""
        check_is_fitted(self, "best_estimator_")
        require_fixed_order(y, "y")
        require_fixed_order(sample_weight, "sample_weight")
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self.scorer_(self.best_estimator_, X, y, **options))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _measure_fold(
        self,
        candidates: list[KNeighborsRegressor],
        given: tuple,
        arrays: tuple,
        train: Any,
        test: Any,
    ) -> np.ndarray:
        """Each candidate's fit time, score time and score. Shared work is divided equally."""
        X, y = arrays
        started = perf_counter()
        index = Index(X[train])
        targets = y[train]
        queries = X[test]
        if not len(queries):
            raise ValueError("cv gave a fold with no test rows")
        score = self._fold_scorer(index, targets, y[test], given, test)
        measures = np.zeros((3, len(candidates)))
        fit_times, score_times, scores = measures
        fit_times[:] = (perf_counter() - started) / len(candidates)
        scores[:] = np.nan
        by_power: dict[float, list[int]] = {}
        for place, model in enumerate(candidates):
            if model.n_neighbors <= len(targets):
                by_power.setdefault(model._power(), []).append(place)
        if not by_power:
            raise ValueError(f"every n_neighbors exceeds a fold's n_samples = {len(targets)}")
        for p, places in by_power.items():
            started = perf_counter()
            best = index.search(queries, int(max(candidates[i].n_neighbors for i in places)), p)
            scores[places] = [score(candidates[place], best) for place in places]
            score_times[places] = (perf_counter() - started) / len(places)
        return measures

    def _fold_scorer(
        self, index: Index, targets: np.ndarray, truth: np.ndarray, given: tuple, test: Any
    ) -> Callable[[KNeighborsRegressor, Best], float]:
        """A function that scores a candidate from the neighbours of the fold's test rows."""
        if not callable(self.scoring) and self.scoring in _DIRECT:
            metric, sign = _DIRECT[self.scoring]
            return lambda model, best: (
                sign
                * metric(truth, neighbor_means(best, model.n_neighbors, model.weights, targets))
            )
        X_test, y_test = (_safe_indexing(each, test) for each in indexable(*given))
        columns = {name: value for name, value in vars(self).items() if name.endswith("_in_")}

        def score(model: KNeighborsRegressor, best: Best) -> float:
            fitted = _Searched(**vars(model))._adopt(index, targets)
            fitted.__dict__.update(columns, _origin=self._origin, held_out=X_test, best=best)
            return float(self.scorer_(fitted, X_test, y_test))

        return score
