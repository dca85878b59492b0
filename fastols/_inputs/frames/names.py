"""The columns of frames, by name. No frame library is imported to recognise one."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np


@lru_cache(maxsize=4096)
def _is_subclass(kind: type, module: str, classes: tuple[str, ...]) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(issubclass(kind, getattr(library, c)) for c in classes)


def is_a(value: Any, module: str, *classes: str) -> bool:
    kind: Any = type(value)
    return _is_subclass(kind, module, classes)


def _names_in(columns: Any) -> list[Hashable]:
    """`tolist` of a pandas index, which Arrow does five times as fast for text that it holds."""
    dtype = columns.dtype
    if is_a(dtype, "pandas", "StringDtype") and dtype.storage == "pyarrow":
        texts = columns.array.__arrow_array__()
        if not texts.null_count:
            return list(texts.to_pylist())
    return list(columns.tolist())


def column_names(frame: Any) -> list[Hashable] | None:
    """The names in an in-memory frame or a dict of columns; None for anything else."""
    if isinstance(frame, np.ndarray):
        return list(frame.dtype.names) if frame.dtype.names else None
    if is_a(frame, "pandas", "DataFrame"):
        return _names_in(frame.columns)
    if is_a(frame, "polars", "DataFrame"):
        return list(frame.columns)
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return list(frame.schema.names)
    is_dict = isinstance(frame, Mapping) and not hasattr(type(frame), "tocsr")  # as a DOK matrix is
    return list(frame) if is_dict else None


def backend_of(value: Any) -> str | None:
    library = type(value).__module__.partition(".")[0]
    return library if library in ("pandas", "polars", "pyarrow") else None


def _places_by_text(present: list[Any]) -> dict[str, list[int]]:
    """The places of each name, by its text. pandas' MultiIndex name ("y", "") also matches "y"."""
    places: dict[str, list[int]] = {}
    for j, name in enumerate(present):
        places.setdefault(str(name), []).append(j)
    for j, name in enumerate(present):
        if isinstance(name, tuple) and set(name[1:]) == {""}:
            places.setdefault(str(name[0]), [j])
    return places


def _suggestion(name: str, present: Iterable[str]) -> str:
    """A "Did you mean" ending for an error, or "". Case is ignored, as it is in SQL."""
    by_folded = {each.casefold(): each for each in present}
    nearest = get_close_matches(name.casefold(), by_folded, 1)
    return f". Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def locate(present: list[Any], names: Iterable[Hashable], argument: str) -> list[int]:
    """Each name's place among those `present`. A name also matches one that prints as it.

    A name that several columns have must be given once for each, and takes them in order.
    """
    wanted = tuple(map(str, names))
    unique = {str(name): j for j, name in enumerate(present)}
    if len(unique) == len(present) and unique.keys() >= set(wanted):
        return [unique[name] for name in wanted]
    places = _places_by_text(present)
    for name, count in Counter(wanted).items():
        if len(places.get(name, ())) not in (1, count):
            problem = "are several columns" if name in places else "is no column"
            listed = ", ".join(map(repr, present[:20])) + ", ..." * (len(present) > 20)
            hint = "" if name in places else _suggestion(name, places)
            raise ValueError(f"{argument}: there {problem} named {name!r} among {listed}{hint}")
    return [places[name].pop(0) if len(places[name]) > 1 else places[name][0] for name in wanted]


def resolve(present: list[Any], names: Iterable[Hashable], argument: str) -> list[Any]:
    """The entries of `present` that the names match, as `locate` finds them."""
    return [present[j] for j in locate(present, names, argument)]


def pandas_columns(frame: Any, places: list[int]) -> list[Any]:
    """The columns at these places. pandas' lookup by name goes stale if a name is overwritten."""
    by_place = frame.iloc(axis=1)
    return [by_place[j] for j in places]


def columns_at(frame: Any, present: list[Any], places: list[int]) -> list[Any]:
    backend = backend_of(frame)
    if backend == "pyarrow":
        return [frame.column(j) for j in places]
    if is_a(frame, "pandas", "DataFrame"):
        return pandas_columns(frame, places)
    return [frame[present[j]] for j in places]


def pick(frame: Any, names: Iterable[Hashable], argument: str) -> list[Any]:
    """The named columns of a frame."""
    present = column_names(frame) or []
    return columns_at(frame, present, locate(present, names, argument))


def lists_names(value: Any, present: Iterable[Any] = ()) -> bool:
    """Whether an argument that came with `data=` lists several columns.

    A tuple does, unless it is itself one of the names `present`, as under a pandas MultiIndex.
    """
    if isinstance(value, tuple):
        return str(value) not in map(str, present)
    textual = isinstance(value, np.ndarray) and value.dtype.kind in "OUT"
    return textual or isinstance(value, list) or is_a(value, "pandas", "Index")


def names_columns(value: Any) -> bool:
    """Whether an argument that came with `data=` names columns, rather than holding values."""
    return lists_names(value) or isinstance(value, str) or not hasattr(value, "__len__")


def own_name(column: Any) -> str | None:
    """The name of a series, as text; None if it has none."""
    name = getattr(column, "name", None)
    return None if name is None else str(name) or None
