"""Telling someone who waits what for: the progress bar of a long fit, and the note of compiling."""

import math
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

PATIENCE = 2.0  # seconds before a bar appears unasked
_COMPILE_PATIENCE = 1.0
_COMPILE_NOTICE = "fastols is compiling code for this call. That happens once: it is kept on disk."


class _Bar:
    def __init__(self, forced: bool) -> None:
        self.forced, self.due = forced, time.monotonic() + (0 if forced else PATIENCE)
        self.display: Any = None

    def show(self, done: int, total: int | None, unit: str) -> None:
        if self.display is None:
            if time.monotonic() < self.due:
                return
            self.start()
        self.display.update(0, completed=done, total=total, unit=unit)

    def start(self) -> None:
        from rich import progress
        from rich.console import Console

        console = Console(file=None if "ipykernel" in sys.modules else sys.stderr)
        self.display = progress.Progress(
            "fitting",
            progress.BarColumn(),
            "{task.completed:,} {task.fields[unit]}",
            progress.TimeElapsedColumn(),
            console=console,
            transient=not self.forced,
            disable=not (self.forced or console.is_terminal or console.is_jupyter),
        )
        self.display.add_task("", unit="")
        self.display.start()


_current: ContextVar[_Bar | None] = ContextVar("fastols.bar", default=None)
_is_silenced = ContextVar("fastols.silenced", default=False)


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[None]:
    """Let `show_progress` draw: at once if `wanted`, never if False, else after a while."""
    is_silenced = wanted is not None and not wanted
    bar = None if is_silenced else _Bar(bool(wanted))
    bar_token = _current.set(bar)
    silence_token = _is_silenced.set(is_silenced)
    try:
        yield
    finally:
        _current.reset(bar_token)
        _is_silenced.reset(silence_token)
        if bar and bar.display and not bar.display.disable:
            bar.display.stop()


def show_progress(done: int, total: int | None, unit: str = "rows") -> None:
    if bar := _current.get():
        bar.show(done, total, unit)


@dataclass
class _Compiling:
    """The compiling that one call has done. Numba compiles in one thread at a time."""

    place: tuple[str, int] | None = None  # of the call in the user's code
    start: float = 0.0
    latest: float = -math.inf
    is_announced: bool = False


_compiling = _Compiling()


def _place_of_call() -> tuple[str, int] | None:
    """The line that called into fastols; None on a helper thread, which no user's line started."""
    place = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module == "fastols._threads" and frame.f_code.co_name == "_help":
            return None
        if module.startswith("fastols.") and frame.f_back:
            place = frame.f_back.f_code.co_filename, frame.f_back.f_lasti
    return place


def note_compiling() -> None:
    """Called for each function that is compiled. Says so once a call has waited a while for it."""
    global _compiling
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not is_watched or _is_silenced.get() or (place := _place_of_call()) is None:
        return
    now = time.monotonic()
    if place != _compiling.place or now - _compiling.latest > PATIENCE:
        _compiling = _Compiling(place, now)
    _compiling.latest = now
    if now - _compiling.start >= _COMPILE_PATIENCE and not _compiling.is_announced:
        _compiling.is_announced = True
        print(_COMPILE_NOTICE, file=sys.stderr, flush=True)
