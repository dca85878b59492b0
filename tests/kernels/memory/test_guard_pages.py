"""The checks themselves: a planted overrun crashes, and a forgotten kernel is named."""

import signal

import pytest

from tests.kernels.memory.processes import needs_guard_pages, run_guarded

pytestmark = needs_guard_pages

# As with a reader, the write goes through a bare address, which no check of indexes would see.
SCRATCH = """
import ctypes, numba, numpy as np
memset = ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 3)(("memset", ctypes.CDLL(None)))

@numba.njit
def touch(byte):
    scratch = np.empty(5)
    memset(np.intp(scratch.ctypes.data) + byte, 0, 1)
    return scratch
"""
INPUT = """
import ctypes, numpy as np

def touch(byte):
    values = np.zeros(5)
    return ctypes.string_at(values.ctypes.data + byte, 1)
"""


@pytest.mark.parametrize("code", [SCRATCH, INPUT], ids=["scratch", "input"])
@pytest.mark.parametrize(("at_end", "outside"), [(True, 40), (False, -1)])
def test_one_byte_outside_an_array_crashes(code, at_end, outside):
    calls = f"touch(0)\ntouch(39)\nprint('inside', flush=True)\ntouch({outside})"
    done = run_guarded(code + calls, at_end)
    assert done.stdout.split() == ["inside"], done.stderr
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS)


def test_a_kernel_that_never_ran_is_named(python):
    code = """
        import numba, fastols
        from fastols._kernels import jit
        from tests.kernels.memory import census

        def forgotten(): ...

        jit.forgotten = numba.njit(forgotten)
        fastols.metrics.mean_squared_error([1.0], [3.0])
        print(*census.unused(), sep="\\n")
    """
    assert {"__main__.forgotten", "reader of csr8"} <= set(python(code).splitlines())
