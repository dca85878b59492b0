"""What entry points share: opening the rows, and noting the call."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from fastols._core.solving.problem import Model
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import CovType, require_few_keys
from fastols._effects.absorbing import kept_panel
from fastols._inputs.encoding.constants import arguments_of
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._inputs.streams.opening import batches_of
from fastols._inputs.streams.partitions import Partitions, is_squat
from fastols._inputs.streams.streams import Batches
from fastols._progress import progress_bar, show_progress
from fastols._results.fit import Fit
from fastols._solvers.samples import BatchSample, Sample, TableSample

_QUICK = 2**24  # values; plain fits this small never last long enough for a progress bar
_QUICK_WITH_EFFECTS = 2**16

T = TypeVar("T")
Estimator = Callable[[Sample], Fit]


def _check_batches(batches: Batches, cov_type: CovType | None) -> None:
    if cov_type and cov_type.needs_row_order:
        raise ValueError(
            f'cov_type="{cov_type.name}" needs rows in memory, not a stream or Dask, unless on= '
            "gives their times"
        )
    if batches.request.is_read_again and not batches.reopens:
        reads = "absorbing reads the rows several times"
        if cov_type and not batches.request.absorbs:
            reads = f"cov_type={cov_type.name!r} reads the rows twice"
        raise ValueError(
            f"{reads}, and this stream can be read once. Pass a function that opens it instead"
        )


def _collected(batches: Batches, request: Request) -> Request | None:
    """The request with its Dask rows in memory, if they are smaller than their summaries."""
    return batches.collected() if isinstance(batches, Partitions) and is_squat(request.X) else None


def _with_constants_of_kept_rows(request: Request, model: Model) -> Request:
    """The request with its knots and moments taken from the rows that are not singletons."""
    lenient = replace(request, missing="drop")  # singletons are dropped like incomplete rows
    probe = replace(lenient, reads_arguments=True, constants=(), is_read_again=True)
    if (batches := batches_of(probe)) is not None:
        _check_batches(batches, None)
    sample = TableSample.read(probe) if batches is None else BatchSample(batches, model)
    kept = replace(lenient, levels=kept_panel(sample)[0].levels)
    if batches_of(kept) is None:
        kept.find_constants(Request.spreads_in_memory)
    return replace(request, constants=kept.constants)


def fit_sample(
    request: Request,
    model: Model,
    cov_type: CovType | None,
    progress: bool | None,
    estimate: Estimator,
) -> Fit:
    """Open a request's rows, and `estimate` on them under a progress bar."""
    if cov_type and cov_type.is_clustered:
        require_few_keys(request.keys, request.data, "the jackknife" if cov_type.refits else None)
    if cov_type and cov_type.needs_row_order and request.absorbs:
        raise ValueError(
            f'with absorbed effects, cov_type="{cov_type.name}" needs on=, the rows\' times, since '
            "a panel's rows have no one order. Add unit= to pair only each unit's own rows"
        )
    if request.counts is not None and cov_type and not cov_type.takes_counts:
        raise ValueError(
            f'cov_type="{cov_type.name}" takes no counts where it pairs single rows, since '
            'repeated ones have no order. Use on= without unit=, or "cluster" or "HC1"'
        )
    if request.absorbs and request.formula and arguments_of(request.formula.fitted_calls):
        request = _with_constants_of_kept_rows(request, model)
    is_read_again = request.absorbs or cov_type is not None
    if (batches := batches_of(request, is_read_again)) is not None:
        _check_batches(batches, cov_type)
        if (collected := _collected(batches, request)) is None:
            with progress_bar(progress):
                return estimate(BatchSample(batches, model))
        request = replace(collected, is_read_again=False)
    sample = TableSample.read(request)
    return with_progress(sample.table, progress, estimate, sample)


def with_progress(
    table: Table, progress: bool | None, work: Callable[..., T], *arguments: Any
) -> T:
    """Do some work on rows in memory, under a progress bar unless it is sure to be quick."""
    most = _QUICK_WITH_EFFECTS if table.factors else _QUICK
    if progress is None and table.rows * table.columns < most:
        return work(*arguments)
    with progress_bar(progress):
        show_progress(0, table.rows)
        result = work(*arguments)
        show_progress(table.rows, table.rows)
    return result


def schema_of(sample: Sample, request: Request, model: Model) -> Schema:
    return sample.schema.of_model(model.intercept, model.ridge)._replace(
        drops=request.missing == "drop",
        weighted=sample.schema.weighted and (request.counts is None or request.weights is not None),
        weights_name=request.weights_name,
        is_counted=request.counts is not None,
        counts_name=request.counts_name,
        named_keys=request.named_keys or None,
    )
