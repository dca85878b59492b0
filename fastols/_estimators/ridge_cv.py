"""scikit-learn's `RidgeCV`, with one factorisation for all alphas."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import process_routing

from fastols._by_key.splits import Split, among_rows
from fastols._core.design import Design
from fastols._core.solving.problem import AUTO, Model
from fastols._core.solving.solution import Solution
from fastols._core.summaries.held_out import held_out_rss
from fastols._core.tables.table import Table
from fastols._core.wide import has_few_rows
from fastols._estimators.feature_names import check_names
from fastols._estimators.linear import Ridge
from fastols._estimators.linear_base import LinearPredictor
from fastols._estimators.per_target import solve_design_per_target, solve_per_target
from fastols._estimators.splitters import RowNumbers, row_numbers_of, splits_of
from fastols._inputs.schema import Schema
from fastols._penalties.eigenbasis import RidgePath
from fastols._penalties.paths import Penalised
from fastols._penalties.ridge_path import left_out, ridge_path
from fastols._penalties.unit_columns import UnitProblem
from fastols._public import public
from fastols._solvers.routes import design_of

_HELD_ERRORS = 2**23  # leave-one-out errors in memory at once, for a scorer
_LARGEST_FACTOR = 2048  # past this side, iterating on sparse X for each alpha costs less


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator, score predictions that already exist."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


class _Choice(NamedTuple):
    """The best alpha and its score: numbers, or arrays with one for each target."""

    alpha: Any
    score: Any


def _best(scores: np.ndarray) -> Any:
    """The place of the first highest score along the first axis."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)


