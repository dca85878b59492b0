"""The scores of an X that has dummies, added up by level."""

from dataclasses import replace

import numpy as np

from fastols._categorical.categorical_design import CategoricalDesign
from fastols._categorical.dummy_layout import DummyLayout, Side
from fastols._categorical.slots import DummySets, codes_from, multiplier
from fastols._core.design import Design
from fastols._core.tables.arrays import from_array, read_only
from fastols._core.tables.table import Table
from fastols._covariance.matrix_products import long_product, symmetric
from fastols._covariance.sandwich.plan import KnownResiduals, Residuals, SandwichPlan
from fastols._covariance.sandwich.scores import ClusterScores, RowScores, SummedScores
from fastols._inputs.keys.codes import present_codes, recode
from fastols._inputs.keys.keys import Keys, crossed
from fastols._jit.decorators import kernel


def side_for_levels(design: Design, plan: SandwichPlan) -> Side | None:
    """The design's side, if its scores can be added up by level."""
    is_allowed = plan.cov_type.can_sum_by_level and not plan.must_whiten
    if isinstance(design, CategoricalDesign) and is_allowed:
        return design.layout.side_for(plan.scaling)
    return None


def _products(design: CategoricalDesign, plan: SandwichPlan, scores: np.ndarray) -> np.ndarray:
    """A'S²A is the Gram matrix of the terms, with the squared scores for weights."""
    table = design.table
    scaling = plan.scaling.copy()
    scaling.scales[0] = 1
    weighted = Table(table.X, None, from_array(scores * scores, "weights"), table.drops)
    return CategoricalDesign(weighted).gram(scaling).products.matrix


@kernel
def _add_to_cells(
    sets: DummySets,
    s: int,
    slot_terms: np.ndarray,
    codes: np.ndarray,
    scores: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add each row's score, times set s's multiplier, to `cells[its code, its slot's term]`."""
    slots = codes_from(sets, s, 0)
    for i in range(len(codes)):
        term = slot_terms[sets.starts[s] + slots[i]]
        if term and scores[i]:  # a row with no key has no score either
            cells[codes[i], term] += scores[i] * multiplier(sets, s, i)


def _sums_by_term(
    layout: DummyLayout, side: Side, codes: np.ndarray, scores: np.ndarray, of_side: np.ndarray
) -> np.ndarray:
    """(clusters, terms): the sums of the side's scores, and those of the dummies."""
    cells = np.zeros((len(of_side), layout.table.terms))
    cells[:, side.terms] = of_side
    slot_terms = layout.slot_terms(side)
    for s in range(len(layout.dummies)):
        _add_to_cells(layout.sets, s, slot_terms, codes, scores, cells)
    return cells


def scores_by_level(
    design: CategoricalDesign,
    side: Side,
    keys: list[Keys],
    plan: SandwichPlan,
    residuals: Residuals,
) -> SummedScores:
    inflated = residuals.inflated(plan.cov_type)
    scores = np.multiply(inflated.T, residuals.weights, order="C")
    if not keys:
        products = np.array([_products(design, plan, each) for each in scores])
        return RowScores(symmetric(products, design.table.terms))
    assert side.table.X is not None
    X = replace(side.table.X, missing=None)
    batch = KnownResiduals.beside(X, side.scaling_within(plan.scaling), inflated, residuals.weights)
    of_side = batch.scores(plan.cov_type, keys, np.empty((0, len(side.terms))))
    assert isinstance(of_side, ClusterScores)
    clusters = crossed(keys)
    has_rows = present_codes(clusters.codes, len(clusters.values), residuals.weights > 0)
    codes = clusters.codes
    if not has_rows.all():
        codes = recode(codes, np.append(-1, np.cumsum(has_rows) - 1), lowest=-1)
    pairs = zip(scores, of_side.sums, strict=True)
    sums = [_sums_by_term(design.layout, side, read_only(codes), *pair) for pair in pairs]
    if plan.is_whitened:
        sums = [long_product(each, plan.transform) for each in sums]
    return of_side._replace(sums=sums)
