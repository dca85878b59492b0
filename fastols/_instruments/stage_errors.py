"""The covariances of both stages, and the tests of the instruments' strength."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.solving.quality import is_unique
from fastols._core.solving.solution import Solution
from fastols._covariance.cov_types import CovType
from fastols._covariance.covariance import Covariance
from fastols._covariance.regression import Regression
from fastols._covariance.robust_errors import robust_errors
from fastols._effects.degrees import AbsorbedDegrees
from fastols._instruments.conditional import rest_shares, solution_of_rests
from fastols._instruments.diagnostics import first_stage_f
from fastols._instruments.stage_rows import (
    ColumnRoles,
    Combiner,
    as_scaled_from,
    first_stage_design,
    first_stage_scaling,
    rests_design,
    second_stage_design,
    second_stage_shares,
)
from fastols._instruments.two_stages import TwoStages
from fastols._solvers.samples import Sample


class StageErrors(NamedTuple):
    sample: Sample
    columns: ColumnRoles
    stages: TwoStages
    degrees: AbsorbedDegrees
    cov_type: CovType | None

    @property
    def tested(self) -> list[int]:
        """The first stage's terms that are instruments, less the redundant ones."""
        return [j - len(self.columns.endogenous) for j in self.stages.used]

    @property
    def _first_scaling(self) -> Scaling:
        return first_stage_scaling(self.columns, self.stages.first, self.sample.triangle.scaling)

    def _combiner(self, shares: np.ndarray) -> Combiner:
        return Combiner.of(shares, self.sample.triangle.scaling, self.stages.first.has_intercept)

    def _covariance(
        self, solution: Solution, scaling: Scaling, transform: Callable[[Design], Design]
    ) -> Covariance:
        regression = Regression.of(solution, *self.degrees)._replace(scaling=scaling)
        if self.cov_type is None:
            return Covariance(regression, None)
        rows = self.sample.rows.transformed(transform)
        return Covariance(regression, robust_errors(regression, self.cov_type, rows))

    def first(self) -> Covariance:
        design = partial(first_stage_design, self.columns)
        return self._covariance(self.stages.first, self._first_scaling, design)

    def second(self) -> Covariance:
        first, second, *_ = self.stages
        combiner = self._combiner(second_stage_shares(self.columns, first, second))
        scaling = as_scaled_from(second.scaling, self.columns.endogenous.start)
        return self._covariance(
            second, scaling, partial(second_stage_design, self.columns, combiner)
        )

    def conditional_f(self, first: Covariance) -> np.ndarray:
        """For each of several endogenous columns; NaN for one that is not identified."""
        columns = self.columns
        if not self.tested:
            return np.full(len(columns.endogenous), np.nan)
        shares = rest_shares(first, self.tested)
        solution = solution_of_rests(self.stages.first, shares, self.sample.triangle, columns)
        of_table = np.zeros((len(shares), columns.targets.stop))
        of_table[:, columns.endogenous] = shares
        scaling = as_scaled_from(self._first_scaling, solution.moments.terms)
        design = partial(rests_design, columns, self._combiner(of_table))
        statistics = first_stage_f(self._covariance(solution, scaling, design), self.tested)
        is_identified = [is_unique(self.stages.second, j) for j in columns.endogenous]
        return np.where(
            is_identified, statistics * len(self.tested) / (self.stages.spare + 1), np.nan
        )
