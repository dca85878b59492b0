"""Rows that arrive in batches. A `Batches` maps a function over them, and merges the results."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, TypeVar

from fastols._core.tables.table import Table
from fastols._errors import BadValueError
from fastols._inputs.checksums import Checksum
from fastols._inputs.frames.names import column_names, is_a
from fastols._inputs.frames.table_shapes import as_columns, from_records
from fastols._inputs.keys.keys import Keys
from fastols._inputs.request import Request
from fastols._progress import show_progress

T = TypeVar("T")
Measure = Callable[[Table, list[Keys]], T | None]  # may give None only if `is_sequential`
Merge = Callable[[T, T], T]

_BATCH_VALUES = 2**21  # 16 MB: a batch's fixed costs are then small, and readers queue several


class Batches(Protocol):
    request: Request
    reopens: bool
    is_sequential: bool  # whether the batches are measured one after another, in this process

    def reduce(self, measure: Measure[T], merge: Merge[T]) -> tuple[T | None, int]:
        """The merged results of the batches that have rows, in order, and the number of rows."""


class _Checked(NamedTuple):
    """The merged result of some batches, and their checksum."""

    result: Any
    checksum: Checksum


def _measure_checked(measure: Measure[Any], table: Table, keys: list[Keys]) -> _Checked:
    return _Checked(measure(table, keys), table.checksum or Checksum())


def _merge_checked(merge: Merge[Any], first: _Checked, second: _Checked) -> _Checked:
    results = [each.result for each in (first, second) if each.result is not None]
    result = reduce(merge, results) if results else None
    return _Checked(result, first.checksum.merged(second.checksum))


def reduce_with_checksum(batches: Batches, measure: Measure[Any], merge: Merge[Any]) -> _Checked:
    """`batches.reduce`, with the rows' checksum, which is empty unless `is_read_again` is set."""
    found, _ = batches.reduce(partial(_measure_checked, measure), partial(_merge_checked, merge))
    return found or _Checked(None, Checksum())


def _carry(pending: list[tuple[int, T]], result: T, merge: Merge[T]) -> None:
    """Push a result, merging equal depths as a binary counter does: rounding is O(log batches)."""
    depth = 0
    while pending and pending[-1][0] == depth:
        depth += 1
        result = merge(pending.pop()[1], result)
    pending.append((depth, result))


@dataclass
class Stream:
    request: Request
    open: Callable[[], Iterable[Any]]
    reopens: bool = True
    is_sequential: bool = True

    def frames(self) -> Iterator[Any]:
        for batch in map(as_columns, map(from_records, self.open())):
            if column_names(batch) is None:
                raise TypeError(f"data must yield frames, not {type(batch).__name__}")
            yield batch

    def reduce(self, measure: Measure[T], merge: Merge[T]) -> tuple[T | None, int]:
        pending: list[tuple[int, T]] = []
        rows = 0
        request = replace(self.request)
        show_progress(0, None)
        for batch in self.frames():
            if not len(batch):
                continue
            try:
                request.data = batch
                table, keys = request.read()
                if not table.rows:
                    continue
                result = measure(table, keys)
            except BadValueError as error:
                raise error.after(rows) from None
            if result is not None:
                _carry(pending, result, merge)
            rows += table.rows
            show_progress(rows, None)
        whole = None
        for _, result in reversed(pending):
            whole = result if whole is None else merge(result, whole)
        return whole, rows


def _dataset_batches(dataset: Any, columns: list[str], rows: int) -> Any:
    # The dataset's own `to_batches` reads ahead without limit when its consumer is slower.
    options = {"columns": columns, "batch_size": rows, "batch_readahead": 2}
    try:
        fragments = dataset.get_fragments()
    except ValueError:  # a filtered dataset does not give up its fragments
        yield from dataset.to_batches(fragment_readahead=1, **options)
        return
    for fragment in fragments:
        yield from fragment.to_batches(schema=dataset.schema, **options)


def _duckdb_batches(relation: Any, columns: list[str], rows: int) -> Any:
    import duckdb

    # A name on its own is parsed by some versions; after a table's name it is taken as it is.
    picked = (duckdb.ColumnExpression("rows", name) for name in columns)
    return relation.set_alias("rows").select(*picked).to_arrow_reader(rows)


def _polars_batches(frame: Any, columns: list[str], rows: int) -> Any:
    import polars

    places = map(frame.collect_schema().names().index, columns)  # a name could be read as a regex
    return frame.select(polars.nth(list(places))).collect_batches(chunk_size=rows)


def _require_method(data: Any, method: str, library: str, since: str) -> None:
    if not hasattr(type(data), method):
        raise ImportError(
            f"reading a {type(data).__name__} in batches needs {library} {since} or newer, not "
            f"{sys.modules[library].__version__}. Run: pip install --upgrade {library}"
        )


def open_stream(request: Request) -> Stream:
    """Recognise the kind of stream in `request.data`, without reading from it."""
    data = request.data
    batches: Callable[[Any, list[str], int], Iterable[Any]]
    if is_a(data, "pyarrow.dataset", "Dataset"):
        batches = _dataset_batches
        present = data.schema.names
    elif is_a(data, "duckdb", "DuckDBPyRelation"):
        _require_method(data, "to_arrow_reader", "duckdb", "1.5")
        batches = _duckdb_batches
        present = data.columns
    elif is_a(data, "polars", "LazyFrame"):
        _require_method(data, "collect_batches", "polars", "1.34")
        batches = _polars_batches
        present = data.collect_schema().names()
    else:
        return _open_generic(request)
    columns = request.named_columns(present)
    return Stream(request, lambda: batches(data, columns, max(_BATCH_VALUES // len(columns), 4096)))


def _open_generic(request: Request) -> Stream:
    data = request.data
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__") or hasattr(data, "__array__"):
        raise TypeError(
            f"data must be a frame or a stream of frames, not {type(data).__name__}. To fit a "
            "file, open it first, for example with polars.scan_parquet"
        )
    request.named_columns()
    if is_a(data, "pyarrow", "RecordBatchReader") or isinstance(data, Iterator):
        return Stream(request, lambda: data, reopens=False)
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow

        return Stream(request, lambda: pyarrow.RecordBatchReader.from_stream(data), reopens=False)
    if isinstance(data, Iterable):
        return Stream(request, lambda: data)
    if callable(data):

        def reopened() -> Iterable[Any]:
            opened = from_records(data())
            whole = column_names(opened) is not None
            return [opened] if whole else open_stream(replace(request, data=opened)).open()

        return Stream(request, reopened)
    raise TypeError(f"data must be a frame or a stream of frames, not {type(data).__name__}")


class _EveryColumn(Request):
    def named_columns(self, present: Iterable[Any] | None = None) -> list[Any]:
        return list(present or ())


def all_frames_of(data: Any) -> Iterator[Any]:
    """A stream's batches, with all their columns."""
    return open_stream(_EveryColumn(None, None, data, None, None, "raise")).frames()
