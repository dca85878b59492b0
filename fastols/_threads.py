"""How many threads to use, and the helper threads that join a caller in its work.

Helpers are optional: a caller always works through its own job, so nested calls, forked
children and calls at interpreter exit finish even if no helper ever arrives.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any

_THREAD_WORK = 2**17  # fewer values take less time than waking a thread
_BLAS_VARIABLES = "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"

_chosen: int | None = None
_before_serial_blas: int | None = None
_alone = ContextVar("fastols.alone", default=False)
_is_cancelled: ContextVar[threading.Event | None] = ContextVar("fastols.cancelled", default=None)
_blas_lock = threading.RLock()
_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_helpers: list[threading.Thread] = []


def set_num_threads(n: int | None) -> None:
    """Use `n` threads in this process, or go back to the automatic limit with None.

    Results have the same bits at any thread count.
    """
    global _chosen
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    _chosen = n if n is None else operator.index(n)


def get_num_threads() -> int:
    """The number of threads that a large call would use now.

    Unless `set_num_threads` chose it, it is the least of BLAS's current limit (which
    threadpoolctl and joblib set), `NUMBA_NUM_THREADS` and the CPUs that the process may use. If
    BLAS does not tell its limit, as Apple's Accelerate does not, `OMP_NUM_THREADS` and
    `VECLIB_MAXIMUM_THREADS` stand in for it.
    """
    if _alone.get():
        return 1
    return _chosen or _before_serial_blas or min([_cpu_limit(), *_blas_limits()])


@contextmanager
def single_threaded() -> Iterator[None]:
    """Use no helpers for this thread's calls, where tasks already run in parallel."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, so that its bits do not depend on how many it may have."""
    global _before_serial_blas
    with _blas_lock:
        limits = [library.num_threads for library in _blas_libraries()]
        _before_serial_blas = min([_cpu_limit(), *limits])
        try:
            for library in _blas_libraries():
                library.set_num_threads(1)
            yield
        finally:
            for library, limit in zip(_blas_libraries(), limits, strict=True):
                library.set_num_threads(limit)
            _before_serial_blas = None


@cache
def _cpu_limit() -> int:
    import joblib

    cpus: int = joblib.cpu_count()
    return min(cpus, int(os.environ.get("NUMBA_NUM_THREADS", cpus)))


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _blas_limits() -> list[int]:
    if libraries := _blas_libraries():
        return [library.num_threads for library in libraries]
    # OpenMP's variable may list a count for each level of nesting. BLAS ignores any other text.
    counts = [os.environ.get(name, "").split(",")[0].strip() for name in _BLAS_VARIABLES]
    return [int(count) for count in counts if count.isdecimal() and int(count)]


def _help() -> None:
    while True:
        _jobs.get()()


def offer(job: Callable[[], None], copies: int) -> None:
    """Let up to `copies` helpers run `job`, which must not raise. They may come late or never."""
    with suppress(RuntimeError):  # no new threads at interpreter exit, or past the system's limit
        while len(_helpers) < copies:
            helper = threading.Thread(target=_help, name="fastols", daemon=True)
            helper.start()
            _helpers.append(helper)
    for _ in range(min(copies, len(_helpers))):
        _jobs.put(job)


def raise_if_cancelled() -> None:
    """End a long item of `map_on_threads` whose caller has gone, as after Ctrl-C."""
    if (event := _is_cancelled.get()) and event.is_set():
        raise CancelledError


def map_on_threads(function: Callable[[Any], Any], items: Sequence[Any], work: int) -> list[Any]:
    """`map` for a function that releases the GIL, on threads if an item reads `work` values.

    If several items fail, the earliest one's error is raised.
    """
    if work < _THREAD_WORK or len(items) < 2:
        return list(map(function, items))
    futures: list[Future] = [Future() for _ in items]
    waiting = list(zip(items, futures, strict=True))[::-1]
    is_cancelled = threading.Event()

    def work_through() -> None:
        _is_cancelled.set(is_cancelled)
        with suppress(IndexError):  # none is left
            while True:
                item, future = waiting.pop()
                try:
                    future.set_result(function(item))
                except Exception as error:
                    future.set_exception(error)

    context = copy_context()
    try:
        offer(lambda: context.copy().run(work_through), min(get_num_threads(), len(items)) - 1)
        context.copy().run(work_through)
        return [future.result() for future in futures]
    finally:
        waiting.clear()
        is_cancelled.set()


def _forget_helpers() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _helpers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)