@public
class RidgeCV(LinearPredictor, linear_model.RidgeCV):
    """Ridge regression with alpha chosen by leave-one-out, or by any `cv`.

    It has the parameters and attributes of scikit-learn's class. `gcv_mode` has no effect: the
    smaller side of X is factored, by SVD if cross-products would lose too many digits.

    Attributes
    ----------
    result_ : Fit
        The fit of all rows with the chosen alpha.

    Examples
    --------
    >>> RidgeCV(alphas=[0.1, 3.0, 100.0]).fit([[1], [2], [3], [4], [5]], [1, 3, 2, 3, 5]).alpha_
    0.1
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit all rows with it. `params` go to the scorer and the splitter."""
        self._check_parameters()
        alphas = self._checked_alphas()
        table = self._table(X, y, sample_weight)
        design = design_of(table)
        if params and not get_config()["enable_metadata_routing"]:
            raise ValueError(f"passing {', '.join(params)} needs enable_metadata_routing=True")
        if sample_weight is not None:
            params["sample_weight"] = Table(None, table.weights).values()[1]
        path = None
        if self.cv is None:
            params = self._scorer_params(params)
            if table.rows < 2:
                raise ValueError("leave-one-out needs at least 2 rows, but there is 1 sample")
            path = ridge_path(design, self.fit_intercept, alphas)
            choice = self._leave_one_out(path, params)
        else:
            X, y = indexable(X, y)
            choice = self._cross_validate(design, X, y, alphas, params)
        solution = self._solve(design, choice.alpha, path)
        check_names(self, X, table.terms - 1, reset=True)
        self._adopt(
            solution, Schema.of(table, self.fit_intercept, np.max(choice.alpha)), flatten=True
        )
        self.alpha_ = choice.alpha
        self.best_score_ = choice.score
        return self

    def _solve(self, design: Design, alpha: Any, path: RidgePath | None = None) -> Solution:
        """Fit with one alpha, or one for each target: from the path if that is as accurate."""
        ridges = np.ravel(alpha).tolist()
        ridges = ridges if len(set(ridges)) > 1 else ridges[:1]
        model = Model(bool(self.fit_intercept), 0.0, AUTO, adopts_constant=False)
        if path and path.is_final:
            return solve_per_target(lambda each: path.solution(each.ridge), model, ridges)
        return solve_design_per_target(design, model, ridges, is_nonnegative=False).solution

    def _scorer_params(self, params: dict) -> dict:
        if not get_config()["enable_metadata_routing"]:
            return params
        routed: dict = process_routing(self, "fit", **params).scorer.score  # refuses the unasked
        return params if self.scoring is None else routed

    def _checked_alphas(self) -> np.ndarray:
        alphas = np.atleast_1d(np.asarray(self.alphas, dtype=float))
        allowed = (alphas > 0) | ((alphas == 0) & (self.cv is not None))
        if alphas.ndim > 1 or not len(alphas) or not (allowed & (alphas < np.inf)).all():
            raise ValueError(
                f"alphas must be finite and positive (or 0, with cv), not {self.alphas!r}"
            )
        for option in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, option):
                raise ValueError(f"cv!=None and {option}=True are incompatible")
        return alphas

    def _leave_one_out(self, path: RidgePath, params: dict) -> _Choice:
        table = path.table
        alphas = path.ridges
        separately = self.alpha_per_target and table.columns - table.terms > 1
        if self.scoring is None:
            sums, errors = left_out(path, slice(None), bool(self.store_cv_results))
            # Compared before they are unscaled, which might overflow.
            unit = path.target_scales if separately else path.target_scales.min()
            ranks = -sums * (unit / path.target_scales) ** 2 / table.rows
            ranks = ranks if separately else ranks.mean(axis=1)
            with np.errstate(over="ignore"):
                scores = ranks / path.weight_scale / unit / unit
            if self.store_cv_results:
                squares = (errors / path.target_scales[:, None]) ** 2
                self._store(table, squares * params.get("sample_weight", 1.0))
        else:
            ranks = scores = self._score_left_out(path, separately, params)
        best = _best(ranks)
        if separately:
            return _Choice(alphas[best], scores[best, np.arange(len(best))])
        return _Choice(float(alphas[best]), float(scores[best]))

    def _score_left_out(self, path: RidgePath, separately: bool, params: dict) -> np.ndarray:
        table = path.table
        scorer = check_scoring(self, self.scoring)
        y = Table(None, table.y).values()[1:]
        scores = []

        def score(predicted: np.ndarray, actual: np.ndarray) -> float:
            return float(scorer(_Echo(), predicted, actual, **params))

        step = len(path.ridges) if self.store_cv_results else max(_HELD_ERRORS // y.size, 1)
        for first in range(0, len(path.ridges), step):
            _, errors = left_out(path, slice(first, first + step), keep=True)
            predictions = y - errors / path.target_scales[:, None]
            for each in predictions:
                if separately:
                    scores.append(np.array(list(map(score, each, y))))
                else:
                    vector = table.y and table.y.vector
                    scores.append(np.array(score(each[0], y[0]) if vector else score(each.T, y.T)))
        if self.store_cv_results:
            self._store(table, predictions)
        return np.array(scores)

    def _store(self, table: Table, values: np.ndarray) -> None:
        """Set `cv_results_` from `values` of shape (alphas, targets, rows)."""
        self.cv_results_ = values[:, 0].T if table.y and table.y.vector else values.T

    def _cross_validate(
        self, design: Design, X: Any, y: Any, alphas: np.ndarray, params: dict
    ) -> _Choice:
        table = design.table
        candidate = Ridge(fit_intercept=self.fit_intercept)
        is_routed = get_config()["enable_metadata_routing"]
        is_huge = not design.reads_every_cell and min(table.rows, table.terms) > _LARGEST_FACTOR
        if is_routed or is_huge or (params and self.scoring is not None):
            if is_routed:
                candidate.set_fit_request(sample_weight=True)
            grid = {"alpha": alphas.tolist()}
            search = GridSearchCV(candidate, grid, cv=self.cv, scoring=self._get_scorer())
            search.set_params(refit=False, error_score="raise").fit(X, y, **params)
            return _Choice(search.best_params_["alpha"], search.best_score_)
        stays_sparse = design.is_compressed and has_few_rows(table)
        if self.scoring is None and alphas.all() and not stays_sparse:
            each = splits_of(table, self.cv, X, y).each
            has_weightless = bool(params) and len(each) < table.rows  # which `nobs` leaves out
            folds = [self._r2_of(split, alphas, has_weightless) for split in each]
        else:
            columns = [y, *params.values()]
            splits = row_numbers_of(self.cv, X, y, table.rows)
            folds = [self._score_split(table, X, columns, split, alphas) for split in splits]
        scores = np.mean(folds, axis=0)
        if np.isnan(scores).all():
            raise ValueError(
                "no alpha has a score, as happens with R² on a fold of one row. For "
                "leave-one-out, pass cv=None"
            )
        best = _best(scores)
        return _Choice(float(alphas[best]), float(scores[best]))

    def _r2_of(self, split: Split, alphas: np.ndarray, has_weightless: bool) -> np.ndarray:
        """Each alpha's R² on one split, as `score` would give it."""
        training, held_out = split.summaries()
        moments = held_out.moments
        unit = UnitProblem(training, self.fit_intercept, np.arange(1, moments.terms))
        weight = training.moments.weight / training.scaling.scales[0]
        slopes = Penalised(unit, l1_ratio=0.0).path(alphas / weight).slopes
        rss = held_out_rss(held_out, unit.problem.scaling, slopes)
        if moments.nobs < 2 and not has_weightless:
            return np.full(len(alphas), np.nan)
        total = moments.squares[moments.terms :]
        unexplained = np.divide(rss, total, out=np.sign(rss), where=total > 0)
        return np.asarray(1 - unexplained.mean(axis=1))

    def _training_table(self, table: Table, X: Any, columns: list, train: np.ndarray) -> Table:
        if table.terms <= len(train):
            return among_rows(table, np.bincount(train, minlength=table.rows))
        y, *weights = (_safe_indexing(column, train) for column in columns)
        return self._table(_safe_indexing(X, train), y, weights[0] if weights else None)

    def _score_split(
        self, table: Table, X: Any, columns: list, split: RowNumbers, alphas: np.ndarray
    ) -> np.ndarray:
        """Each alpha's score from the rows. `columns` are y, and the weights if there are any."""
        training = design_of(self._training_table(table, X, columns, split.training))
        X_test, y_test, *weights = (_safe_indexing(each, split.held_out) for each in (X, *columns))
        candidate = Ridge(fit_intercept=self.fit_intercept)
        check_names(candidate, X, table.terms - 1, reset=True)
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        path = ridge_path(training, self.fit_intercept, np.where(alphas, alphas, alphas.max() or 1))
        scores = []
        for alpha in alphas.tolist():
            candidate.alpha = alpha
            solution = path.solution(alpha) if alpha else self._solve(training, alpha)
            candidate._finish(solution, Schema.of(training.table), alpha)
            if scorer:
                scores.append(scorer(candidate, X_test, y_test))
            else:
                scores.append(candidate.score(X_test, y_test, *weights))
        return np.array(scores)
