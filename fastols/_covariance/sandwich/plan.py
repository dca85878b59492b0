"""The inputs and results of the pass that computes a sandwich, all in scaled values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.table import Table, as_doubles
from fastols._covariance.bread import Bread
from fastols._covariance.cov_types import CovType
from fastols._covariance.rounding import Variances
from fastols._covariance.sandwich.leverage import slack_of
from fastols._covariance.sandwich.score_pass import ScoreModel, plain_score_model
from fastols._covariance.sandwich.scores import Leverage, SummedScores
from fastols._inputs.keys.keys import Keys

# An unwhitened meat magnifies rounding by the square of the inflation, as Cholesky does.
MOST_INFLATION = 100
_MOST_WITH_DUMMIES = 1000  # whitening would make them dense, which takes over ten times as long


class Residuals(NamedTuple):
    """The residuals of one batch. A dropped row has weight 0."""

    values: np.ndarray  # (rows, targets)
    weights: np.ndarray
    slack: np.ndarray | None = None  # 1 - leverage; 0 for a row that is left out
    counts: np.ndarray | None = None  # of the equal rows that each stands for, if given

    def inflated(self, cov_type: CovType) -> np.ndarray:
        """The residuals as they enter the scores: for HC2 and HC3, over a power of the slack.

        Unless they are summed by key, equal rows add their squares. A slack of 0 gives 0.
        """
        values = self.values
        slack = self.slack
        if self.counts is not None and not cov_type.keys:
            counts = np.maximum(self.counts, 1)
            values = values / np.sqrt(counts)[:, None]
            slack = None if slack is None else slack_of_one(slack, counts)
        if slack is None:
            return values
        divisors = np.where(slack > 0, slack ** (cov_type.leverage_power / 2), np.inf)
        return np.asarray(values / divisors[:, None])

    def leverage(self, cov_type: CovType) -> Leverage:
        if (slack := self.slack) is None:
            return Leverage()
        roots = np.sqrt(self.weights * np.abs(1 - slack))
        return Leverage(
            high_count=int((slack == 0).sum()),
            odds=((1 / slack[slack > 0] - 1) ** 2).sum(),
            noises=np.abs(self.inflated(cov_type) * roots[:, None]).max(axis=0),
        )


def slack_of_one(slack: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The 1 - leverage of one of some equal rows, from that of them all together."""
    return np.asarray((counts - 1 + slack) / counts)


class KnownResiduals(NamedTuple):
    """A batch with residuals in place of its targets, so that scores need no slopes."""

    design: Design
    scaling: Scaling

    @classmethod
    def beside(
        cls, X: Source | None, scaling: Scaling | None, residuals: np.ndarray, weights: np.ndarray
    ) -> "KnownResiduals":
        """Pair X, read in `scaling` if one is given, with residuals and weights read unscaled."""
        table = Table(X, from_array(residuals, "y"), from_array(weights, "weights"), drops=True)
        design = Design(table)
        reading = design.plain_scaling()
        if scaling is not None:
            features = slice(1, table.terms)
            reading.scales[features] = scaling.scales[features]
            reading.shifts[features] = scaling.shifts[features]
        return cls(design, reading)

    def scores(self, cov_type: CovType, keys: list[Keys], transform: np.ndarray) -> SummedScores:
        table = self.design.table
        slopes = np.zeros((table.columns - table.terms, table.terms))
        model = plain_score_model(slopes, transform)
        return cov_type.sum_scores(self.design, keys, self.scaling, model)


class SandwichPlan(NamedTuple):
    """What a pass over the scores needs. The fields up to `slopes` are a `Regression`'s."""

    bread: Bread
    scaling: Scaling
    slopes: np.ndarray
    cov_type: CovType
    correction: float  # the factor on the meat, apart from each key's `cluster_factor`
    residuals_of: Callable[[Design], Residuals] | None  # if set, used in place of `slopes`
    has_dummies: bool
    used_keys: slice = slice(None)  # which of the rows' cluster keys to add up the scores by

    @property
    def power(self) -> int:
        return self.cov_type.leverage_power

    @property
    def must_whiten(self) -> bool:
        """Whether to whiten each row's score, since adding them up first would lose digits."""
        by_level = self.has_dummies and self.cov_type.can_sum_by_level
        most = _MOST_WITH_DUMMIES if by_level else MOST_INFLATION
        return self.bread.rounding.most_inflation > most

    @property
    def is_whitened(self) -> bool:
        """Whether the meat is in Q's coordinates."""
        if self.cov_type.keys:  # sums of dummies' scores are few enough to be whitened afterwards
            return self.bread.rounding.most_inflation > MOST_INFLATION
        return self.must_whiten or (self.power > 0 and not self.has_dummies)  # it gives leverage

    @property
    def transform(self) -> np.ndarray:
        """That of a `ScoreModel`."""
        return self.bread.whitening if self.is_whitened else np.empty((0, self.bread.terms))

    @property
    def outer(self) -> np.ndarray:
        """The map from the meat's coordinates to the estimates."""
        return self.bread.from_coordinates if self.is_whitened else self.bread.from_scores

    def residuals(self, design: Design) -> Residuals:
        """A batch's residuals, from a pass of their own."""
        if self.residuals_of:
            return self.residuals_of(design)
        table = design.table
        scales = self.scaling.scales
        values = design.apply(self.scaling, self.slopes)
        values *= scales[table.terms : table.columns, None]
        weights = as_doubles(table.weights) * scales[0] if table.weights else np.ones(table.rows)
        if table.drops:
            is_dropped = np.isnan(values).any(axis=0) | np.isnan(weights)
            weights[is_dropped] = 0
            np.copyto(values, 0, where=is_dropped)
        slack = slack_of(design, self.scaling, self.bread, weights) if self.power else None
        return Residuals(values.T, weights, slack, table.counts)

    def score_model(self, design: Design) -> ScoreModel:
        bread = self.bread
        model = plain_score_model(self.slopes, self.transform)
        if (counts := design.table.counts) is not None and not self.cov_type.keys:
            model = model._replace(counts=counts)
        if not self.power:
            return model
        absorbed = np.empty(0) if design.level_leverage is None else design.level_leverage.shares
        return model._replace(power=self.power, least_slack=bread.least_slack, absorbed=absorbed)


class Sandwich(NamedTuple):
    """A sandwich in float64, with what it takes to estimate its error."""

    meat: np.ndarray  # (targets, size, size)
    is_whitened: bool  # whether the meat is in Q's coordinates, or else in the terms'
    variances: Variances  # of the estimates
    cluster_counts: tuple[int, ...] = ()  # the number of clusters under each key
    leverage: Leverage = Leverage()
    one_way: tuple["Sandwich", ...] = ()  # with several cluster keys, the sandwich under each
