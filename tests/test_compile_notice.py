"""The line that says why a first call takes seconds. Each new dtype compiles a reader."""

import sys
import threading
from types import SimpleNamespace

import pytest

from fastols import _progress

CALLS = """
    import io, sys
    import numpy as np
    import fastols
    from fastols import _progress

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def lines_after_fit(stream, dtype, **options):
        sys.stderr = stream
        fastols.ols(np.arange(5, dtype=dtype), np.arange(5.0) ** 2, **options)
        return stream.getvalue().splitlines()

    _progress._COMPILE_PATIENCE = 0
    print(lines_after_fit(Terminal(), "float64"))
    print(len(lines_after_fit(Terminal(), "float64")))
    print(len(lines_after_fit(io.StringIO(), "int8")))
    print(len(lines_after_fit(Terminal(), "int16", progress=False)))
    _progress._waits.clear()  # as if the user had paused
    print(len(lines_after_fit(Terminal(), "int32")))
    _progress._COMPILE_PATIENCE = 3600
    _progress._waits.clear()
    print(len(lines_after_fit(Terminal(), "uint8")))
"""


def test_one_line_for_someone_who_waits(python, tmp_path):
    first, *counts = python(CALLS, NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    assert first.count("fastols is compiling") == 1
    assert "happens once" in first
    compiled_already, piped, silenced, later, brief = map(int, counts)
    assert (compiled_already, piped, silenced, later, brief) == (0, 0, 0, 1, 0)


def test_a_helper_thread_speaks_for_its_caller(monkeypatch):
    def compile_on_a_helper():
        helper = threading.Thread(target=_progress.for_this_call(_progress.note_compiling))
        helper.start()
        helper.join()

    written = []
    terminal = SimpleNamespace(isatty=lambda: True, write=written.append, flush=lambda: None)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(_progress, "_COMPILE_PATIENCE", 0)
    monkeypatch.setattr(_progress, "_waits", {})
    with _progress.progress_bar(False):
        compile_on_a_helper()
    assert not written
    compile_on_a_helper()
    assert "".join(written).count("fastols is compiling") == 1


@pytest.mark.parametrize("stream", [None, SimpleNamespace(write=len)])
def test_any_stderr_will_do(monkeypatch, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "_COMPILE_PATIENCE", 0)
    monkeypatch.setattr(_progress, "_waits", {})
    _progress.note_compiling()
    assert [wait.is_announced for wait in _progress._waits.values()] == [True]
