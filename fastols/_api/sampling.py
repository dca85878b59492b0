"""What entry points share: opening the rows, and the steps around absorbed effects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from fastols._core.solving.problem import Model
from fastols._core.solving.solution import Solution
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import CovType, require_few_keys
from fastols._effects.absorbing import Absorbed, absorb
from fastols._errors import AccuracyWarning, warn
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
        raise ValueError(f'cov_type="{cov_type.name}" needs rows in memory, not a stream or Dask')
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


def fit_sample(
    request: Request,
    model: Model,
    cov_type: CovType | None,
    progress: bool | None,
    estimate: Estimator,
) -> Fit:
    """Open a request's rows, and `estimate` on them under a progress bar."""
    require_few_keys(request.keys, request.data)
    if request.counts is not None and cov_type and not cov_type.takes_counts:
        raise ValueError(
            f'cov_type="{cov_type.name}" takes no counts, since repeated rows have no order. '
            'Use "cluster" or "HC1"'
        )
    is_read_again = request.absorbs or cov_type is not None
    if (batches := batches_of(replace(request, is_read_again=is_read_again))) is not None:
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
        counts_name=request.counts if isinstance(request.counts, str) else None,
    )


def count_repeats(sample: Sample, *solutions: Solution) -> None:
    """With counts, make the solutions those of the repeated rows."""
    if repeats := sample.repeats:
        for solution in solutions:
            repeats.enter(solution)


def without_intercept(model: Model) -> Model:
    """The model of the within columns: the effects span a constant."""
    return model._replace(intercept=False, adopts_constant=False)


def absorb_effects(
    sample: Sample, cov_type: CovType | None, solve: Callable[[Sample], Solution]
) -> Absorbed:
    if cov_type and cov_type.leverage_power and len(sample.factors) > 1:
        raise ValueError(
            f"cov_type={cov_type.name!r} needs each row's leverage, which is known with one "
            f'absorbed factor but not with {len(sample.factors)}. Use "HC1" or "cluster", or '
            "move the smaller factors to the terms, with C()"
        )
    absorbed = absorb(sample, solve, counts_nested=bool(cov_type and cov_type.is_clustered))
    if absorbed.is_inexact:
        warn(
            "the absorbed effects did not converge, so the estimates may have few correct digits. "
            "The rows barely connect their levels; drop a factor, or even out the weights.",
            AccuracyWarning,
        )
    return absorbed
