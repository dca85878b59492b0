"""A fit's estimates and their quality, and its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastols import _rows, metrics
from fastols._inference import units
from fastols._inference.regression import Regression
from fastols._inputs.arrays import from_array, read_only
from fastols._inputs.schema import Schema
from fastols._inputs.table import Table
from fastols._kernels.solving.quality import r_squared
from fastols._kernels.solving.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class FitEstimates:
    """The part of `Fit` that needs no standard errors."""

    _solution: Solution
    _schema: Schema

    @cached_property
    def _regression(self) -> Regression:
        return Regression.of(self._solution)

    def _per_target(self, values: np.ndarray) -> Any:
        if not self._schema.one_target:
            return read_only(values)
        return float(values[0]) if values.ndim == 1 else read_only(values[0])

    @property
    def _width(self) -> int:
        return self._solution.params.shape[1] - 1

    def _per_term(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._per_target(values[..., 1 - self._schema.intercept :]))

    @property
    def coef(self) -> np.ndarray:
        """The coefficients, (p,) or (k, p)."""
        return np.asarray(self._per_target(self._solution.params[:, 1:]))

    @property
    def intercept(self) -> Any:
        """The intercept; 0 if none was added."""
        return self._per_target(self._solution.params[:, 0])

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the columns of X, if it had any."""
        return self._schema.feature_names

    @property
    def terms(self) -> tuple[str, ...]:
        """The names along the last axis of `params`: an added intercept, then the features."""
        return self._schema.terms(self._width)

    @property
    def params(self) -> np.ndarray:
        """The estimates, aligned with `terms`."""
        return self._per_term(self._solution.params)

    @property
    def nobs(self) -> int:
        """The number of rows fitted; dropped rows and rows of weight 0 do not count."""
        return self._solution.moments.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows that `missing="drop"` left out."""
        return self._solution.moments.dropped

    @property
    def rank(self) -> int:
        """The number of independent terms, an intercept included."""
        return self._solution.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self._regression.df_resid

    @property
    def solver(self) -> str:
        """The method that gave the answer."""
        return self._solution.solver_name

    @property
    def losses(self) -> np.ndarray:
        """The mean squared error after each iteration; empty for a direct solve."""
        return self._solution.losses.copy()

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals."""
        return self._per_target(units.unscale_rss(self._solution))

    @cached_property
    def _r2(self) -> np.ndarray:
        targets = range(len(self._solution.rss))
        return np.array([r_squared(self._solution, t) for t in targets])

    @property
    def r2(self) -> Any:
        """R², about the mean if the model can fit a constant, else about 0; 1 for a constant y."""
        return self._per_target(self._r2)

    @cached_property
    def scaled_condition(self) -> float:
        """The condition number of the centred, scaled features.

        It is infinite if they are dependent, and NaN after a ridge or gradient descent.
        """
        solution = self._solution
        if solution.is_dependent:
            return np.inf
        if not len(solution.basis):
            return np.nan
        terms = solution.basis[1:]
        if not len(terms):
            return 1.0
        moments = solution.moments
        squares = moments.squares[terms]
        if not solution.has_intercept:
            squares = squares + moments.weight * moments.offsets[terms] ** 2
        return float(np.linalg.cond(solution.inverse[1:, 1:] * np.sqrt(squares)[:, None]))

    def _features(self, X: Any) -> Table:
        features = _rows.raw_features_of(X, self._schema, self._width)
        return Table(features, None, drops=self._schema.drops)

    def _observed(self, X: Any, y: Any, weights: Any = None) -> Table:
        targets = _rows.targets_of(X, y, self._schema)
        weighting = _rows.weights_of(X, weights)
        X = targets if X is None and not self._width else X
        features = _rows.raw_features_of(X, self._schema, self._width, weighting)
        return Table(features, targets, weighting, self._schema.drops)

    def _per_row(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[0]) if self._schema.one_target else values.T

    def predict(self, X: Any) -> np.ndarray:
        """Predictions, (n,) or (n, k).

        A frame's or dict's columns are picked by name, if the fit has names, and encoded as the
        fitted ones were. A (p,) array is one row when p > 1. A missing value or an unseen level
        gives NaN if the fit dropped missing rows, and else raises.
        """
        predictions = None if self._schema.encoding else _rows.predict_small(X, self._solution)
        if predictions is None:
            predictions = _rows.apply(self._features(X), self._solution)
        return self._per_row(predictions)

    def residuals(self, X: Any, y: Any = None) -> np.ndarray:
        """`y - predict(X)`, without the rounding that an offset in `y` would add.

        Without `y`, it is found in the frame X by its name or its formula.
        """
        return self._per_row(_rows.apply(self._observed(X, y), self._solution))

    def score(self, X: Any, y: Any = None) -> float:
        """R² of the predictions about the mean of `y`, averaged over the targets."""
        table = self._observed(X, y)
        table.require_rows()
        assert table.y is not None
        residuals = from_array(_rows.apply(table, self._solution).T, "residuals")
        return metrics.r2_of_errors(table.y, residuals, table.drops)
