"""Compiled kernels on disk: when they are stale or damaged, and wherever fastols is installed."""

import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

import fastols

# It prints a constant of another module, and how often the kernel was loaded instead of compiled.
ALLOCATE = """
    import numpy
    from fastols._core.linalg.products import as_block as kernel
    print(len(kernel(numpy.ones((1, 1))).values), sum(kernel.stats.cache_hits.values()))
"""
SCORE = """
    import fastols
    print(fastols.metrics.mean_squared_error([1.0], [3.0]))
"""
INFO = """
    from fastols._cli import main
    main(["info"])
"""
COMPILED = ["4", "0"]
LOADED = ["4", "1"]

pytestmark = pytest.mark.slow
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has other permissions")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A folder with a copy of the package, and no cache anywhere that the copy would look."""
    folder = tmp_path / "install"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fastols.__file__).parent, folder / "fastols", ignore=ignored)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return folder


def widen_tiles(install):
    blocks = install / "fastols/_core/reading/blocks.py"
    blocks.write_text(blocks.read_text("utf-8").replace("TILE = 4", "TILE = 8"), "utf-8")


def test_a_change_in_another_folder_makes_the_cache_stale(install, python):
    assert python(ALLOCATE, install).split() == COMPILED
    assert python(ALLOCATE, install).split() == LOADED
    widen_tiles(install)
    assert python(ALLOCATE, install).split() == ["8", "0"]


def test_an_edited_kernel_reaches_its_cached_callers(install, python):
    code = "import fastols; print(fastols.simple([0.0, 1.0, 2.0], [1.0, 3.0, 5.0]).slope)"
    assert python(code, install) == "2.0"
    edited = install / "fastols/_core/solving/solution.py"
    source = edited.read_text("utf-8")
    edited.write_text(source.replace("= slope * (scales[j]", "= -slope * (scales[j]"), "utf-8")
    assert python(code, install) == "-2.0"


def test_an_edit_in_a_feature_refreshes_its_kernels(install, python):
    code = """
        import numpy
        from fastols._effects.sweeps import multiply_rows as kernel
        rows = numpy.ones((1, 4))
        kernel(rows, numpy.full(1, 3.0), rows)
        print(rows[0, 0], sum(kernel.stats.cache_hits.values()))
    """
    assert python(code, install).split() == ["3.0", "0"]
    assert python(code, install).split() == ["3.0", "1"]
    edited = install / "fastols/_effects/sweeps.py"
    source = edited.read_text("utf-8")
    edited.write_text(source.replace("quad_of(factors[", "quad_of(-factors["), "utf-8")
    assert python(code, install).split() == ["-3.0", "0"]


@needs_posix
def test_no_writable_cache_folder(install, python):
    # A file in the way stops even root from making the folders.
    for package in list(install.rglob("__init__.py")):
        blocked = package.with_name("__pycache__")
        blocked.touch()
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    printed = python(ALLOCATE + SCORE + INFO, install, **variables)
    assert printed.split()[:3] == [*COMPILED, "4.0"]
    assert "none is writable" in printed


