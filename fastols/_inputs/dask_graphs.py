"""One task graph for several Dask collections, in which their rows line up.

Dask optimises each collection on its own. Columns of one frame then come from separate reads,
cut into other partitions, and from separate shuffles, which leave the rows in other orders.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from typing import Any

# The names of a frame's tasks that put out shuffled rows, and that feed a shuffle on disk.
_SHUFFLED = re.compile(r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-\w+$")
_WRITES_TO_DISK = "shuffle-partition-"


def is_dask(value: Any) -> bool:
    if not hasattr(type(value), "__dask_graph__"):
        return False
    # xarray's classes have the method even when they hold NumPy arrays.
    return not hasattr(type(value), "chunksizes") or value.__dask_graph__() is not None


def is_dask_frame(collection: Any) -> bool:
    """Whether a Dask collection is a DataFrame, a Series or an Index."""
    return type(collection).__module__.startswith("dask.dataframe")


def known_lengths(collection: Any) -> list[int] | None:
    """The rows in each partition, if Dask knows them without computing."""
    if is_dask_frame(collection) or any(length != length for length in collection.chunks[0]):
        return None
    return list(collection.chunks[0])


def _stages(graph: Iterable[Any]) -> Counter[str]:
    """The number of partitions under each name in a graph."""
    return Counter(str(key[0]) for key in graph if isinstance(key, tuple))


def _shuffles(collection: Any) -> dict[str, int]:
    """The shuffles that a collection comes from, and how many partitions each puts out."""
    stages = _stages(collection.__dask_graph__())
    return {name: count for name, count in stages.items() if _SHUFFLED.match(name)}


def require_fixed_order(value: Any, label: str) -> None:
    """Refuse to match by position the rows of a collection that has no lasting order."""
    if is_dask(value) and any(name.startswith("disk") for name in _shuffles(value)):
        raise TypeError(
            f"{label} comes from a Dask shuffle, which orders its rows anew each time, so they "
            "cannot be matched with rows in memory. Pass the frame to ols as data=, or compute "
            "it first and take every argument from the result"
        )


def _trunk(expressions: list[Any]) -> Any:
    """The last step that all of these expressions are made from, with no other input; or None."""
    branches = {each._name: each for each in expressions}
    while len(branches) > 1:
        inputs = [source for each in branches.values() for source in each.dependencies()]
        earlier = {step._name for source in inputs for step in source.walk()}
        latest = branches.pop(next(name for name in branches if name not in earlier))
        if not latest.dependencies():
            return None
        branches |= {source._name: source for source in latest.dependencies()}
    return next(iter(branches.values()), None)


def _used_part(trunk: Any, expressions: list[Any]) -> Any:
    """The trunk without the columns that none of the expressions reads."""
    from dask.dataframe.dask_expr._expr import Projection

    if trunk.ndim != 2 or any(each._name == trunk._name for each in expressions):
        return trunk
    steps = [step for each in expressions for step in each.walk()]
    users = [step for step in steps if any(d._name == trunk._name for d in step.dependencies())]
    if not all(isinstance(user, Projection) for user in users):
        return trunk
    used = {name for user in users for name in user.columns}
    return trunk[[name for name in trunk.columns if name in used]]


def _optimise_frames(frames: dict[str, Any]) -> dict[str, Any]:
    """Optimise what the frames share, once, and nothing else."""
    from dask.dataframe.dask_expr import new_collection

    expressions = [frame.expr for frame in frames.values()]
    if (trunk := _trunk(expressions)) is not None:
        shared = _used_part(trunk, expressions).optimize()
        expressions = [each.substitute(trunk, shared) for each in expressions]
    return {
        label: new_collection(each.lower_completely())
        for label, each in zip(frames, expressions, strict=True)
    }


def _plan(shuffles: dict[str, int]) -> list[tuple[str, int]]:
    return sorted((name.partition("-")[0], count) for name, count in shuffles.items())


def _are_cut_alike(first: Any, second: Any) -> bool:
    lengths = known_lengths(first), known_lengths(second)
    return first.npartitions == second.npartitions and (None in lengths or lengths[0] == lengths[1])


def _require_like_shuffles(
    collections: dict[str, Any], shuffles: dict[str, dict[str, int]]
) -> None:
    """Separate shuffles order the same rows alike only if they make the same partitions."""
    for first, second in combinations(filter(shuffles.get, shuffles), 2):
        if shuffles[first] == shuffles[second]:
            continue
        same_plan = _plan(shuffles[first]) == _plan(shuffles[second])
        if not (same_plan and _are_cut_alike(collections[first], collections[second])):
            raise ValueError(
                f"{first} and {second} come from different Dask shuffles, so their rows do not "
                "line up. Pass columns of one Dask DataFrame, not arrays, or pass it as data="
            )


def _require_none_persisted(shuffles: dict[str, dict[str, int]]) -> None:
    """A shuffle on disk will not repeat the order that it gave an argument computed earlier."""
    others = [label for label in shuffles if not shuffles[label]]
    for label in shuffles:
        if others and any(name.startswith("disk") for name in shuffles[label]):
            raise ValueError(
                f"{label} comes from a Dask shuffle, which orders its rows anew each time, and "
                f"{others[0]} does not or was persisted, so their rows do not line up. Persist the "
                "whole frame and take every argument from it, or pass it as data="
            )


def _after(earlier: Any, result: Any) -> Any:
    return result


def _write_in_order(graph: dict[Any, Any]) -> None:
    """Make each shuffle on disk keep its rows' order, which is that in which its tasks write."""
    for name, count in _stages(graph).items():
        if name.startswith(_WRITES_TO_DISK):
            for i in range(1, count):
                graph[name, i] = _after, (name, i - 1), graph[name, i]


def _graph_of_arrays(arrays: list[Any]) -> Any:
    """Optimised as one, so that a chunk that they share is computed once."""
    from dask.array.optimization import optimize
    from dask.highlevelgraph import HighLevelGraph

    graph = HighLevelGraph.merge(*(array.__dask_graph__() for array in arrays))
    return optimize(graph, [array.__dask_keys__() for array in arrays])


def aligned_partitions(collections: dict[str, Any]) -> dict[str, list[Any]]:
    """The partitions of frames, and of arrays that are cut only by row, as `Delayed` objects."""
    from dask.core import flatten
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    frames = {label: each for label, each in collections.items() if is_dask_frame(each)}
    arrays = [each for label, each in collections.items() if label not in frames]
    if frames:
        collections = collections | _optimise_frames(frames)
    shuffles = {label: _shuffles(each) for label, each in collections.items()}
    _require_none_persisted(shuffles)

    graph: dict[Any, Any] = {}
    for label in frames:
        graph.update(collections[label].__dask_graph__())
    if arrays:
        _require_like_shuffles(collections, shuffles)
        graph.update(_graph_of_arrays(arrays))
    # An array has its own copy of its frame's shuffles, made when the array was.
    if arrays or len(set(map(frozenset, shuffles.values()))) > 1:
        _write_in_order(graph)

    layers = HighLevelGraph.from_collections("arguments", graph)
    return {
        label: [Delayed(key, layers, layer="arguments") for key in flatten(each.__dask_keys__())]
        for label, each in collections.items()
    }
