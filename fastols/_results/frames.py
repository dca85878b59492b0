"""Columns as a frame of the user's own library."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastols._errors import require_extra

BACKENDS = ("pandas", "polars", "pyarrow")


def make_frame(
    columns: Iterable[tuple[str, np.ndarray]], backend: str | None, own: str | None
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
        named[name] = values.tolist() if values.dtype.kind == "O" else np.array(values)
    return library.table(named) if backend == "pyarrow" else library.DataFrame(named)
