"""scikit-learn's lassos and elastic nets, solved exactly from a summary of the rows."""

from functools import partial
from numbers import Integral
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config, linear_model
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import process_routing

from fastols._by_key.splits import Split, summary_of
from fastols._core.checks import WIDEST_FACTOR
from fastols._core.solving.problem import AUTO, Model
from fastols._core.summaries.held_out import held_out_rss
from fastols._core.tables.table import Table, as_doubles
from fastols._core.wide import Summary
from fastols._estimators.feature_names import check_names
from fastols._estimators.linear_base import LinearPredictor
from fastols._estimators.per_target import solve_design_per_target
from fastols._estimators.splitters import splits_of
from fastols._inputs.frames.sparse_matrices import canonical_csr
from fastols._inputs.schema import Penalty, Schema
from fastols._penalties.paths import Path, Penalised, penalised_solution, warn_if_inexact
from fastols._penalties.unit_columns import UnitProblem
from fastols._public import public
from fastols._solvers.routes import design_of
from fastols._threads import map_on_threads

_EPSILON = np.finfo(float).resolution  # scikit-learn's alphas, where no feature has any pull


class _Grid(NamedTuple):
    l1_ratio: float
    alphas: np.ndarray  # falling


class _ElasticNet(LinearPredictor):
    positive: bool

    def _is_left_to_scikit_learn(self, X: Any) -> bool:
        """Whether X is sparse and too wide to summarise. If so, an earlier fit is forgotten."""
        is_huge = issparse(X) and X.ndim == 2 and X.shape[1] >= WIDEST_FACTOR
        if is_huge:
            canonical_csr(X, "Input X")  # raises for bad indexes, which scikit-learn would follow
            vars(self).pop("result_", None)
            vars(self).pop("_adopted", None)
        return is_huge

    def _unit(self, summary: Summary) -> UnitProblem:
        features = np.arange(1, summary.moments.terms)
        return UnitProblem(summary, self.fit_intercept, features)

    def _penalised(self, unit: UnitProblem, l1_ratio: float) -> Penalised:
        return Penalised(unit, l1_ratio, is_positive=bool(self.positive))

    def _finish(
        self, table: Table, unit: UnitProblem, path: Path, place: int, penalty: Penalty
    ) -> None:
        """Take on the fit at one `place` of the path of all the rows."""
        warn_if_inexact(path.tolerance)
        solution = penalised_solution(
            unit.summary, unit.problem, path.slopes[place], penalty.l1_ratio
        )
        schema = Schema.of(table, self.fit_intercept)._replace(penalty=penalty)
        self._adopt(solution, schema, flatten=True)
        self._set_progress(path.steps, path.gaps[place].tolist())

    def _set_progress(self, steps: list[int], gaps: list[float]) -> None:
        self.n_iter_ = steps if len(steps) > 1 else steps[0]
        self.dual_gap_ = np.array(gaps) if len(gaps) > 1 else np.float64(gaps[0])

    def _fit_unpenalised(self, table: Table) -> None:
        model = Model(bool(self.fit_intercept), 0.0, AUTO, adopts_constant=False)
        solution = solve_design_per_target(design_of(table), model, [0.0], self.positive).solution
        self._adopt(solution, Schema.of(table, self.fit_intercept), flatten=True)
        self._set_progress([1] * len(solution.rss), [0.0] * len(solution.rss))


