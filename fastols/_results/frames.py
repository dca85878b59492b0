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


def make_frame(
    columns: Iterable[tuple[str, np.ndarray]],
    backend: str | None,
    own: str | None,
    index: Any = None,
) -> Any:
    """A name that is already taken gains underscores, so that no column is lost."""
    backend = backend or own or "pandas"
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    library = require_extra(backend)
    named: dict[str, Any] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        named[name] = _unboxed(values) if values.dtype.kind == "O" else np.array(values)
    if backend == "pandas":
        return library.DataFrame(named, index=index)
    return library.table(named) if backend == "pyarrow" else library.DataFrame(named)
