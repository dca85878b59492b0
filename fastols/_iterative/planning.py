"""Choosing the units of a descent, and a gauge that can be trusted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastols._core.summaries.moments import mean_log_weight
from fastols._iterative.descent import Descent
from fastols._iterative.flat_directions import LEAST_VARIATION, Probe, flatness, probe
from fastols._iterative.gauge import ErrorGauge
from fastols._iterative.objective import Objective

_LOOSEST_BOUND = 1e7  # a ridge's bound past this costs more iterations than a probe does
_WIDE_REACH = 1e4  # assumed of wide X, so that nearly dependent rows show in the gradient
_LARGEST_UNSCALED = 1e4  # times the median curvature; each larger column would cost iterations


class DescentPlan(NamedTuple):
    descent: Descent
    dependent: np.ndarray  # flags the features that take part in a dependence
    is_doubtful: bool  # whether some may only be nearly dependent, so that no answer can be trusted
    rests_on_rounding: bool = False  # whether they depend only within the stored type's rounding


def _common_units(objective: Objective, features: np.ndarray) -> np.ndarray:
    """A diagonal that leaves these features in proportion to their original units.

    Descent from 0 ends at the answer of least norm as the diagonal measures it.
    """
    diagonal = objective.diagonal.copy()
    if features.any():
        scales = objective.scales[features]
        squares = (scales / scales.min()).clip(max=1e100) ** 2
        used = objective.norms[features] > 0
        typical = np.median((diagonal[features] / squares)[used]) if used.any() else 1.0
        diagonal[features] = squares * typical
    return diagonal


def _invites_flat_directions(objective: Objective) -> bool:
    """Whether an offset dwarfs a column's variation, or a few rows outweigh all the rest."""
    moments = objective.moments
    log_mean = np.log(moments.weight / moments.nobs)
    is_lopsided = log_mean - mean_log_weight(moments) > np.log(1e3)
    return bool(is_lopsided or (objective.variation < 1e-3).any())


def _plan_with_ridge(objective: Objective, budget: int) -> DescentPlan:
    """Plan a ridge's descent, with a gauge that misses no direction, however weakly penalised."""
    diagonal = objective.diagonal
    if objective.is_wide:
        # Standardising would stray into the null space, where only the ridge pulls back.
        unscaled = _common_units(objective, objective.free)
        diagonal = np.maximum(unscaled, diagonal / _LARGEST_UNSCALED)
    bound = ErrorGauge.bounding(objective)
    descent = Descent(objective, bound, diagonal, flatness(objective, by_dtype=False), budget)
    if bound.reach**2 > _LOOSEST_BOUND:
        trial = replace(descent, gauge=ErrorGauge.learning(objective, diagonal), history=[])
        if not probe(trial).missed.any():
            descent.gauge = trial.gauge
    return DescentPlan(descent, np.zeros_like(objective.free), is_doubtful=False)


def _rests_on_rounding(descent: Descent, missed: np.ndarray) -> bool:
    """Whether a probe that takes the stored values as exact would not miss the same features."""
    objective = descent.objective
    if objective.problem.has_fine_detail:
        return True
    exact = flatness(objective, by_dtype=False)
    if not (descent.flatness > exact)[missed].any():
        return False
    gauge = ErrorGauge.learning(objective, objective.diagonal)
    found = probe(replace(descent, gauge=gauge, flatness=exact, history=[]))
    return not (found.is_dependence and np.array_equal(found.missed, missed))


def plan_descent(objective: Objective, budget: int, minimum_norm: bool) -> DescentPlan:
    """Choose the units and the gauge. A probe has a `budget` of its own."""
    if objective.ridge:
        return _plan_with_ridge(objective, budget)
    flat = flatness(objective, by_dtype=minimum_norm)
    gauge = ErrorGauge.learning(objective, objective.diagonal)
    descent = Descent(objective, gauge, objective.diagonal, flat, budget)
    found = Probe(np.zeros_like(objective.free), is_dependence=True)
    if minimum_norm and objective.is_wide:
        found = Probe(objective.free, is_dependence=True)
        gauge.assumed_reach = _WIDE_REACH
    elif minimum_norm or _invites_flat_directions(objective):
        found = probe(replace(descent, history=[]))
    hidden = found.missed & (objective.variation < LEAST_VARIATION)
    is_doubtful = bool(hidden.any() or not found.is_dependence)
    dependent = found.missed & minimum_norm
    is_probed = dependent.any() and not objective.is_wide
    rests_on_rounding = bool(is_probed and _rests_on_rounding(descent, dependent))
    descent.diagonal = _common_units(objective, dependent)
    return DescentPlan(descent, dependent, is_doubtful, rests_on_rounding)
