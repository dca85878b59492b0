"""Running a kernel on threads in waves, between which Python can answer Ctrl-C."""

from collections.abc import Callable

from fastols._jit.chunks import share
from fastols._threads import get_num_threads

_ONE_THREAD = 100_000  # ns; less work than this is over before a helper has woken
_WAVE = 200_000_000  # ns for each thread


def threads_for(cost: float) -> int:
    """The threads worth using for work that takes one thread about `cost` nanoseconds."""
    return get_num_threads() if cost > _ONE_THREAD else 1


def run_in_waves(shared: Callable, chunks: int, cost: float, arguments: tuple) -> None:
    """Run all chunks of a kernel, which take one thread about `cost` nanoseconds in all."""
    threads = threads_for(cost)
    wave = threads * max(1, int(_WAVE * chunks / cost))
    share(shared, range(chunks), threads, arguments, wave=wave)
