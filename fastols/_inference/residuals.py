"""Residuals that keep their digits on a near-perfect fit, and at a leverage near 1."""

from typing import NamedTuple, Self

import numpy as np

from fastols._inference.bread import Bread
from fastols._inference.combinations import Combinations, Refiner
from fastols._inference.leverage import HighRows, resolve_high_rows, unweighted_leverage
from fastols._inputs.table import Table


class Residuals(NamedTuple):
    """Those of a batch, in block units. A dropped row has weight 0."""

    values: np.ndarray  # (rows, targets)
    weights: np.ndarray
    slack: np.ndarray | None = None  # 1 - h, which is 0 only where h is exactly 1

    def inflated(self, power: int) -> np.ndarray:
        """Divided by the root of `slack ** power`. A row whose leverage is 1 adds nothing."""
        if self.slack is None:
            return self.values
        divisors = np.where(self.slack > 0, self.slack if power == 2 else self.slack**0.5, np.inf)
        return np.asarray(self.values / divisors[:, None])


def plain_slack(leverage: np.ndarray, bread: Bread) -> np.ndarray:
    """1 - h, and 0 where that is in doubt."""
    return np.where(1 - leverage < bread.least_slack, 0.0, 1 - leverage)


class ExactResiduals(NamedTuple):
    """What it takes to find the residuals of any batch of the fitted rows."""

    vectors: Combinations
    bread: Bread | None = None  # if the slack is wanted too
    high_rows: HighRows | None = None

    @classmethod
    def with_slack(cls, refiner: Refiner, high_count: int, singletons: np.ndarray) -> Self:
        vectors = refiner.residuals()
        if high_count == len(singletons):
            return cls(vectors, refiner.bread)
        return cls(vectors, refiner.bread, resolve_high_rows(refiner, vectors, singletons))

    def of_table(self, table: Table) -> Residuals:
        values, weights = self.vectors.of_table(table)
        if self.bread is None:
            return Residuals(values, weights)
        leverage = np.where(weights > 0, unweighted_leverage(table, self.bread), 0.0) * weights
        slack = plain_slack(leverage, self.bread)
        if self.high_rows:
            self.high_rows.correct(table, slack, values)
        return Residuals(values, weights, slack)
