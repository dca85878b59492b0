"""Opening what `save` wrote."""

from typing import Any

from fastols._api.accumulator import Accumulator
from fastols._results.fit import Fit
from fastols._results.storage import files
from fastols._results.storage.fit_format import FitParts


def load(path: files.File) -> Any:
    """Read the `Fit` or the `Accumulator` that `save` wrote, from a path or an open file.

    A fit predicts and reports the same bits as before, and an accumulator goes on where it was.
    """
    parts = files.read(path)
    return Fit._of_parts(parts) if isinstance(parts, FitParts) else Accumulator._of_parts(parts)
