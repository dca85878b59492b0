"""The steps of absorbing factors: form the within columns, fit them, and recover the effects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastols._core.checks import require_weight
from fastols._core.design import Design
from fastols._core.solving.problem import AUTO, Model, apply_model
from fastols._core.solving.solution import Solution
from fastols._core.tables.table import Table
from fastols._effects.components import Components, find_components, has_weak_links
from fastols._effects.degrees import AbsorbedDegrees, count_degrees
from fastols._effects.equations import Equations
from fastols._effects.fitted_effects import (
    Effects,
    FactorEffects,
    add_fitted_effects,
    origins_of,
    whole_r_squared,
)
from fastols._effects.nesting import nested_factors
from fastols._effects.panel import Panel, read_panel, without_singletons
from fastols._effects.rounds import (
    are_residuals_clear,
    exact_rounds,
    first_round,
    further_rounds,
    is_enough,
)
from fastols._effects.within import Projection
from fastols._solvers.fitted_rows import Exactly, FittedRows
from fastols._solvers.samples import Sample, TableSample

_CENTRED = Model(intercept=True, ridge=0.0, solver=AUTO, adopts_constant=False)


class Absorbed(NamedTuple):
    raw: Sample  # without the singletons
    within: Sample
    solution: Solution  # of the within columns
    projection: Projection
    pairs: list[Components]
    level_weights: np.ndarray
    degrees: AbsorbedDegrees
    is_nested: np.ndarray | None  # (factors, cluster keys), if there are clusters
    dropped: int  # rows, for a missing value
    singletons: int
    is_inexact: bool
    exactly: Exactly  # gives the within rows, solved to double-double accuracy

    @property
    def rows(self) -> FittedRows:
        """The within rows, for inference."""
        return self.within.rows._replace(exactly=self.exactly)

    def effects(self, solution: Solution, columns: Sequence[int] | None = None) -> Effects:
        """The fixed effects for a solution of these of the sample's columns; by default, all."""
        places = np.array([0, *(columns or range(1, len(solution.moments.offsets)))])
        raw = self.raw.totals
        scaling = self.projection.scaling
        numbering = self.projection.numbering
        values = np.zeros((numbering.levels, len(solution.rss)))
        for each in self.projection.rounds:
            add_fitted_effects(solution, scaling, places, each, values)
        by_factor = [values[span] for span in numbering.spans]
        weights = [self.level_weights[span] for span in numbering.spans]
        return Effects(
            factors=tuple(
                map(FactorEffects, self.raw.factors, self.raw.levels, by_factor, weights)
            ),
            pairs=tuple(self.pairs),
            rank=self.degrees.absorbed,
            origins=origins_of(scaling, places),
            r2=whole_r_squared(solution, raw.scaling, raw.moments, places),
            dropped=self.dropped,
            singletons=self.singletons,
        )


def kept_panel(sample: Sample) -> tuple[Sample, Panel]:
    """The sample and its panel, without singletons or the levels that no fitted row has."""
    require_weight(sample.totals.moments)
    weight_scale = sample.totals.scaling.scales[0]
    panel = read_panel(sample.rows, list(map(len, sample.levels)), weight_scale)
    if panel.counts.min() > 1:
        return sample, panel
    panel, kept = without_singletons(panel)
    if not panel.nobs:
        raise ValueError(
            "there are no rows to fit: all are singletons, which are alone in a level of an "
            "absorbed factor, or become so once the others are dropped"
        )
    sample = sample.among(kept)
    if len(panel.cells.weights):
        panel.cells.weights[:] *= sample.totals.scaling.scales[0] / weight_scale
    return sample, panel


def absorb(sample: Sample, solve: Callable[[Sample], Solution], counts_nested: bool) -> Absorbed:
    """Remove the effects and fit with `solve`, adding rounds until its solution is accurate."""
    kept, panel = kept_panel(sample)
    pairs = find_components(panel)
    equations = Equations(panel, has_weak_links(panel, pairs))
    raw = apply_model(kept.totals.scaling, kept.totals.moments, _CENTRED)
    solved = first_round(kept.rows, equations, panel.numbering, raw)
    within = kept.transformed(solved.projection)
    solution = solve(within)
    stages = [(is_enough, further_rounds)]
    if isinstance(kept, TableSample):  # a solution from batches is not refined, so it gains nothing
        stages.append((are_residuals_clear, exact_rounds))
    for is_done, rounds in stages:
        if is_done(solved, raw, solution):
            break
        solved = rounds(kept.rows, equations, raw, solved)
        within = kept.transformed(solved.projection)
        solution = solve(within)

    def exactly() -> FittedRows:
        return kept.rows.transformed(exact_rounds(kept.rows, equations, raw, solved).projection)

    is_nested = nested_factors(kept.rows, len(kept.levels)) if counts_nested else None
    return Absorbed(
        raw=kept,
        within=within,
        solution=solution,
        projection=solved.projection,
        pairs=pairs,
        level_weights=equations.level_weights,
        degrees=count_degrees(panel.numbering.sizes, pairs, is_nested),
        is_nested=is_nested,
        dropped=(sample.repeats or sample.totals.moments).dropped,
        singletons=sample.totals.moments.nobs - kept.totals.moments.nobs,
        is_inexact=solved.is_inexact,
        exactly=exactly,
    )


def absorb_table(table: Table) -> Absorbed:
    """Absorb a table's factors, and fit its within columns by plain least squares."""
    sample = TableSample(None, Design(table), [])
    model = _CENTRED._replace(intercept=False)
    return absorb(sample, lambda within: within.solve(model), counts_nested=False)
