"""Telling streams and Dask collections from rows in memory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fastols._inputs.arguments import check_missing
from fastols._inputs.frames.names import column_names, is_a
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.request import Request
from fastols._inputs.streams.partitions import Partitions, has_dask
from fastols._inputs.streams.streams import Batches, open_stream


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


def batches_of(request: Request) -> Batches | None:
    """The request's rows as batches; None if they are in memory."""
    data = request.data
    check_missing(request.missing)
    arguments = request.X, request.y, data, request.weights, request.keys, request.absorb
    if any(map(has_dask, arguments)):
        return Partitions(replace(request, is_batch=True))
    if data is None or column_names(data) is not None:
        return None
    return open_stream(replace(request, is_batch=True))
