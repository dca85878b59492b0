"""Telling streams and Dask collections from rows in memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fastols._core.tables.table import Table
from fastols._formula.spreads import Spread
from fastols._inputs.arguments import check_missing
from fastols._inputs.encoding.constants import WRITE_THEM_OUT
from fastols._inputs.frames.names import column_names, is_a
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.keys.keys import Keys
from fastols._inputs.request import Request
from fastols._inputs.streams.partitions import Partitions, has_dask
from fastols._inputs.streams.streams import Batches, Measure, open_stream


def is_stream(rows: Any) -> bool:
    """Whether an argument that may also be a frame or an array gives frames one after another."""
    if isinstance(rows, list | tuple):
        return bool(rows) and from_records(rows) is rows and column_names(rows[0]) is not None
    is_lazy = (
        is_a(rows, "polars", "LazyFrame")
        or is_a(rows, "pyarrow.dataset", "Dataset")
        or is_a(rows, "duckdb", "DuckDBPyRelation")
        or is_a(rows, "pyarrow", "RecordBatchReader")
    )
    is_sized = hasattr(type(rows), "__len__") or hasattr(type(rows), "shape")
    gives_frames = callable(rows) or isinstance(rows, Iterator) or hasattr(rows, "__iter__")
    return is_lazy or (not is_sized and (gives_frames or hasattr(rows, "__arrow_c_stream__")))


def _opened(request: Request) -> Batches | None:
    data = request.data
    check_missing(request.missing)
    columns = request.weights, request.counts, request.keys, request.absorb, request.unit
    if any(map(has_dask, (request.X, request.y, data, *columns))):
        return Partitions(replace(request, is_batch=True))
    if data is None or column_names(data) is not None:
        return None
    return open_stream(replace(request, is_batch=True))


def _spreads_of_batches(probe: Request, measure: Measure[list[Spread]]) -> list[Spread] | None:
    batches = _opened(probe)
    assert batches is not None
    if not batches.reopens:
        raise ValueError(
            "the formula takes knots or moments from one more reading of the rows, and this stream "
            f"can be read once. Pass a function that opens it, or {WRITE_THEM_OUT}"
        )
    return batches.reduce(partial(_distinct_spreads, measure), _merged_spreads)[0]


def _distinct_spreads(measure: Any, table: Table, keys: list[Keys]) -> list[Spread]:
    return [spread.distinct() for spread in measure(table, keys)]


def _merged_spreads(first: list[Spread], second: list[Spread]) -> list[Spread]:
    return list(map(Spread.merged, first, second))


def batches_of(request: Request, is_read_again: bool = False) -> Batches | None:
    """The request's rows as batches; None if they are in memory."""
    if (batches := _opened(request)) is None:
        return None
    batches.request.is_read_again |= is_read_again
    if request.constants is None:
        request.find_constants(_spreads_of_batches)
        batches.request.constants = request.constants
    return batches
