"""A fit by descent, with an error that can be trusted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE
from fastols._kernels.conjugate import Search
from fastols._kernels.triangles import UNIT_ROUNDOFF
from fastols._solvers.descent import DEEPEST_FALL, Descent, Gauge, add_exactly, ratio
from fastols._solvers.flat_directions import LEAST_VARIATION, Probe, flatness, probe
from fastols._solvers.model import Model
from fastols._solvers.objective import Objective, Point
from fastols._solvers.solution import Solution, anchor_intercept, from_slopes

METHODS = ("conjugate", "steepest")
MOST_ITERATIONS = 20_000

_LOOSEST_BOUND = 1e7  # a ridge's bound past this costs more iterations than a probe does
_WIDE_REACH = 1e4  # assumed of wide X, so that nearly dependent rows show in the gradient
_LARGEST_UNSCALED = 1e4  # times the median curvature; each larger column would cost iterations
_LARGEST_UNCHECKED = 30  # times the other columns' norms; drift grows with its square
_SHORT_FALL = 1e-2  # of the gradient, in a first round that drifts
_PATIENCE = 2  # rounds; one along a flat direction leaves a larger gradient than it found


class Plan(NamedTuple):
    descent: Descent
    dependent: np.ndarray  # flags the features that take part in a dependence
    doubtful: bool  # whether some may only be nearly dependent, so that no answer can be trusted


class Outcome(NamedTuple):
    slopes: np.ndarray
    point: Point
    error: float


def _common_units(objective: Objective, features: np.ndarray) -> np.ndarray:
    """A diagonal that leaves these features in proportion to their original units.

    Descent from 0 ends at the answer of least norm as the diagonal measures it.
    """
    diagonal = objective.diagonal.copy()
    if features.any():
        scales = objective.summary.units[SCALE, 1 : objective.table.terms][features]
        squares = (scales / scales.min()).clip(max=1e100) ** 2
        used = objective.norms[features] > 0
        typical = np.median((diagonal[features] / squares)[used]) if used.any() else 1.0
        diagonal[features] = squares * typical
    return diagonal


def _invites_flat_directions(objective: Objective) -> bool:
    """Whether an offset dwarfs a column's variation, or a few rows outweigh all the rest."""
    summary = objective.summary
    log_mean = np.log(objective.weight / summary.nobs)
    is_lopsided = log_mean - summary.log_weights / summary.nobs > np.log(1e3)
    return bool(is_lopsided or (objective.variation < 1e-3).any())


def _plan_with_ridge(objective: Objective, budget: int) -> Plan:
    """The gauge overlooks no direction, however weakly the ridge holds it."""
    diagonal = objective.diagonal
    if objective.is_wide:
        # Standardising would stray into the null space, where only the ridge pulls back.
        unscaled = _common_units(objective, objective.free)
        diagonal = np.maximum(unscaled, diagonal / _LARGEST_UNSCALED)
    bound = Gauge.bounding(objective)
    descent = Descent(objective, bound, diagonal, flatness(objective, by_dtype=False), budget)
    if bound.reach**2 > _LOOSEST_BOUND:
        trial = replace(descent, gauge=Gauge.learning(objective, diagonal), history=[])
        if not probe(trial).missed.any():
            descent.gauge = trial.gauge
    return Plan(descent, np.zeros_like(objective.free), doubtful=False)


def plan_descent(objective: Objective, budget: int, minimum_norm: bool) -> Plan:
    """Choose the units and the gauge. A probe has a `budget` of its own."""
    if objective.ridge:
        return _plan_with_ridge(objective, budget)
    flat = flatness(objective, by_dtype=minimum_norm)
    gauge = Gauge.learning(objective, objective.diagonal)
    descent = Descent(objective, gauge, objective.diagonal, flat, budget)
    found = Probe(np.zeros_like(objective.free), is_dependence=True)
    if minimum_norm and objective.is_wide:
        found = Probe(objective.free, is_dependence=True)
        gauge.assumed_reach = _WIDE_REACH
    elif minimum_norm or _invites_flat_directions(objective):
        found = probe(replace(descent, history=[]))
    hidden = found.missed & (objective.variation < LEAST_VARIATION)
    doubtful = bool(hidden.any() or not found.is_dependence)
    dependent = found.missed & minimum_norm
    descent.diagonal = _common_units(objective, dependent)
    return Plan(descent, dependent, doubtful)


