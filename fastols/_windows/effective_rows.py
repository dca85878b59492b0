"""Kish's effective number of rows in each window, (Σw)² / Σw², where w are the decay weights."""

from typing import NamedTuple

import numpy as np

from fastols._windows.decay import add_up_decay
from fastols._windows.window_loop import Windows


class Decayed(NamedTuple):
    """The windows and ticks from which the effective rows are computed on demand."""

    windows: Windows
    ticks: np.ndarray
    is_fitted: np.ndarray | None  # flags the fitted rows; None if all are fitted

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        total, starts, stops, length, bounds = self.windows
        if len(stops):
            return starts, stops
        stops = np.arange(1, total + 1)
        return np.maximum(stops - length, bounds[:-1].repeat(np.diff(bounds))), stops

    def effective_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each window's effective number of rows, and the sum of its decay weights."""
        starts, stops = self._edges()
        is_fitted = (
            np.empty(0, np.uint8) if self.is_fitted is None else self.is_fitted.view(np.uint8)
        )
        sums = np.empty((2, len(stops)))
        add_up_decay(self.ticks, is_fitted, starts, stops, sums)
        return sums[0], sums[1]


class DecayedDegrees(NamedTuple):
    """Each fit's residual degrees of freedom, and factors that correct its errors and sigma.

    The kernels count every row in full, whatever its decay weight.
    """

    df_resid: np.ndarray  # NaN where there is no fit
    on_errors: np.ndarray | float = 1.0
    on_sigma: np.ndarray | float = 1.0


def degrees_of(nobs: np.ndarray, ranks: np.ndarray, decayed: Decayed | None) -> DecayedDegrees:
    """Each fit's degrees of freedom. Decay weights are scaled to add up to the effective rows."""
    counted = np.where(ranks > 0, nobs - ranks, np.nan)
    if decayed is None:
        return DecayedDegrees(counted)
    effective, weight = decayed.effective_rows()
    df_resid = np.where(ranks > 0, (effective - ranks).clip(0), np.nan)
    with np.errstate(all="ignore"):
        on_errors = np.sqrt(counted / np.where(df_resid > 0, df_resid, np.nan))
        return DecayedDegrees(df_resid, on_errors, on_errors * np.sqrt(effective) / np.sqrt(weight))
