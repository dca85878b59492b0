"""The warnings that fastols gives, and its refusals for want of memory or of an extra."""

import importlib
import sys
import warnings
from functools import cache
from typing import Any


class RankWarning(UserWarning):
    """Some columns depend on others, so the answer is the one of minimum norm."""


class AccuracyWarning(UserWarning):
    """The answer may have fewer correct digits than fastols promises."""


class BadValueError(ValueError):
    """A bad value, at a row whose number can be corrected once its batch's place is known."""

    def __str__(self) -> str:
        return "{} at row {}{}".format(*self.args)

    def after(self, rows: int) -> "BadValueError":
        problem, row, rest = self.args
        return BadValueError(problem, rows + row, rest)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line outside fastols, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastols."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require_extra(module: str, extra: str | None = None) -> Any:
    """Import an optional module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        how = (
            f'In a clone of fastols, run: pip install ".[{extra}]"'
            if extra
            else f"Run: pip install {module}"
        )
        raise ImportError(f"this needs {module.partition('.')[0]}. {how}") from error


@cache
def _installed_memory() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def require_memory(values: int, what: str, remedy: str) -> None:
    """Refuse at once to allocate more float64 values than the machine can hold."""
    size = 8 * values
    if size > 2**28 and size > _installed_memory():
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has "
            f"{_installed_memory() / 1e9:,.1f} GB. {remedy}"
        )
