"""Every kernel as it is compiled here, but with its indexes checked."""

from tests.kernels.memory.processes import lanes_after_tour, needs_guard_pages


@needs_guard_pages
def test_kernels_are_right_and_stay_within_their_fields(cache):
    folder = str(cache.mkdir("checked"))
    assert lanes_after_tour(True, NUMBA_CACHE_DIR=folder, NUMBA_BOUNDSCHECK="1") in (4, 8)
