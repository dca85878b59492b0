"""The columns of frames, by name. No frame library is imported to recognise one."""

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

_remembered: Any = lru_cache(maxsize=4096)


@_remembered
def _is_subclass(kind: type, module: str, classes: tuple[str, ...]) -> bool:
    library = sys.modules.get(module)
    return library is not None and any(issubclass(kind, getattr(library, c)) for c in classes)


def is_a(value: Any, module: str, *classes: str) -> bool:
    return _is_subclass(type(value), module, classes)


class _Listed(NamedTuple):
    """The names in a pandas index, which never changes."""

    columns: Callable[[], Any]  # a weak reference to it
    names: list[Hashable]
    texts: tuple[str, ...]


_latest = _Listed(lambda: None, [], ())


def _names_in(columns: Any) -> list[Hashable]:
    """`tolist`, which Arrow does five times as fast for text that it holds."""
    dtype = columns.dtype
    if is_a(dtype, "pandas", "StringDtype") and dtype.storage == "pyarrow":
        texts = columns.array.__arrow_array__()
        if not texts.null_count:
            return list(texts.to_pylist())
    return list(columns.tolist())


def _listed(columns: Any) -> _Listed:
    """Listing them takes as long as a small fit, and one call asks several times."""
    global _latest
    if (latest := _latest).columns() is not columns:
        names = _names_in(columns)
        latest = _latest = _Listed(weakref.ref(columns), names, tuple(map(str, names)))
    return latest


@_remembered
def _name_lister(kind: type) -> Callable[[Any], Any] | None:
    if _is_subclass(kind, "polars", ("DataFrame",)):
        return lambda frame: frame.columns
    if _is_subclass(kind, "pandas", ("DataFrame",)):
        return lambda frame: _listed(frame.columns).names
    if _is_subclass(kind, "pyarrow", ("Table", "RecordBatch")):
        return lambda frame: frame.schema.names
    if issubclass(kind, np.ndarray):
        return lambda array: array.dtype.names or None
    is_dict = issubclass(kind, Mapping) and not hasattr(kind, "tocsr")  # a DOK matrix is one too
    return list if is_dict else None


def column_names(frame: Any) -> list[Hashable] | None:
    """The names in an in-memory frame or a dict of columns; None for anything else."""
    lister = _name_lister(type(frame))
    names = lister and lister(frame)
    return None if names is None else list(names)


def name_texts(frame: Any) -> tuple[str, ...] | None:
    """Those of a pandas, Polars or Arrow frame, as they print; None for anything else."""
    backend = _library_of(type(frame))
    if (lister := backend and _name_lister(type(frame))) is None:
        return None
    return _listed(frame.columns).texts if backend == "pandas" else tuple(lister(frame))


@_remembered
def _library_of(kind: type) -> str | None:
    library = kind.__module__.partition(".")[0]
    return library if library in ("pandas", "polars", "pyarrow") else None


def backend_of(value: Any) -> str | None:
    return _library_of(type(value))


def _places_by_text(present: list[Any]) -> dict[str, list[int]]:
    """Where each name is. pandas' name ("y", ""), which has unused levels, is also "y"."""
    places: dict[str, list[int]] = {}
    for j, name in enumerate(present):
        places.setdefault(str(name), []).append(j)
    for j, name in enumerate(present):
        if isinstance(name, tuple) and set(name[1:]) == {""}:
            places.setdefault(str(name[0]), [j])
    return places


@lru_cache(maxsize=16)
def plain_places(
    present: tuple[str, ...], *groups: tuple[str, ...]
) -> tuple[tuple[int, ...], ...] | None:
    """Where each group's names are, if none is absent or repeated. Each batch asks again."""
    places = {name: j for j, name in enumerate(present)}
    if len(places) < len(present) or not places.keys() >= set().union(*groups):
        return None
    return tuple(tuple(map(places.__getitem__, names)) for names in groups)


def _suggestion(name: str, present: Iterable[str]) -> str:
    """The end of an error, with the nearest name. Case is ignored, as it is in SQL."""
    by_folded = {each.casefold(): each for each in present}
    nearest = get_close_matches(name.casefold(), by_folded, 1)
    return f". Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def locate(present: list[Any], names: Iterable[Hashable], argument: str) -> list[int]:
    """Each name's place among those `present`. A name also matches one that prints as it.

    A name that several columns have must be given once for each, and takes them in order.
    """
    wanted = tuple(map(str, names))
    if (found := plain_places(tuple(map(str, present)), wanted)) is not None:
        return list(found[0])
    places = _places_by_text(present)
    for name, count in Counter(wanted).items():
        if len(places.get(name, ())) not in (1, count):
            problem = "are several columns" if name in places else "is no column"
            listed = ", ".join(map(repr, present[:20])) + ", ..." * (len(present) > 20)
            hint = "" if name in places else _suggestion(name, places)
            raise ValueError(f"{argument}: there {problem} named {name!r} among {listed}{hint}")
    return [places[name].pop(0) if len(places[name]) > 1 else places[name][0] for name in wanted]


def resolve(present: list[Any], names: Iterable[Hashable], argument: str) -> list[Any]:
    """Each name as it is among those `present`."""
    return [present[j] for j in locate(present, names, argument)]


def columns_at(frame: Any, present: list[Any], places: list[int]) -> list[Any]:
    backend = backend_of(frame)
    if backend == "pyarrow":
        return [frame.column(j) for j in places]
    if is_a(frame, "pandas", "DataFrame") and not frame.columns.is_unique:
        return [frame.iloc[:, j] for j in places]
    return [frame[present[j]] for j in places]


def pick(frame: Any, names: Iterable[Hashable], argument: str) -> list[Any]:
    """The named columns of a frame."""
    present = column_names(frame) or []
    return columns_at(frame, present, locate(present, names, argument))


def is_names(value: Any, present: Iterable[Any] = ()) -> bool:
    """Whether an argument that came with `data=` lists several columns.

    A tuple does, unless it is itself one of the names `present`, as under a pandas MultiIndex.
    """
    if isinstance(value, tuple):
        return str(value) not in map(str, present)
    textual = isinstance(value, np.ndarray) and value.dtype.kind in "OUT"
    return textual or isinstance(value, list) or is_a(value, "pandas", "Index")


def names_columns(value: Any) -> bool:
    """Whether an argument that came with `data=` names columns, rather than holding values."""
    return is_names(value) or isinstance(value, str) or not hasattr(value, "__len__")


def own_name(column: Any) -> str | None:
    """That of a series, as it prints; None if it has none."""
    name = getattr(column, "name", None)
    return None if name is None else str(name) or None
