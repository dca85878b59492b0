"""A fit's estimates and their quality, and its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastols._core.solving.quality import explained_share, r_squared
from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import Source, read_only
from fastols._core.tables.table import Table
from fastols._covariance.conditioning import extreme_singular_values
from fastols._covariance.regression import Regression
from fastols._effects.effect_results import (
    EffectFrames,
    apply_with_effects,
    at_origins,
    counted_rows,
    new_factors,
)
from fastols._effects.fitted_effects import Effects
from fastols._errors import warn
from fastols._formula.formulas import columns_of_terms
from fastols._inference import units
from fastols._inputs.counts import counted_weights
from fastols._inputs.encoding.unseen import Coefficients, Unseen, checked_unseen
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.keys.keys import key_names
from fastols._inputs.new_rows import needed_columns, raw_features_of, targets_of, weights_of
from fastols._inputs.schema import Schema
from fastols._instruments.diagnostics import Instruments
from fastols._progress import progress_bar
from fastols._results.evaluation import Evaluation, evaluate
from fastols._results.new_columns import NewColumns, prediction_names
from fastols._solvers.routes import design_to_predict


@dataclass(frozen=True, eq=False, repr=False)
class FitEstimates:
    """The part of `Fit` that needs no standard errors."""

    _solution: Solution
    _schema: Schema
    _effects: Effects | None = field(default=None, kw_only=True)
    _instruments: Instruments | None = field(default=None, kw_only=True)

    @cached_property
    def _regression(self) -> Regression:
        return Regression.of(self._solution, self._effects.rank if self._effects else 0)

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
        return (self._effects or self._solution.moments).dropped

    @property
    def n_singletons(self) -> int:
        """The number of rows left out for being alone in a level of an absorbed factor."""
        return self._effects.singletons if self._effects else 0

    @cached_property
    def _effect_frames(self) -> Mapping[str, Any]:
        assert self._effects is not None
        return EffectFrames(self._effects, self._solution.params[:, 1:], self._schema)

    @property
    def effects(self) -> Mapping[str, Any]:
        """For each absorbed factor's name, a frame of its keys and their effects.

        The first factor carries the constant. Each other is 0 at the first key of each set of
        levels that the rows connect.
        """
        return self._effect_frames if self._effects else {}

    @property
    def rank(self) -> int:
        """The number of independent terms, an intercept included. Absorbed effects are no terms."""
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
    def _r2_of_terms(self) -> np.ndarray:
        """R² of the terms alone. Only with instruments can it be negative."""
        explained = explained_share if self._instruments else r_squared
        return np.array([explained(self._solution, t) for t in range(len(self._solution.rss))])

    @property
    def _r2(self) -> np.ndarray:
        if self._effects is None:
            return self._r2_of_terms
        return self._effects.r2 if self._instruments else self._effects.r2.clip(0)

    @property
    def r2(self) -> Any:
        """R², about the mean if the model can fit a constant, else about 0; 1 for a constant y.

        It includes what absorbed effects explain. With instruments it can be negative.
        """
        return self._per_target(self._r2)

    @property
    def r2_within(self) -> Any:
        """What the terms explain of all that absorbed effects leave; `r2` if there are none."""
        return self._per_target(self._r2_of_terms)

    @cached_property
    def scaled_condition(self) -> float:
        """The condition number of the centred, scaled features.

        It is infinite if they are dependent, and NaN after a ridge or gradient descent. With over
        512 features it has about 4 digits.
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
        scaled = solution.inverse[1:, 1:] * np.sqrt(squares)[:, None]
        return float(np.divide(*extreme_singular_values(scaled)))

    @cached_property
    def _fitted_coefficients(self) -> Coefficients:
        scaling = self._solution.scaling
        scaling = at_origins(scaling, self._effects) if self._effects else scaling
        return Coefficients(self._schema.encoding, scaling, self._solution.slopes)

    @cached_property
    def _averaging_coefficients(self) -> Coefficients:
        return self._fitted_coefficients.with_average_level()

    def _coefficients(self, unseen: Unseen | None) -> Coefficients:
        is_averaged = checked_unseen(unseen) == "average"
        return self._averaging_coefficients if is_averaged else self._fitted_coefficients

    def _table(
        self, X: Any, y: Source | None, weights: Source | None, absorb: Any, unseen: Unseen | None
    ) -> Table:
        """New rows, encoded as the fitted ones were."""
        schema = self._schema
        if unseen is not None:
            schema = schema._replace(encoding=self._coefficients(unseen).encoding)
        if self._effects is None:
            if absorb is not None:
                raise TypeError("this fit absorbed no effects, so it takes no absorb=")
            X = y if X is None and not self._width else X
            features = raw_features_of(X, schema, self._width, weights, unseen)
            return Table(features, y, weights, schema.drops)
        factors = new_factors(self._effects, X, absorb, schema.drops, unseen)
        rows = len(factors[0].codes)
        X = np.empty((rows, 0)) if X is None and not self._width else X
        features = raw_features_of(X, schema, self._width, counted_rows(factors, weights), unseen)
        if features.rows != rows:
            raise ValueError(f"X has {features.rows} rows, but absorb has {rows}")
        return Table(features, y, weights, schema.drops, factors=factors)

    def _features(self, X: Any, absorb: Any = None, unseen: Unseen | None = None) -> Table:
        return self._table(from_records(X), None, None, absorb, unseen)

    def _observed(
        self, X: Any, y: Any, weights: Any = None, absorb: Any = None, unseen: Unseen | None = None
    ) -> Table:
        X = from_records(X)
        targets = targets_of(X, y, self._schema)
        return self._table(X, targets, weights_of(X, weights), absorb, unseen)

    def _counts_in(self, X: Any) -> str | None:
        """The name of the fitted counts, if the frame X has them."""
        name = self._schema.counts_name
        return name if name in key_names(X) else None

    def _counted_weights(self, X: Any, weights: Any, counts: Any) -> Source | None:
        if (counted := weights_of(X, counts)) is None:
            return weights_of(X, weights)
        return counted_weights(weights_of(X, weights), counted, self._schema.drops)

    def _apply(self, table: Table, unseen: Unseen | None = None) -> np.ndarray:
        """Predictions as (targets, rows), or residuals if the table has targets."""
        coefficients = self._coefficients(unseen)
        if self._effects is None:
            return design_to_predict(table).apply(coefficients.scaling, coefficients.slopes)
        return apply_with_effects(table, coefficients, self._effects)

    def _per_row(self, values: np.ndarray) -> Any:
        return values[0] if self._schema.one_target else values.T

    @property
    def _absorbed_columns(self) -> list[str]:
        factors = self._effects.factors if self._effects else ()
        return columns_of_terms(factor.term for factor in factors)

    def _needed_columns(self, has_targets: bool) -> list[str] | None:
        names = needed_columns(self._schema, self._width, has_targets)
        return None if names is None else list(dict.fromkeys(names + self._absorbed_columns))

    def predict(self, X: Any, *, absorb: Any = None, unseen: Unseen | None = None) -> np.ndarray:
        """Predictions, (n,) or (n, k).

        A frame's or dict's columns are picked by name, if the fit has names, and encoded as the
        fitted ones were. A dict may mix single values with columns. A (p,) array is one row when
        p > 1. A missing value gives NaN if the fit dropped missing rows, and else raises.

        Absorbed effects are added. Their keys are found in X, or given as `absorb`. Keys that no
        fitted rows connect give NaN.

        A level that no fitted row had does what `unseen` says: "raise", "nan", or "average" for
        the weighted mean of the levels' effects. By default it acts as a missing value, or if it
        is an absorbed key, gives NaN.
        """
        return self._per_row(self._apply(self._features(X, absorb, unseen), unseen))

    def residuals(
        self, X: Any, y: Any = None, *, absorb: Any = None, unseen: Unseen | None = None
    ) -> np.ndarray:
        """`y - predict(X)`, without the rounding that an offset in `y` would add.

        Without `y`, it is found in the frame X by its name or its formula.
        """
        return self._per_row(self._apply(self._observed(X, y, None, absorb, unseen), unseen))

    def with_predictions(
        self,
        data: Any,
        *,
        name: str = "prediction",
        residual: str | None = None,
        unseen: Unseen | None = None,
    ) -> Any:
        """The data with a column of `predict`, and one of `residuals` if `residual` names it.

        A frame, a Polars `LazyFrame` and a Dask frame come back as what they were, the last two
        still lazy. Any other stream comes back as a pyarrow `RecordBatchReader`. What is NaN in
        `predict` is null. With several targets, each name is followed by "_" and the target's.
        """
        self._coefficients(unseen)  # so that a lazy frame raises now
        methods = [self.predict] if residual is None else [self.predict, self.residuals]
        return NewColumns(
            names=prediction_names(self._schema, len(self._solution.rss), name, residual),
            computations=[partial(method, unseen=unseen) for method in methods],
            needed=self._needed_columns(has_targets=residual is not None),
        ).added_to(data)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        absorb: Any = None,
        unseen: Unseen | None = None,
        progress: bool | None = None,
    ) -> Evaluation:
        """The errors of the predictions: `mse`, `rmse`, `mae`, `r2`, `nobs` and `n_dropped`.

        X may be a stream or a Dask frame, which is read once. Rows that lack a prediction or a `y`
        are left out, and counted. `weights` are values, or the name of a column of X. If X has
        the fit's column of counts, each row stands for that many.
        """
        self._coefficients(unseen)  # so that no stream is spent on a bad option
        with progress_bar(progress):
            return evaluate(self, X, y, weights, absorb, unseen)

    def score(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        absorb: Any = None,
        unseen: Unseen | None = None,
    ) -> float:
        """The `r2` of `evaluate`, which is about the mean of `y`. It warns of rows left out."""
        found = self.evaluate(X, y, weights=weights, absorb=absorb, unseen=unseen)
        if found.n_dropped:
            warn(
                f"score left out {found.n_dropped:,} of {found.nobs + found.n_dropped:,} rows, "
                "which have a missing value or a level that was not fitted. Compare models only on "
                "the same rows.",
                UserWarning,
            )
        return found.r2
