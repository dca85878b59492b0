"""A fit's errors on new rows, which may come in batches."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastols._core.design import Design
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.arrays import from_array
from fastols._core.tables.dummies import side_by_side
from fastols._core.tables.table import Table
from fastols._inputs.counts import Repeats
from fastols._inputs.encoding.unseen import Unseen
from fastols._inputs.frames.names import column_names, resolve
from fastols._inputs.keys.keys import Keys
from fastols._inputs.request import Request
from fastols._inputs.streams.opening import batches_of, is_stream
from fastols._inputs.streams.partitions import is_dask_table
from fastols._solvers.merging import merged_triangles


class Evaluation(NamedTuple):
    """The four metrics, each averaged over the targets, and the rows used and left out."""

    mse: float
    rmse: float
    mae: float
    r2: float
    nobs: int
    n_dropped: int


@dataclass
class _NewRows(Request):
    """The arguments of `evaluate`, as a request whose batches a fit reads."""

    fit: Any = None
    unseen: Unseen | None = None

    def read(self) -> tuple[Table, list[Keys]]:
        X = self.X if self.data is None else self.data
        weights = self.fit._counted_weights(X, self.weights, self.fit._counts_in(X))
        return self.fit._observed(X, self.y, weights, self.absorb, self.unseen), []

    def named_columns(self, present: Iterable[Any] | None = None) -> list[Any]:
        if (
            self.y is not None
            or self.absorb is not None
            or not isinstance(self.weights, str | None)
        ):
            raise TypeError(
                "with a stream, y and absorbed keys are found by their fitted names, and weights "
                "must name a column"
            )
        names = self.fit._needed_columns(has_targets=True)
        if names is None:
            raise TypeError("this fit's columns have no names, by which to find them in a stream")
        names = [*names, *filter(None, [self.weights])]
        if present is None:
            return names
        present = list(present)
        names += filter(present.__contains__, [self.fit._schema.counts_name])
        return list(dict.fromkeys(resolve(present, names, "X")))


def _summary_of(fit: Any, unseen: Unseen | None, table: Table, keys: list[Keys]) -> Triangle:
    """The moments of the targets, then of their errors, and then of the errors' sizes."""
    assert table.y is not None
    errors = fit._apply(table, unseen).T
    parts = [table.y, from_array(errors, "errors"), from_array(np.abs(errors), "errors")]
    measured = Table(None, side_by_side(list(parts), table.rows), table.weights, drops=True)
    summary = Design(measured).triangle()
    if repeats := Repeats.of(measured):
        summary.moments.nobs = repeats.nobs
        summary.moments.dropped = repeats.dropped
    return summary


def _evaluation_of(summary: Triangle) -> Evaluation:
    moments = summary.moments
    columns = slice(1, len(moments.offsets))
    scales = summary.scaling.scales[columns].reshape(3, -1)
    means = (summary.scaling.shifts[columns] + moments.offsets[columns]).reshape(3, -1)
    variances = moments.squares[columns].reshape(3, -1) / moments.weight
    errors = np.sqrt(variances[1] + means[1] ** 2)
    with np.errstate(all="ignore"):
        rmse = errors / scales[1]
        ratios = errors / np.sqrt(variances[0]) * (scales[0] / scales[1])
        r2 = 1 - np.where(variances[0] > 0, ratios**2, errors > 0)
        scores = rmse**2, rmse, means[2] / scales[2], r2 if moments.nobs > 1 else r2 * np.nan
        mse, root, mae, share = (float(each.mean()) for each in scores)
    return Evaluation(mse, root, mae, share, moments.nobs, moments.dropped)


def evaluate(
    fit: Any, X: Any, y: Any, weights: Any, absorb: Any, unseen: Unseen | None
) -> Evaluation:
    request = _NewRows(X, y, None, weights, None, "raise", absorb=absorb, fit=fit, unseen=unseen)
    if y is None and column_names(request.X) is None and (is_dask_table(X) or is_stream(X)):
        request = replace(request, X=None, data=X)
    elif is_stream(request.X) and column_names(request.X) is None:
        request.named_columns()  # raises
    measure = partial(_summary_of, fit, unseen)
    if (batches := batches_of(request)) is None:
        table, keys = request.read()
        table.require_rows()
        summary: Triangle | None = measure(table, keys)
    else:
        summary, _ = batches.reduce(measure, merged_triangles)
    if summary is None:
        raise ValueError("there are no rows to score: the data is empty, or a spent stream")
    if not summary.moments.nobs:
        cause = "keys whose effects were fitted" if fit._effects else "a prediction and a target"
        raise ValueError(f"there are no rows to score: none has {cause}, and a weight above 0")
    return _evaluation_of(summary)
