"""Columns as a frame of the user's own library."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastols._errors import require_extra

BACKENDS = ("pandas", "polars", "pyarrow")


def _unboxed(values: np.ndarray) -> Any:
    first = next((value for value in values if value is not None), None)
    if isinstance(first, np.datetime64 | np.timedelta64):
        return np.array(values.tolist(), first.dtype)  # None becomes NaT
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def distinct_names(names: Iterable[str]) -> list[str]:
    """A name that is already taken gains underscores."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def make_frame(
    columns: Iterable[tuple[str, np.ndarray]],
    backend: str | None,
    own: str | None,
    index: Any = None,
) -> Any:
    """The names are made distinct, so that no column is lost."""
    backend = backend or own or "pandas"
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    library = require_extra(backend)
    names, arrays = zip(*columns, strict=True)
    copies = (_unboxed(each) if each.dtype.kind == "O" else np.array(each) for each in arrays)
    named = dict(zip(distinct_names(names), copies, strict=True))
    if backend == "pandas":
        return library.DataFrame(named, index=index)
    return library.table(named) if backend == "pyarrow" else library.DataFrame(named)
