"""Which terms to leave out, so that the others are independent."""

from collections.abc import Iterator

import numpy as np

from fastols._core.solving.solution import Solution

_LEAST_LINK = 1e-8  # relative to a dependence's largest link; a smaller one may be rounding


def by_last_term(solution: Solution, sizes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each linear dependence as its last feature, and coefficients with a 1 for that one.

    They are in units of the terms' `sizes`. No dependence involves an earlier one's last feature.
    """
    links = solution.null * np.where(sizes > 0, sizes, 1)
    links[:, 0] = 0
    for link in links:
        last = int(np.flatnonzero(np.abs(link) > _LEAST_LINK * np.abs(link).max())[-1])
        shares = link / link[last]
        links -= np.outer(links[:, last], shares)
        yield last, shares
