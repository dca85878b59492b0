"""Residuals that keep their digits on a near-perfect fit, and at a leverage near 1."""

from typing import NamedTuple, Self

import numpy as np

from fastols._core.design import Design
from fastols._covariance.exact.combinations import Combinations, Refiner
from fastols._covariance.exact.high_leverage import HighRows, resolve_high_rows
from fastols._covariance.regression import Regression
from fastols._covariance.sandwich.leverage import slack_of
from fastols._covariance.sandwich.plan import Residuals


class ExactResiduals(NamedTuple):
    """Computes accurate residuals, and 1 - leverage if asked, for any batch of the fitted rows."""

    vectors: Combinations
    regression: Regression | None = None  # if the slack is wanted too
    high_rows: HighRows | None = None

    @classmethod
    def with_slack(cls, refiner: Refiner, high_count: int, singletons: np.ndarray) -> Self:
        vectors = refiner.residuals()
        if high_count == len(singletons):
            return cls(vectors, refiner.regression)
        return cls(vectors, refiner.regression, resolve_high_rows(refiner, vectors, singletons))

    def of_batch(self, design: Design) -> Residuals:
        values, weights = self.vectors.of_batch(design)
        if self.regression is None:
            return Residuals(values, weights, None, design.table.counts)
        assert self.regression.bread is not None
        slack = slack_of(design, self.regression.scaling, self.regression.bread, weights)
        if self.high_rows:
            self.high_rows.correct(design, slack, values)
        return Residuals(values, weights, slack, design.table.counts)
