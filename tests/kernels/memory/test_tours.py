"""Every kernel between guard pages: as it is compiled here, and with `--every-build` in others."""

import pytest

from tests.kernels.memory.processes import lanes_after_tour, needs_guard_pages, needs_x86

pytestmark = needs_guard_pages
at_both_ends = pytest.mark.parametrize("at_end", [True, False])


@pytest.fixture
def own_cache(request, cache):
    """The kernel cache of another build, which has to compile every kernel again."""
    if not request.config.getoption("every_build"):
        pytest.skip("this build is compiled only with --every-build")
    return str(cache.mkdir(request.node.originalname))


@at_both_ends
def test_as_compiled_here(at_end):
    assert lanes_after_tour(at_end) in (4, 8)


def test_with_checked_indexes(own_cache):
    assert lanes_after_tour(True, NUMBA_CACHE_DIR=own_cache, NUMBA_BOUNDSCHECK="1") in (4, 8)


@needs_x86
@at_both_ends
def test_with_avx2_alone(at_end, own_cache):
    build = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    assert lanes_after_tour(at_end, NUMBA_CACHE_DIR=own_cache, **build) == 4


@at_both_ends
def test_on_the_plainest_processor_with_checked_indexes(at_end, own_cache):
    build = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    assert lanes_after_tour(at_end, NUMBA_CACHE_DIR=own_cache, **build) == 4
