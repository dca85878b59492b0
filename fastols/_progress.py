"""The progress bar of a long fit, and the notice that code is being compiled."""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any

PATIENCE = 2.0  # seconds before a bar appears unasked
_COMPILE_PATIENCE = 1.0
_LONGEST_PAUSE = 5.0  # seconds without compiling, after which a new wait begins
_COMPILE_NOTICE = (
    "fastols is compiling code for this call. That happens once; later calls reuse it."
)


class _Bar:
    def __init__(self, forced: bool) -> None:
        self.forced = forced
        self.due = time.monotonic() + (0 if forced else PATIENCE)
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
class _Wait:
    """The compiling that one call has done. Numba compiles in one thread at a time."""

    start: float
    latest: float
    is_announced: bool = False


_waits: dict[tuple[str, int] | None, _Wait] = {}  # by the place of the call in the user's code
_caller: ContextVar[int | None] = ContextVar("fastols.caller", default=None)


def for_this_call(job: Callable[[], None]) -> Callable[[], None]:
    """Wrap a job so that, on a helper thread, it counts as part of this thread's current call."""
    context = copy_context()
    context.run(_caller.set, threading.get_ident())
    return lambda: context.copy().run(job)


def _place_of_call() -> tuple[str, int] | None:
    """The line that called into fastols."""
    innermost = sys._current_frames().get(_caller.get() or 0) or sys._getframe()
    place = None
    for frame, _ in traceback.walk_stack(innermost):
        if frame.f_globals.get("__name__", "").startswith("fastols.") and frame.f_back:
            place = frame.f_back.f_code.co_filename, frame.f_back.f_lasti
    return place


def note_compiling() -> None:
    """Record that a function is being compiled. Print a notice once a call has waited a while."""
    if _is_silenced.get():
        return
    now = time.monotonic()
    place = _place_of_call()
    wait = _waits.get(place)
    if wait is None or now - wait.latest > _LONGEST_PAUSE:
        wait = _waits[place] = _Wait(now, now)
    wait.latest = now
    if now - wait.start >= _COMPILE_PATIENCE and not wait.is_announced:
        wait.is_announced = True
        with suppress(AttributeError, OSError, ValueError):  # stderr may be anything, or closed
            if "ipykernel" in sys.modules or sys.stderr.isatty():
                print(_COMPILE_NOTICE, file=sys.stderr, flush=True)
