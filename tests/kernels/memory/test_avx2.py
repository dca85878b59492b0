"""Every kernel between guard pages, with AVX2 alone. A file for each build lets them overlap."""

import pytest

from tests.kernels.memory.processes import lanes_after_tour, needs_guard_pages, needs_x86

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


@needs_guard_pages
@needs_x86
@pytest.mark.parametrize("at_end", [True, False])
def test_kernels_are_right_and_stay_within_their_arrays(at_end, cache):
    assert lanes_after_tour(at_end, NUMBA_CACHE_DIR=str(cache.mkdir("avx2")), **AVX2) == 4
