"""Warnings, and the errors for a bad value, too little memory or a missing optional package."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

_SYSTEM_ROOT = Path("/")
_ALWAYS_FITS = 2**26  # bytes; less than importing Numba takes


class RankWarning(UserWarning):
    """Some columns depend on others, so the answer is the one of minimum norm."""


class AccuracyWarning(UserWarning):
    """The answer may have fewer correct digits than fastols promises."""


class BadValueError(ValueError):
    """A bad value. Its args are (problem, row, suffix), so `after` can add a batch's offset."""

    def __str__(self) -> str:
        # Polars raises it again with only its text.
        return "{} at row {}{}".format(*self.args) if len(self.args) == 3 else super().__str__()

    def after(self, rows: int) -> "BadValueError":
        problem, row, rest = self.args
        return BadValueError(problem, rows + row, rest)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line outside fastols, however deep the call."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastols."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)


def require_extra(module: str, extra: str | None = None) -> Any:
    """Import an optional module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        how = (
            f'In a clone of fastols, run: pip install ".[{extra}]"'
            if extra
            else f"Run: pip install {library}"
        )
        raise ImportError(f"this needs {library}. {how}") from error


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Linux's memory limits on this process's control group, and on the groups that hold it.

    A container may see its own group at the top, whatever its path says, so the top is read too.
    """
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            top = root / "sys/fs/cgroup"
            name = "memory.max"
        elif "memory" in controllers.split(","):
            top = root / "sys/fs/cgroup/memory"
            name = "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            if (limit := _read(top / folder / name).strip()).isdigit():  # else it is "max"
                yield int(limit)


@cache
def _installed_memory() -> int:
    """The bytes that the machine has, or that its container allows."""
    import psutil

    return min([int(psutil.virtual_memory().total), *_cgroup_limits(_SYSTEM_ROOT)])


def require_memory(values: int, what: str, remedy: str) -> None:
    """Refuse at once to allocate more float64 values than the process can hold."""
    size = 8 * values
    if size > _ALWAYS_FITS and size > _installed_memory():
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has "
            f"{_installed_memory() / 1e9:,.1f} GB for this process. {remedy}"
        )
