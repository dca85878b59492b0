"""The values that a column has in the fitted rows, from which knots and moments are taken."""

from typing import NamedTuple

import numpy as np

_MOST_VALUES = 2**21  # that the batches of a stream keep; beyond it, neighbours are joined


class Spread(NamedTuple):
    values: np.ndarray
    counts: np.ndarray | None = None  # of each value's rows; None if each has one

    @property
    def rows(self) -> float:
        return len(self.values) if self.counts is None else float(self.counts.sum())

    def mean_of(self, values: np.ndarray) -> float:
        """The mean over the rows of a function that has these values."""
        return float(np.average(values, weights=self.counts))

    @property
    def mean(self) -> float:
        rough = self.mean_of(self.values)
        return rough + self.mean_of(self.values - rough)

    def distinct(self) -> "Spread":
        """The same rows, with each value once and in order."""
        if self.counts is None:
            return Spread(*np.unique(self.values, return_counts=True))
        order = self.values.argsort(kind="stable")
        values = self.values[order]
        (firsts,) = np.nonzero(np.diff(values, prepend=np.nan))
        return Spread(values[firsts], np.add.reduceat(self.counts[order], firsts))

    def merged(self, other: "Spread") -> "Spread":
        """The rows of both, which must be `distinct`."""
        values, counts = Spread(*map(np.append, self, other)).distinct()  # type: ignore[arg-type]
        assert counts is not None
        if len(values) <= _MOST_VALUES:
            return Spread(values, counts)
        tail = _MOST_VALUES // 16  # values are far apart there, so they stay
        end = len(values) - tail
        firsts = np.r_[:tail, tail:end:2, end : len(values)]
        joined = np.add.reduceat(counts, firsts)
        gaps = values - np.repeat(values[firsts], np.diff(firsts, append=len(values)))
        return Spread(values[firsts] + np.add.reduceat(gaps * counts, firsts) / joined, joined)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """As `np.quantile` of the rows. The values must be `distinct`."""
        ranks, fractions = np.divmod(shares * (self.rows - 1), 1)
        ends = np.arange(1, self.rows + 1) if self.counts is None else self.counts.cumsum()
        below, above = (
            self.values.take(ends.searchsorted(each, "right"), mode="clip")
            for each in (ranks, ranks + 1)
        )
        return np.asarray(below + fractions * (above - below))
