"""Which terms to leave out, so that the others are independent."""

from collections.abc import Iterator

import numpy as np

from fastols._core.solving.solution import Solution

_LEAST_LINK = 1e-8  # of a dependence's largest; a smaller one may be rounding


def by_last_term(solution: Solution, sizes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """For each dependence, its last feature, and every term's part in it where that one's is 1.

    The parts are in units of the terms' `sizes`. No dependence has an earlier one's last feature.
    """
    links = solution.null * np.where(sizes > 0, sizes, 1)
    links[:, 0] = 0
    for link in links:
        last = int(np.flatnonzero(np.abs(link) > _LEAST_LINK * np.abs(link).max())[-1])
        shares = link / link[last]
        links -= np.outer(links[:, last], shares)
        yield last, shares