def run_bound_by_permissions(code, install, **variables):
    """Like the `python` fixture, but root too cannot write to a read-only folder."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and there is no setpriv to stop that")
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all", *command]
    return subprocess.check_output(command, cwd=install, env=os.environ | variables, text=True)


@needs_posix
@pytest.mark.parametrize(
    ("when_built", "when_run"),
    [(None, None), ("kernels", "kernels"), (None, "../scratch")],
    ids=["in the install", "in NUMBA_CACHE_DIR", "beside an empty NUMBA_CACHE_DIR"],
)
def test_a_read_only_cache_is_used(install, python, when_built, when_run):
    def naming(folder):
        return {"NUMBA_CACHE_DIR": str(install / folder)} if folder else {}

    assert python(ALLOCATE, install, **naming(when_built)).split() == COMPILED
    image = sorted(install.rglob("*"))
    subprocess.check_call(["chmod", "-R", "a-w", install])
    try:
        printed = run_bound_by_permissions(ALLOCATE + SCORE + INFO, install, **naming(when_run))
    finally:
        subprocess.check_call(["chmod", "-R", "u+w", install])
    assert printed.split()[:3] == [*LOADED, "4.0"]  # the score's kernel was not in the cache
    assert f"also read     {install}" in printed
    assert sorted(install.rglob("*")) == image


@pytest.mark.parametrize("is_named", [False, True], ids=["in the install", "in NUMBA_CACHE_DIR"])
def test_a_moved_install_keeps_its_cache(install, python, is_named):
    """A reader is a closure over other functions, which know the path of their files."""
    code = """
    import numpy as np
    from fastols._core.reading import readers
    from fastols._jit import decorators
    readers.reader("rows", np.dtype("f4"))
    print(sum(decorators._called_by_address[0].stats.cache_hits.values()))
    """

    def run(folder):
        variables = {"NUMBA_CACHE_DIR": str(folder / "kernels")} if is_named else {}
        return python(ALLOCATE + code, folder, **variables).split()

    assert run(install) == [*COMPILED, "0"]
    moved = install.with_name("moved")
    shutil.copytree(install, moved, copy_function=shutil.copyfile)  # with new times
    shutil.rmtree(install)
    assert run(moved) == [*LOADED, "1"]


@pytest.mark.parametrize("is_bytecode", [False, True], ids=["sources", "bytecode alone"])
def test_an_install_in_a_zip(install, python, tmp_path, is_bytecode):
    def run(name):
        archive = tmp_path / name
        with zipfile.PyZipFile(archive, "w") as zipped:
            if is_bytecode:
                zipped.writepy(install / "fastols")
            else:
                for path in install.rglob("*.py"):
                    zipped.write(path, path.relative_to(install))
        code = ALLOCATE + f"    import fastols; assert {name!r} in fastols.__file__"
        variables = {"PYTHONPATH": str(archive), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        return python(code, tmp_path, **variables).split()

    assert run("first.zip") == COMPILED
    assert run("same.egg") == LOADED
    widen_tiles(install)
    assert run("edited.zip") == ["8", "0"]


def test_code_for_another_processor_is_not_run(tmp_path, python):
    folder = str(tmp_path)
    assert python(ALLOCATE, NUMBA_CACHE_DIR=folder).split() == COMPILED
    assert python(ALLOCATE, NUMBA_CACHE_DIR=folder, NUMBA_CPU_NAME="generic").split() == COMPILED
    assert python(ALLOCATE, NUMBA_CACHE_DIR=folder).split() == LOADED


def flip_a_byte(content):
    middle = len(content) // 3
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


def test_damaged_cache_files_are_compiled_again(tmp_path, python):
    code = """
    import numpy as np
    from fastols._core.reading import blocks
    from fastols._core.reading import readers
    from fastols._jit import decorators
    readers.reader("columns", np.dtype("f4"))
    (read,) = decorators._called_by_address
    print(len(blocks.new_block(1, 1).values))
    print(*(sum(kernel.stats.cache_hits.values()) for kernel in (blocks.new_block, read)))
    """

    def run():
        return python(code, NUMBA_CACHE_DIR=str(tmp_path)).split()

    assert run() == ["4", "0", "0"]
    for damage in (lambda content: content[: len(content) // 2], lambda content: b"", flip_a_byte):
        for path in tmp_path.rglob("*.nbc"):
            path.write_bytes(damage(path.read_bytes()))
        assert run() == ["4", "0", "0"]
    assert run() == ["4", "1", "1"]


def test_a_cache_file_of_another_signature_is_not_run(tmp_path, python):
    code = """
    import numpy as np
    from fastols._inputs.keys.codes import number_hashed
    for dtype in (np.int64, np.int8):
        print(*number_hashed(np.array([5, 7, 5], dtype))[0])
    """
    expected = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == expected == "0 1 0\n0 1 0"
