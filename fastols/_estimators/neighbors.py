"""Regression on the k nearest neighbours, with scikit-learn's interface."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from fastols import metrics
from fastols._core.passes.scattering import as_rows
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import plain_scaling
from fastols._core.tables.arrays import all_finite
from fastols._core.tables.table import Table
from fastols._estimators.feature_names import check_names, plain_names
from fastols._inputs.frames.dask_graphs import require_fixed_order
from fastols._inputs.frames.plain_frames import plain_source
from fastols._inputs.frames.sources import as_source
from fastols._inputs.frames.sparse_matrices import canonical_csr
from fastols._neighbors.distances import Best
from fastols._neighbors.index import Index, Weights, neighbor_means
from fastols._public import public

_POWERS = {
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("euclidean", "l2"), 2.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_ALGORITHMS = "auto", "brute", "kd_tree", "ball_tree"
_WEIGHTS = "uniform", "distance"
_FLOATS = np.float64, np.float32
_ROWS = {"accept_sparse": "csr", "dtype": _FLOATS, "order": "C", "ensure_all_finite": False}
_TARGETS = {"ensure_2d": False, "dtype": np.float64, "order": "C", "ensure_all_finite": False}
_BATCH_VALUES = 2**21  # columns and neighbours of the queries that are searched at once
_DENSE_VALUES = 2**28  # the largest sparse X that is expanded


def _finite(values: np.ndarray, label: str, first_row: int = 0) -> np.ndarray:
    if not all_finite(values):
        bad = np.argwhere(~np.isfinite(values))
        row, *column = bad[0]
        problem = "NaN" if np.isnan(values[tuple(bad[0])]) else "infinity"
        place = f"row {first_row + row}" + "".join(f", column {each}" for each in column)
        raise ValueError(f"{label} contains {problem} in {place}")
    return values


def _dense(X: Any) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return X
    if math.prod(X.shape) > _DENSE_VALUES:
        raise ValueError(
            f"sparse X of shape {X.shape} is too large to expand, and the search needs dense rows. "
            "Reduce its columns first, for example with TruncatedSVD, or pass X.toarray()"
        )
    return X.toarray()


def _plain_floats(value: Any, ndim: int) -> np.ndarray | None:
    """Usual floats as an array, without scikit-learn's slow checks; None for anything else."""
    names = plain_names(value)
    if names and (source := plain_source(value, range(len(names)))):
        value, _ = as_rows(Table(source, None), np.arange(len(value)))
    is_plain = type(value) is np.ndarray and value.ndim == ndim and value.dtype in _FLOATS
    return np.ascontiguousarray(value) if is_plain and value.size else None


def _screened(value: Any, label: str) -> Any:
    """Deal with what scikit-learn's checks overlook: sparse indices, masks and Dask's shuffles."""
    if sparse.issparse(value):
        return canonical_csr(value, label)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.ma.filled(value.astype(np.float64), np.nan)
    require_fixed_order(value, label)
    return value


def _integer_origin(given: Any, converted: Any) -> np.ndarray | None:
    """What to subtract from columns of integers so large that converting them has rounded."""
    if not isinstance(converted, np.ndarray) or not (np.abs(converted[0]) >= LARGEST_EXACT).any():
        return None
    first = converted[0]
    table = Table(as_source(given, "X"), None)
    integers = plain_scaling(table.view).roundoff[1 : table.terms] == 0
    return np.where(integers & (np.abs(first) >= LARGEST_EXACT), first, 0.0)


def _shifted(X: Any, origin: np.ndarray) -> np.ndarray:
    table = Table(as_source(X, "X"), None)
    scaling = plain_scaling(table.view)
    scaling.shifts[1 : table.terms] = origin
    return np.ascontiguousarray(table.values(scaling)[1:].T)


