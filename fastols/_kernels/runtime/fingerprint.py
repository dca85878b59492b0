"""What makes a cached kernel stale.

Numba keys its disk cache on a function's own file, so it misses a changed routine or constant in
another. A kernel's name in the cache therefore includes a hash of every file that it imports.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

import numba

_PACKAGE = "fastols._kernels."
_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from fastols\._kernels\.([\w.]+) import", re.MULTILINE)


@cache
def _source(module: str) -> bytes:
    return _ROOT.joinpath(*module.split(".")).with_suffix(".py").read_bytes()


@cache
def _dependencies(module: str) -> frozenset[str]:
    imported = (name.decode() for name in _IMPORT.findall(_source(module)))
    return frozenset([module]).union(*map(_dependencies, imported))


@cache
def _digest(module: str) -> bytes:
    return hashlib.sha256(_source(module)).digest()


@cache
def fingerprint(module: str) -> str:
    """A hash of a kernel module and of those that it imports from, however indirectly."""
    modules = sorted(_dependencies(module.removeprefix(_PACKAGE)))
    digest = hashlib.sha256(b"".join(map(_digest, modules))).hexdigest()[:12]
    return f"{digest}_checked" if numba.config.BOUNDSCHECK else digest
