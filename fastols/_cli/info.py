"""`fastols info`: what a bug report or a benchmark should say about its machine."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import fastols
from fastols._jit.decorators import LANES
from fastols._jit.disk_cache import cache_folders

_LIBRARIES = ("numpy", "numba", "llvmlite", "scipy", "scikit-learn")


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")  # on Linux, `platform` knows only the architecture
    name = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return name[1] if name else platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    return {
        "fastols": fastols.__version__,
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
    }


def machine() -> dict[str, str | int]:
    return {
        "processor": _processor(),
        "platform": platform.platform(),
        "vector_bits": 64 * LANES,
        "threads": fastols.get_num_threads(),
    }


def run() -> int:
    writable, read_only = cache_folders()
    facts = {
        **versions(),
        "processor": _processor(),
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
