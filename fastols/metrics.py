"""Regression metrics with scikit-learn's signatures and results, each one pass with no temporaries.

They take every input that `fastols.ols` does, match rows by position, and sum in float64.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.passes.error_sums import (
    ErrorSums,
    add_errors,
    add_pair_errors,
    are_errors_sound,
    empty_error_sums,
    merge_error_sums,
)
from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import Scaling
from fastols._core.summaries.ranges import choose_scales
from fastols._core.summaries.settling import (
    LARGEST,
    MOST_READINGS,
    OFF_CENTRE,
    OUT_OF_RANGE,
    SMALLEST,
    judge_column,
)
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.integers import split_copy
from fastols._core.tables.table import Labels, Table
from fastols._errors import warn
from fastols._inputs.frames.sources import as_source

__all__ = [
    "Scores",
    "evaluate",
    "mean_absolute_error",
    "mean_squared_error",
    "r2_score",
    "root_mean_squared_error",
]


_UNIFORM = "uniform_average"
_LABELS = Labels("y_true", "y_pred", "sample_weight")


class Scores(NamedTuple):
    """The four metrics, each averaged over the outputs."""

    mse: float
    rmse: float
    mae: float
    r2: float


@dataclass(slots=True)
class _Output:
    """One output's weighted means, of its errors times `scale` and values times `own_scale`."""

    squared_error: float
    absolute_error: float
    variance: float  # NaN for a single row
    scale: float = 1.0
    own_scale: float = 1.0

    def mse(self) -> float:
        return self.squared_error / self.scale / self.scale

    def rmse(self) -> float:
        return math.sqrt(self.squared_error) / self.scale

    def mae(self) -> float:
        return self.absolute_error / self.scale

    def r2(self, force_finite: bool = True) -> float:
        if self.variance:
            ratio = self.own_scale / self.scale if self.squared_error else 0.0
            return 1 - self.squared_error * ratio / self.variance * ratio
        if force_finite:
            return 0.0 if self.squared_error else 1.0
        return -math.inf if self.squared_error else math.nan


def _table(y_true: Any, y_pred: Any, sample_weight: Any) -> Table:
    truth = as_source(y_true, _LABELS.X)
    guess = as_source(y_pred, _LABELS.y)
    weights = None if sample_weight is None else as_source(sample_weight, _LABELS.weights)
    if truth.width != guess.width:
        raise ValueError(f"y_true has {truth.width} outputs, but y_pred has {guess.width}")
    for source in filter(None, (guess, weights)):
        source.index = None  # rows are matched by position
    table = Table(truth, guess, weights, labels=_LABELS)
    table.require_rows()
    return table


def _sampled_scaling(design: Design, rescaled: bool = False) -> Scaling:
    scaling = design.plain_scaling()
    if rescaled:
        choose_scales(design.survey(), scaling)
    design.sample_shifts(scaling)
    return scaling


def _sums(design: Design, scaling: Scaling, shifted: bool) -> ErrorSums:
    """Add up the errors. Values are `shifted` only on request, since that rounds their errors."""
    centres = scaling.shifts[1 : design.table.terms]
    empty = empty_error_sums(0 * centres if shifted else centres)
    if design.table.view.pair_size and not shifted and (scaling.scales[1:3] == 1).all():
        return design.run(add_pair_errors, empty, merge_error_sums)
    if not shifted:
        scaling = scaling.copy()
        scaling.shifts[:] = 0
    return design.run(add_errors, empty, merge_error_sums, scaling)


def _in_one_scaling(
    design: Design, scaling: Scaling, spread: bool, shifted: bool = False
) -> tuple[list[_Output], bool]:
    """The outputs, and whether magnitudes or large integers may have spoilt them."""
    table = design.table
    for _ in range(MOST_READINGS):  # more than one only if the sampled centre proves poor
        sums = _sums(design, scaling, shifted)
        if (weight := sums.weight) == 0:
            design.survey()
            raise ValueError("there are no rows to score: none has a non-zero weight")
        outputs = []
        is_doubtful = not SMALLEST < weight < LARGEST
        is_moved = False
        for j in range(1, table.terms):
            squared = sums.squared.item(j - 1)
            absolute = sums.absolute.item(j - 1)
            deviation = sums.deviation.item(j - 1)
            variation = sums.variation.item(j - 1)
            centre = scaling.shifts.item(j)
            offset = deviation / weight
            centred = max(variation - offset * deviation, 0.0)
            fault = judge_column(weight, centre, offset, centred) if spread else 0
            is_doubtful |= fault == OUT_OF_RANGE
            is_doubtful |= not are_errors_sound(squared, absolute)
            if not (scaling.roundoff.item(j) and scaling.roundoff.item(j + table.terms - 1)):
                reach = abs(centre) + math.sqrt((variation + squared) * table.rows / weight)
                is_doubtful |= 4 * reach >= LARGEST_EXACT
            if fault == OFF_CENTRE:
                scaling.shifts[j] = centre + offset
                is_moved = True
            outputs.append(_Output(squared / weight, absolute / weight, centred / weight))
        if not is_moved:
            break
    return outputs, is_doubtful


