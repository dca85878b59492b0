"""Numba's disk cache, made to treat a damaged file as a missing one.

Numba trusts its files: a truncated one raises in every later run, and a changed byte is run as
machine code. Here each file ends in a checksum, which its pickle ignores.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from fastols._kernels.runtime.interrupts import ctrl_c_deferred

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content[-_CHECKSUM_BYTES:] == _checksum(content[:-_CHECKSUM_BYTES])


class _CheckedFiles(IndexDataCacheFile):
    """One function's index, and a data file for each of its signatures."""

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next process's time
            super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        # A new index numbers its files from 1 again, so one may still hold another signature.
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[BytesIO]:
        draft = BytesIO()
        yield draft
        content = draft.getvalue()
        with super()._open_for_write(path) as file:
            file.write(content + _checksum(content))


class CheckedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that compiling needs, SciPy too: a third of a start-up."""
        rtsys.initialize(context)
        with ctrl_c_deferred(), self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
