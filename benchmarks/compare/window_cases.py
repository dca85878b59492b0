"""The data of the rolling cases, and the right answer for each window that is checked."""

from functools import cached_property

import numpy as np

from benchmarks.compare.cases import Data
from benchmarks.data import irregular_times

_OFFSETS = {"90d": {"days": 90}, "3mo": {"months": 3}}
_LAST_HALF_LIFE = 1075  # where a weight of 1 rounds to 0


class WindowData(Data):
    """A window has `size` rows, or lasts for `duration`, or else expands.

    The rows of several `series` take turns, as in a panel that is sorted by date.
    """

    @property
    def window(self):
        return self.case.duration or self.case.size or None

    @cached_property
    def keys(self):
        return np.arange(self.case.n) % self.case.series

    @cached_property
    def times(self):
        return irregular_times(self.case.n, self.case.seed)

    @cached_property
    def other_columns(self):
        return super().other_columns | ({"time": self.times} if self.case.duration else {})

    @cached_property
    def checked(self):
        case = self.case
        first = case.size * case.series - 1 if case.size else case.n // 2
        return np.unique(np.linspace(first, case.n - 1, 8).astype(int))

    def rows_of(self, last):
        """The rows of the window that ends at row `last`, the latest first."""
        case = self.case
        if case.duration:
            import pandas as pd

            # As in Polars, a start never moves back, though 31 March has no like day in February.
            ends = pd.DatetimeIndex(self.times[: last + 1][-100:])
            start = (ends - pd.DateOffset(**_OFFSETS[case.duration])).max()
            return np.flatnonzero((self.times > start) & (self.times <= ends[-1]))[::-1]
        horizon = int(np.ceil(_LAST_HALF_LIFE * case.half_life))
        return np.arange(last, -1, -case.series)[: case.size or horizon or None]

    def decay(self, count):
        """The weights of a window's rows, the latest first, which add up to Kish's effective n."""
        if not self.case.half_life:
            return np.ones(count)
        weights = 0.5 ** (np.arange(count) / self.case.half_life)
        return weights * weights.sum() / (weights @ weights)
