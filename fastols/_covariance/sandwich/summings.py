"""Which rows' scores are added up, by cluster or over lags, as sparse matrices of ones."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fastols._inputs.keys.keys import Keys, crossed

_PIECE_ENTRIES = 2**19  # of a matrix of moving sums, at a time

KeyCorrection = Callable[[int], float]  # from a key's number of clusters


class Summing(NamedTuple):
    """A part of the meat: `factor * (M S)'(M S)`, where M is `matrix` and S the rows' scores."""

    matrix: Any  # a (sums, rows) CSR array
    factor: float = 1.0
    key: int | None = None  # the place of a cluster key, if these are the sums under it alone
    clusters: int = 0  # how many that key has


def intersections(ways: int) -> list[tuple[int, ...]]:
    """All non-empty subsets of the cluster keys' indexes: single keys, then pairs, and so on."""
    return [some for size in range(ways) for some in combinations(range(ways), size + 1)]


def cluster_factor(ways: tuple[int, ...], clusters: int, correction: KeyCorrection) -> float:
    """The `correction`, negated for an even number of keys (inclusion-exclusion)."""
    if clusters < 2:
        raise ValueError("clusters must have at least two different keys")
    return (1 if len(ways) % 2 else -1) * correction(clusters)


def _ones_by_column(codes: np.ndarray, count: int) -> Any:
    from scipy.sparse import csc_array

    rows = len(codes)
    return csc_array((np.ones(rows), codes, np.arange(rows + 1)), shape=(count, rows))


def summing_matrix(codes: np.ndarray, count: int) -> Any:
    """The (count, rows) CSR array that adds up the rows of each code."""
    return _ones_by_column(codes, count).tocsr()


def added_by_code(rows: Any, codes: np.ndarray, count: int) -> Any:
    """The sum of each code's rows, which are a NumPy or a CSR array."""
    is_dense = isinstance(rows, np.ndarray)
    return (_ones_by_column if is_dense else summing_matrix)(codes, count) @ rows


def moving_span(lags: int, rows: int) -> int:
    """The length of the moving sums whose products are Bartlett's estimate.

    Scores add up to 0, so sums over a span longer than the series add nothing more.
    """
    return min(lags, rows) + 1


def fitted_members(clusters: Keys, weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """A CSR array that adds up each cluster's fitted rows, and the clusters that have any."""
    count = len(clusters.values)
    codes = np.where(weights > 0, clusters.codes, count)  # a spare cluster takes the other rows
    ones = summing_matrix(codes, count + 1)
    (has_rows,) = np.nonzero(np.diff(ones.indptr[:-1]))
    return ones[has_rows], has_rows


def cluster_summings(
    keys: list[Keys], weights: np.ndarray, correction: KeyCorrection
) -> Iterator[Summing]:
    """A `Summing` for each key, and for each intersection of keys."""
    for ways in intersections(len(keys)):
        matrix, _ = fitted_members(crossed([keys[way] for way in ways]), weights)
        factor = cluster_factor(ways, matrix.shape[0], correction)
        yield Summing(matrix, factor, ways[0] if len(ways) == 1 else None, matrix.shape[0])


def moving_sums(steps: np.ndarray, lags: int) -> Iterator[Any]:
    """In pieces, a CSR array that adds up the rows in each span of `lags + 1` steps.

    Row i is at `steps[i]`, and those rise. The spans run past both ends. A sum that would repeat
    is listed once, times the root of its repeats, so gaps and long lags cost nothing.
    """
    from scipy.sparse import csr_array

    events = np.concatenate([steps, steps + (lags + 1)])  # where each row enters, and leaves
    order = np.argsort(events, kind="stable")
    repeats = np.diff(events[order])
    stops = np.cumsum(order[:-1] < len(steps))
    (listed,) = np.nonzero(repeats)
    stops = stops[listed]
    lengths = 2 * stops - (listed + 1)
    roots = np.sqrt(repeats[listed])
    step = max(_PIECE_ENTRIES // int(lengths.max(initial=1)), 1)
    for first in range(0, len(listed), step):
        piece = slice(first, first + step)
        bounds = np.append(0, np.cumsum(lengths[piece]))
        members = np.arange(bounds[-1]) + (stops[piece] - bounds[1:]).repeat(lengths[piece])
        entries = roots[piece].repeat(lengths[piece])
        yield csr_array((entries, members, bounds), shape=(len(bounds) - 1, len(steps)))


def row_summings(weights: np.ndarray, lags: int) -> Iterator[Summing]:
    """In pieces, the sums of `lags + 1` consecutive fitted rows."""
    (fitted,) = np.nonzero(weights > 0)
    picking = summing_matrix(fitted, len(weights)).T.tocsr()
    for matrix in moving_sums(np.arange(len(fitted)), moving_span(lags, len(fitted)) - 1):
        yield Summing(matrix @ picking)
