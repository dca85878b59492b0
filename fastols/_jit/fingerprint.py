"""What makes a cached kernel stale.

A kernel holds the routines and constants of other files besides its own. Its name therefore
includes a hash of every file that it imports. Only their contents count, so an install can move.
"""

import hashlib
import re
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numba

_IMPORT = re.compile(rb"^from (fastols\.[\w.]+) import", re.MULTILINE)


class _File(NamedTuple):
    digest: bytes
    imports: list[str]


@cache
def _file_of(module: str) -> _File:
    """Hash a module and list its fastols imports. Its loader copes with zips and bare bytecode."""
    spec: Any = import_module(module).__spec__
    content = spec.loader.get_data(spec.origin)
    if spec.origin.endswith(".pyc"):
        names = spec.loader.get_code(module).co_names
        imports = [name for name in names if name.startswith("fastols.")]
    else:
        imports = [name.decode() for name in _IMPORT.findall(content)]
    return _File(hashlib.sha256(content).digest(), imports)


@cache
def _dependencies(module: str) -> frozenset[str]:
    return frozenset([module]).union(*map(_dependencies, _file_of(module).imports))


@cache
def fingerprint(module: str) -> str:
    """A hash of a kernel module and of those that it imports from, however indirectly."""
    digests = [_file_of(name).digest for name in sorted(_dependencies(module))]
    digest = hashlib.sha256(b"".join(digests)).hexdigest()[:12]
    return f"{digest}_checked" if numba.config.BOUNDSCHECK else digest
