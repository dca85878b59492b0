"""Regression metrics with scikit-learn's signatures and results, each one pass with no temporaries.

They take every input that `fastols.ols` does, match rows by position, and sum in float64.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastols._errors import warn
from fastols._inputs.arrays import Source, from_array
from fastols._inputs.integers import LARGEST_EXACT, split_copy
from fastols._inputs.sources import as_source
from fastols._inputs.table import Table
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT
from fastols._kernels.errors import error_sums
from fastols._kernels.summaries import (
    LARGEST,
    OFF_CENTRE,
    OUT_OF_RANGE,
    SMALLEST,
    SOUND,
    add_up,
    judge,
)

__all__ = [
    "Scores",
    "evaluate",
    "mean_absolute_error",
    "mean_squared_error",
    "r2_score",
    "root_mean_squared_error",
]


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
    variance: float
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
    labels = "y_true", "y_pred", "sample_weight"
    truth, guess = as_source(y_true, labels[0]), as_source(y_pred, labels[1])
    weights = (
        None if sample_weight is None else replace(as_source(sample_weight, labels[2]), index=None)
    )
    if truth.width != guess.width:
        raise ValueError(f"y_true has {truth.width} outputs, but y_pred has {guess.width}")
    guess.index = None
    table = Table(truth, guess, weights, labels=labels)
    table.require_rows()
    return table


def _sums(table: Table, units: np.ndarray, shifted: bool) -> list[list[float]]:
    """Unless `shifted`, values are read as they are, since a shift would round their errors."""
    centres, direct = (
        units[SHIFT],
        table.is_plain_pair and units.item(SCALE, 1) == units.item(SCALE, 2) == 1,
    )
    if not direct:
        units, centres = units.copy(), centres * (not shifted)
        units[SHIFT] *= shifted
    sums: list[list[float]] = table.run(
        error_sums, units, (table.terms - 1, 5), add_up, centres, direct
    ).tolist()
    return sums


def _one_scale(
    table: Table, units: np.ndarray, spread: bool, shifted: bool = False
) -> tuple[list[_Output], bool]:
    """The outputs in these units, and whether magnitudes or large integers may have spoilt them."""
    k = table.terms - 1
    for _ in range(32):  # more than one only if the sampled centre of y_true proves poor
        outputs, doubtful, moved = [], False, False
        for j, (weight, squared, absolute, deviation, variation) in enumerate(
            _sums(table, units, shifted), 1
        ):
            if weight == 0:
                table.survey()
                raise ValueError("there are no rows to score: none has a non-zero weight")
            centre, offset = units.item(SHIFT, j), deviation / weight
            centred = max(variation - offset * deviation, 0.0)
            verdict = judge(weight, centre, offset, centred) if spread else SOUND
            doubtful |= verdict == OUT_OF_RANGE or not SMALLEST < weight < LARGEST
            doubtful |= not squared < LARGEST or (absolute > 0 and squared < SMALLEST)
            if not (units.item(ROUNDOFF, j) and units.item(ROUNDOFF, j + k)):
                reach = abs(centre) + math.sqrt((variation + squared) * table.rows / weight)
                doubtful |= 4 * reach >= LARGEST_EXACT
            if verdict == OFF_CENTRE:
                units[SHIFT, j], moved = centre + offset, True
            outputs.append(_Output(squared / weight, absolute / weight, centred / weight))
        if not moved:
            break
    return outputs, doubtful


def _apart(truth: Source, errors: Source, weights: Source | None, drops: bool) -> list[_Output]:
    """Sum the errors and the spread of y_true separately, each in units of its own."""
    zeros = from_array(np.broadcast_to(0.0, (errors.rows, errors.width)), "zeros")
    of_errors, of_truth = (
        Table(a, b, weights, drops) for a, b in [(errors, zeros), (truth, errors)]
    )
    error_units, own_units = (t.sampled_units(t.safe_scales()) for t in (of_errors, of_truth))
    outputs = _one_scale(of_errors, error_units, spread=False)[0]
    for j, own in enumerate(_one_scale(of_truth, own_units, spread=True, shifted=True)[0], 1):
        scales = {"scale": error_units.item(SCALE, j), "own_scale": own_units.item(SCALE, j)}
        outputs[j - 1] = replace(outputs[j - 1], variance=own.variance, **scales)
    return outputs


def _measure(table: Table, spread: bool = False) -> list[_Output]:
    """One pass for ordinary data. `spread` says that the variance of y_true is wanted."""
    outputs, doubtful = _one_scale(table, table.sampled_units(), spread)
    if not doubtful:
        return outputs
    assert table.X is not None
    lowest, highest = table.survey()
    shrink = (
        0.5 if max(-lowest.min(), highest.max()) > 2.0**1022 else 1.0
    )  # or a difference overflows
    errors = sum(
        shrink * part[1 : table.terms] - shrink * part[table.terms :] for part in split_copy(table)
    )
    outputs = _apart(table.X, from_array(np.transpose(errors), "errors"), table.weights, False)
    return [replace(output, scale=output.scale * shrink) for output in outputs]


def r2_of_errors(truth: Source, errors: Source, drops: bool) -> float:
    """Mean R² from residuals, which keep digits that predictions near a large offset lose."""
    scores = [output.r2() for output in _apart(truth, errors, None, drops)]
    return sum(scores) / len(scores) if truth.rows > 1 else math.nan


def _average(values: list[float], multioutput: Any) -> Any:
    if isinstance(multioutput, str):
        if multioutput == "uniform_average":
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
    return _average([o.mse() for o in _measure(_table(y_true, y_pred, sample_weight))], multioutput)


def root_mean_squared_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The root of each output's mean squared error, averaged over the outputs."""
    return _average(
        [o.rmse() for o in _measure(_table(y_true, y_pred, sample_weight))], multioutput
    )


def mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, multioutput: Any = "uniform_average"
) -> Any:
    """The mean of the absolute errors."""
    return _average([o.mae() for o in _measure(_table(y_true, y_pred, sample_weight))], multioutput)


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
    table = _table(y_true, y_pred, sample_weight)
    outputs = _measure(table, spread=True)
    if table.rows < 2:
        warn("R² is not defined for fewer than two rows", UserWarning)
        return math.nan
    scores = [o.r2(force_finite) for o in outputs]
    if multioutput is None or (isinstance(multioutput, str) and multioutput == "variance_weighted"):
        least = min(o.own_scale for o in outputs)
        variances = [o.variance * (least / o.own_scale) ** 2 for o in outputs]
        weighted = multioutput is not None and any(variances)
        return float(np.average(scores, weights=variances if weighted else None))
    return _average(scores, multioutput)


def evaluate(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> Scores:
    """All four metrics, for the price of one.

    >>> evaluate([1, 2, 3], [1, 2, 6])
    Scores(mse=3.0, rmse=1.7320508075688772, mae=1.0, r2=-3.5)
    """
    table = _table(y_true, y_pred, sample_weight)
    each = [
        (o.mse(), o.rmse(), o.mae(), o.r2() if table.rows > 1 else math.nan)
        for o in _measure(table, spread=True)
    ]
    return Scores(*(sum(values) / len(each) for values in zip(*each, strict=True)))
