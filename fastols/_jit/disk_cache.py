"""Compiled kernels on disk: a file for each kernel, signature and processor.

Numba's own cache ignores a folder that it cannot write to, depends on where the package is
installed, and runs a damaged file as machine code. Here a file's name is a hash of all that its
code depends on, and the file ends in a checksum. A damaged file counts as a missing one.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from numba.core import serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_VERSIONS = (
    sys.implementation.cache_tag,
    getattr(sys, "abiflags", ""),
    numba.__version__,
    llvmlite.__version__,
)


class CacheFolders(NamedTuple):
    """Kernels are looked for in all of these. New ones are kept in the writable one, if any."""

    writable: Path | None
    read_only: list[Path]


def _write(path: Path, content: bytes) -> None:
    """Write a file in one step, so that no other process sees a part of it."""
    draft = path.with_name(uuid.uuid4().hex)
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_writable(folder: Path) -> bool:
    """Create a folder if need be, and try a write: permissions mislead on some systems."""
    trial = folder / uuid.uuid4().hex
    try:
        folder.mkdir(parents=True, exist_ok=True)
        trial.touch()
        trial.unlink()
    except OSError:
        return False
    return True


@cache
def cache_folders() -> CacheFolders:
    """Find the cache folders: in `NUMBA_CACHE_DIR`, the installed package and the user's cache.

    Of the writable ones only the first is used, so an empty `NUMBA_CACHE_DIR` is an empty cache.
    """
    parents = (
        numba.config.CACHE_DIR,
        Path(__file__).with_name("__pycache__"),
        user_cache_dir("numba", appauthor=False),
    )
    folders = [Path(parent, "fastols").absolute() for parent in parents if parent]
    writable = next(filter(_is_writable, folders), None)
    # Unlike `Path.is_dir`, this is False for a folder that the user may not even look for.
    existing = filter(os.path.isdir, folders)
    return CacheFolders(writable, [folder for folder in existing if not _is_writable(folder)])


def _checksum(path: Path, content: bytes) -> bytes:
    """Hash a file's name with its content, so that another kernel's code does not pass."""
    return hashlib.sha256(path.name.encode() + content).digest()


def _intact_content(path: Path) -> bytes | None:
    try:
        whole = path.read_bytes()
    except OSError:
        return None
    content = whole[:-_CHECKSUM_BYTES]
    return content if whole[-_CHECKSUM_BYTES:] == _checksum(path, content) else None


class DiskCache(NullCache):
    """The cache of one kernel, whose qualified name must already include its fingerprint."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _file_name(self, signature: Any, codegen: Any) -> str:
        function = self._function
        arguments, _ = sigutils.normalize_signature(signature)
        key = (
            function.__module__,
            function.__qualname__,
            [argument.name for argument in arguments],
            codegen.magic_tuple(),  # the system, the processor and its features
            _VERSIONS,
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return f"{function.__name__}-{digest[:20]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        writable, read_only = cache_folders()
        for folder in filter(None, [writable, *read_only]):
            if content := _intact_content(folder / name):
                # Numba's cache would also import all that compiling needs: a third of a start-up.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = cache_folders().writable
        if folder is None or compiled.library.has_dynamic_globals:  # valid only in this process
            return
        path = folder / self._file_name(signature, compiled.codegen)
        content = serialize.dumps(compiled._reduce())
        with suppress(OSError):  # a full disk costs only the next process's time
            folder.mkdir(parents=True, exist_ok=True)
            _write(path, content + _checksum(path, content))
