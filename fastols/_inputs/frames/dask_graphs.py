"""Proving from their task graphs that the rows of Dask collections line up.

A shuffle may order its rows anew each time that it runs, and a persisted frame does not say
which run it came from. So only two things count as proof: that each collection keeps the order
of its source, or that they all come from one run of the same tasks. Only the shape of a graph
is read, and never the names of its tasks.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any

from fastols._inputs.frames.names import is_a

Graph = Mapping[Any, Any]  # a task for each key; the key of partition i is (name, i)


def is_dask(value: Any) -> bool:
    if not hasattr(type(value), "__dask_graph__"):
        return False
    # xarray's classes have the method even when they hold NumPy arrays.
    return not hasattr(type(value), "chunksizes") or value.__dask_graph__() is not None


def is_dask_frame(collection: Any) -> bool:
    return is_a(collection, "dask.dataframe", "DataFrame", "Series", "Index")


def _inputs(graph: Graph, key: Any) -> set[Any]:
    """The keys that a task needs. A result that a cluster holds lists itself."""
    from dask.core import get_dependencies

    return set(get_dependencies(graph, key)) - {key}


def _is_same_partition(key: Any, source: Any) -> bool:
    return isinstance(key, tuple) and isinstance(source, tuple) and source[1:] == key[1:2]


def _keeps_order(graph: Graph) -> bool:
    """Whether each partition is made from its own source alone, and none was persisted.

    A persisted partition stands in the graph as a bare result, and not as a task.
    """
    from dask import istask

    def is_task(key: Any) -> bool:
        return key in graph and (callable(graph[key]) or istask(graph[key]))

    return all(
        _is_same_partition(key, source) and is_task(source)
        for key in graph
        for source in _inputs(graph, key)
        if isinstance(source, tuple)
    )


def _origins(layered: Any) -> Iterable[str]:
    """The layers of an array's graph that were not made from another array.

    Operations on arrays go by position, so only these can leave the order open.
    """
    arrays: set[str] = set()
    for name in TopologicalSorter(layered.dependencies).static_order():
        is_derived = not arrays.isdisjoint(layered.dependencies[name])
        annotations = layered.layers[name].collection_annotations or {}
        if is_derived or "chunksize" in annotations:
            arrays.add(name)
        if not is_derived:
            yield name


def _doubts(value: Any, label: str) -> frozenset[str]:
    """Names for the parts of an argument whose order of rows is unknown."""
    if not is_dask(value):
        return frozenset()
    graph = value.__dask_graph__()
    if is_dask_frame(value) or not hasattr(graph, "layers"):
        return frozenset([] if _keeps_order(dict(graph)) else [label])
    return frozenset(name for name in _origins(graph) if not _keeps_order(dict(graph.layers[name])))


def _unknown_order(label: str) -> str:
    return (
        f"{label} comes from a Dask frame that was shuffled, merged, persisted or otherwise "
        "combined across partitions, so the order of its rows is unknown"
    )


def require_fixed_order(value: Any, label: str) -> None:
    """Refuse to compute a collection on its own, unless its rows have a known order."""
    if _doubts(value, label):
        raise TypeError(
            f"{_unknown_order(label)}. Pass the frame to ols, iv or grouped as data=, or compute "
            "it first and take every argument from the result"
        )


def require_matched_positions(arguments: dict[str, Any]) -> None:
    """Refuse arguments unless all have a known order, or all are cut from one array."""
    doubts = {label: _doubts(value, label) for label, value in arguments.items()}
    if stacked := [label for label in doubts if len(doubts[label]) > 1]:
        raise ValueError(
            f"{_unknown_order(stacked[0])}, and it has several such parts, which may not line up. "
            "Pass one frame with all the columns as data=, and name them"
        )
    if len(set(doubts.values())) > 1:
        label = next(filter(doubts.get, doubts))
        other = next(each for each in doubts if doubts[each] != doubts[label])
        raise ValueError(
            f"{_unknown_order(label)}, and they cannot be matched with those of {other}. Pass "
            "one frame with all the columns as data=, and name them"
        )


def _lineage(graph: Graph, key: Any) -> set[Any]:
    """A partition, and the same partition of each earlier step, back to any shuffle."""
    found = set()
    pending = {key}
    while pending:
        found.add(step := pending.pop())
        pending |= {each for each in _inputs(graph, step) if _is_same_partition(step, each)} - found
    return found


def _has_one_source(together: Any) -> bool:
    """Whether, in every partition, the frames that `together` combines have a task in common."""
    graph = dict(together.__dask_graph__())
    return all(
        set.intersection(*(_lineage(graph, part) for part in _inputs(graph, key)))
        for key in together.__dask_keys__()
    )


def _side_by_side(*parts: Any) -> tuple[Any, ...]:
    return parts


def partitions_of_one_frame(frames: list[Any]) -> list[list[Any]] | None:
    """Each frame's partitions as `Delayed` objects; None unless they are columns of one frame."""
    from dask.dataframe import map_partitions

    if len({frame.npartitions for frame in frames}) > 1:
        return None
    options = {"meta": (None, object), "enforce_metadata": False, "transform_divisions": False}
    together = map_partitions(_side_by_side, *frames, **options)
    plans = [together]
    # Optimising leaves out unused columns, but may give a frame its own copy of a shared step.
    with suppress(LookupError, ValueError):  # as Dask raises for columns of a categorized frame
        plans.insert(0, together.optimize(fuse=False))
    for plan in plans:
        if _has_one_source(plan):
            partitions = plan.to_delayed(optimize_graph=False)
            return [[parts[j] for parts in partitions] for j in range(len(frames))]
    return None