class _OneAlpha(_ElasticNet):
    alpha: float
    l1_ratio: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the rows, forgetting any earlier ones. X is never changed."""
        if self._is_left_to_scikit_learn(X):
            return super().fit(X, y, sample_weight)  # type: ignore[misc]
        self._check_parameters()
        table = self._table(X, y, sample_weight)
        if self.alpha:
            unit = self._unit(summary_of(table, for_penalty=True))
            penalty = Penalty(alpha=float(self.alpha), l1_ratio=float(self.l1_ratio))
            path = self._penalised(unit, penalty.l1_ratio).path(np.array([penalty.alpha]))
            self._finish(table, unit, path, 0, penalty)
        else:
            self._fit_unpenalised(table)
        check_names(self, X, table.terms - 1, reset=True)
        return self


@public
class Lasso(_OneAlpha, linear_model.Lasso):
    """The lasso, with the parameters and attributes of scikit-learn's class.

    It finds the minimum itself, so `tol`, `max_iter`, `precompute`, `selection`, `random_state`,
    `warm_start` and `copy_X` have no effect. Sparse X of over 4,096 columns goes to scikit-learn's
    solver, for which they do.

    Attributes
    ----------
    result_ : Fit
        The whole fit, unless scikit-learn made it.

    Examples
    --------
    >>> Lasso(alpha=0.6).fit([[1], [2], [3], [4], [5]], [1, 3, 2, 3, 5]).coef_.round(6)
    array([0.5])
    """


@public
class ElasticNet(_OneAlpha, linear_model.ElasticNet):
    """The elastic net, with the parameters and attributes of scikit-learn's class. See `Lasso`.

    Examples
    --------
    >>> X = [[1], [2], [3], [4], [5]]
    >>> ElasticNet(alpha=1.0, l1_ratio=0.6).fit(X, [1, 3, 2, 3, 5]).coef_.round(3)
    array([0.417])
    """


class _ChosenAlpha(_ElasticNet):
    alphas: Any
    cv: Any
    eps: float

    def _grid(self, whole: UnitProblem, l1_ratio: float) -> _Grid:
        alphas = self.alphas
        if alphas is None or isinstance(alphas, str):  # before scikit-learn 1.9, a count is apart
            count = getattr(self, "n_alphas", None)
            alphas = count if isinstance(count, Integral) else 100
        if not isinstance(alphas, Integral):
            values = np.sort(np.asarray(alphas, float))[::-1]
            if values.ndim != 1 or not len(values) or not ((values >= 0) & (values < np.inf)).all():
                raise ValueError(f"alphas must be finite and not negative, not {self.alphas!r}")
            return _Grid(l1_ratio, values)
        if not l1_ratio:
            raise ValueError("with l1_ratio=0 no alpha is large enough to start from: list alphas")
        largest = self._penalised(whole, l1_ratio).largest_alpha()
        falls = self.eps ** np.linspace(0, 1, int(alphas))
        return _Grid(l1_ratio, largest * falls if largest else np.full(len(falls), _EPSILON))

    def _l1_ratios(self) -> list[float]:
        given = np.atleast_1d(np.asarray(getattr(self, "l1_ratio", 1.0), float))
        if given.ndim > 1 or not len(given) or not ((given >= 0) & (given <= 1)).all():
            raise ValueError(f"l1_ratio must be between 0 and 1, not {given.tolist()}")
        return list(given.tolist())

    def _paths(self, grids: list[_Grid], unit: UnitProblem) -> list[Path]:
        return [self._penalised(unit, grid.l1_ratio).path(grid.alphas) for grid in grids]

    def _errors(self, grids: list[_Grid], split: Split) -> np.ndarray:
        """The (grids, alphas) mean squared errors on one split."""
        training, held_out = split.summaries()
        unit = self._unit(training)
        slopes = np.concatenate([path.slopes for path in self._paths(grids, unit)])
        rss = held_out_rss(held_out, unit.problem.scaling, slopes)
        scale = held_out.scaling.scales[held_out.moments.terms]
        return np.asarray(rss / held_out.moments.weight / scale / scale).reshape(len(grids), -1)

    def _splitter_params(self, table: Table, params: dict) -> dict:
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(f"passing {', '.join(params)} needs enable_metadata_routing=True")
            return {}
        weights = {"sample_weight": as_doubles(table.weights)} if table.weights else {}
        return dict(process_routing(self, "fit", **weights, **params).splitter.get("split", {}))

    def _table_of_one_target(self, X: Any, y: Any, sample_weight: Any) -> Table:
        table = self._table(X, y, sample_weight)
        if table.columns > table.terms + 1:
            raise ValueError(f"For multi-task outputs, use MultiTask{type(self).__name__}")
        if table.y and table.y.vector:
            return table
        return self._table(X, column_or_1d(y, warn=True), sample_weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit all rows with it. `params` go to the splitter."""
        if self._is_left_to_scikit_learn(X):
            return super().fit(X, y, sample_weight, **params)  # type: ignore[misc]
        self._check_parameters()
        l1_ratios = self._l1_ratios()
        table = self._table_of_one_target(X, y, sample_weight)
        splits = splits_of(table, self.cv, X, y, **self._splitter_params(table, params))
        whole = self._unit(splits.whole())
        grids = [self._grid(whole, l1_ratio) for l1_ratio in l1_ratios]
        work = len(grids[0].alphas) * whole.columns.values.size
        jobs = [partial(self._errors, grids, split) for split in splits.each]
        paths, *of_splits = map_on_threads(call, [partial(self._paths, grids, whole), *jobs], work)
        errors = np.stack(of_splits, axis=-1)
        g, a = np.unravel_index(errors.mean(axis=-1).argmin(), errors.shape[:2])
        best = grids[g]
        self.alpha_ = best.alphas[a]
        if self.alpha_:
            penalty = Penalty(alpha=float(self.alpha_), l1_ratio=best.l1_ratio)
            self._finish(table, whole, paths[g], int(a), penalty)
        else:
            self._fit_unpenalised(table)
        check_names(self, X, table.terms - 1, reset=True)
        self.mse_path_ = np.squeeze(errors)
        are_listed = np.ndim(self.alphas) > 0
        alphas = np.array([grid.alphas for grid in grids])
        self.alphas_ = alphas[0] if are_listed or len(grids) == 1 else alphas
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = best.l1_ratio
        return self


@public
class LassoCV(_ChosenAlpha, linear_model.LassoCV):
    """The lasso with alpha chosen by `cv`, with the parameters and attributes of scikit-learn's.

    The rows are read once for all the folds. See `Lasso`. Threads follow `set_num_threads`.

    Examples
    --------
    >>> X = [[1], [2], [3], [4], [5], [6]]
    >>> float(LassoCV(alphas=[0.1, 10], cv=3).fit(X, [2, 4, 7, 8, 9, 12]).alpha_)
    0.1
    """


@public
class ElasticNetCV(_ChosenAlpha, linear_model.ElasticNetCV):
    """The elastic net with alpha and `l1_ratio` chosen by `cv`. See `LassoCV`.

    Examples
    --------
    >>> X = [[1], [2], [3], [4], [5], [6]]
    >>> ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=[1.0], cv=3).fit(X, [0, 3, 6, 9, 12, 15]).l1_ratio_
    0.9
    """
