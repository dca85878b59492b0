"""Every kernel between guard pages, on the plainest processor, with its indexes checked."""

import pytest

from tests.kernels.memory.processes import lanes_after_tour, needs_guard_pages


@needs_guard_pages
@pytest.mark.parametrize("at_end", [True, False])
def test_kernels_are_right_and_stay_within_their_arrays(at_end, cache):
    build = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    assert lanes_after_tour(at_end, NUMBA_CACHE_DIR=str(cache.mkdir("generic")), **build) == 4
