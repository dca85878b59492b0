"""HAC errors by time. Scores are summed by key, and the keys are times, or units and their times.

A lag is one step among the sorted distinct times of the fitted rows.
"""

from collections.abc import Iterator

import numpy as np

from fastols._core.tables.table import Table, fitted_rows
from fastols._covariance.matrix_products import diagonals
from fastols._covariance.sandwich.scores import ClusterScores, Meat
from fastols._covariance.sandwich.summings import Summing, fitted_members, moving_sums
from fastols._inputs.keys.keys import Keys, crossed, factorize


def _refuse_repeats(keys: list[Keys], is_fitted: np.ndarray | None) -> None:
    both = crossed(keys)
    counts = np.bincount(both.codes if is_fitted is None else both.codes[is_fitted])
    if counts.max(initial=0) > 1:
        pair = zip(keys, both.values[counts.argmax()], strict=True)
        unit, time = (each.values[code] for each, code in pair)
        raise ValueError(
            f"the unit {str(unit)!r} has several rows at the time {time}. With unit=, each has one "
            'at most. Leave unit out to add up all the rows of a time, or use cov_type="cluster"'
        )


class _UnitScores(ClusterScores):
    """Each sum is one row's score."""

    def merged(self, other: ClusterScores) -> "_UnitScores":
        both = super().merged(other)
        if both.size < self.size + other.size:
            _refuse_repeats(self.keys_with(other), None)
        return _UnitScores(*both)


def unit_scores(scores: ClusterScores, table: Table, keys: list[Keys]) -> ClusterScores:
    """A batch's sums by unit and time. They raise if a pair repeats, now or as they are merged."""
    is_fitted = fitted_rows(table)
    if scores.size < (table.rows if is_fitted is None else is_fitted.sum()):
        _refuse_repeats(keys, is_fitted)
    return _UnitScores(*scores)


def _steps(keys: list[np.ndarray], lags: int) -> np.ndarray:
    """Place sorted keys on one line, with more than `lags` steps between two units."""
    if len(keys) == 1:
        if len(keys[0]) < 2:
            raise ValueError("on must have at least two different times")
        return np.arange(len(keys[0]))
    units, times = keys[0], factorize(keys[1], "on")
    starts_unit = np.append(False, units[1:] != units[:-1])
    return np.asarray(np.cumsum(starts_unit) * (len(times.values) + lags) + times.codes)


def meat_over_time(scores: ClusterScores, lags: int, correction: float) -> Meat:
    sums = [each.copy() for each in scores.sums]  # contiguous, or each product would copy them
    matrix = correction * sum(
        np.array([scores.products(piece @ each) for each in sums])
        for piece in moving_sums(_steps([key.codes for key in scores.keys], lags), lags)
    )
    # A time is like a cluster: the sums cancel in the same ways, and bound the rank.
    times = (scores.size,) if len(scores.keys) == 1 else ()
    return Meat(np.asarray(matrix), diagonals(np.asarray(matrix)), times)


def time_summings(keys: list[Keys], weights: np.ndarray, lags: int) -> Iterator[Summing]:
    has_units = len(keys) > 1
    if has_units:
        _refuse_repeats(keys, weights > 0)
    both = crossed(keys)
    members, has_rows = fitted_members(both, weights)
    for piece in moving_sums(_steps(list(both.values[has_rows].T), lags), lags):
        yield Summing(piece @ members, 1.0, None if has_units else 0, len(has_rows))
