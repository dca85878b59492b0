"""Every kernel between guard pages: as it is compiled here, and with `--every-build` in others."""

import pytest

from tests.kernels.memory.processes import lanes_after_tour, needs_guard_pages, needs_x86

pytestmark = [needs_guard_pages, pytest.mark.slow]
at_both_ends = pytest.mark.parametrize("at_end", [True, False])


@pytest.fixture
def every_build(request):
    if not request.config.getoption("every_build"):
        pytest.skip("this tour is taken only with --every-build")


@pytest.fixture
def own_cache(every_build, request, cache):
    """The kernel cache of another build, which has to compile every kernel again."""
    return str(cache.mkdir(request.node.originalname))


def test_as_compiled_here():
    assert lanes_after_tour(at_end=True) in (4, 8)


@pytest.mark.usefixtures("every_build")
def test_with_guards_before_the_arrays():
    assert lanes_after_tour(at_end=False) in (4, 8)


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
