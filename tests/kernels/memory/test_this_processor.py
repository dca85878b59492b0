"""Every kernel between guard pages, as it is compiled here."""

import pytest

from tests.kernels.memory.processes import lanes_after_tour, needs_guard_pages


@needs_guard_pages
@pytest.mark.parametrize("at_end", [True, False])
def test_kernels_are_right_and_stay_within_their_arrays(at_end):
    assert lanes_after_tour(at_end) in (4, 8)
