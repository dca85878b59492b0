"""The kinds of standard errors, and their small-sample corrections."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


@dataclass(frozen=True)
class Recipe:
    kind: str
    lags: int | None = None

    @classmethod
    def checked(cls, kind: str, clustered: bool, lags: Any, ridge: float) -> Self:
        if kind not in COV_TYPES:
            raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {kind!r}")
        for name, given, owner in [
            ("clusters", clustered, "cluster"),
            ("lags", lags is not None, "HAC"),
        ]:
            if given != (kind == owner):
                raise ValueError(f'{name} and cov_type="{owner}" each need the other')
        if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
            raise ValueError(f"lags must be a whole number that is not negative, not {lags!r}")
        if ridge:
            raise ValueError(f"a fit by a ridge has no standard errors, so no cov_type={kind!r}")
        return cls(kind, None if lags is None else int(lags))

    @property
    def power(self) -> int:
        """The power of 1 - h that divides a squared residual."""
        return {"HC2": 1, "HC3": 2}.get(self.kind, 0)

    def span(self, rows: int) -> int:
        """The length of the moving sums whose products are Bartlett's estimate.

        Scores add up to 0, so sums over a span longer than the series add nothing more.
        """
        return min(self.lags or 0, rows) + 1

    def correction(self, nobs: int, rank: int) -> float:
        """The factor on a sum of products, but for that of each way of clustering."""
        if self.kind in ("HC1", "cluster"):
            return (nobs - (self.kind == "cluster")) / max(nobs - rank, 1)
        return 1 / ((self.lags or 0) + 1)


CLASSICAL = Recipe("classical")
SINGLE_ROWS = Recipe("HC0")  # what clustered errors would be if nothing cancelled in a cluster


def cluster_factors(counts: list[int]) -> list[float]:
    """The factors for one way of clustering, or for two ways and then their intersection."""
    if min(counts) < 2:
        raise ValueError("clusters must have at least two different keys")
    return [sign * count / (count - 1) for sign, count in zip((1, 1, -1), counts, strict=False)]
