"""What can be checked here of the systems that this one is not."""

import tomllib

from packaging.requirements import Requirement

from tests.conftest import ROOT


def numba_allowed(version, sys_platform, platform_machine):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    system = {"sys_platform": sys_platform, "platform_machine": platform_machine}
    return all(
        version in needed.specifier
        for needed in map(Requirement, project["dependencies"])
        if needed.name == "numba" and (needed.marker is None or needed.marker.evaluate(system))
    )


def test_an_intel_mac_gets_the_last_numba_that_has_wheels_for_it():
    assert numba_allowed("0.62.1", "darwin", "x86_64")
    assert not numba_allowed("0.63.0", "darwin", "x86_64")
    assert numba_allowed("0.63.0", "darwin", "arm64")
    assert numba_allowed("0.63.0", "linux", "x86_64")


def test_a_numba_that_nobody_has_tested_is_not_installed():
    assert not numba_allowed("0.99.0", "linux", "x86_64")


def test_the_kernels_tests_are_collected_without_posix_memory_maps(python):
    """As on Windows."""
    code = """
    import mmap, pytest
    for name in ("MAP_PRIVATE", "MAP_ANONYMOUS", "PROT_READ", "PROT_WRITE"):
        vars(mmap).pop(name, None)
    raise SystemExit(pytest.main(["tests/kernels/memory", "--collect-only", "-n0", "-q"]))
    """
    assert "test_guard_pages.py" in python(code)
