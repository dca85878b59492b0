"""What the linear estimators share: scikit-learn's rules for input, and predictions."""

from functools import cache, lru_cache
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from fastols import metrics
from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import Source, from_array, is_real
from fastols._core.tables.table import Labels, Table
from fastols._estimators.feature_names import check_names
from fastols._inputs.frames.dask_graphs import require_fixed_order
from fastols._inputs.frames.names import backend_of
from fastols._inputs.frames.sources import as_source
from fastols._inputs.frames.sparse_matrices import canonical_csr, from_sparse
from fastols._inputs.schema import Schema
from fastols._results.fit import Fit
from fastols._results.fit_warnings import warn_of_solution
from fastols._solvers.routes import design_of

_LABELS = Labels("Input X", "Input y", "sample_weight")  # as scikit-learn's messages name them
_PLAIN = {bool, int, float, np.float64, str, type(None)}


@cache
def _parameter_names(kind: Any) -> list[str]:
    return list(kind._get_param_names())


@lru_cache(maxsize=1024, typed=True)
def _check_plain_parameters(kind: Any, *values: Any) -> None:
    blank = kind.__new__(kind)
    vars(blank).update(zip(_parameter_names(kind), values, strict=True))
    blank._validate_params()


def _in_place(value: Any, label: str) -> Source | None:
    """Describe real numbers that the kernels can read as they are. None for anything else."""
    if isinstance(value, np.ndarray):
        plain = is_real(value.dtype) and value.ndim in (1, 2)
        source = as_source(value, label) if plain else None
    elif issparse(value):
        if not is_real(value.dtype):
            canonical_csr(value, label)  # scikit-learn would convert it unchecked
            return None
        source = from_sparse(value, label)
    elif backend_of(value):
        try:
            source = as_source(value, label)
        except (TypeError, ValueError):
            return None
        source.index = None  # estimators match rows by position
    else:
        require_fixed_order(value, label)
        return None
    return source if source and source.rows and source.width else None


class LinearPredictor:
    """Goes before one of scikit-learn's linear models, whose signature the subclass keeps.

    Usual input goes straight to the kernels, which notice bad values as they read. Only unusual
    input goes through scikit-learn's checks, to be converted or refused in its words.
    """

    coef_: np.ndarray
    fit_intercept: bool
    n_features_in_: int
    result_: Fit

    def _check_parameters(self: Any) -> None:
        """scikit-learn's check takes longer than a small fit, so remember what has passed."""
        kind: Any = type(self)
        values = [getattr(self, name) for name in _parameter_names(kind)]
        if _PLAIN.issuperset(map(type, values)):
            _check_plain_parameters(kind, *values)
        else:
            self._validate_params()

    def _features(self, X: Any) -> Source:
        source = _in_place(X, "Input X")
        if source is None or source.vector:
            checked = check_array(X, accept_sparse="csr", input_name="X", estimator=self)
            source = as_source(checked, "Input X")
        return source

    def _table(self, X: Any, y: Any, sample_weight: Any) -> Table:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        features = self._features(X)
        weights = None
        if isinstance(sample_weight, Real):
            sample_weight = np.broadcast_to(float(sample_weight), features.rows)
        if sample_weight is not None:
            weights = self._column(sample_weight, "sample_weight")
        return Table(features, self._column(y, "Input y"), weights, labels=_LABELS)

    def _column(self, value: Any, label: str) -> Source:
        source = _in_place(value, label)
        if source is None or source.sparse:
            name = label.removeprefix("Input ")
            checked = check_array(value, ensure_2d=False, dtype=float, input_name=name)
            source = from_array(checked, label)
        return source

    def _adopt(self, solution: Solution, schema: Schema, flatten: bool = False) -> None:
        """Take on a solution. With `flatten`, a `y` of one column gives a vector of `coef_`."""
        warn_of_solution(solution, schema, mentions_exact_dependence=False)
        self.result_ = Fit(solution, schema)
        params = solution.params
        flat = schema.one_target or (flatten and len(params) == 1)
        self.coef_ = params[0, 1:].copy() if flat else params[:, 1:].copy()
        intercepts = params[0, 0] if schema.one_target else params[:, 0].copy()
        self.intercept_ = intercepts if self.fit_intercept else 0.0
        self._adopted = self._fingerprint()

    def _fingerprint(self) -> tuple[tuple[int, ...], bytes, Any]:
        """A value that changes if the user sets or alters `coef_` or `intercept_`."""
        coef = np.asarray(self.coef_)
        intercept = self.intercept_
        of_intercept = (
            intercept if isinstance(intercept, float) else np.asarray(intercept).tobytes()
        )
        return coef.shape, coef.tobytes(), of_intercept

    def predict(self, X: Any) -> np.ndarray:
        """Predictions in float64, (n,) or (n, k)."""
        adopted = self.__dict__.get("_adopted")
        if adopted is None or adopted != self._fingerprint():
            X = canonical_csr(X, "Input X") if issparse(X) else X
            return np.asarray(super().predict(X))  # type: ignore[misc]
        solution = self.result_._solution
        is_vector = len(adopted[0]) == 1
        features = self._features(X)
        check_names(self, X, features.width, reset=False)
        design = design_of(Table(features, None, labels=_LABELS))
        values = design.apply(solution.scaling, solution.slopes)
        return np.asarray(values[0]) if is_vector else values.T

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, averaged over the targets."""
        require_fixed_order(y, "y")
        require_fixed_order(sample_weight, "sample_weight")
        weights = None if sample_weight is None else np.asanyarray(sample_weight)
        return float(metrics.r2_score(np.asanyarray(y), self.predict(X), sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags
