"""The compile policy: every compiled function goes through one of these decorators."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.ccallback import CFunc

from fastols._kernels.disk_cache import CheckedCache

Compiled = Callable[..., Any]

if numba.config.DISABLE_JIT:
    raise ImportError(
        "fastols cannot run with NUMBA_DISABLE_JIT set: its kernels use SIMD instructions, which "
        "Python cannot interpret. Unset it"
    )


def _cpu_features() -> str:
    if numba.config.CPU_FEATURES is not None:
        return str(numba.config.CPU_FEATURES)
    return str(binding.get_host_cpu_features().flatten())


LANES = 8 if "+avx512f" in _cpu_features() else 4

# Numba keys its disk cache on a function's own file, so it misses a changed callee elsewhere.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_FINGERPRINT = hashlib.sha256(_SOURCES).hexdigest()[:12]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(compiled: Any) -> Any:
    with suppress(RuntimeError):  # no writable cache folder: compile in every process
        compiled._cache = CheckedCache(compiled.__wrapped__)
    return compiled


def kernel(function: Compiled) -> Compiled:
    """Compile an entry point on first use, cached on disk, that runs without the GIL."""
    function.__qualname__ += f"_{_FINGERPRINT}"
    return _cached(numba.njit(nogil=True, **_OPTIONS)(function))


def brief_kernel(function: Compiled) -> Compiled:
    """Like `kernel`, for microseconds of work: winning the GIL back would take longer."""
    function.__qualname__ += f"_{_FINGERPRINT}"
    return _cached(numba.njit(**_OPTIONS)(function))


def routine(function: Compiled) -> Compiled:
    """Compile a part of kernels. It cannot allocate, which spares it all reference counting."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inlined(function: Compiled) -> Compiled:
    """A `routine` that is always inlined: passing its arrays would take longer than its work."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def callback(function: Compiled, signature: Any, variant: str) -> Any:
    """Compile one variant of a closure now; kernels call it through its `address`.

    The closure may hold only plain numbers: its pickle is part of the cache key.
    """
    function.__qualname__ += f"_{variant}_{_FINGERPRINT}"
    options = {"error_model": "numpy", "_nrt": False}
    compiled = _cached(CFunc(function, (signature.args, signature.return_type), {}, options))
    compiled.compile()
    return compiled


def cache_folder() -> str | None:
    """Where compiled kernels are kept, or None if no folder is writable."""
    probe: Any = _cached(numba.njit(_cpu_features))
    return probe.stats.cache_path
