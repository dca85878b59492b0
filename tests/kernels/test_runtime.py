"""The compile cache and the threads, in the places where Numba programs tend to break."""

import os
import shutil
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fastols
from fastols._kernels.runtime.interrupts import ctrl_c_deferred
from fastols._kernels.runtime.structs import Struct
from tests.kernels.memory import census

DATA = """
    import numpy as np, fastols
    fastols.set_num_threads(2)
    X = np.random.default_rng(0).standard_normal((200_000, 4))
    y = X[:, 0] + np.sin(np.arange(len(X)))
    expected = fastols.ols(X, y).params
"""
ALLOCATE = """
    import numpy
    from fastols._kernels.linalg.products import as_block as kernel
    from fastols._kernels.runtime import jit
    print(len(kernel(numpy.ones((1, 1))).values), sum(kernel.stats.cache_hits.values()))
    print(jit.cache_folder() is not None)
"""


@pytest.fixture
def install(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fastols.__file__).parent, tmp_path / "fastols", ignore=ignored)
    return tmp_path


def test_a_change_in_another_folder_makes_the_cache_stale(install, python):
    assert python(ALLOCATE, install).split() == ["4", "0", "True"]
    assert python(ALLOCATE, install).split() == ["4", "1", "True"]
    blocks = install / "fastols/_kernels/reading/blocks.py"
    blocks.write_text(blocks.read_text("utf-8").replace("TILE = 4", "TILE = 8"), "utf-8")
    assert python(ALLOCATE, install).split() == ["8", "0", "True"]


def test_an_edited_kernel_reaches_its_cached_callers(install, python):
    code = "import fastols; print(fastols.simple([0.0, 1.0, 2.0], [1.0, 3.0, 5.0]).slope)"
    assert python(code, install) == "2.0"
    edited = install / "fastols/_kernels/solving/solution.py"
    source = edited.read_text("utf-8")
    edited.write_text(source.replace("= slope * (scales[j]", "= -slope * (scales[j]"), "utf-8")
    assert python(code, install) == "-2.0"


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder cannot be moved")
def test_no_writable_cache_folder(install, python):
    # A file in the way stops even root from making the folders.
    for package in list((install / "fastols/_kernels").rglob("__init__.py")):
        blocked = package.with_name("__pycache__")
        blocked.touch()
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    code = ALLOCATE + "    import fastols; print(fastols.metrics.mean_squared_error([1.], [3.]))"
    assert python(code, install, **variables).split() == ["4", "0", "False", "4.0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_fit_fork_fit(python):
    code = """
    import os, threading
    if (child := os.fork()) == 0:
        same = np.array_equal(fastols.ols(X, y).params, expected)
        os._exit(0 if same and threading.active_count() == 2 else 1)
    print(os.waitpid(child, 0)[1])
    """
    assert python(DATA + code) == "0"


def test_fit_at_exit_and_no_heavy_imports(python):
    code = """
    import atexit, sys
    print([name for name in ("sklearn", "pandas", "polars", "rich") if name in sys.modules])
    fastols.set_num_threads(3)
    atexit.register(lambda: print(np.array_equal(fastols.ols(X, y).params, expected)))
    """
    assert python(DATA + code).split() == ["[]", "True"]


@pytest.mark.skipif(sys.platform == "win32", reason="no interval timer here")
def test_ctrl_c_stops_a_fit_that_would_take_hours(python):
    code = """
    import signal
    endless, zeros = (np.broadcast_to(a[0], (10**12, *a.shape[1:])) for a in (X, y))
    fastols.ols(endless[:9, :0], zeros[:9])
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        fastols.ols(endless, zeros)
    except KeyboardInterrupt:
        print(np.array_equal(fastols.ols(X, y).params, expected))
    """
    assert python(DATA + code) == "True"


def test_eight_callers_at_once(rng):
    X = rng.standard_normal((100_000, 6))
    targets = [X @ rng.standard_normal(6) + rng.standard_normal(len(X)) for _ in range(32)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda y: fastols.ols(X, y).params, targets))
    np.testing.assert_array_equal(together, [fastols.ols(X, y).params for y in targets])


def test_thread_limits(python):
    with threadpool_limits(1):
        if sys.platform != "darwin":  # Accelerate has no limit to read
            assert fastols.get_num_threads() == 1
        fastols.set_num_threads(3)
        assert fastols.get_num_threads() == 3
        fastols.set_num_threads(None)
    assert python("import fastols; print(fastols.get_num_threads())", NUMBA_NUM_THREADS="1") == "1"
    with pytest.raises(ValueError, match="at least 1"):
        fastols.set_num_threads(0)


def flip_a_byte(content):
    middle = len(content) // 3
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damaged_cache_files_are_compiled_again(tmp_path, python, suffix):
    code = """
    import numpy as np
    from fastols._kernels.reading import blocks, readers
    from fastols._kernels.runtime import jit
    readers.reader("columns", np.dtype("f4"))
    (read,) = jit._called_by_address
    print(len(blocks.new_block(1, 1).values))
    print(*(sum(kernel.stats.cache_hits.values()) for kernel in (blocks.new_block, read)))
    """

    def run():
        return python(code, NUMBA_CACHE_DIR=str(tmp_path)).split()

    assert run() == ["4", "0", "0"]
    for damage in (lambda content: content[: len(content) // 2], lambda content: b"", flip_a_byte):
        for path in tmp_path.rglob(f"*.{suffix}"):
            path.write_bytes(damage(path.read_bytes()))
        assert run() == ["4", "0", "0"]
    assert run() == ["4", "1", "1"]


def test_a_cache_file_of_another_signature_is_not_run(tmp_path, python):
    code = """
    import numpy as np
    from fastols._kernels.reading.keys import number_hashed
    for dtype in (np.int64, np.int8):
        print(*number_hashed(np.array([5, 7, 5], dtype))[0])
    """
    expected = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == expected == "0 1 0\n0 1 0"


def test_disabling_the_compiler_is_refused(python):
    code = """
    try:
        import fastols
    except ImportError as error:
        print(error)
    """
    assert "NUMBA_DISABLE_JIT" in python(code, NUMBA_DISABLE_JIT="1")


def test_no_two_structs_share_a_name():
    """Numba would take one for the other, and look up each call's kernel the slow way."""
    census.import_all()
    names = Counter(kind.__name__ for kind in Struct.__subclasses__())
    assert len(names) > 10
    assert [name for name, count in names.items() if count > 1] == []


def test_ctrl_c_waits_until_machine_code_is_in_place():
    finished = []

    def interrupted():
        with ctrl_c_deferred():
            signal.raise_signal(signal.SIGINT)
            finished.append(True)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert finished