def _descend(descent: Descent, tol: float, drifts: bool, start: np.ndarray) -> Outcome:
    """Run rounds from `start` until the error is within `tol`, or they stop helping.

    On dependent columns the answer `drifts`: a round carries the rounding of its first gradient
    along the dependence, as far as the reach. So the first round, with the largest, is short.
    """
    objective, gauge = descent.objective, descent.gauge
    high = start
    low = objective.zeros()
    fall = _SHORT_FALL if drifts else DEEPEST_FALL
    least = np.inf
    idle = 0
    drift = 0.0

    def is_unfinished(search: Search) -> np.ndarray:
        return gauge.error(search.size, search.start + search.moved) > tol / 2

    while True:
        point = objective.examine(high, low)
        size = gauge.size(point.downhill)
        error = float(gauge.error(size, high).max())
        remaining = float(ratio(size, objective.target_norms).max())
        idle = 0 if remaining < least / 2 else idle + 1
        least = min(least, remaining)
        if error <= tol or not descent.budget or idle >= _PATIENCE:
            return Outcome(high, point, np.inf if np.isnan(error) else max(error, drift))
        high, low = add_exactly(high, low, descent.run(high, point, is_unfinished, fall).moved)
        fall = DEEPEST_FALL
        if drifts:
            carried = gauge.reach * ratio(size, gauge.scales(high)).max()
            drift += UNIT_ROUNDOFF * float(carried + np.sqrt(gauge.reach))


def _descend_to_minimum_norm(descent: Descent, tol: float) -> Outcome:
    """Large columns that depend on each other magnify the drift. A second descent shows that."""
    spare = replace(descent, history=[])
    outcome = _descend(descent, tol, drifts=True, start=descent.objective.zeros())
    scales = descent.gauge.scales(outcome.slopes)
    roots = np.sqrt(np.where(descent.objective.free, descent.diagonal, 0))
    # How far the largest column stands out from the median one, or from those that carry the fit.
    distances = ratio((np.abs(outcome.slopes) * roots).max(axis=1), scales)
    if ratio(descent.objective.norms, roots).max() * max(1, distances.max()) <= _LARGEST_UNCHECKED:
        return outcome
    gap = _descend(spare, tol, drifts=True, start=outcome.slopes * -0.7).slopes - outcome.slopes
    seen = ratio(descent.gauge.length(gap), scales).max()
    return outcome._replace(error=max(outcome.error, 10 * float(seen)))


def to_solution(solver: str, objective: Objective, outcome: Outcome, rank: int) -> Solution:
    slopes = np.column_stack([outcome.point.level, outcome.slopes])
    summary = objective.summary
    solution = from_slopes(solver, summary, slopes, outcome.point.rss, rank, objective.shifted)
    solution.error = outcome.error
    return solution


def _losses(descent: Descent, rss: np.ndarray) -> tuple[float, ...]:
    """Each iteration's mean squared error, in the data's units. The last is from `rss`."""
    if not descent.history:
        return ()
    objective, table = descent.objective, descent.objective.table
    scales = objective.summary.units[SCALE, table.terms : table.columns]
    with np.errstate(over="ignore"):
        losses = np.array([*descent.history[:-1], rss]).clip(0) / objective.weight / scales / scales
        return tuple(losses.mean(axis=1).tolist())


def solve_iteratively(
    table: Table,
    model: Model,
    method: str = "conjugate",
    tol: float = 1e-10,
    max_iter: int | None = None,
    minimum_norm: bool = False,
) -> Solution:
    """Descend until the solution's `error` is at most `tol`. The caller warns if it is not.

    On dependent columns the answer has the least norm in standardised units, or with
    `minimum_norm` in the original ones, which takes longer. `rank` is only an upper bound.
    """
    objective = Objective(table, model)
    summary = objective.summary
    budget = max_iter or MOST_ITERATIONS
    descent, dependent, doubtful = plan_descent(objective, budget, minimum_norm)
    descent.conjugate = method == "conjugate"
    if dependent.any():
        outcome = _descend_to_minimum_norm(descent, tol)
    else:
        outcome = _descend(descent, tol, drifts=False, start=objective.zeros())
    rank = int(objective.free.sum() + objective.shifted - dependent.any())
    rank = rank if model.ridge else min(rank, summary.nobs)
    solution = to_solution(method, objective, outcome, rank)
    if doubtful:
        solution.error = max(solution.error, 1.0)
    solution.losses = _losses(descent, outcome.point.rss)
    solution.dependent = tuple((np.flatnonzero(dependent | ~objective.free) + 1).tolist())
    if objective.anchor:
        anchor_intercept(solution, objective.anchor, summary.means[objective.anchor])
    return solution