def _apart(truth: Source, errors: Source, weights: Source | None) -> list[_Output]:
    """Sum the errors and the spread of y_true separately, each in a scaling of its own."""
    zeros = from_array(np.broadcast_to(0.0, (errors.rows, errors.width)), "zeros")
    of_errors = Design(Table(errors, zeros, weights))
    of_truth = Design(Table(truth, errors, weights))
    error_scaling = _sampled_scaling(of_errors, rescaled=True)
    own_scaling = _sampled_scaling(of_truth, rescaled=True)
    outputs, _ = _in_one_scaling(of_errors, error_scaling, spread=False)
    spreads, _ = _in_one_scaling(of_truth, own_scaling, spread=True, shifted=True)
    for j, (output, own) in enumerate(zip(outputs, spreads, strict=True), 1):
        output.variance = own.variance
        output.scale = error_scaling.scales.item(j)
        output.own_scale = own_scaling.scales.item(j)
    return outputs


def _measure(y_true: Any, y_pred: Any, weights: Any, spread: bool = False) -> list[_Output]:
    """One pass for ordinary data. `spread` says that the variance of y_true is wanted."""
    table = _table(y_true, y_pred, weights)
    outputs = _measure_table(table, spread)
    if table.rows < 2:
        outputs = [replace(output, variance=math.nan) for output in outputs]
    return outputs


def _measure_table(table: Table, spread: bool) -> list[_Output]:
    design = Design(table)
    outputs, is_doubtful = _in_one_scaling(design, _sampled_scaling(design), spread)
    if not is_doubtful:
        return outputs
    assert table.X is not None
    ranges = design.survey()
    could_overflow = max(-ranges.lowest.min(), ranges.highest.max()) > 2.0**1022
    shrink = 0.5 if could_overflow else 1.0
    errors = sum(
        shrink * part[1 : table.terms] - shrink * part[table.terms :] for part in split_copy(table)
    )
    outputs = _apart(table.X, from_array(np.transpose(errors), "errors"), table.weights)
    return [replace(output, scale=output.scale * shrink) for output in outputs]


def _average(score: Callable[[_Output], float], outputs: list[_Output], multioutput: Any) -> Any:
    values = list(map(score, outputs))
    if isinstance(multioutput, str):
        if multioutput == _UNIFORM:
            return sum(values) / len(values)
        if multioutput == "raw_values":
            return np.array(values)
        raise ValueError(
            f"multioutput must be 'raw_values', 'uniform_average' or weights, not {multioutput!r}"
        )
    weights = np.asarray(multioutput, dtype=np.float64)
    if weights.shape != (len(values),) or len(values) == 1 or not np.isfinite(weights).all():
        raise ValueError(
            f"multioutput needs several outputs and a finite weight for each; got {len(values)}"
        )
    return float(np.average(values, weights=weights))


def mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of the squared errors.

    >>> mean_squared_error([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    0.375
    """
    return _average(_Output.mse, _measure(y_true, y_pred, sample_weight), multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's mean squared error, averaged over the outputs."""
    return _average(_Output.rmse, _measure(y_true, y_pred, sample_weight), multioutput)


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of the absolute errors."""
    return _average(_Output.mae, _measure(y_true, y_pred, sample_weight), multioutput)


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
) -> Any:
    """The share of the variance of `y_true` that `y_pred` explains.

    `multioutput` may also be "variance_weighted". A constant `y_true` scores 1 if it is predicted
    exactly and else 0, or without `force_finite` NaN and minus infinity.
    """
    outputs = _measure(y_true, y_pred, sample_weight, spread=True)
    if math.isnan(outputs[0].variance):
        warn("R² is not defined for fewer than two rows", UserWarning)
        return math.nan
    if multioutput is None or (isinstance(multioutput, str) and multioutput == "variance_weighted"):
        least = min(o.own_scale for o in outputs)
        variances = [o.variance * (least / o.own_scale) ** 2 for o in outputs]
        weighted = multioutput is not None and any(variances)
        scores = [o.r2(force_finite) for o in outputs]
        return float(np.average(scores, weights=variances if weighted else None))
    return _average(lambda output: output.r2(force_finite), outputs, multioutput)


def evaluate(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Scores:
    """All four metrics, for the price of one.

    >>> evaluate([1, 2, 3], [1, 2, 6])
    Scores(mse=3.0, rmse=1.7320508075688772, mae=1.0, r2=-3.5)
    """
    outputs = _measure(y_true, y_pred, sample_weight, spread=True)
    each = [(o.mse(), o.rmse(), o.mae(), o.r2()) for o in outputs]
    return Scores(*(sum(values) / len(each) for values in zip(*each, strict=True)))
