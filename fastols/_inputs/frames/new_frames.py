"""Building a frame of results in the user's own library: pandas, Polars or pyarrow."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastols._errors import require_extra

BACKENDS = ("pandas", "polars", "pyarrow")


class Coded(NamedTuple):
    """A column whose row i is `values[codes[i]]`, or null if that code is -1."""

    codes: np.ndarray
    values: np.ndarray
    own_type: Any = None  # its Polars or Arrow dtype, restored so that the frame can be joined


def _unboxed(values: np.ndarray) -> Any:
    """The values as an array of a plain dtype, or a list of Python's own objects."""
    if values.dtype.kind != "O":
        return np.require(values, requirements=["OWNDATA", "WRITEABLE"])
    listed = values.tolist()
    kinds = set(map(type, listed))
    if kinds in ({np.datetime64}, {np.timedelta64}):
        return np.array(listed)
    if kinds == {int, float}:
        return np.array(listed, float)
    if any(issubclass(kind, np.generic) for kind in kinds):
        return [value.item() if isinstance(value, np.generic) else value for value in listed]
    return listed


def _in_stored_unit(values: Any) -> Any:
    """Convert times to a unit that Polars and Arrow hold: days for dates, else ms or finer."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM" and values.dtype != "M8[D]":
        return values.astype(np.promote_types(values.dtype, f"{values.dtype.kind}8[ms]"))
    return values


def _as_text(values: Any) -> list[str]:
    """Values as text, for what a library has no type for, such as periods or mixed types."""
    return list(map(str, values))


def _for_pandas(pandas: Any, column: np.ndarray | Coded) -> Any:
    if not isinstance(column, Coded):
        return _unboxed(column)
    distinct = pandas.Series(_unboxed(column.values), copy=True)
    if distinct.dtype.kind in "iub" and column.codes.min(initial=0) < 0:
        distinct = distinct.convert_dtypes()  # a NaN would round integers to floats
    return distinct.reindex(column.codes).array


def _for_polars(polars: Any, column: np.ndarray | Coded, nan_is_null: bool) -> Any:
    if isinstance(column, Coded):
        codes = polars.Series(column.codes).replace(-1, None)
        distinct = _for_polars(polars, column.values, False)
        if isinstance(column.own_type, polars.DataType):
            with suppress(polars.exceptions.PolarsError):
                distinct = distinct.cast(column.own_type)
        return distinct.gather(codes)
    values = _in_stored_unit(_unboxed(column))
    with suppress(TypeError, OverflowError):
        series = polars.Series(values, nan_to_null=nan_is_null)
        if series.dtype != polars.Object:
            return series
    return polars.Series(_as_text(values))


def _for_arrow(pyarrow: Any, column: np.ndarray | Coded, nan_is_null: bool) -> Any:
    if isinstance(column, Coded):
        codes = pyarrow.array(column.codes, mask=column.codes < 0)
        distinct = _for_arrow(pyarrow, column.values, False)
        if isinstance(column.own_type, pyarrow.TimestampType):
            distinct = distinct.cast(column.own_type)
        return distinct.take(codes)
    values = _in_stored_unit(_unboxed(column))
    with suppress(pyarrow.ArrowException, TypeError, OverflowError):
        return pyarrow.array(values, from_pandas=nan_is_null)
    return pyarrow.array(_as_text(values))


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names made distinct, by appending underscores to any that is already taken."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def make_frame(
    columns: Iterable[tuple[str, np.ndarray | Coded]],
    backend: str | None,
    own: str | None,
    index: Any = None,
    nan_is_null: bool = False,
) -> Any:
    """A frame of the columns, under distinct names, in `backend`, `own` or pandas.

    It copies views and read-only arrays, and takes over the others.
    """
    backend = backend or own or "pandas"
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    library = require_extra(backend)
    names, arrays = zip(*columns, strict=True)
    named = dict(zip(distinct_names(names), arrays, strict=True))
    if backend == "pandas":
        converted = {name: _for_pandas(library, each) for name, each in named.items()}
        return library.DataFrame(converted, index=index, copy=False)
    convert = _for_arrow if backend == "pyarrow" else _for_polars
    converted = {name: convert(library, each, nan_is_null) for name, each in named.items()}
    return library.table(converted) if backend == "pyarrow" else library.DataFrame(converted)
