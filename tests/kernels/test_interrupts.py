"""Ctrl-C during a kernel and during compiling, and the process's handlers afterwards."""

import _thread
import operator
import signal
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from fastols._core.linalg.products import as_block
from fastols._inputs.keys.codes import number_hashed, rank_tokens
from fastols._jit.decorators import Kernel
from fastols._jit.interrupts import ctrl_c_deferred


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def an_array(values: np.ndarray) -> np.ndarray:
    return values[1:]


def nested(values: np.ndarray) -> tuple:
    return Halves(values[:1], values[1:]), (1.0, values)


class Halves(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@pytest.mark.parametrize(
    ("kernel", "argument"),
    [
        (number_hashed, np.arange(3)),
        (rank_tokens, np.arange(3)),
        (as_block, np.ones((1, 1))),
        (Kernel(an_array), np.ones(2)),
        (Kernel(nested), np.ones(2)),
    ],
    ids=["arrays", "a number and arrays", "a struct", "an array", "a named tuple in a tuple"],
)
def test_ctrl_c_during_a_kernel_is_a_keyboard_interrupt(kernel, argument):
    call = partial(kernel, argument)
    call()
    # No Python runs between these two, so the signal is still pending when the kernel ends.
    steps = map(operator.call, [_thread.interrupt_main, call, lambda: None])
    with pytest.raises(KeyboardInterrupt):
        list(steps)


def test_ctrl_c_waits_until_machine_code_is_in_place():
    finished = []

    def interrupted():
        with ctrl_c_deferred():
            signal.raise_signal(signal.SIGINT)
            finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert finished


def test_ctrl_c_at_any_step_of_compiling_stops_the_call_and_breaks_nothing(python, tmp_path):
    code = """
    import signal
    from numba.core import event
    import fastols

    class Interrupter(event.Listener):
        # Like a destructor or a callback from LLVM, it swallows what is raised in it.
        def on_start(self, _):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                pass

        def on_end(self, _):
            pass

    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with event.install_listener("numba:run_pass", Interrupter()):
            fastols.metrics.mean_squared_error([1.0], [3.0])
    except KeyboardInterrupt:
        print(fastols.metrics.mean_squared_error([1.0], [3.0]))
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "4.0"


# faulthandler stands for any library that has a handler in C, as Polars has.
HANDLERS = """
    import ctypes, faulthandler, signal
    import numpy as np

    def handlers():
        found = []
        for number in signal.valid_signals():
            action = (ctypes.c_uint32 * 128)()
            ctypes.CDLL(None).sigaction(int(number), None, action)
            found.append((action[:4], action[FLAGS], signal.getsignal(number)))
        return found

    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.register(signal.SIGINT, chain=True)
    before = handlers()
    import fastols
    print(fastols.metrics.mean_squared_error([1.0], [3.0]), handlers() == before)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no sigaction here")
def test_compiling_and_loading_leave_the_handlers_of_other_libraries(python, tmp_path):
    # A `struct sigaction` starts with the handler and the mask, which Linux pads with junk.
    code = HANDLERS.replace("FLAGS", "34" if sys.platform == "linux" else "3")
    for _ in ("compiled", "loaded"):
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "4.0 True"
