"""Dask collections as `Batches`: a task for each partition, and a tree of merges."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from fastols._errors import BadValueError
from fastols._inputs.sources import is_a
from fastols._inputs.streams import Measure, Merge, Request, T
from fastols._progress import show_progress
from fastols._threads import single_threaded

_ARGUMENTS = ("X", "y", "weights", "clusters")
_FAN_IN = 8


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def _measure(measure: Measure[T], request: Request, parts: dict[str, Any]) -> tuple[Any, int]:
    """A bad value is returned, not raised: its row number needs earlier partitions' counts."""
    try:
        with single_threaded():
            table, keys = replace(request, **parts).read()
            return measure(table, keys) if table.rows else None, table.rows
    except BadValueError as error:
        return error, 0


def _merge(merge: Merge[T], results: list[tuple[Any, int]]) -> tuple[Any, int]:
    whole, rows = None, 0
    for result, count in results:
        if isinstance(result, BadValueError):
            return result.after(rows), 0
        if result is not None:
            whole = result if whole is None else merge(whole, result)
        rows += count
    return whole, rows


def _split(value: Any, like: Any, label: str) -> list[Any]:
    """One argument's partitions, cut at the same rows as those of the Dask collection `like`."""
    import dask

    if is_a(value, "dask.dataframe", "DataFrame", "Series"):
        return list(value.to_delayed())
    lengths = getattr(like, "chunks", [[float("nan")]])[0]
    known = all(length == length for length in lengths)
    if not (known or is_dask(value)):
        raise TypeError(
            f"{label} must be a Dask collection too: the partitions' lengths are unknown"
        )
    if not is_dask(value):
        if not hasattr(value, "__len__") or len(value) != sum(lengths):
            found = len(value) if hasattr(value, "__len__") else "none"
            raise ValueError(f"the partitions have {sum(lengths)} rows, but {label} has {found}")
        rows, ends = getattr(value, "iloc", value), accumulate(lengths, initial=0)
        return [dask.delayed(rows[start:stop], traverse=False) for start, stop in pairwise(ends)]
    array = value
    if not 1 <= array.ndim <= 2:
        raise ValueError(f"{label} must have 1 or 2 dimensions, but its shape is {array.shape}")
    if known and array.shape[0] != sum(lengths):
        raise ValueError(
            f"the partitions have {sum(lengths)} rows, but {label} has {array.shape[0]}"
        )
    chunks = ({0: lengths} if known else {}) | ({1: -1} if array.ndim == 2 else {})
    return list(array.rechunk(chunks).to_delayed().ravel())


class Partitions:
    reopens = True

    def __init__(self, request: Request) -> None:
        if request.data is not None:
            if not is_a(request.data, "dask.dataframe", "DataFrame"):
                raise TypeError("with Dask, data must be a Dask DataFrame, or absent")
            frame = request.data[request.named_columns(request.data.columns)]
            split = {"data": list(frame.to_delayed())}
        else:
            given = {
                name: value for name in _ARGUMENTS if (value := getattr(request, name)) is not None
            }
            like = next(value for value in given.values() if is_dask(value))
            split = {name: _split(value, like, name) for name, value in given.items()}
        if len(counts := {len(parts) for parts in split.values()}) > 1:
            raise ValueError(
                f"the arguments have different numbers of partitions: {sorted(counts)}"
            )
        self.request = replace(request, **dict.fromkeys(split))  # type: ignore[arg-type]
        self.parts = [
            dict(zip(split, each, strict=True)) for each in zip(*split.values(), strict=True)
        ]

    def reduce(self, measure: Measure[T], merge: Merge[T]) -> tuple[T | None, int]:
        from dask import delayed
        from dask.callbacks import Callback

        first, combine = (
            delayed(partial(_measure, measure, self.request)),
            delayed(partial(_merge, merge)),
        )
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
