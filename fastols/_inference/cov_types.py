"""The kinds of standard errors, and their small-sample corrections."""

from typing import Any, NamedTuple

import numpy as np

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


class CovType(NamedTuple):
    name: str
    lags: int | None = None

    @property
    def power(self) -> int:
        """The power of 1 - h that divides a squared residual."""
        return {"HC2": 1, "HC3": 2}.get(self.name, 0)

    @property
    def needs_row_order(self) -> bool:
        return self.lags is not None

    def correction(self, nobs: int, df_resid: int) -> float:
        """The factor on a sum of products, but for that of each way of clustering."""
        if self.name == "HC1":
            return nobs / df_resid
        if self.name == "cluster":
            return (nobs - 1) / df_resid
        return 1.0 if self.lags is None else 1 / (self.lags + 1)  # HAC adds up moving sums


CLASSICAL = CovType("classical")


def checked_cov_type(name: str, has_clusters: bool, lags: Any, ridge: float) -> CovType:
    if name == "classical" and not has_clusters and lags is None:
        return CLASSICAL
    if name not in COV_TYPES:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {name!r}")
    options = ("clusters", has_clusters, "cluster"), ("lags", lags is not None, "HAC")
    for option, is_given, owner in options:
        if is_given != (name == owner):
            raise ValueError(f'{option} and cov_type="{owner}" each need the other')
    if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
        raise ValueError(f"lags must be a whole number that is not negative, not {lags!r}")
    if ridge:
        raise ValueError(f"a fit by a ridge has no standard errors, so no cov_type={name!r}")
    return CovType(name, None if lags is None else int(lags))
