"""Dask collections as `Batches`: a task for each partition, and a tree of merges."""

from bisect import bisect_right
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastols._errors import BadValueError
from fastols._inputs.frames.dask_graphs import (
    is_dask,
    is_dask_frame,
    partitions_of_one_frame,
    require_matched_positions,
)
from fastols._inputs.frames.names import is_a
from fastols._inputs.request import Request
from fastols._inputs.streams.streams import Measure, Merge, T
from fastols._progress import show_progress
from fastols._threads import single_threaded

# The fields of a request, by what errors call them.
_FIELDS = {name: name for name in ("X", "y", "weights", "counts", "absorb", "unit")}
_FAN_IN = 8


def _measure(measure: Measure[T], request: Request, parts: dict[str, Any]) -> tuple[Any, int]:
    """A partition's (result, rows). A `BadValueError` is returned, for `_merge` to fix its row."""
    try:
        with single_threaded():
            table, keys = replace(request, **parts).read()
            return measure(table, keys) if table.rows else None, table.rows
    except BadValueError as error:
        return error, 0


def _merge(merge: Merge[T], results: list[tuple[Any, int]]) -> tuple[Any, int]:
    whole = None
    rows = 0
    for result, count in results:
        if isinstance(result, BadValueError):
            return result.after(rows), 0
        if result is not None:
            whole = result if whole is None else merge(whole, result)
        rows += count
    return whole, rows


def _cut_by_row(collection: Any, label: str) -> Any:
    """A Dask frame as it is, or a Dask array with whole rows in each chunk."""
    if is_dask_frame(collection):
        return collection
    array = collection.data if is_a(collection, "xarray", "DataArray") else collection
    if not is_a(array, "dask.array", "Array"):
        raise TypeError(f"{label} must be a Dask array or frame, not {type(array).__name__}")
    if not 1 <= array.ndim <= 2:
        raise ValueError(f"{label} must have 1 or 2 dimensions, but its shape is {array.shape}")
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _known_lengths(collection: Any) -> list[int] | None:
    """The rows in each partition, if Dask knows them without computing."""
    if is_dask_frame(collection) or any(length != length for length in collection.chunks[0]):
        return None
    return list(collection.chunks[0])


def _delayed_partitions(collection: Any) -> list[Any]:
    """The partitions as `Delayed`. Optimising an array would duplicate the chunks it shares."""
    if is_dask_frame(collection):
        return list(collection.to_delayed())
    return list(collection.to_delayed(optimize_graph=False).flat)


def _counted_lengths(parts: dict[str, list[Any]]) -> dict[str, list[int]]:
    import dask

    lengths = {label: list(map(dask.delayed(len), each)) for label, each in parts.items()}
    return dict(dask.compute(lengths)[0])


