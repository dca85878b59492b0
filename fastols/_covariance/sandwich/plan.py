"""The inputs and results of the pass that computes a sandwich, all in scaled values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.table import Table
from fastols._covariance.bread import Bread
from fastols._covariance.cov_types import CovType
from fastols._covariance.rounding import Variances
from fastols._covariance.sandwich.score_pass import ScoreModel, plain_score_model
from fastols._covariance.sandwich.scores import SummedScores
from fastols._inputs.keys.keys import Keys

_MOST_INFLATION = 100  # an unwhitened meat magnifies rounding by the square of the inflation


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
    used_keys: slice = slice(None)  # which of the rows' cluster keys to add up the scores by

    @property
    def power(self) -> int:
        return self.cov_type.leverage_power

    @property
    def must_whiten(self) -> bool:
        """Whether a meat in the terms' own coordinates would lose too many digits."""
        return self.bread.rounding.most_inflation > _MOST_INFLATION

    @property
    def is_whitened(self) -> bool:
        """Whether blocks of scores are put in Q's coordinates, as leverage needs."""
        return self.power > 0 or self.must_whiten

    def score_model(self, design: Design) -> ScoreModel:
        bread = self.bread
        transform = bread.whitening if self.is_whitened else np.empty((0, bread.terms))
        model = plain_score_model(self.slopes, transform)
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
    high_count: int = 0  # how many rows were left out for their high leverage
    odds: float = 0.0  # the other rows' sum of (h / (1 - h))²
    one_way: tuple["Sandwich", ...] = ()  # with several cluster keys, the sandwich under each

    def with_leverage(self, residuals: Residuals, cov_type: CovType) -> "Sandwich":
        """Add what the rounding estimates need of the rows' 1 - leverage, if that is known."""
        if (slack := residuals.slack) is None:
            return self
        roots = np.sqrt(residuals.weights * np.abs(1 - slack))
        noises = np.abs(residuals.inflated(cov_type) * roots[:, None]).max(axis=0)
        return self._replace(
            variances=self.variances._replace(noises=noises),
            high_count=int((slack == 0).sum()),
            odds=((1 / slack[slack > 0] - 1) ** 2).sum(),
        )
