"""`fastols info`: what a bug report or a benchmark should say about its machine."""

import platform
from importlib.metadata import version

import fastols
from fastols._jit.decorators import LANES
from fastols._jit.disk_cache import cache_folders

_LIBRARIES = ("numpy", "numba", "llvmlite", "scipy", "scikit-learn")


def run() -> int:
    writable, read_only = cache_folders()
    facts = {
        "fastols": fastols.__version__,
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
        "platform": platform.platform(),
        "vector width": f"{LANES} float64 values ({64 * LANES} bits)",
        "threads": fastols.get_num_threads(),
        "kernel cache": writable or "none is writable; set NUMBA_CACHE_DIR",
    }
    if read_only:
        facts["also read"] = ", ".join(map(str, read_only))
    for name, value in facts.items():
        print(f"{name:<14}{value}")
    return 0
