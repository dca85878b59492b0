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


# The fields of a struct lie side by side, so there the checks of indexes stand in for guard pages.
FIELDS = """
from fastols._core.reading.blocks import new_block
from fastols._jit.decorators import LANES
from fastols._jit.pipeline import KernelPipeline
from fastols._jit.simd import load, total
import numba

@numba.njit(pipeline_class=KernelPipeline)
def read(block, field, column):
    return block.ahead[field] + total(load(block.values, 0, column))

block = new_block(1, 1)
last_field = len(block.ahead) - 1
last_column = block.values.shape[1] - LANES
read(block, last_field, last_column)
print("inside", flush=True)
"""


@pytest.mark.parametrize("outside", ["last_field + 1, 0", "-1, 0", "0, last_column + 1"])
def test_an_index_outside_a_field_stops_a_checked_build(outside):
    done = run_guarded(f"{FIELDS}read(block, {outside})", True, NUMBA_BOUNDSCHECK="1")
    assert done.stdout.split() == ["inside"], done.stderr
    assert -done.returncode == signal.SIGABRT


def test_a_kernel_that_never_ran_is_named(python):
    code = """
        import numpy as np, fastols
        from tests.kernels.memory import census

        fastols.metrics.mean_squared_error(np.ones(2), np.zeros(2))
        print(*census.unused(), sep="\\n")
    """
    named = set(python(code).splitlines())
    assert {"fastols._groups.group_fits.fit_groups", "reader of csr8"} <= named
    assert "fastols._core.passes.error_sums.add_pair_errors" not in named