def training_arrays(estimator: BaseEstimator, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Check X and y, and record X's width and column names on the estimator."""
    given = _screened(X, "X")
    X = _plain_floats(given, 2)
    targets = _plain_floats(y, 1)
    if X is not None and targets is not None and len(X) == len(targets):
        check_names(estimator, given, X.shape[1], reset=True)
    else:
        both = given, _screened(y, "y")
        X, targets = validate_data(estimator, *both, validate_separately=(_ROWS, _TARGETS))
        check_consistent_length(X, targets)
    estimator._origin = None if X is given else _integer_origin(given, X)
    X = X if estimator._origin is None else _shifted(given, estimator._origin)
    return _finite(_dense(X), "X"), _finite(np.asarray(targets, np.float64), "y")


def _is_one_of(value: Any, names: Iterable[str]) -> bool:
    return isinstance(value, str) and value in names


def _check_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


@public
class KNeighborsRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Predict the mean target of the nearest training rows.

    The neighbours are exact: distances come from direct subtraction in float64, and of rows that
    are equally far the one with the lowest index wins.

    Parameters
    ----------
    n_neighbors : int
    weights : "uniform", "distance" or callable
        "distance" weighs by the inverse distance. A callable maps distances to weights.
    algorithm : "auto", "brute", "kd_tree" or "ball_tree"
        Changes the time taken, never the answer. "ball_tree" acts as "auto".
    leaf_size, n_jobs
        Accepted and unused. `fastols.set_num_threads` sets the threads.
    p : float
        The Minkowski power: any positive number, or infinity.
    metric : "minkowski", "euclidean", "manhattan" or "chebyshev"
    metric_params : dict or None
        May hold only `p`, which then overrides the argument.

    Examples
    --------
    >>> model = KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[1.5]])
    array([0.5])
    """

    _origin: np.ndarray | None

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Remember the rows X, (n, p), and their targets y, (n,) or (n, t)."""
        self._check_parameters()
        X, y = training_arrays(self, X, y)
        return self._adopt(Index(X, self.algorithm.replace("ball_tree", "auto")), y)

    def predict(self, X: Any) -> np.ndarray:
        """The predictions for X. With None, each training row's, from the other rows."""
        k = self.n_neighbors
        weights = self._checked_weights()
        return _joined([neighbor_means(best, k, weights, self._y) for best in self._searches(X, k)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for X."""
        return float(metrics.r2_score(y, self.predict(X), sample_weight=sample_weight))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each row's neighbours, nearest first.

        With no X the queries are the training rows, and none is its own neighbour.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, rows = map(_joined, zip(*self._searches(X, k), strict=True))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix:
        """`kneighbors` as a sparse matrix of ones, or of distances if `mode` is "distance"."""
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance', not {mode!r}")
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return sparse.csr_matrix((values, rows.ravel(), starts), (len(rows), self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_weights(self) -> Weights:
        weights = self.weights
        if not (weights is None or callable(weights) or _is_one_of(weights, _WEIGHTS)):
            raise ValueError(f"weights must be 'uniform', 'distance' or callable, not {weights!r}")
        return weights

    def _check_parameters(self) -> None:
        _check_count(self.n_neighbors, "n_neighbors")
        _check_count(self.leaf_size, "leaf_size")
        self._checked_weights()
        self._power()
        if not _is_one_of(self.algorithm, _ALGORITHMS):
            raise ValueError(f"algorithm must be one of {_ALGORITHMS}, not {self.algorithm!r}")

    def _power(self) -> float:
        """The Minkowski power that `metric`, `metric_params` and `p` amount to."""
        if not isinstance(self.metric_params, Mapping | None):
            raise ValueError(f"metric_params must be a dict or None, not {self.metric_params!r}")
        options = {key: v for key, v in (self.metric_params or {}).items() if v is not None}
        if _is_one_of(self.metric, ("minkowski", "p")):
            p = options.pop("p", self.p)
        elif _is_one_of(self.metric, _POWERS):
            p = _POWERS[self.metric]
        else:
            names = ", ".join(map(repr, ("minkowski", *_POWERS)))
            raise ValueError(f"metric {self.metric!r} is not supported; use one of {names}")
        if options:
            raise ValueError(f"metric_params {list(options)} are not supported with this metric")
        if not isinstance(p, Real) or p <= 0 or p != p:
            raise ValueError(f"p must be a positive number, not {p!r}")
        return float(p) if p < 2**1023 else math.inf

    def _adopt(self, index: Index, y: np.ndarray) -> Self:
        self._index = index
        self._y = y
        self._p = self._power()
        self.n_samples_fit_ = len(y)
        name = next((name for name, p in _POWERS.items() if p == self._p), None)
        self.effective_metric_ = name or "minkowski"
        self.effective_metric_params_ = {} if name else {"p": self._p, "w": None}
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the rows and not their index, which suits only this processor and version."""
        state = dict(super().__getstate__())
        if index := state.pop("_index", None):
            state["_indexed"] = index.X, index.algorithm
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if indexed := self.__dict__.pop("_indexed", None):
            self._index = Index(*indexed)

    def _queries(self, X: Any) -> Any:
        if (checked := _plain_floats(X, 2)) is not None:
            check_names(self, X, checked.shape[1], reset=False)
        else:
            checked = validate_data(self, _screened(X, "X"), reset=False, **_ROWS)
        return checked if self._origin is None else _shifted(X, self._origin)

    def _searches(self, X: Any, k: int) -> Iterator[Best]:
        """The neighbours of X, or of the training rows, in batches of bounded size."""
        if not hasattr(self, "_index"):
            check_is_fitted(self, "n_samples_fit_")
        k = _check_count(k, "n_neighbors")
        own = X is None
        queries = self._index.X if own else self._queries(X)
        count, width = queries.shape
        if k + own > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if own else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, n_samples = {count}"
            )
        step = max(64, _BATCH_VALUES // (width + 2 * k))
        for first in range(0, count, step):
            batch = _finite(_dense(queries[first : first + step]), "X", first)
            best = self._index.search(batch, k + own, self._p)
            yield _without_self(best, first) if own else best


def _joined(batches: Sequence[np.ndarray]) -> np.ndarray:
    return batches[0] if len(batches) == 1 else np.concatenate(batches)


def _without_self(best: Best, first: int) -> Best:
    """Drop each training row from its own neighbours, or the last if duplicates crowded it out."""
    distances, rows = best
    others = rows != np.arange(first, first + len(rows))[:, None]
    others[others.all(axis=1), -1] = False
    return Best(distances[others].reshape(len(rows), -1), rows[others].reshape(len(rows), -1))
