"""Running the tour between guard pages, in processes that may crash."""

import os
import platform
import subprocess
import sys

import pytest

from tests.conftest import ROOT

needs_guard_pages = pytest.mark.skipif(sys.platform == "win32", reason="no mprotect here")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="not an x86 processor")

_TOUR = """
from fastols._jit.decorators import LANES
from tests.kernels.memory import census, tour
tour.run()
unused = census.unused()
assert not unused, f"no step in tests/kernels/memory/tour.py reaches: {', '.join(unused)}"
print(LANES)
"""


def run_guarded(code, at_end, **variables):
    """The finished process. After a crash, its `stderr` has the Python stack."""
    start = f"from tests.kernels.memory import guard_pages\nguard_pages.install({at_end})\n"
    return subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", start + code],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=3600,
        check=False,
    )


def lanes_after_tour(at_end, **variables):
    """Assert that every kernel is right and stays within its arrays; returns the SIMD width."""
    done = run_guarded(_TOUR, at_end, **variables)
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return int(done.stdout.split()[-1])
