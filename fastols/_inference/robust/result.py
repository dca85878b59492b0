"""What a fit keeps of its second pass."""

from typing import NamedTuple

import numpy as np

from fastols._inference.cov_types import CovType


class Robust(NamedTuple):
    """A robust covariance in scaled values. Arrays have a first axis over the targets."""

    cov_type: CovType
    meat: np.ndarray
    groups: tuple[int, ...] = ()  # the number of clusters in each way
    is_whitened: bool = True  # whether the meat is in the effects' coordinates, or in the terms'
    variances: np.ndarray | None = None  # of the estimates; they overrule the meat
    covariance: np.ndarray | None = None  # of the estimates, where the meat has lost it
    is_repaired: tuple[bool, ...] = ()  # for each target, if any had negative eigenvalues
    by_key: tuple["Robust", ...] = ()  # with several cluster keys, that under each alone

    def times(self, factor: float) -> "Robust":
        return self._replace(
            meat=self.meat * factor,
            variances=None if self.variances is None else self.variances * factor,
            covariance=None if self.covariance is None else self.covariance * factor,
        )
