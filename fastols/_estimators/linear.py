"""scikit-learn's `LinearRegression` and `Ridge`, solved by fastols."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from fastols._estimators.linear_base import LinearPredictor
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE
from fastols._solvers.auto import solve_table, solve_triangle
from fastols._solvers.model import Model
from fastols._solvers.nonnegative import solve_nonnegative, solve_nonnegative_triangle
from fastols._solvers.per_target import Solver, sharing_one_pass, solve_per_target
from fastols._solvers.solution import Solution
from fastols._summaries.passes import is_sparse
from fastols._summaries.running import Running


class _LeastSquares(LinearPredictor):
    positive: bool

    def _ridges(self, targets: int) -> float | np.ndarray:
        """One ridge, or one for each target where they differ."""
        return 0.0

    def _solver(self, table: Table, several: bool) -> Solver:
        if self.positive:
            return partial(solve_nonnegative, table)
        if several and table.terms <= table.rows and not is_sparse(table):
            return sharing_one_pass(table)
        return partial(solve_table, table)

    def _solve(self, table: Table, solver: Solver | None = None) -> tuple[Solution, float]:
        """The solution, and the largest ridge in it."""
        ridges = self._ridges(table.columns - table.terms)
        solve = solver or self._solver(table, not isinstance(ridges, float))
        if isinstance(ridges, float):
            return solve(Model(self.fit_intercept, ridges, anchors=False)), ridges
        model = Model(self.fit_intercept, anchors=False)
        return solve_per_target(solve, model, ridges), ridges.max()

    def _finish(self, solution: Solution, table: Table, ridge: float) -> None:
        self._adopt(solution, table.setting(self.fit_intercept, ridge))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows, forgetting any earlier ones. X is neither copied nor changed."""
        self._check_parameters()
        table = self._table(X, y, sample_weight)
        solution, ridge = self._solve(table)
        self._check_names(X, table.terms - 1, reset=True)
        self._finish(solution, table, ridge)
        self._running = table.summary and Running(table.summary, table.setting())
        return self

    def _resume(self) -> Running:
        if (running := getattr(self, "_running", Running())) is None:
            raise ValueError(
                "this fit of a very wide X kept no summary to add rows to. Use partial_fit for "
                "every batch, from the first"
            )
        return replace(running, summary=running.summary and running.summary.as_triangle())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a batch of any size, and fit all the batches so far as one.

        A batch that raises changes nothing. After `fit`, batches are added to its rows.
        """
        self._check_parameters()
        table, fitted = self._table(X, y, sample_weight), hasattr(self, "result_")
        if fitted:
            self._check_names(X, table.terms - 1, reset=False)
        running = self._resume().added(table)
        summary = running.summary
        assert summary is not None
        solve = solve_nonnegative_triangle if self.positive else solve_triangle
        solution, ridge = self._solve(table, lambda model: solve(summary.copy(), model))
        if not fitted:
            self._check_names(X, table.terms - 1, reset=True)
        self._finish(solution, table, ridge)
        self._running = running
        return self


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
        return self.result_.rank - self.result_._solution.shifted

    @property
    def singular_(self) -> np.ndarray:
        """The singular values of the centred X, unless it is very wide."""
        if not getattr(self, "_running", None):
            raise AttributeError("singular_ needs a fit that factored X")
        summary = self._resume().summary
        assert summary is not None
        summary = summary if self.fit_intercept else summary.through_origin()
        scales, m = summary.units[SCALE, : summary.terms], summary.terms
        factor = summary.matrix[1:m, 1:m] / scales[1:, None] / np.sqrt(scales[0])
        return np.asarray(np.linalg.svd(factor, compute_uv=False)[: summary.nobs])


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

    def _ridges(self, targets: int) -> float | np.ndarray:
        if isinstance(self.alpha, float | int):
            return float(self.alpha)
        alphas = np.asarray(self.alpha, dtype=float).ravel()
        if len(alphas) not in (1, targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {targets} targets")
        if not ((alphas >= 0) & (alphas < np.inf)).all():
            raise ValueError(f"alpha must be finite and not negative, not {self.alpha!r}")
        return float(alphas[0]) if (alphas == alphas[0]).all() else alphas

    def _finish(self, solution: Solution, table: Table, ridge: float) -> None:
        self._adopt(solution, table.setting(self.fit_intercept, ridge), flatten=True)
        self.solver_ = solution.solver
        iterations = len(solution.losses)
        self.n_iter_ = np.full(len(solution.params), iterations) if iterations else None
