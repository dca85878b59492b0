"""A fit's estimates and their quality, and its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastols import _rows, metrics
from fastols._inference.coordinates import constant_direction
from fastols._inputs.arrays import from_array, read_only
from fastols._inputs.sources import as_source
from fastols._inputs.table import Setting, Table
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.summaries import CENTRED, OFFSET
from fastols._solvers.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """The part of `Fit` that needs no standard errors."""

    _solution: Solution
    _setting: Setting

    def _per_target(self, values: np.ndarray) -> Any:
        if not self._setting.one_target:
            return read_only(values)
        return float(values[0]) if values.ndim == 1 else read_only(values[0])

    @property
    def _width(self) -> int:
        return self._solution.params.shape[1] - 1

    def _per_term(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._per_target(values[..., 1 - self._setting.intercept :]))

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
        return self._setting.feature_names

    @property
    def terms(self) -> tuple[str, ...]:
        """The names along the last axis of `params`: an added intercept, then the features."""
        return self._setting.terms(self._width)

    @property
    def params(self) -> np.ndarray:
        """The estimates, aligned with `terms`."""
        return self._per_term(self._solution.params)

    @property
    def nobs(self) -> int:
        """The number of rows fitted; dropped rows and rows of weight 0 do not count."""
        return self._solution.nobs

    @property
    def n_dropped(self) -> int:
        """The number of rows that `missing="drop"` left out."""
        return self._solution.dropped

    @property
    def rank(self) -> int:
        """The number of independent terms, an intercept included."""
        return self._solution.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return max(self.nobs - self.rank, 0)

    @property
    def solver(self) -> str:
        """The method that gave the answer."""
        return self._solution.solver

    @property
    def losses(self) -> np.ndarray:
        """The mean squared error after each iteration; empty for a direct solve."""
        return np.array(self._solution.losses)

    @property
    def rss(self) -> Any:
        """The weighted sum of squared residuals."""
        s, scales = self._solution, self._solution.target_scales
        with np.errstate(over="ignore"):
            return self._per_target(s.rss / s.units[SCALE, 0] / scales / scales)

    @cached_property
    def _is_centred(self) -> bool:
        """Whether the model can fit a constant, by an intercept or by a sum of columns."""
        return constant_direction(self._solution) is not None

    @property
    def _tss(self) -> np.ndarray:
        s, targets = self._solution, slice(self._width + 1, self._solution.moments.shape[1])
        means = s.units[SHIFT, targets] + s.moments[OFFSET, targets]
        tss: np.ndarray = s.moments[CENTRED, targets]
        return tss if self._is_centred else tss + s.moments[CENTRED, 0] * means**2

    @property
    def _r2(self) -> np.ndarray:
        tss, rss = self._tss, self._solution.rss
        return np.asarray(1 - np.divide(rss, tss, out=np.zeros_like(rss), where=tss > 0)).clip(0)

    @property
    def r2(self) -> Any:
        """R², about the mean if the model can fit a constant, else about 0; 1 for a constant y."""
        return self._per_target(self._r2)

    @cached_property
    def scaled_condition(self) -> float:
        """The condition number of the centred, scaled features.

        It is infinite if they are dependent, and NaN after a ridge or gradient descent.
        """
        s = self._solution
        if s.dependent or s.inverse is None or s.basis is None:
            return np.inf if s.dependent else np.nan
        terms = s.basis[1:]
        squares = s.moments[CENTRED, terms]
        if not s.shifted:
            squares = squares + s.moments[CENTRED, 0] * s.moments[OFFSET, terms] ** 2
        return (
            float(np.linalg.cond(s.inverse[1:, 1:] * np.sqrt(squares)[:, None]))
            if len(terms)
            else 1.0
        )

    def _features(self, X: Any) -> Table:
        features = _rows.features_of(X, self.feature_names, self._width)
        return Table(features, None, drops=self._setting.drops)

    def _observed(self, X: Any, y: Any, weights: Any = None) -> Table:
        targets = _rows.targets_of(y, self._setting.target_names)
        features = _rows.features_of(
            targets if X is None and not self._width else X, self.feature_names, self._width
        )
        weighting = None if weights is None else as_source(weights, "weights")
        return Table(features, targets, weighting, self._setting.drops)

    def _per_row(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[0]) if self._setting.one_target else values.T

    def predict(self, X: Any) -> np.ndarray:
        """Predictions, (n,) or (n, k).

        A frame's or dict's columns are picked by name, if the fit has names. A (p,) array is one
        row when p > 1. A missing value gives NaN if the fit dropped those, and else raises.
        """
        s = self._solution
        few = _rows.predict_small(X, s.units, s.slopes)
        return self._per_row(
            _rows.apply(self._features(X), s.units, s.slopes) if few is None else few
        )

    def residuals(self, X: Any, y: Any) -> np.ndarray:
        """`y - predict(X)`, without the rounding that an offset in `y` would add."""
        return self._per_row(
            _rows.apply(self._observed(X, y), self._solution.units, self._solution.slopes)
        )

    def score(self, X: Any, y: Any) -> float:
        """R² of the predictions about the mean of `y`, averaged over the targets."""
        table, s = self._observed(X, y), self._solution
        table.require_rows()
        assert table.y is not None
        residuals = from_array(_rows.apply(table, s.units, s.slopes).T, "residuals")
        return metrics.r2_of_errors(table.y, residuals, table.drops)