def _rows(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def _recut(parts: list[Any], lengths: list[int], cuts: list[int]) -> list[Any]:
    """The rows between neighbouring `cuts`, which include the ends of every partition."""
    from dask import delayed

    starts = list(accumulate(lengths, initial=0))
    pieces = []
    for start, stop in pairwise(cuts):
        i = bisect_right(starts, start) - 1
        if stop - start == lengths[i]:
            pieces.append(parts[i])
        else:
            pieces.append(delayed(_rows)(parts[i], start - starts[i], stop - starts[i]))
    return pieces


def _common_cuts(lengths: dict[str, list[int]]) -> list[int]:
    """Every row at which some argument starts a partition, and the number of rows."""
    rows = sum(next(iter(lengths.values())))
    for label, each in lengths.items():
        if sum(each) != rows:
            raise ValueError(f"the partitions have {rows} rows, but {label} has {sum(each)}")
    return sorted({cut for each in lengths.values() for cut in accumulate(each, initial=0)})


def _length_of(value: Any) -> int:
    is_scalar = getattr(value, "shape", None) == () or not hasattr(value, "__len__")
    return 0 if is_scalar else len(value)


def _split(arguments: dict[str, Any]) -> dict[str, list[Any]]:
    """Each argument's partitions, all cut at the same rows. Some may be in memory."""
    from dask import delayed

    columns = list(arguments.values())
    if all(map(is_dask_frame, columns)) and (shared := partitions_of_one_frame(columns)):
        return dict(zip(arguments, shared, strict=True))
    require_matched_positions(arguments)

    lazy = {label: _cut_by_row(each, label) for label, each in arguments.items() if is_dask(each)}
    in_memory = {label: each for label, each in arguments.items() if label not in lazy}
    lengths = {label: known for label, each in lazy.items() if (known := _known_lengths(each))}
    if in_memory and not lengths:
        label = next(iter(in_memory))
        raise TypeError(
            f"{label} must be a Dask collection too: the partitions' lengths are unknown"
        )

    parts = {label: _delayed_partitions(each) for label, each in lazy.items()}
    unknown = {label: each for label, each in parts.items() if label not in lengths}
    if unknown and not in_memory and len(set(map(len, parts.values()))) == 1:
        return parts  # each task checks that its arguments have as many rows
    lengths |= _counted_lengths(unknown)
    lengths |= {label: [_length_of(each)] for label, each in in_memory.items()}

    cuts = _common_cuts(lengths)
    split = {label: _recut(each, lengths[label], cuts) for label, each in parts.items()}
    for label, value in in_memory.items():
        split[label] = [delayed(_rows(value, *ends), traverse=False) for ends in pairwise(cuts)]
    return split


def has_dask(argument: Any) -> bool:
    """Whether an argument is a Dask collection, or a list of columns of which one is."""
    if argument is None or type(argument) in (np.ndarray, str):  # the usual cases, checked first
        return False
    is_nested = isinstance(argument, (list, tuple)) and argument and hasattr(argument[0], "__len__")
    return any(map(has_dask, argument)) if is_nested else is_dask(argument)


def _lists_columns(keys: Any) -> bool:
    """Whether some keys are a list of columns, and not one column of values or of tuples."""
    if not (isinstance(keys, list | tuple) and keys):
        return False
    if isinstance(keys[0], tuple):
        return _lists_columns(keys[0])
    return hasattr(keys[0], "__len__") and not isinstance(keys[0], str | bytes)


def _split_lists(arguments: dict[str, Any]) -> dict[str, list[Any]]:
    """`_split`, where an argument may also list its columns."""
    columns = {}

    def labelled(label: str, argument: Any) -> Any:
        are_keys = label not in ("X", "y", "weights", "counts") and _lists_columns(argument)
        if are_keys or (isinstance(argument, list | tuple) and has_dask(argument)):
            return [labelled(f"{label}[{j}]", each) for j, each in enumerate(argument)]
        columns[label] = argument
        return label

    def parts_of(labels: Any) -> list[Any]:
        if isinstance(labels, str):
            return split[labels]
        return [list(each) for each in zip(*map(parts_of, labels), strict=True)]

    shapes = {label: labelled(label, argument) for label, argument in arguments.items()}
    split = _split(columns)
    return {label: parts_of(labels) for label, labels in shapes.items()}


def is_dask_table(data: Any) -> bool:
    return is_a(data, "dask.dataframe", "DataFrame")


def _named_part(request: Request) -> Any:
    """`data` with only the columns that the request names. Keys may also name its index."""
    from dask.dataframe.utils import make_meta

    frame = request.data
    if not is_dask_table(frame):
        raise TypeError("with Dask, data must be a Dask DataFrame, or absent")
    columns = list(frame.columns)
    levels = [name for name in make_meta(frame).index.names if name not in (None, *columns)]
    return frame[[name for name in request.named_columns(columns + levels) if name not in levels]]


def is_squat(X: Any) -> bool:
    """Whether X is a Dask array with rows <= 2 * columns: no more than two triangles to merge."""
    return is_a(X, "dask.array", "Array") and X.ndim == 2 and 0 < X.shape[0] <= 2 * X.shape[1]


def _are_like_arrays(blocks: list[Any]) -> bool:
    """Whether blocks are plain, matching arrays. Dask's metadata misses masked and sparse ones."""
    are_arrays = all(type(block) is np.ndarray and block.ndim for block in blocks)
    return are_arrays and len({(block.dtype, block.shape[1:]) for block in blocks}) == 1


class Partitions:
    reopens = True
    is_sequential = False

    def __init__(self, request: Request) -> None:
        if request.data is not None:
            split = {"data": list(_named_part(request).to_delayed())}
        else:
            fields = _FIELDS | {request.keys_label: "keys"}
            arguments = {label: getattr(request, field) for label, field in fields.items()}
            given = {label: each for label, each in arguments.items() if each is not None}
            split = {fields[label]: parts for label, parts in _split_lists(given).items()}
        self.request = replace(request, **dict.fromkeys(split))  # type: ignore[arg-type]
        self.parts = [
            dict(zip(split, each, strict=True)) for each in zip(*split.values(), strict=True)
        ]

    def collected(self) -> Request | None:
        """The request with all its rows in memory; None unless they are in plain arrays."""
        import dask

        (parts,) = dask.compute(self.parts)
        blocks = {field: [part[field] for part in parts] for field in parts[0]}
        if not all(map(_are_like_arrays, blocks.values())):
            return None
        arrays: Any = {field: np.concatenate(each) for field, each in blocks.items()}
        return replace(self.request, is_batch=False, **arrays)

    def reduce(self, measure: Measure[T], merge: Merge[T]) -> tuple[T | None, int]:
        from dask import delayed
        from dask.callbacks import Callback

        if not self.parts:
            return None, 0
        first = delayed(partial(_measure, measure, self.request))
        combine = delayed(partial(_merge, merge))
        level = [first(parts) for parts in self.parts]
        while len(level) > 1:
            level = [combine(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]

        def report(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            show_progress(len(state["finished"]), None, "tasks")

        with Callback(posttask=report):  # local schedulers call it; a cluster has its dashboard
            whole, rows = level[0].compute()
        if isinstance(whole, BadValueError):
            raise whole
        return whole, rows
