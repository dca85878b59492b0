"""scikit-learn's `LinearRegression` and `Ridge`, solved by fastols."""

import copy
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from fastols._core.solving.problem import AUTO, Model, apply_model
from fastols._core.solving.restating import restated_factor
from fastols._core.solving.solution import Solution
from fastols._estimators.feature_names import check_names
from fastols._estimators.linear_base import LinearPredictor
from fastols._estimators.per_target import solve_design_per_target, solve_per_target
from fastols._estimators.resuming import MOST_FEATURES, keep_for_later, triangle_from
from fastols._inputs.schema import Schema
from fastols._nonnegative.nonnegative_fit import solve_nonnegative_triangle
from fastols._public import public
from fastols._results.storage.triangle_format import read_triangle, triangle_document
from fastols._solvers.accumulated import Accumulated
from fastols._solvers.merging import BatchColumns
from fastols._solvers.routes import design_of, solve_summary

_MOST_PICKLED_FEATURES = 256  # whose summary takes 600 kB
_NO_SUMMARY = (
    f"a fit of more than {MOST_FEATURES:,} columns kept no summary of its rows, and neither did a "
    f"pickle of more than {_MOST_PICKLED_FEATURES}"
)


class _LeastSquares(LinearPredictor):
    positive: bool

    def _ridges(self, targets: int) -> list[float]:
        """The alpha of each target, or just one if they are all the same."""
        return [0.0]

    def _model(self, ridge: float = 0.0) -> Model:
        return Model(bool(self.fit_intercept), ridge, AUTO, adopts_constant=False)

    def _finish(self, solution: Solution, schema: Schema, ridge: float) -> None:
        self._adopt(solution, schema.of_model(self.fit_intercept, ridge))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows, forgetting any earlier ones. X is never changed."""
        self._check_parameters()
        table = self._table(X, y, sample_weight)
        design = design_of(table)
        ridges = self._ridges(table.columns - table.terms)
        solved = solve_design_per_target(design, self._model(ridges[0]), ridges, self.positive)
        check_names(self, X, table.terms - 1, reset=True)
        self._finish(solved.solution, Schema.of(table), max(ridges))
        self._kept = keep_for_later(design, solved, ridges)
        return self

    def _batches(self) -> Accumulated:
        if not hasattr(self, "result_"):
            return Accumulated()
        if self._kept is None:
            raise ValueError(
                f"partial_fit has nothing to add to: {_NO_SUMMARY}. Use partial_fit for every "
                "batch, in one process, or fastols.Accumulator"
            )
        schema = self.result_._schema.of_model(True, 0.0)
        targets, terms = self.result_._solution.params.shape
        return Accumulated(BatchColumns(schema, terms - 1, targets), triangle_from(self._kept))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of any size, and fit all the batches so far as one.

        A batch that raises changes nothing. After `fit`, batches are added to its rows.
        """
        self._check_parameters()
        table = self._table(X, y, sample_weight)
        is_fitted = hasattr(self, "result_")
        if is_fitted:
            check_names(self, X, table.terms - 1, reset=False)
        triangle, schema = self._batches().added(table).ready(self._model())
        solve = solve_nonnegative_triangle if self.positive else solve_summary
        ridges = self._ridges(table.columns - table.terms)
        solution = solve_per_target(lambda model: solve(triangle, model), self._model(), ridges)
        if not is_fitted:
            check_names(self, X, table.terms - 1, reset=True)
        self._finish(solution, schema._replace(one_target=Schema.of(table).one_target), max(ridges))
        self._kept = triangle
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickle never holds rows, nor a large summary that only `partial_fit` would use."""
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if (kept := state.get("_kept")) is not None:
            is_small = self.n_features_in_ <= _MOST_PICKLED_FEATURES
            state["_kept"] = triangle_document(triangle_from(kept)) if is_small else None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (kept := state.get("_kept")) is not None:
            state = state | {"_kept": read_triangle(kept)}
        super().__setstate__(state)  # type: ignore[misc]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy stays in this process, so it keeps all that a pickle leaves out."""
        other = type(self).__new__(type(self))
        vars(other).update(copy.deepcopy(vars(self), memo))
        return other


@public
class LinearRegression(_LeastSquares, linear_model.LinearRegression):
    """Ordinary least squares, with the parameters and attributes of scikit-learn's class.

    `copy_X`, `n_jobs` and `tol` have no effect: X is never changed, threads follow
    `fastols.set_num_threads`, and rank is judged by each column's own rounding.

    Attributes
    ----------
    result_ : Fit
        The whole fit, with its standard errors and summary.

    Examples
    --------
    >>> model = LinearRegression().fit([[1], [2], [3], [4], [5]], [1, 3, 2, 3, 5])
    >>> model.predict([[6]]).round(6), round(model.result_.r2, 4)
    (array([5.2]), 0.7273)
    """

    @property
    def rank_(self) -> int:
        """The rank of the centred X."""
        return self.result_.rank - self.result_._solution.has_intercept

    @property
    def singular_(self) -> np.ndarray:
        """The singular values of the centred X, unless it is very wide."""
        if (kept := getattr(self, "_kept", None)) is None:
            raise AttributeError(f"singular_ is not known: {_NO_SUMMARY}")
        triangle = triangle_from(kept)
        problem = apply_model(triangle.scaling, triangle.moments, self._model())
        terms = triangle.moments.terms
        scales = triangle.scaling.scales[:terms]
        factor = restated_factor(triangle, problem).matrix[1:terms, 1:terms]
        unscaled = factor / scales[1:, None] / np.sqrt(scales[0])
        return np.asarray(np.linalg.svd(unscaled, compute_uv=False)[: triangle.moments.nobs])


@public
class Ridge(_LeastSquares, linear_model.Ridge):
    """Ridge regression, with the parameters and attributes of scikit-learn's class.

    `alpha` may have a value for each target. Every `solver` gives the minimum itself, so `solver`,
    `tol`, `max_iter`, `random_state` and `copy_X` have no effect.

    Attributes
    ----------
    result_ : Fit
        The whole fit.

    Examples
    --------
    >>> Ridge(alpha=6.0).fit([[1], [2], [3], [4], [5]], [1, 3, 2, 3, 5]).coef_.round(6)
    array([0.5])
    """

    def _ridges(self, targets: int) -> list[float]:
        if isinstance(self.alpha, float | int):
            return [float(self.alpha)]
        alphas = np.asarray(self.alpha, dtype=float).ravel()
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {targets} targets")
        if not ((alphas >= 0) & (alphas < np.inf)).all():
            raise ValueError(f"alpha must be finite and not negative, not {self.alpha!r}")
        return list((alphas[:1] if (alphas == alphas[0]).all() else alphas).tolist())

    def _finish(self, solution: Solution, schema: Schema, ridge: float) -> None:
        schema = schema.of_model(self.fit_intercept, ridge)
        self._adopt(solution, schema, flatten=True)
        self.solver_ = solution.solver_name
        iterations = len(solution.losses)
        self.n_iter_ = np.full(len(solution.params), iterations) if iterations else None
