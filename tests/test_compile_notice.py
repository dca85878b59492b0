"""The line that says why a first call takes seconds. Each new dtype compiles a reader."""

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
    _progress._compiling = _progress._Compiling()  # as if the user had paused
    print(len(lines_after_fit(Terminal(), "int32")))
    _progress._COMPILE_PATIENCE = 3600
    _progress._compiling = _progress._Compiling()
    print(len(lines_after_fit(Terminal(), "uint8")))
"""


def test_one_line_for_someone_who_waits(python, tmp_path):
    first, *counts = python(CALLS, NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    assert first.count("fastols is compiling") == 1
    assert "happens once" in first
    compiled_already, piped, silenced, later, brief = map(int, counts)
    assert (compiled_already, piped, silenced, later, brief) == (0, 0, 0, 1, 0)
