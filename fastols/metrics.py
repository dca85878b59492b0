"""Regression metrics with scikit-learn's signatures and results, each one pass with no temporaries.

They take every input that `fastols.ols` does, match rows by position, and sum in float64.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastols._errors import warn
from fastols._inputs.sources import as_source
from fastols._inputs.table import Table
from fastols._kernels.blocks import ROUNDOFF, SCALE, SHIFT
from fastols._kernels.errors import error_sums
from fastols._kernels.summaries import OFF_CENTRE, OUT_OF_RANGE, add_up, judge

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
    """One output's weighted means, after its values were multiplied by `scale`."""

    squared_error: float
    absolute_error: float
    variance: float
    scale: float

    def mse(self) -> float:
        return self.squared_error / self.scale / self.scale

    def rmse(self) -> float:
        return math.sqrt(self.squared_error) / self.scale

    def mae(self) -> float:
        return self.absolute_error / self.scale

    def r2(self, force_finite: bool = True) -> float:
        if self.variance:
            return 1 - self.squared_error / self.variance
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


def _sums(table: Table, units: np.ndarray) -> list[list[float]]:
    k, centres = table.terms - 1, units[SHIFT]
    direct = table.is_plain_pair and units.item(SCALE, 1) == 1
    if not direct:
        # A shift would round the errors, so only integers too large for a float get one.
        exact = (units[ROUNDOFF, 1 : 1 + k] == 0) | (units[ROUNDOFF, 1 + k : 1 + 2 * k] == 0)
        shifts = np.where(exact & (abs(centres[1 : 1 + k]) >= 2.0**53), centres[1 : 1 + k], 0)
        units = units.copy()
        units[SHIFT, 1 : 1 + k] = units[SHIFT, 1 + k : 1 + 2 * k] = shifts
        centres = centres - units[SHIFT]
    sums: list[list[float]] = table.run(error_sums, units, (k, 5), add_up, centres, direct).tolist()
    return sums


def _measure(table: Table) -> list[_Output]:
    """Sum once, and again only if the sums show that other units are needed."""
    units, surveyed = table.sampled_units(), False
    for _ in range(32):
        outputs, out_of_range, moved = [], False, False
        for j, (weight, squared, absolute, deviation, variation) in enumerate(
            _sums(table, units), 1
        ):
            if weight == 0:
                table.survey()
                raise ValueError("sample_weight must contain at least one non-zero number")
            offset = deviation / weight
            centred = max(variation - offset * deviation, 0.0)
            verdict = judge(weight, units.item(SHIFT, j), offset, centred)
            out_of_range |= verdict == OUT_OF_RANGE or not squared < math.inf
            if verdict == OFF_CENTRE:
                units[SHIFT, j], moved = units[SHIFT, j] + offset, True
            outputs.append(
                _Output(squared / weight, absolute / weight, centred / weight, units.item(SCALE, j))
            )
        if out_of_range and not surveyed:
            scales, surveyed = table.safe_scales(paired=True), True
            if (scales != 1).any():
                units, moved = table.sampled_units(scales), True
        if not moved:
            break
    return outputs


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
    outputs = _measure(table)
    if table.rows < 2:
        warn("R² is not defined for fewer than two rows", UserWarning)
        return math.nan
    scores = [o.r2(force_finite) for o in outputs]
    if multioutput is None or (isinstance(multioutput, str) and multioutput == "variance_weighted"):
        least = min(o.scale for o in outputs)
        variances = [o.variance * (least / o.scale) ** 2 for o in outputs]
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
        for o in _measure(table)
    ]
    return Scores(*(sum(values) / len(each) for values in zip(*each, strict=True)))
