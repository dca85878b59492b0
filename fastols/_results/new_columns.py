"""Adding computed columns to a frame or a stream, which comes back as what it was."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastols._errors import BadValueError, require_extra
from fastols._inputs.frames.names import backend_of, column_names, is_a, locate
from fastols._inputs.frames.table_shapes import as_columns, from_records
from fastols._inputs.schema import Schema
from fastols._inputs.streams.opening import is_stream
from fastols._inputs.streams.partitions import is_dask_table
from fastols._inputs.streams.streams import all_frames_of
from fastols._threads import single_threaded


class NewColumns(NamedTuple):
    """Columns of float64 that are computed from a frame in memory. NaN stands for null."""

    names: list[str]
    computations: list[Callable[[Any], np.ndarray]]  # each gives (n,), or (n, k) for k names
    needed: list[str] | None  # the columns that they read; None for all
    is_by_row: bool = True  # whether any batch of the rows can be computed alone

    def _values(self, frame: Any) -> dict[str, np.ndarray]:
        rows = len(next(iter(frame.values()), ())) if isinstance(frame, Mapping) else len(frame)
        if not rows:
            return {name: np.empty(0) for name in self.names}
        columns = (np.reshape(compute(frame), (rows, -1)).T for compute in self.computations)
        return dict(zip(self.names, chain.from_iterable(columns), strict=True))

    def _require_free(self, present: list[Any]) -> None:
        if taken := set(self.names).intersection(map(str, present)):
            raise ValueError(
                f"the data already has a column {min(taken)!r}. Give another name= or residual="
            )

    def _in_arrow(self, table: Any, frame: Any) -> Any:
        """An Arrow table or batch, with the columns that are computed from the same `frame`."""
        import pyarrow

        for name, values in self._values(frame).items():
            table = table.append_column(name, pyarrow.array(values, from_pandas=True))
        return table

    def _in_polars(self, frame: Any) -> Any:
        import polars

        return polars.DataFrame(self._values(frame), nan_to_null=True)

    def _to_frame(self, frame: Any) -> Any:
        self._require_free(column_names(frame) or [])
        match backend_of(frame):
            case "pandas":
                return frame.assign(**self._values(frame))
            case "polars":
                return frame.hstack(self._in_polars(frame))
            case "pyarrow":
                return self._in_arrow(frame, frame)
        if not isinstance(frame, Mapping):
            raise TypeError("data must be a frame, a dict of columns or a stream, not an array")
        return {**frame, **self._values(frame)}

    def _to_partition(self, frame: Any) -> Any:
        with single_threaded():
            return self._to_frame(frame)

    def _to_lazy_frame(self, frame: Any) -> Any:
        import polars

        present = frame.collect_schema().names()
        self._require_free(present)
        needed = present if self.needed is None else self.needed or present[:1]
        given = polars.struct(polars.nth(locate(present, needed, "X")))  # a name could be a regex
        computed = given.map_batches(
            lambda rows: self._in_polars(rows.struct.unnest()).to_struct(),
            return_dtype=polars.Struct(dict.fromkeys(self.names, polars.Float64)),
            is_elementwise=self.is_by_row,
        )
        spare = "_" * (1 + max(map(len, present + self.names)))
        return frame.with_columns(computed.alias(spare)).unnest(spare)

    def _to_tables(self, frames: Iterator[Any]) -> Iterator[Any]:
        import pyarrow

        rows = 0
        for frame in frames:
            self._require_free(column_names(frame) or [])
            if backend_of(frame) == "pandas":  # only a named index is data
                table = pyarrow.Table.from_pandas(frame, preserve_index=any(frame.index.names))
            else:
                table = pyarrow.table(frame)
            try:
                yield self._in_arrow(table, frame)
            except BadValueError as error:
                raise error.after(rows) from None
            rows += len(table)

    def _to_stream(self, data: Any) -> Any:
        pyarrow = require_extra("pyarrow")
        tables = self._to_tables(all_frames_of(data))
        first = next(tables, None)
        while first is not None and not len(first) and (later := next(tables, None)) is not None:
            first = later  # an empty frame may not know its columns' types
        if first is None:
            is_relation = is_a(data, "duckdb", "DuckDBPyRelation")
            source = pyarrow.table(data) if is_relation else data
            first = self._to_frame(getattr(source, "schema", pyarrow.schema([])).empty_table())
        batches = (
            batch
            for table in chain([first], tables)
            for batch in _like(table, first.schema).to_batches()
        )
        return pyarrow.RecordBatchReader.from_batches(first.schema, batches)

    def added_to(self, data: Any) -> Any:
        data = iter(()) if isinstance(data, list | tuple) and not data else data
        data = as_columns(from_records(data))
        if column_names(data) is not None:
            return self._to_frame(data)
        if is_a(data, "polars", "LazyFrame"):
            return self._to_lazy_frame(data)
        if not (is_dask_table(data) or is_stream(data)):
            raise TypeError(
                f"data must be a frame or a stream of frames, not {type(data).__name__}"
            )
        if not self.is_by_row:
            raise TypeError("windows are matched to rows by position, so they need a whole frame")
        if is_dask_table(data):
            from dask.dataframe.utils import make_meta

            return data.map_partitions(self._to_partition, meta=self._to_frame(make_meta(data)))
        return self._to_stream(data)


def _unlike(cause: str) -> TypeError:
    return TypeError(
        f"a batch's columns differ from the first one's, which fixes their types: {cause}. Give "
        "the reader their types"
    )


def _cast(column: Any, field: Any) -> Any:
    """A column in the field's type, if that changes no value."""
    import pyarrow as pa

    if column.type == field.type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    with suppress(pa.ArrowException):
        # Only types of one kind have a common one, such as integers and floats.
        schemas = [pa.schema([field]), pa.schema([field.with_type(column.type)])]
        pa.unify_schemas(schemas, promote_options="permissive")
        cast = column.cast(field.type)
        if pa.types.is_dictionary(field.type) or cast.cast(column.type).equals(column):
            return cast
    raise _unlike(f"{field.name!r} is {column.type}, and was {field.type}")


def _like(table: Any, schema: Any) -> Any:
    """A batch in the first one's types, which readers of CSV guess anew for each."""
    if not len(table):
        return schema.empty_table()
    if table.schema.equals(schema):
        return table
    if differing := set(table.column_names) ^ set(schema.names):
        raise _unlike(f"only some have {min(differing)!r}")
    return table.from_arrays([_cast(table[field.name], field) for field in schema], schema=schema)


def prediction_names(schema: Schema, targets: int, name: Any, residual: Any) -> list[str]:
    """The new columns' names. With several `targets`, each gets one of each kind."""
    names = [name] if residual is None else [name, residual]
    if not all(isinstance(each, str) for each in names) or name == residual:
        raise ValueError(f"name and residual must be different texts, not {name!r}, {residual!r}")
    if schema.one_target:
        return names
    return [f"{each}_{target}" for each in names for target in schema.targets(targets)]
