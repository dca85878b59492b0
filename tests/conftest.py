import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import fastols
from fastols._sparse import sparse_design

ROOT = Path(__file__).parent.parent
QUICK_SEEDS = 800


def pytest_addoption(parser):
    parser.addoption(
        "--seeds",
        default=f"0:{QUICK_SEEDS}",
        metavar="START:STOP",
        help="the cases of the differential test, one for each seed",
    )
    parser.addoption(
        "--every-build",
        action="store_true",
        help="also run the memory test for other processors, and with checked indexes",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A bare `pytest` leaves out the slow tests. They run when a path or `-m` selects them."""
    for item in items:
        if item.path.is_relative_to(ROOT / "tests/benchmarks"):
            item.add_marker("slow")
    if config.args_source != config.ArgsSource.ARGS and not config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session", autouse=True)
def serial_oracles():
    """BLAS's threads spin, so beside other workers they make an oracle many times slower."""
    import scipy.linalg  # noqa: F401  (only a library that is loaded can be limited)

    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def two_threads():
    """Or fastols would follow BLAS's limit."""
    fastols.set_num_threads(2)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("FASTOLS_REFERENCE_DATA")
    if not folder:
        pytest.skip("FASTOLS_REFERENCE_DATA does not name the folder of reference data sets")
    return Path(folder)


@pytest.fixture(params=["usual route", "stored entries"])
def both_sparse_routes(request, monkeypatch):
    """A narrow sparse X is read in blocks. This also sends it through the kernels of a wide one."""
    if request.param == "stored entries":
        monkeypatch.setattr(sparse_design, "_FEWEST_TERMS", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture
def on_threads():
    """Call a function on 1, 2 and 3 threads, and return the three results."""

    def run(function):
        results = []
        for threads in (1, 2, 3):
            fastols.set_num_threads(threads)
            results.append(function())
        fastols.set_num_threads(2)
        return results

    return run


@pytest.fixture
def python():
    """Run code in a new process, with more environment variables, and return what it printed."""

    def run(code, cwd=ROOT, **variables):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=cwd,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables,  # or each parses anew
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
