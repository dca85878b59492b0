"""The progress bar of a long fit."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

PATIENCE = 2.0  # seconds before a bar appears unasked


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


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[None]:
    """Let `show_progress` draw: at once if `wanted`, never if False, else after a while."""
    bar = None if wanted is not None and not wanted else _Bar(bool(wanted))
    token = _current.set(bar)
    try:
        yield
    finally:
        _current.reset(token)
        if bar and bar.display and not bar.display.disable:
            bar.display.stop()


def show_progress(done: int, total: int | None, unit: str = "rows") -> None:
    if bar := _current.get():
        bar.show(done, total, unit)
