"""Predictions, and the gradient that refinement needs."""

import numpy as np

from fastols._designs.categorical.layout import Layout, Side
from fastols._designs.dense import Design
from fastols._kernels.categorical.residuals import (
    Coefficients,
    LevelGradient,
    add_level_effects,
    add_level_gradient,
    merge_level_gradients,
)
from fastols._kernels.passes.sums import Check, merge_checks
from fastols._kernels.reading.scaling import Scaling
from fastols._kernels.solving.gradient import (
    Candidate,
    Gradient,
    empty_gradient,
    fill_constant_parts,
)


def _with_targets(of_side: Scaling, terms: int, whole: Scaling, targets: slice) -> Scaling:
    """Predictions need the targets' scaling even if the table has none."""
    spare = slice(targets.start, None)
    return Scaling(
        scales=np.append(of_side.scales[:terms], whole.scales[spare]),
        shifts=np.append(of_side.shifts[:terms], whole.shifts[spare]),
        roundoff=terms + len(whole.scales[spare]),
    )


def predict_levels(
    layout: Layout, side: Side, scaling: Scaling, slopes: np.ndarray, out: np.ndarray
) -> Check:
    of_side = side.scaling_within(scaling)
    targets = slice(layout.table.terms, layout.table.terms + len(slopes))
    of_side = _with_targets(of_side, len(side.terms), scaling, targets)
    check = Design(side.table).predict_into(of_side, slopes[:, side.terms].copy(), out)
    sign = -1 if layout.table.y else 1
    effects = sign * layout.by_slot(side, slopes) / scaling.scales[targets, None]
    layout.run(side, add_level_effects, Check(), merge_checks, effects, out)
    return check


def _zero_gradient(count: int, terms: int) -> Gradient:
    return Gradient(rss=count, high=(count, terms), low=(count, terms))


def _residual_coefficients(candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
    """Each of its residuals as a sum over all of the table's columns, in high and low parts."""
    count, terms = candidate.high.shape
    order = candidate.order
    high, low = parts = np.zeros((2, count, len(order)))
    high[:, order[:terms]] = -candidate.high
    low[:, order[:terms]] = -candidate.low
    high[np.arange(count), order[terms : terms + count]] = 1
    constants = np.empty((count, 2))
    fill_constant_parts(candidate, constants)
    parts[:, :, 0] = -constants.T
    return high, low


def level_gradient(layout: Layout, side: Side, candidate: Candidate) -> Gradient:
    high, low = _residual_coefficients(candidate)
    needed = np.arange(len(high))
    if len(high) > layout.table.columns - layout.table.terms:  # an empty column has no residuals
        needed = np.flatnonzero(high[:, ~layout.is_empty].any(axis=1))
    high, low = (
        np.hstack([part[needed[:, None], side.columns], layout.by_slot(side, part[needed])])
        for part in (high, low)
    )
    of_side = side.scaling_within(candidate.scaling)
    coefficients = Coefficients(scaling=of_side, high=high, low=low)
    nothing = LevelGradient(
        side=_zero_gradient(len(needed), len(side.terms)),
        slots=_zero_gradient(len(needed), layout.slots),
    )
    found = layout.run(side, add_level_gradient, nothing, merge_level_gradients, coefficients)
    gradient = empty_gradient(candidate)
    basis = candidate.order[: candidate.high.shape[1]]
    gradient.rss[needed] = found.side.rss
    gradient.high[needed] = layout.by_term(side, found.side.high, found.slots.high)[:, basis]
    gradient.low[needed] = layout.by_term(side, found.side.low, found.slots.low)[:, basis]
    return gradient
