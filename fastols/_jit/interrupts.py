"""Keeping Ctrl-C out of the compiler.

LLVM's callbacks and llvmlite's destructors would swallow a `KeyboardInterrupt`, and Numba's tables
would stay half filled for the rest of the process.
"""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

_SIGINT = int(signal.SIGINT)
_ACTION_WORDS = 64  # room for any system's `struct sigaction`, of which Linux's takes 19


def _saved_c_handler() -> Callable[[], Any]:
    """Return a function that restores the current C-level handler of Ctrl-C."""
    if sys.platform == "win32":
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
        return partial(ctypes.pythonapi["PyOS_setsig"], _SIGINT, ctypes.c_void_p(get(_SIGINT)))
    # Here a handler also has flags and a mask, which `PyOS_setsig` would lose.
    sigaction = ctypes.CDLL(None).sigaction
    action = (ctypes.c_uint64 * _ACTION_WORDS)()
    sigaction(_SIGINT, None, action)
    return partial(sigaction, _SIGINT, action, None)


def _set_python_handler(handler: Callable) -> None:
    """Set Python's handler, but keep the C-level one (Polars', say), unlike `signal.signal`."""
    restore = _saved_c_handler()
    try:
        signal.signal(signal.SIGINT, handler)
    finally:
        restore()


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Run Python's handler of a Ctrl-C at the end of this block, instead of within it."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received = []
    _set_python_handler(lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        _set_python_handler(handler)
        if received:
            handler(*received[0])
