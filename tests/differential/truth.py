"""The exact answer to a large problem, from its small one. It never imports fastols."""

import math
from dataclasses import replace

import numpy as np

from tests import exact, exact_inference
from tests.differential.problems import LAGS
from tests.effects.dummies import clustered_degrees

_WAYS = {"cluster": 1, "two-way": 2}


def lone_constant(problem):
    """The place of the only column that is constant and not 0, or None."""
    X = problem.small.X
    places = np.flatnonzero((X[0] == X).all(axis=0) & (X[0] != 0))
    return int(places[0]) if len(places) == 1 and problem.blocks == 1 else None


def lacking_cells(problem, numbers, intercept):
    """The rank that the dummies lack, and flags for the intercept and features that this hides.

    They follow so many `numbers`.
    """
    rows = problem.small
    dummies = rows.X[:, numbers:]
    fit = exact.solve(dummies, rows.Y[:, 0], None, intercept, errors=True)
    is_hidden = np.isnan(fit.unit_stderr)
    flags = np.r_[intercept and is_hidden[0], [False] * numbers, is_hidden[intercept:]]
    return len(is_hidden) - fit.rank, flags.astype(bool)


def _along_diagonal(one, blocks, alone, with_ones):
    """From the fit of one block: `alone` has no intercept, and `with_ones` has it as a column.

    Shifts that all blocks share meet the intercept, as in `one`. Those that cancel between the
    blocks do not, as in `alone`. So the variances are a mix of the two.
    """
    added = len(one.unit_stderr) - len(one.coef)
    own = one.unit_stderr[added:] ** 2 / blocks + alone.unit_stderr**2 * (1 - 1 / blocks)
    shared = one.unit_stderr[:added] ** 2 / blocks if one.rank > alone.rank else [np.nan] * added
    means = one.means / blocks
    return replace(
        one,
        coef=np.tile(one.coef, blocks),
        rank=one.rank + (blocks - 1) * alone.rank,
        nobs=one.nobs * blocks,
        residual_norm=one.residual_norm * math.sqrt(blocks),
        total_norm=one.total_norm * math.sqrt(blocks),
        means=np.tile(means, blocks),
        spreads=np.tile(np.sqrt(alone.spreads**2 / blocks - means.astype(float) ** 2), blocks),
        total_weight=one.total_weight * blocks,
        fractions=np.r_[one.fractions[:1], np.tile(one.fractions[1:], blocks)],
        unit_stderr=np.sqrt(np.r_[shared, np.tile(own, blocks)]),
        condition=max(alone.condition, with_ones.condition if added else 0),
    )


def solve(problem, target, intercept, ridge):
    """An `exact.Exact` for all the rows."""
    rows = problem.small

    def fit(columns, intercept):
        y = rows.Y[:, target]
        return exact.solve(columns, y, rows.weights, intercept, ridge, True, copies=problem.copies)

    columns = tuple(rows.X.T)
    one = fit(columns, intercept)
    if problem.blocks == 1:
        return replace(one, rank=one.rank + problem.absorbed_degrees)
    if not intercept:
        return _along_diagonal(one, problem.blocks, one, one)
    with_ones = fit((*columns, np.full(len(rows), 2.0**200)), False)  # too large for a ridge
    return _along_diagonal(one, problem.blocks, fit(columns, False), with_ones)


def _twice(regression):
    names = ("kept", "weights", "shares", "residuals", "leverage")
    return replace(regression, **{n: np.concatenate([getattr(regression, n)] * 2) for n in names})


def _stacked_errors(small, copies, cov, clusters):
    """Copies have the small fit's residuals, and divide its shares and leverages among them."""
    counted = replace(small, weights=np.tile(small.weights, copies))  # for the factors in n
    if cov in _WAYS:  # a row's copies are in its cluster, and add up to it
        return counted.stderr("cluster", clusters[:, : _WAYS[cov]])
    one = replace(counted, shares=small.shares / copies, leverage=small.leverage / copies)
    if cov == "HAC":  # every copy after the first adds the same
        first = one.stderr(cov, lags=LAGS) ** 2
        second = _twice(one).stderr(cov, lags=LAGS) ** 2 - first
        return np.sqrt(first + (copies - 1) * second)
    return one.stderr(cov) * math.sqrt(copies)


def _with_effects(small, problem, cov):
    rows = problem.small
    absorbed = problem.absorbed_degrees
    if absorbed and cov in _WAYS:
        absorbed = clustered_degrees(rows.absorbed.T, rows.clusters[:, : _WAYS[cov]])
    return replace(small, absorbed=absorbed, leverage=small.leverage + problem.absorbed_leverage)


def robust_errors(problem, target, intercept, cov, truth):
    """Of the terms, with NaN where there is no estimate."""
    rows = problem.small
    errors = np.full(len(truth.unit_stderr), np.nan)
    if truth.nobs <= truth.rank or not (intercept or truth.basis):
        return errors
    X = tuple(rows.X.T[truth.basis])
    small = exact_inference.regress(X, rows.Y[:, target], rows.weights, intercept, anchors=False)
    found = _stacked_errors(_with_effects(small, problem, cov), problem.copies, cov, rows.clusters)
    errors[[0] * intercept + [j + intercept for j in truth.basis]] = found
    return np.where(np.isnan(truth.unit_stderr), np.nan, errors)


def clustered_f(problem, target, intercept, cov):
    """F for the slopes of a fit of full rank, and how much it magnifies their errors' own error.

    That is 0 if there are too few clusters, and so no doubt that F is NaN.
    """
    rows = problem.small
    keys = rows.clusters[:, : _WAYS[cov]]
    count = rows.X.shape[1]
    if count >= min(len(set(key)) for key in keys.T):
        return np.nan, 0.0
    small = exact_inference.regress(tuple(rows.X.T), rows.Y[:, target], rows.weights, intercept)
    small = replace(small, weights=np.tile(small.weights, problem.copies))

    def under(clusters):
        absorbed = clustered_degrees(rows.absorbed.T, clusters) if problem.absorbed_degrees else 0
        fit = replace(small, absorbed=absorbed)
        tested = fit.cov("cluster", clusters)[intercept:, intercept:]
        return fit.statistic(intercept, tested), exact_inference.inflation(tested)

    own, own_inflation = under(keys)
    if count == 1 or keys.shape[1] == 1:
        return own, own_inflation
    alone, inflations = zip(*map(under, np.hsplit(keys, keys.shape[1])), strict=True)
    statistic = exact_inference.smallest(own, alone)
    return statistic, max(*inflations, own_inflation if statistic == own else 0)
