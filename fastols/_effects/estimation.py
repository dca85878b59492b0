"""From a sample to its solution and robust errors, with any effects absorbed on the way."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastols._core.checks import checked_model, require_terms
from fastols._core.design import Design
from fastols._core.solving.problem import Model
from fastols._core.solving.solution import Solution
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import CovType
from fastols._covariance.covariance import Robust
from fastols._covariance.jackknife.cluster_products import Refittable
from fastols._covariance.regression import Regression
from fastols._covariance.robust_errors import robust_errors
from fastols._effects.absorbing import Absorbed, absorb
from fastols._errors import AccuracyWarning, warn
from fastols._formula.terms import name_of
from fastols._solvers.fitted_rows import FittedRows
from fastols._solvers.routes import design_of
from fastols._solvers.samples import Sample

_MOST_CROSSING_LEVELS = 200  # each is a column in every cluster's cross-products


def count_repeats(sample: Sample, *solutions: Solution) -> None:
    """With counts, make the solutions those of the repeated rows."""
    if repeats := sample.repeats:
        for solution in solutions:
            repeats.enter(solution)


def without_intercept(model: Model) -> Model:
    """The model of the within columns: the effects span a constant."""
    return model._replace(intercept=False, adopts_constant=False)


def absorb_effects(
    sample: Sample, cov_type: CovType | None, solve: Callable[[Sample], Solution]
) -> Absorbed:
    if cov_type and cov_type.leverage_power and len(sample.factors) > 1:
        raise ValueError(
            f"cov_type={cov_type.name!r} needs each row's leverage, which is known with one "
            f'absorbed factor but not with {len(sample.factors)}. Use "HC1" or "cluster", or '
            "move the smaller factors to the terms, with C()"
        )
    absorbed = absorb(sample, solve, counts_nested=bool(cov_type and cov_type.is_clustered))
    if absorbed.is_inexact:
        warn(
            "the absorbed effects did not converge, so the estimates may have few correct digits. "
            "The rows barely connect their levels; drop a factor, or even out the weights.",
            AccuracyWarning,
        )
    return absorbed


class Estimated(NamedTuple):
    sample: Sample  # without any singletons
    solution: Solution
    absorbed: Absorbed | None

    @property
    def regression(self) -> Regression:
        return Regression.of(self.solution, *(self.absorbed.degrees if self.absorbed else ()))

    @property
    def rows(self) -> FittedRows:
        return (self.absorbed or self.sample).rows

    def errors(self, cov_type: CovType | None) -> Robust | None:
        if cov_type is None:
            return None
        return robust_errors(self.regression, cov_type, self.rows, self.refittable)

    def refittable(self) -> Refittable:
        """The same model, with dummies for the factors that are not nested in the clusters.

        A nested factor's effects on the other clusters stay the same when one is left out or drawn
        anew. Those of a factor that crosses the clusters do not, so they must be refitted too.
        """
        is_nested = self.absorbed.is_nested if self.absorbed else None
        if is_nested is None or is_nested.all():
            return Refittable(self.regression, self.rows)
        crossing = np.flatnonzero(~is_nested[:, 0]).tolist()
        _require_few_levels(self.sample, crossing)
        nested = np.flatnonzero(is_nested[:, 0]).tolist()
        sample = self.sample.with_factors(nested, partial(_with_dummies, crossing, nested))
        wider = estimate(sample, checked_model(not nested, adopts_constant=False), None)
        return Refittable(wider.regression, wider.rows)


def _require_few_levels(sample: Sample, crossing: list[int]) -> None:
    sizes = {name_of(sample.factors[k]): len(sample.levels[k]) for k in crossing}
    if sum(sizes.values()) > _MOST_CROSSING_LEVELS:
        listed = ", ".join(f"{name!r} has {size:,}" for name, size in sizes.items())
        raise ValueError(
            "the jackknife and the bootstrap take absorbed factors that are nested in the "
            f"clusters, and others of up to {_MOST_CROSSING_LEVELS} levels in all, but {listed}. "
            'Use the tests of cov_type="cluster"'
        )


def _with_dummies(crossing: list[int], nested: list[int], design: Design) -> Design:
    table = design.table
    assert table.X is not None
    factors = [table.factors[k] for k in crossing]
    dummies = [
        Dummies(each.codes.clip(0) if each.has_nulls else each.codes, None, len(each.levels) - 1)
        for each in factors
    ]
    X = side_by_side([*(table.X.parts or [table.X]), *dummies], table.rows)
    X.missing = table.X.missing
    kept = [table.factors[k] for k in nested]
    return design_of(Table(X, table.y, table.weights, table.drops, factors=kept))


def estimate(sample: Sample, model: Model, cov_type: CovType | None) -> Estimated:
    """Fit a sample by least squares, ready for errors of this kind."""
    absorbed = None
    if sample.factors:
        absorbed = absorb_effects(sample, cov_type, lambda within: within.solve(model))
        sample = absorbed.raw
        solution = absorbed.solution
    else:
        require_terms(model, sample.terms)
        solution = sample.solve(model)
    count_repeats(sample, solution)
    return Estimated(sample, solution, absorbed)
